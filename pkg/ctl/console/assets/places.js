// Remembers where the user was on each page, since a page is drawn anew when they come back to it.

/** @type {Map<string, {top: number, key: string | null | undefined}>} */
const places = new Map();
/** The address whose page is on the screen. Null while one is being read. */
let shown = /** @type {string | null} */ (null);

history.scrollRestoration = "manual";

export function leavePlace() {
  if (shown !== null) {
    places.set(shown, { top: scrollY, key: document.activeElement?.getAttribute("data-key") });
  }
  shown = null;
}

/**
 * To be called after each drawing. A page that is new starts at its top, and so does one that its pager has led to.
 * @param {boolean} isTurned
 */
export function takePlace(isTurned) {
  if (shown === null) {
    const place = isTurned ? undefined : places.get(location.hash);
    const stop = isTurned ? "[data-stop]" : place?.key && `[data-key="${CSS.escape(place.key)}"]`;
    if (stop && !(document.activeElement instanceof HTMLInputElement)) {
      /** @type {HTMLElement | null} */ (document.querySelector(`#content ${stop}`))?.focus({ preventScroll: true });
    }
    scrollTo({ top: place?.top ?? 0 });
  }
  shown = location.hash;
}
