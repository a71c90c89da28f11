// What a candidate changed.

import { useMemo, useState } from "preact/hooks";
import type { Diff } from "../../api.gen";
import { useApi } from "../../data/feed";
import { path } from "../../data/route";
import { count, shortDigest } from "../../format";
import { Absent, Panel } from "../../parts/layout";
import { type Line, parsePatch } from "./patch";

const FIRST_LINES = 600;

export function Changes({ digest, parent }: { digest: string; parent: string }) {
  const answer = useApi<Diff>(path(["digests", digest, "diff"], { from: parent }), { when: digest });
  const lines = useMemo(() => parsePatch(answer.data?.patch ?? ""), [answer.data]);
  const [most, setMost] = useState(FIRST_LINES);
  const tally = (kind: Line["kind"]) => lines.filter((line) => line.kind === kind).length;
  const aside = (
    <span class="quiet">
      against <code>{shortDigest(parent)}</code>
      {lines.length > 0 && `: ${count(tally("file"), "file")}, +${tally("added")} −${tally("removed")}`}
    </span>
  );
  return (
    <Panel title="Diff" aside={aside}>
      {!answer.data ? (
        <Absent answer={answer} />
      ) : lines.length === 0 ? (
        <p class="quiet pad">The files are the same.</p>
      ) : (
        <div class="diff" tabIndex={0} aria-label="Diff">
          <div>
            {lines.slice(0, most).map(({ kind, text, before, after }, index) => (
              <div key={index} class={kind}>
                <i data-line={before} />
                <i data-line={after} />
                {(before ?? after) ? (
                  <>
                    <b>{text.charAt(0)}</b>
                    {text.slice(1)}
                  </>
                ) : (
                  text
                )}
              </div>
            ))}
          </div>
        </div>
      )}
      {lines.length > most && (
        <p class="pad">
          <button onClick={() => setMost(most * 4)}>Show more of the {count(lines.length, "line")}</button>
        </p>
      )}
      {answer.data?.cut && (
        <p class="quiet pad">
          This is the start of a larger change. <code>crucible diff</code> prints all of it.
        </p>
      )}
    </Panel>
  );
}
