// Requests to the console's own server.

// Both are kept for this origin, port included, so that a link also opens in a new tab. A token ends with its console.
const TOKEN = "convoy-token";
const DESTINATION = "convoy-destination";

/** Takes the token out of the address bar, and goes on to the page that was last refused for want of it. */
export function keepToken() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (token) {
    localStorage.setItem(TOKEN, token);
    history.replaceState(null, "", localStorage.getItem(DESTINATION) || "#/workloads");
    localStorage.removeItem(DESTINATION);
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<unknown>}
 */
export async function ask(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const response = await fetch(path, { ...options, headers }).catch((cause) => {
    throw new Error("The console has stopped. Run `convoyctl console` again, and open the link that it prints.", { cause });
  });
  if (response.status === 401) {
    localStorage.setItem(DESTINATION, location.hash);
  }
  if (!response.ok) {
    throw new Error(await response.text());
  }
  return response.json();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
