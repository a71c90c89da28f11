// What the grid's cells hold.

import { type Candidate, type Cell, MEASUREMENTS, type Run } from "../../api.gen";
import { candidateName, duration, number } from "../../format";
import { Badge, Mark, remarks, wordFor } from "../../parts/status";
import { Elapsed } from "../../parts/time";
import { Change } from "./summary";

/** With `why`, a candidate that has no score gives its note there instead. */
export function CandidateCell({ run, candidate, why }: { run: Run; candidate: Candidate; why: boolean }) {
  return (
    <>
      <b class={run.name === MEASUREMENTS ? "name digest" : "name"}>{candidateName(run.name, candidate.name)}</b>
      <Badge status={candidate.standing} />
      {candidate.score === null ? (
        why && <span class="why clip">{candidate.note}</span>
      ) : (
        <span class="score" title={String(candidate.score)}>
          {candidate.change !== null && <Change run={run} fraction={candidate.change} />}
          <span>{number(candidate.score)}</span>
        </span>
      )}
    </>
  );
}

/** The line under a result: how long it took, and whatever is unusual about it. */
export function Particulars({ cell }: { cell: Cell }) {
  const unusual = remarks(cell).join(" · ");
  if (cell.state === "waiting") return <span class="particulars clip">{cell.note}</span>;
  const timed = cell.since !== null || (cell.secs > 0 && !cell.cached);
  return (
    <span class="particulars clip">
      <span class={cell.flaky || cell.attempt > 1 ? "unusual" : ""}>{unusual}</span>
      {timed && unusual && " · "}
      {timed && (cell.since === null ? duration(cell.secs) : <Elapsed since={cell.since} />)}
    </span>
  );
}

export function TaskCell({ cell, compact }: { cell: Cell | null; compact: boolean }) {
  if (compact || !cell) {
    return (
      <>
        <Mark status={cell?.state ?? "pending"} />
        {cell && (cell.flaky || cell.attempt > 1) && <sup>{cell.flaky ? "~" : cell.attempt}</sup>}
      </>
    );
  }
  return (
    <>
      <Mark status={cell.state} />
      <span class="lines">
        <span class="clip">{cell.metric === null ? wordFor(cell.state) : number(cell.metric)}</span>
        <Particulars cell={cell} />
      </span>
    </>
  );
}
