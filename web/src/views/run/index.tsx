// A run: its figures, its scores, what it is doing, and the grid.

import type { Count, Run, RunDetail, Standing } from "../../api.gen";
import { useApi } from "../../data/feed";
import { address, go, to } from "../../data/route";
import { useStore } from "../../data/store";
import { number, runName } from "../../format";
import { Absent, Panel, useTitle } from "../../parts/layout";
import { wordFor } from "../../parts/status";
import { TaskGrid } from "./grid";
import { Now } from "./now";
import { Scores } from "./scores";
import { Figures, Heading } from "./summary";

const FILTERS: Standing[] = ["keep", "valid", "discard", "invalid", "inconclusive"];
/** With more tasks than this, the grid starts out compact and can be searched. */
const MANY_TASKS = 12;

export function RunView({ run }: { run: Run }) {
  const answer = useApi<RunDetail>(to.run(run.name));
  const best = run.best === null ? "" : `${number(run.best)} · `;
  useTitle(`${run.live ? "● " : ""}${best}${runName(run.name)}`);
  const { counts = [], active = [], queued = [] } = answer.data ?? {};
  if (answer.error) return <Absent answer={answer} />;
  return (
    <>
      <Heading run={run} />
      <div class="overview">
        <Figures run={run} counts={counts} />
        <Scores run={run} />
      </div>
      {run.live && <Now key={run.name} run={run} active={active} queued={queued} />}
      <Candidates run={run} counts={counts} />
    </>
  );
}

function Candidates({ run, counts }: { run: Run; counts: Count[] }) {
  const query = useStore(address).searchParams;
  const chosen = { show: query.get("show"), find: query.get("find") ?? "", cells: query.get("cells") };
  const link = (changes: Partial<typeof chosen>) => to.run(run.name, { ...chosen, ...changes });
  const many = run.tasks > MANY_TASKS;
  const compact = run.tasks > 0 && (chosen.cells ? chosen.cells === "compact" : many);
  const standing = FILTERS.find((filter) => filter === chosen.show) ?? null;

  const filters = FILTERS.flatMap((filter) => counts.filter((count) => count.standing === filter));
  const controls = (
    <>
      <nav class="choice" aria-label="Which candidates">
        <a href={link({ show: null })} aria-current={standing === null}>
          all <small>{number(run.candidates)}</small>
        </a>
        {filters.map((count) => (
          <a key={count.standing} href={link({ show: count.standing })} aria-current={standing === count.standing}>
            {wordFor(count.standing)} <small>{number(count.candidates)}</small>
          </a>
        ))}
      </nav>
      <span class="spacer" />
      {(many || chosen.find) && (
        <input
          type="search"
          placeholder="Find a task"
          aria-label="Find a task"
          value={chosen.find}
          onInput={(event) => go(link({ find: event.currentTarget.value }))}
        />
      )}
      {run.tasks > 0 && (
        <nav class="choice" aria-label="Size of cells">
          <a href={link({ cells: "detailed" })} aria-current={!compact}>
            detailed
          </a>
          <a href={link({ cells: "compact" })} aria-current={compact}>
            compact
          </a>
        </nav>
      )}
    </>
  );
  return (
    <Panel title="Candidates" aside={controls}>
      <TaskGrid key={standing} run={run} standing={standing} find={chosen.find} compact={compact} />
    </Panel>
  );
}
