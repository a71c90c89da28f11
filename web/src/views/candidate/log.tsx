// The end of a job's log, followed as it grows.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Refused, request, sleep } from "../../data/request";
import { path } from "../../data/route";
import { bytes, plainText } from "../../format";
import { Download } from "../../parts/layout";

const TAIL_BYTES = 128 << 10;
const POLL_MS = 250;

interface Tail {
  content: Uint8Array;
  /** The size of the whole log. */
  end: number;
}

const NOTHING: Tail = { content: new Uint8Array(), end: 0 };

async function extend(tail: Tail, id: string, signal: AbortSignal): Promise<Tail> {
  try {
    const response = await request(path(["attempts", id, "log"], { from: tail.end, tail: TAIL_BYTES }), signal);
    const start = Number(response.headers.get("crucible-offset"));
    const more = new Uint8Array(await response.arrayBuffer());
    if (start === tail.end && more.length === 0) return tail;
    const kept = start === tail.end ? tail.content : NOTHING.content;
    const content = new Uint8Array(kept.length + more.length);
    content.set(kept);
    content.set(more, kept.length);
    return { content: content.subarray(-TAIL_BYTES), end: start + more.length };
  } catch (error) {
    if (error instanceof Refused && error.status === 404) return tail;
    throw error;
  }
}

/** Give it a `key` of its `id`. */
export function Log({ id, growing }: { id: string; growing: boolean }) {
  const [tail, setTail] = useState<Tail>();
  const latest = useRef(NOTHING);
  useEffect(() => {
    const abort = new AbortController();
    void (async () => {
      while (!abort.signal.aborted) {
        try {
          setTail((latest.current = await extend(latest.current, id, abort.signal)));
          if (!growing) return;
          await sleep(POLL_MS);
        } catch {
          await sleep(4 * POLL_MS);
        }
      }
    })();
    return () => abort.abort();
  }, [id, growing]);

  // It keeps to the end unless the reader has scrolled away from there.
  const box = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (box.current && following.current) box.current.scrollTop = box.current.scrollHeight;
  }, [tail]);
  const scrolled = ({ currentTarget: pre }: { currentTarget: HTMLElement }) => {
    following.current = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 24;
  };

  if (!tail) return null;
  const cut = tail.end > tail.content.length;
  const text = plainText(new TextDecoder().decode(tail.content, { stream: growing }));
  return (
    <div class="part">
      <h3>
        Log <span class="quiet">{cut && `the last ${bytes(tail.content.length)} of ${bytes(tail.end)}`}</span>
        {tail.end > 0 && (
          <Download path={path(["attempts", id, "log"])} name={`${id}.log`}>
            Download
          </Download>
        )}
      </h3>
      {tail.end === 0 ? (
        <p class="quiet">{growing ? "Nothing printed yet." : "It printed nothing, or gc has removed its log."}</p>
      ) : (
        <pre ref={box} class="log" tabIndex={0} aria-label="Log" onScroll={scrolled}>
          {cut ? text.slice(text.indexOf("\n") + 1) || text : text}
        </pre>
      )}
    </div>
  );
}
