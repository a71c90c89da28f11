// The score over a run's iterations.

import { useMemo } from "preact/hooks";
import { MEASUREMENTS, type Run, type Score } from "../../api.gen";
import { useApi } from "../../data/feed";
import { path } from "../../data/route";
import { Absent, Panel } from "../../parts/layout";
import { Plot, type Point, type Series } from "../../parts/plot";

const SERIES = {
  invalid: { label: "not valid", tone: "bad", shape: "cross" },
  discard: { label: "discarded", tone: "idle", shape: "ring" },
  inconclusive: { label: "inconclusive", tone: "warn", shape: "triangle" },
  valid: { label: "valid", tone: "good", shape: "disc" },
  keep: { label: "kept", tone: "good", shape: "disc" },
  baseline: { label: "baseline", tone: "plain", shape: "diamond" },
} satisfies Record<string, Series>;
const UNSCORED: Series = { label: "discarded without a score", tone: "bad", shape: "cross" };
const ORDER = [UNSCORED, ...Object.values(SERIES)];

function toPoints(scores: Score[]): Point[] {
  let line: number | null = null;
  let band: number | null = null;
  return scores.map(({ candidate, standing, score, noise }) => {
    if (standing === "baseline" || standing === "keep") line = score;
    if (noise !== null) band = 2 * noise;
    const series = (SERIES as Partial<Record<string, Series>>)[standing] ?? UNSCORED;
    return {
      candidate,
      value: score,
      line,
      band,
      series: standing === "discard" && score === null ? UNSCORED : series,
    };
  });
}

export function Scores({ run }: { run: Run }) {
  const answer = useApi<Score[]>(path(["runs", run.name, "scores"]), { when: run.revision });
  const points = useMemo(() => answer.data && toPoints(answer.data), [answer.data]);
  const objective = run.objective ?? run.score_task;
  const title = run.name === MEASUREMENTS ? "Score by candidate" : "Score by iteration";
  const about = [objective, run.direction && `${run.direction} is better`].filter(Boolean).join(", ");
  return (
    <Panel title={title} class="chart" aside={<span class="quiet clip">{about}</span>}>
      {!points ? (
        <Absent answer={answer} />
      ) : points.length === 0 ? (
        <p class="quiet centre">The first verdict will appear here.</p>
      ) : (
        <Plot
          run={run.name}
          label={title}
          points={points}
          series={ORDER}
          lineLabel="best so far"
          bandLabel="noise (±2σ)"
        />
      )}
    </Panel>
  );
}
