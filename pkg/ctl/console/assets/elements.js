// The parts that pages are built from. A string only ever becomes a text node.

/** @type {Record<string, Tone>} */
const TONES = {
  Healthy: "good", Ready: "good", Ok: "good", Complete: "good", Passed: "good", Good: "good", Running: "good",
  Unhealthy: "bad", NotReady: "bad", NotApplied: "bad", Blocked: "bad", Failed: "bad", RolledBack: "bad",
  RollingBack: "bad", Stalled: "bad", Unreachable: "bad", NeverStarted: "bad", NoNodes: "bad", Overcommitted: "bad",
  Pending: "quiet", Skipped: "quiet", Note: "quiet", Leaving: "quiet", AtZero: "quiet",
};
const SIGNS = { good: "✓", bad: "✕", wait: "◔", quiet: "·" };

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children.flatMap((child) => (typeof child === "string" ? withCommands(child) : child || [])));
  return made;
}

/**
 * Convoy's messages put a command between backticks.
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function withCommands(text) {
  return text.split(/`(convoyctl [^`]+)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));
}

/**
 * A sign as well as a colour, and the state's name unless there is other `text`.
 * @param {string} state
 * @param {string} [text]
 */
export function badge(state, text) {
  const tone = TONES[state] ?? "wait";
  const words = state.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  const shown = text && !["good", "quiet"].includes(tone) ? `${text} ${words.toLowerCase()}` : (text ?? words);
  return element("span", { class: `badge ${tone}` }, `${SIGNS[tone]} ${shown}`);
}

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export function aside(text, tone = "quiet") {
  return text ? element("small", { class: tone }, text) : null;
}

/**
 * The first cell of each row heads it. A narrow window shows each other cell under its `data-label`.
 * @param {string[]} headings
 * @param {Child[][][]} rows
 */
export function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  const body = rows.map((cells) =>
    element("tr", {}, ...cells.map((cell, at) => element(at ? "td" : "th", at ? { "data-label": headings[at] ?? "" } : { scope: "row" }, ...cell))),
  );
  // It takes the focus so that the keyboard can scroll it sideways.
  const attributes = { class: "sheet", tabindex: "0", role: "region", "aria-label": `${headings[0]} table`, "data-key": `${headings[0]} sheet` };
  return element("div", attributes, element("table", {}, element("thead", {}, head), element("tbody", {}, ...body)));
}

/** @param {{namespace?: string, name: string}} id */
export function nameOf(id) {
  return id.namespace ? `${id.namespace}/${id.name}` : id.name;
}

/** @param {Id} id */
export function linkTo(id) {
  const href = `#/workload?${new URLSearchParams({ ...id })}`;
  return element("a", { href, "data-key": href, "data-stop": "" }, nameOf(id));
}

/** @param {string} time */
export function localTime(time) {
  return new Date(time).toLocaleString();
}
