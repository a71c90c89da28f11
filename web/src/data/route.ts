// Addresses. Each view, and each choice within one, has its own.

import { Store } from "./store";

export const address = new Store(new URL(location.href));

type Query = Record<string, string | number | null | undefined>;

/** Joins parts into a path, and leaves empty values out of the query. */
export function path(parts: string[], query: Query = {}): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  const search = new URLSearchParams(given).toString();
  return `/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** The page's addresses, which are also the API's. */
export const to = {
  runs: "/runs",
  run: (run: string, query?: Query) => path(["runs", run], query),
  candidate: (run: string, name: string, query?: Query) => path(["runs", run, "candidates", name], query),
  task: (run: string, name: string) => path(["runs", run, "task"], { name }),
};

export type Route =
  | { view: "home" | "runs" | "unknown" }
  | { view: "run"; run: string }
  | { view: "candidate" | "task"; run: string; name: string };

export function parse(url: URL): Route {
  let parts;
  try {
    parts = url.pathname.split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return { view: "unknown" };
  }
  const [first, run, kind, name] = parts;
  if (first === undefined) return { view: "home" };
  if (run === undefined) return { view: "runs" };
  if (kind === undefined) return { view: "run", run };
  if (kind === "task") return { view: "task", run, name: url.searchParams.get("name") ?? "" };
  return kind === "candidates" && name ? { view: "candidate", run, name } : { view: "unknown" };
}

/** A choice within a view replaces the history's entry, so that Back leaves the view. */
export function go(href: string, replace = false): void {
  const url = new URL(href, location.href);
  const sameView = url.pathname === location.pathname;
  history[replace || sameView ? "replaceState" : "pushState"](null, "", url);
  address.value = url;
  if (!sameView) scrollTo(0, 0);
}

export function followLinks(): void {
  addEventListener("popstate", () => (address.value = new URL(location.href)));
  addEventListener("click", (event) => {
    const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
    if (!href || !href.startsWith("/") || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(href);
  });
}
