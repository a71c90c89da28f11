// The one stream that a page holds open. Its pulses carry no data: they say when to ask again.

import type { Pulse } from "../api.gen";
import { Refused, request, sleep, unsettled } from "./request";
import { Store } from "./store";
import { token } from "./token";

/** `stopped` is a server that said goodbye, `lost` one that did not, and `locked` one that wants another token. */
export type Link = "connecting" | "live" | "stopped" | "lost" | "locked";

/** The server speaks at least every five seconds. */
const SILENCE_MS = 15_000;
/** A browser gives a host six connections, so hidden tabs let go of theirs when this many are taken. */
const CROWDED = 4;
const HIDDEN_PAUSE_MS = 10_000;

export const link = new Store<Link>("connecting");
export const pulse = new Store<Pulse | null>(null);
/** Changes whenever an answer may have, which includes every new connection. */
export const revision = new Store("");

let skew = 0;
let lastHeard = 0;
let connections = 0;

/** The server's time. It stands still while the server is away, and so do the page's clocks. */
export function now(): number {
  return (link.value === "live" || !lastHeard ? Date.now() : lastHeard) + skew;
}

export async function stayConnected(): Promise<never> {
  for (let failures = 0; ;) {
    let pause: number;
    try {
      pause = await listen();
      failures = 0;
    } catch (error) {
      if (link.value === "live") failures = 0;
      if (error instanceof Refused && error.status === 401) link.value = "locked";
      else if (link.value === "live" || link.value === "connecting") link.value = "lost";
      pause = Math.min(250 * 2 ** failures++, 2000);
    }
    await rest(pause);
  }
}

/** Ends early for a new token, or when the tab comes into view. */
function rest(ms: number): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      unsubscribe();
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    const unsubscribe = token.subscribe(wake);
    document.addEventListener("visibilitychange", wake);
  });
}

/** Follows one connection. If it was ended on purpose, returns how long to wait before the next. */
async function listen(): Promise<number> {
  const abort = new AbortController();
  connections++;
  try {
    for await (const beat of pulses(abort)) {
      skew = beat.now - Date.now();
      pulse.value = beat;
      link.value = "live";
      revision.value = `${connections}-${beat.revision}`;
      if (beat.closing) {
        do await sleep(30);
        while (unsettled.count > 0 && Date.now() - lastHeard < 3000);
        link.value = "stopped";
        return 1000;
      }
      if (document.hidden && beat.watchers >= CROWDED) return HIDDEN_PAUSE_MS;
    }
    throw new Error("the stream ended");
  } finally {
    abort.abort();
  }
}

/** `EventSource` cannot send a token, so the stream is read by hand. */
async function* pulses(abort: AbortController): AsyncGenerator<Pulse> {
  const giveUp = () => setTimeout(() => abort.abort(), SILENCE_MS);
  let watchdog = giveUp();
  try {
    const { body } = await request("/stream", abort.signal);
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    for (let read; (read = await reader?.read()) && !read.done;) {
      clearTimeout(watchdog);
      watchdog = giveUp();
      lastHeard = Date.now();
      const lines = (partial + read.value).split("\n");
      partial = lines.pop() ?? "";
      const latest = lines.findLast((line) => line.startsWith("data:"));
      if (latest) yield JSON.parse(latest.slice("data:".length)) as Pulse;
    }
  } finally {
    clearTimeout(watchdog);
  }
}
