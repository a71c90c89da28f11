// Every run in the state folder.

import { MEASUREMENTS, type Runs } from "../api.gen";
import { to } from "../data/route";
import { count, money, number, runName } from "../format";
import { Copy, Empty, useTitle } from "../parts/layout";
import { RunBadge } from "../parts/status";
import { Ago } from "../parts/time";
import { ABOUT_MEASUREMENTS, Gain } from "./run/summary";

export function RunsView({ runs, state_dir }: Runs) {
  useTitle("Runs");
  if (runs.length === 0) {
    return (
      <Empty title="Nothing has been measured yet">
        <p>
          This page is watching <code>{state_dir}</code>, and will fill in as soon as something runs.
        </p>
        <Copy text="crucible measure" what="the command" />
        <Copy text="crucible run" what="the command" />
      </Empty>
    );
  }
  return (
    <>
      <header class="heading">
        <h1>Runs</h1>
        <p class="meta">
          <code>{state_dir}</code>
        </p>
      </header>
      <ul class="panel runs">
        {runs.map((run) => (
          <li key={run.name}>
            <a href={to.run(run.name)}>
              <span class="what">
                <span class="name">
                  {runName(run.name)} <RunBadge run={run} />
                </span>
                <span class="quiet clip">{run.name === MEASUREMENTS ? ABOUT_MEASUREMENTS : run.goal}</span>
              </span>
              <span>
                {run.best !== null && (
                  <>
                    <b>{number(run.best)}</b> <Gain run={run} />
                  </>
                )}
              </span>
              <span class="quiet">{count(run.candidates, "candidate")}</span>
              <span class="quiet lines">
                {run.cost_usd !== null && <span>{money(run.cost_usd)}</span>}
                {run.estimated_usd > 0 && <span class="particulars">{money(run.estimated_usd)} estimated</span>}
              </span>
              <span class="quiet">
                <Ago time={run.updated} />
              </span>
            </a>
          </li>
        ))}
      </ul>
    </>
  );
}
