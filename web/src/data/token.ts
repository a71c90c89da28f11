// The token arrives in the link's fragment and is moved out of the address bar at once.
// It is kept in local storage, which belongs to this port alone: a cookie would go to every server on the host.

import { saved, Store } from "./store";

const KEY = "crucible-token";

export const token = new Store(saved.get(KEY) ?? "");

/** Takes a bare token, or a link that holds one. */
export function acceptToken(text: string): void {
  const fragment = text.indexOf("#token=");
  const found = fragment < 0 ? text : new URLSearchParams(text.slice(fragment + 1)).get("token");
  const secret = (found ?? "").replace(/[^!-~]/g, "");
  saved.set(KEY, secret);
  token.value = secret;
}

function takeFromAddress(): void {
  if (!location.hash.startsWith("#token=")) return;
  acceptToken(location.hash);
  history.replaceState(null, "", location.pathname + location.search);
}

export function watchForToken(): void {
  takeFromAddress();
  addEventListener("hashchange", takeFromAddress);
  // A restarted server's new link, opened in another tab, revives this one too.
  addEventListener("storage", (event) => {
    if (event.key === KEY) token.value = event.newValue ?? "";
  });
}
