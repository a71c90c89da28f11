// One task across a run's candidates.

import { useMemo } from "preact/hooks";
import type { Run, Sample, TaskDetail } from "../api.gen";
import { givesScore } from "../data/cases";
import { useApi } from "../data/feed";
import { to } from "../data/route";
import { candidateName, count, duration, NONE, number, percent } from "../format";
import { Absent, Panel, Stat, useTitle } from "../parts/layout";
import { Plot, type Point, type Series } from "../parts/plot";
import { Badge } from "../parts/status";

const PASS: Series = { label: "pass", tone: "good", shape: "disc" };
const FAIL: Series = { label: "fail", tone: "bad", shape: "cross" };
const TRANSPORT: Series = { label: "transport", tone: "warn", shape: "triangle" };
const SERIES = [PASS, FAIL, TRANSPORT];

function digest(samples: Sample[]) {
  const plotted = (value: (sample: Sample) => number | null): Point[] =>
    samples.flatMap((sample) => {
      const series = SERIES.find(({ label }) => label === sample.state);
      return series ? [{ candidate: sample.candidate, series, value: value(sample) }] : [];
    });
  const tally = (test: (sample: Sample) => boolean) => samples.filter(test).length;
  const paid = samples.filter(({ state, cached }) => (state === "pass" || state === "fail") && !cached);
  return {
    metrics: plotted((sample) => sample.metric),
    durations: plotted((sample) => sample.secs || null),
    secs: paid.map((sample) => sample.secs).sort((a, b) => a - b),
    passed: tally(({ state }) => state === "pass"),
    failed: tally(({ state }) => state === "fail"),
    blocked: tally(({ state }) => state === "blocked"),
    cached: tally(({ cached }) => cached),
    retried: tally(({ attempt }) => attempt > 1),
    flaky: tally(({ flaky }) => flaky),
  };
}

export function TaskView({ run, name }: { run: Run; name: string }) {
  const answer = useApi<TaskDetail>(to.task(run.name, name));
  useTitle(name);
  return answer.data ? <Task run={run} detail={answer.data} /> : <Absent answer={answer} />;
}

function Task({ run, detail }: { run: Run; detail: TaskDetail }) {
  const { task, failures } = detail;
  const seen = useMemo(() => digest(detail.samples), [detail.samples]);
  const measured = seen.passed + seen.failed;
  const [median, slowest] = [seen.secs[seen.secs.length >> 1], seen.secs.at(-1)];
  const chart = { run: run.name, series: SERIES, task };
  return (
    <>
      <header class="heading">
        <h1>{task}</h1>
        <p class="meta">
          <span>{detail.required ? "required" : "advisory"}</span>
          {givesScore(task, run.score_task) && (
            <span>{task === run.score_task ? "gives the score" : "gives a case of the score"}</span>
          )}
          <span>
            job <code>{detail.job}</code>
          </span>
        </p>
      </header>
      <dl class="panel stats">
        <Stat label="Failure rate" value={measured ? percent(seen.failed / measured) : NONE}>
          {number(seen.failed)} of {count(measured, "candidate")} measured
        </Stat>
        <Stat label="Median duration" value={median === undefined ? NONE : duration(median)}>
          {slowest !== undefined && `slowest ${duration(slowest)}`}
        </Stat>
        <Stat label="Time spent" value={duration(seen.secs.reduce((a, b) => a + b, 0))}>
          {number(seen.blocked)} blocked, {number(seen.cached)} cached
        </Stat>
        <Stat label="Needed a retry" value={number(seen.retried)}>
          {number(seen.flaky)} flaky
        </Stat>
      </dl>
      {seen.durations.length > 0 && (
        <div class="pair">
          {seen.metrics.some((point) => point.value !== null) && (
            <Panel title="Metric" class="chart">
              <Plot {...chart} label="Metric" points={seen.metrics} threshold={detail.threshold} />
            </Panel>
          )}
          <Panel title="Duration" class="chart">
            <Plot {...chart} label="Duration" points={seen.durations} format={duration} />
          </Panel>
        </div>
      )}
      <Panel title="Latest failures">
        {failures.length === 0 && <p class="quiet pad">No candidate has failed this task.</p>}
        <ul class="failures">
          {failures.map(({ candidate, state, note }) => (
            <li key={candidate}>
              <a href={to.candidate(run.name, candidate, { task })}>
                <b>{candidateName(run.name, candidate)}</b>
                <Badge status={state} />
                <span class="clip">{note}</span>
              </a>
            </li>
          ))}
        </ul>
      </Panel>
    </>
  );
}
