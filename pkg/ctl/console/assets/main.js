// Follows the address bar and the server, and handles the keyboard. The address holds all of the page's state.

import { approve, approvedTitles, attemptsSoFar, forgetAttempts, watchingButtons } from "./approvals.js";
import { element, nameOf, withCommands } from "./elements.js";
import { LISTS } from "./lists.js";
import { leavePlace, takePlace } from "./places.js";
import { ask, keepToken, messageOf } from "./server.js";
import { showUnbound } from "./unbound.js";
import { workload } from "./workload.js";

/** The least time between two updates, so that a busy hub does not keep the browser busy. */
const LIST_PAUSE = 500;
/** Each diagnosis reads from the hub. */
const WHY_PAUSE = 2000;
/** So many stalled moves on a page get a diagnosis. */
const MOST_DIAGNOSES = 10;
const NAMES = /** @type {ListName[]} */ (Object.keys(LISTS));

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [filter, troubled] = /** @type {[HTMLInputElement, HTMLInputElement]} */ ([byId("filter"), byId("troubled")]);
let following = new AbortController();
let lastList = "#/workloads";
let tabInView = /** @type {ListName | null} */ (null);
/** Draws the page again from what was last read. */
let redraw = () => {};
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
  watchingButtons(() => part.replaceChildren(...build()));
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
  watchingButtons(() => (byId(id).hidden = !text));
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
  const tab = /** @type {HTMLElement | null} */ (document.querySelector("#lists [aria-current]"));
  if (tab && current !== tabInView) {
    tabInView = current;
    byId("lists").scrollTo({ left: tab.offsetLeft - byId("lists").offsetLeft - 48 });
  }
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
    drawNothing(paging.all ? (list === "workloads" && !troubled.checked ? "No propagated object matches the filter." : "Nothing matches the filter.") : LISTS[list].empty);
  } else {
    draw("content", [location.hash, paging, columns, rows, devices, attemptsSoFar()], () => [...LISTS[list].draw(view), pages(paging, list)]);
  }
}

/**
 * Adds to each stalled move what its members say.
 * @param {MoveRow[]} rows
 * @param {AbortSignal} signal
 */
function diagnoseMoves(rows, signal) {
  const diagnose = async (/** @type {MoveRow} */ row) => {
    const why = /** @type {Why | null} */ (await ask(`/api/why?${new URLSearchParams({ ...row.id })}`, { signal }).catch(() => null));
    row.cause = why?.diagnosis?.cause;
  };
  return Promise.all(rows.filter((row) => row.hasStalled).slice(0, MOST_DIAGNOSES).map(diagnose));
}

/**
 * Shows what the address names, and keeps it current until the address changes.
 * @param {boolean} isTurned Whether the user has come from another page of the same list.
 */
async function follow(isTurned) {
  following.abort();
  const { signal } = (following = new AbortController());
  const { list, parameters } = address();
  lastList = list ? location.hash : lastList;
  for (let after = 0; !signal.aborted; ) {
    try {
      const ofList = list && { ...Object.fromEntries(parameters), keep: approvedTitles() };
      const query = new URLSearchParams({ ...ofList, list: list ?? "none", after: String(after) });
      const view = /** @type {View} */ (await ask(`/api/view?${query}`, { signal }));
      if (list === "moves") {
        await diagnoseMoves(/** @type {MoveRow[]} */ (view.rows), signal);
      }
      signal.throwIfAborted();
      drawTabs(view, list);
      if (ofList && ofList.keep !== approvedTitles()) {
        // This answer was asked for before an approval, and may lack the row that was approved.
        after = 0;
        continue;
      } else if (list) {
        redraw = () => drawList(view, list);
      } else if (!view.freshness.problem) {
        const why = /** @type {Why} */ (await ask(`/api/why?${parameters}`, { signal }));
        redraw = () => draw("content", [why, attemptsSoFar()], () => workload(why));
      }
      redraw();
      takePlace(isTurned);
      const isSearch = list === "workloads" && view.freshness.isLoaded;
      void showUnbound(byId("unbound"), isSearch ? (parameters.get("filter") ?? "") : "", isSearch ? view.paging.matched : 0);
      say("problem", view.freshness.problem);
      after = view.version;
    } catch (error) {
      if (!signal.aborted) {
        say("problem", messageOf(error));
        drawNothing("");
        after = 0;
      }
    }
    await new Promise((resolve) => setTimeout(resolve, list && list !== "moves" ? LIST_PAUSE : WHY_PAUSE));
  }
}

function open() {
  leavePlace();
  keepToken();
  const { list, parameters } = address();
  const { kind = "", namespace = "", name = "" } = Object.fromEntries(parameters);
  const ofObject = kind && name ? `${kind.endsWith("RolloutPolicy") ? "Release" : kind} ${nameOf({ namespace, name })}` : "No such page";
  const title = list ? LISTS[list].title : ofObject;
  const isTurned = byId("title").textContent === title;
  if (!isTurned) {
    byId("title").textContent = title;
    byId("title").focus();
    document.title = `${title} · Convoy`;
    forgetAttempts();
    redraw = () => {};
    drawNothing("Reading from the hub…");
    void showUnbound(byId("unbound"), "", 0);
  }
  byId("tools").hidden = !list;
  byId("back").hidden = Boolean(list);
  byId("back").setAttribute("href", lastList);
  filter.value = parameters.get("filter") ?? "";
  troubled.checked = parameters.get("troubled") === "true";
  void follow(isTurned);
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
  void follow(false);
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
byId("content").addEventListener("click", (event) => void approve(event, () => redraw()));
byId("tools").addEventListener("input", narrow);
open();
