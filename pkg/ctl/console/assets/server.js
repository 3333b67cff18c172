// Requests to the console's own server.

const TOKEN = "convoy-token";

/** Takes the token out of the address bar, and keeps it for this tab. */
export function keepToken() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (token) {
    sessionStorage.setItem(TOKEN, token);
    history.replaceState(null, "", "#/workloads");
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<unknown>}
 */
export async function ask(path, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  const response = await fetch(path, { ...options, headers }).catch((cause) => {
    throw new Error("The console has stopped. Run `convoyctl console` again, and open the link that it prints.", { cause });
  });
  if (!response.ok) {
    throw new Error(await response.text());
  }
  return response.json();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
