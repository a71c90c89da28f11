// Keeps one answer of the API current.

import { useLayoutEffect, useState } from "preact/hooks";
import { revision } from "./connection";
import { Refused, request, sleep, unsettled } from "./request";
import { Store, useStore } from "./store";

export interface Answer<T> {
  /** What `data` or `error` answers. */
  path?: string;
  data?: T;
  error?: Refused;
}

/** One request at a time, always for the latest wish, so that a burst of changes costs two requests. */
class Feed<T> {
  readonly answer = new Store<Answer<T>>({});
  #wish: string | null = null;
  #stale = false;
  #busy = false;
  #text = "";

  want(path: string | null): void {
    this.#wish = path;
    this.#stale = true;
    if (!this.#busy) void this.#work();
  }

  async #work(): Promise<void> {
    this.#busy = true;
    unsettled.count++;
    while (this.#stale && this.#wish !== null) {
      const path = this.#wish;
      const began = performance.now();
      this.#stale = false;
      await this.#fetch(path);
      // An answer that is costly to make or to draw is asked for less often.
      if (this.#wish === path) await sleep(Math.min(Math.max(2 * (performance.now() - began), 40), 1000));
    }
    unsettled.count--;
    this.#busy = false;
  }

  async #fetch(path: string): Promise<void> {
    const shown = this.answer.value;
    try {
      const text = await (await request(path)).text();
      if (text === this.#text && shown.path === path && !shown.error) return;
      this.#text = text;
      this.answer.value = { path, data: JSON.parse(text) as T };
    } catch (error) {
      // Without a server, what is on the page stays there until the next connection.
      if (!(error instanceof Refused) || error.status === 401) return;
      const passing = error.status === 503;
      if (!passing || shown.path !== path) this.answer.value = { path, error };
      if (passing) {
        await sleep(500);
        this.#stale = true;
      }
    }
  }
}

interface Options {
  /** Ask again only when this changes, and not with every event. */
  when?: string;
  /** Go on showing the last path's answer until the new one is here. */
  keep?: boolean;
}

export function useApi<T>(path: string | null, { when, keep }: Options = {}): Answer<T> {
  const [feed] = useState(() => new Feed<T>());
  useLayoutEffect(() => {
    let seen = revision.value;
    feed.want(path);
    const unsubscribe = revision.subscribe(() => {
      const answered = feed.answer.value.path === path && !feed.answer.value.error;
      if (revision.value !== seen && (when === undefined || !answered)) feed.want(path);
      seen = revision.value;
    });
    return () => {
      unsubscribe();
      feed.want(null);
    };
  }, [feed, path, when]);
  const answer = useStore(feed.answer);
  return keep || answer.path === path ? answer : {};
}
