// Follows the address bar and the server, and handles the keyboard. The address holds all of the page's state.

import { element, nameOf, withCommands } from "./elements.js";
import { LISTS } from "./lists.js";
import { ask, keepToken, messageOf } from "./server.js";
import { workload } from "./workload.js";

/** The least time between two updates, so that a busy hub does not keep the browser busy. */
const LIST_PAUSE = 500;
/** Each diagnosis reads from the hub. */
const WHY_PAUSE = 2000;
const NAMES = /** @type {ListName[]} */ (Object.keys(LISTS));

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [filter, troubled] = /** @type {[HTMLInputElement, HTMLInputElement]} */ ([byId("filter"), byId("troubled")]);
let following = new AbortController();
let lastList = "#/workloads";
/** @type {Map<string, string>} */
const drawn = new Map();

function address() {
  const [path, query] = location.hash.slice(2).split("?");
  const list = path === "workload" ? null : (NAMES.find((name) => name === path) ?? "workloads");
  return { list, parameters: new URLSearchParams(query) };
}

/**
 * Leaves a part alone unless what it shows has changed, and keeps the focus and the scrolling where they were.
 * @param {string} id
 * @param {unknown} shown
 * @param {() => (Node | string)[]} build
 */
function draw(id, shown, build) {
  const [part, text] = [byId(id), JSON.stringify(shown)];
  if (drawn.get(id) === text) {
    return;
  }
  drawn.set(id, text);
  const key = part.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const left = part.querySelector(".sheet")?.scrollLeft;
  part.replaceChildren(...build());
  part.querySelector(".sheet")?.scrollTo({ left });
  if (key) {
    const same = /** @type {HTMLElement | null} */ (part.querySelector(`[data-key="${CSS.escape(key)}"]`));
    (same ?? byId("title")).focus({ preventScroll: true });
  }
}

/**
 * @param {string} id
 * @param {string | null} text
 */
function say(id, text) {
  byId(id).hidden = !text;
  draw(id, text, () => withCommands(text ?? ""));
}

/** @param {string} text */
function drawNothing(text) {
  draw("content", text, () => (text ? [element("p", { class: "empty" }, text)] : []));
}

/**
 * @param {View} view
 * @param {ListName | null} current
 */
function drawTabs({ counts, namespace }, current) {
  byId("scope").textContent = namespace ? `Namespace ${namespace}` : "All namespaces";
  draw("lists", [counts, current], () =>
    NAMES.map((name) => {
      const { all, troubled } = counts[name] ?? { all: null, troubled: 0 };
      return element(
        "a",
        { href: `#/${name}`, "data-key": name, ...(name === current && { "aria-current": "page" }) },
        LISTS[name].title,
        element("span", { class: "quiet" }, all?.toLocaleString("en")),
        troubled > 0 && element("span", { class: "badge bad", title: "Need attention" }, `! ${troubled.toLocaleString("en")}`),
      );
    }),
  );
}

/**
 * @param {Paging} paging
 * @param {ListName} list
 */
function pages({ matched, page, lastPage, first, last }, list) {
  /** @type {(text: string, to: number) => HTMLElement} */
  const link = (text, to) => {
    const { parameters } = address();
    parameters.set("page", String(to));
    return element("a", { href: `#/${list}?${parameters}`, "data-key": text, "data-stop": "" }, text);
  };
  const place = element("span", { class: "quiet" }, `${first}–${last} of ${matched.toLocaleString("en")}`);
  return element("nav", { class: "pages", "aria-label": "Pages" }, place, page > 0 && link("Previous", page - 1), page < lastPage && link("Next", page + 1));
}

/**
 * @param {View} view
 * @param {ListName} list
 */
function drawList(view, list) {
  const { freshness, paging, columns, rows, devices } = view;
  if (!freshness.isLoaded) {
    drawNothing(freshness.problem ? "" : "Reading from the hub…");
  } else if (!rows.length) {
    drawNothing(paging.all ? "Nothing matches the filter." : LISTS[list].empty);
  } else {
    draw("content", [location.hash, paging, columns, rows, devices], () => [...LISTS[list].draw(view), pages(paging, list)]);
  }
}

/** Shows what the address names, and keeps it current until the address changes. */
async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  const { list, parameters } = address();
  lastList = list ? location.hash : lastList;
  for (let after = 0; !signal.aborted; ) {
    try {
      const query = new URLSearchParams({ ...(list && Object.fromEntries(parameters)), list: list ?? "none", after: String(after) });
      const view = /** @type {View} */ (await ask(`/api/view?${query}`, { signal }));
      drawTabs(view, list);
      if (list) {
        drawList(view, list);
      } else if (!view.freshness.problem) {
        const why = /** @type {Why} */ (await ask(`/api/why?${parameters}`, { signal }));
        draw("content", why, () => workload(why));
      }
      say("problem", view.freshness.problem);
      after = view.version;
    } catch (error) {
      if (!signal.aborted) {
        say("problem", messageOf(error));
        drawNothing("");
        after = 0;
      }
    }
    await new Promise((resolve) => setTimeout(resolve, list ? LIST_PAUSE : WHY_PAUSE));
  }
}

function open() {
  keepToken();
  const { list, parameters } = address();
  const { group = "", kind = "", namespace = "", name = "" } = Object.fromEntries(parameters);
  const title = list ? LISTS[list].title : `${kind.endsWith("RolloutPolicy") ? "Release" : kind} ${nameOf({ group, kind, namespace, name })}`;
  if (byId("title").textContent !== title) {
    byId("title").textContent = title;
    byId("title").focus();
    document.title = `${title} · Convoy`;
    say("notice", null);
    drawNothing("Reading from the hub…");
  }
  byId("tools").hidden = !list;
  filter.value = parameters.get("filter") ?? "";
  troubled.checked = parameters.get("troubled") === "true";
  void follow();
}

/**
 * The browser announces a new address only later, when opening it would take the focus from what was typed next.
 * @param {string} hash
 */
function go(hash) {
  if (hash !== location.hash) {
    history.pushState(null, "", hash);
    open();
  }
}

function narrow() {
  const parameters = new URLSearchParams({ filter: filter.value, troubled: String(troubled.checked) });
  history.replaceState(null, "", `#/${address().list}?${parameters}`);
  void follow();
}

/** @param {MouseEvent} event */
async function approve({ target }) {
  const body = target instanceof HTMLElement && target.dataset.approval;
  if (body) {
    say("notice", String(await ask("/api/approve", { method: "POST", body }).catch((error) => `Not approved: ${messageOf(error)}`)));
  }
}

/** @param {KeyboardEvent} event */
function press(event) {
  const stops = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-stop]")]);
  const [isTyping, list] = [event.target === filter, NAMES[Number(event.key) - 1]];
  if (event.ctrlKey || event.metaKey || event.altKey) {
    return;
  } else if (["ArrowDown", "ArrowUp"].includes(event.key) && stops.length) {
    const next = stops.findIndex((stop) => stop === event.target) + (event.key === "ArrowDown" ? 1 : -1);
    (next < 0 ? filter : stops[next])?.focus();
  } else if (event.key === "Escape" && isTyping) {
    byId("title").focus();
  } else if (event.key === "Escape" && !address().list) {
    go(lastList);
  } else if (event.key === "/" && !isTyping) {
    filter.focus();
  } else if (list && !isTyping) {
    go(`#/${list}`);
  } else {
    return;
  }
  event.preventDefault();
}

addEventListener("hashchange", open);
addEventListener("keydown", press);
byId("content").addEventListener("click", (event) => void approve(event));
byId("tools").addEventListener("input", narrow);
open();
