// A run's heading and its figures.

import { type Count, MEASUREMENTS, type Run, type Standing } from "../../api.gen";
import { to } from "../../data/route";
import {
  candidateName,
  change,
  count,
  date,
  duration,
  money,
  NONE,
  number,
  percent,
  roughly,
  runName,
} from "../../format";
import { Stat } from "../../parts/layout";
import { RunBadge, wordFor } from "../../parts/status";
import { Ago } from "../../parts/time";

export const ABOUT_MEASUREMENTS = "What measure, regrade, compare and audit have read, outside any run.";

/** A change with its sign turned so that more is better. */
export const gainOf = (run: Run, change: number) => (run.direction === "higher" ? change : -change);

/** A relative change, coloured by whether it goes the way that the run wants. */
export function Change({ run, fraction }: { run: Run; fraction: number }) {
  return (
    <span class="change" data-tone={gainOf(run, fraction) > 0 ? "good" : "idle"}>
      {change(fraction)}
    </span>
  );
}

export function Gain({ run }: { run: Run }) {
  if (run.best === null || !run.baseline || run.best === run.baseline) return null;
  return <Change run={run} fraction={(run.best - run.baseline) / Math.abs(run.baseline)} />;
}

export function Heading({ run }: { run: Run }) {
  return (
    <header class="heading">
      <h1>
        {runName(run.name)} <RunBadge run={run} />
      </h1>
      <p class="meta">
        {run.backend && <span>{run.backend} agent</span>}
        {run.branch && <code>{run.branch}</code>}
        <span>
          started <Ago time={run.started} />
        </span>
        {!run.live && <span title={date(run.updated)}>{run.reason}</span>}
      </p>
      <p class="lede" title={run.goal}>
        {run.name === MEASUREMENTS ? ABOUT_MEASUREMENTS : run.goal}
      </p>
    </header>
  );
}

export function Figures({ run, counts }: { run: Run; counts: Count[] }) {
  const tally = (...standings: Standing[]) =>
    counts
      .filter(({ standing }) => standings.includes(standing))
      .sort((a, b) => standings.indexOf(a.standing) - standings.indexOf(b.standing))
      .map(({ standing, candidates }) => `${number(candidates)} ${wordFor(standing)}`)
      .join(", ");
  const saved = run.cached_secs + run.avoided_secs;
  const turns = Math.max(run.candidates - 1, 0);
  return (
    <dl class="panel stats">
      {run.name === MEASUREMENTS ? (
        <Stat label="Candidates" value={number(run.candidates)}>
          {tally("valid", "invalid", "inconclusive")}
        </Stat>
      ) : (
        <>
          <Stat
            label="Best so far"
            value={
              <>
                {number(run.best)}{" "}
                <small>
                  <Gain run={run} />
                </small>
              </>
            }
          >
            {run.best !== null && run.best_candidate !== null && (
              <>
                <a href={to.candidate(run.name, run.best_candidate)}>{candidateName(run.name, run.best_candidate)}</a>
                {run.best_candidate === "0" ? ", the baseline" : `, from a baseline of ${number(run.baseline)}`}
              </>
            )}
          </Stat>
          <Stat
            label="Iterations"
            value={
              <>
                {number(turns)} {run.iterations !== null && <small>of {number(run.iterations)}</small>}
              </>
            }
          >
            {tally("keep", "discard", "inconclusive")}
          </Stat>
          <Stat
            label={run.cost_usd === null ? "Agent time" : "Reported spend"}
            value={run.cost_usd === null ? duration(run.agent_secs) : money(run.cost_usd)}
          >
            {run.cost_usd === null ? `over ${count(turns, "turn")}, no cost reported` : duration(run.agent_secs)}
            {run.tokens !== null && `, ${roughly(run.tokens)} tokens`}
          </Stat>
          {run.estimated_usd > 0 && (
            <Stat label="Estimated spend" value={money(run.estimated_usd)}>
              {run.cost_usd !== null && "besides, "}for turns that reported no cost
            </Stat>
          )}
        </>
      )}
      <Stat label="Task time spent" value={duration(run.spent_secs)}>
        {run.candidates > 0 && `${duration(run.spent_secs / run.candidates)} a candidate`}
      </Stat>
      <Stat
        label="Task time saved"
        value={
          <>
            {saved > 0 ? duration(saved) : NONE}{" "}
            {saved > 0 && <small>{percent(saved / (saved + run.spent_secs))}</small>}
          </>
        }
      >
        {run.cached_secs > 0 && <div>{duration(run.cached_secs)} by the cache</div>}
        {run.avoided_secs > 0 && <div>{duration(run.avoided_secs)} by the short-circuit</div>}
      </Stat>
    </dl>
  );
}
