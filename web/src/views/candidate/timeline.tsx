// Every attempt in time, a lane for each task.

import { useState } from "preact/hooks";
import type { Job } from "../../api.gen";
import { count, duration } from "../../format";
import { Panel } from "../../parts/layout";
import { isOpen, jobName, Mark, toneOf, wordFor } from "../../parts/status";
import { useNow } from "../../parts/time";

const FIRST_LANES = 14;

interface Props {
  jobs: Job[];
  digest: string | null;
  chosen: Job | undefined;
  linkTo: (job: Job) => string;
}

/** Whom a job ran for, unless that is the plain case. */
export function purpose(job: Job, digest: string | null): string {
  if (job.role === "rerun") return job.digest === digest ? "rerun" : "incumbent's rerun";
  return job.role === "base" ? "on the base" : "";
}

/** Places a time between 0 and 1, with long idle gaps, such as the days before a regrade, shrunk to a sliver. */
function axis(spans: [number, number][]): { place: (time: number) => number; busy: number } {
  const merged: [number, number][] = [];
  for (const [start, end] of spans) {
    const last = merged.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else merged.push([start, end]);
  }
  const busy = merged.reduce((sum, [start, end]) => sum + end - start, 0);
  let length = 0;
  const origins = merged.map(([start, end], index) => {
    length += Math.min(start - (merged[index - 1]?.[1] ?? start), busy / 12);
    const origin = { start, shift: length - start };
    length += end - start;
    return origin;
  });
  const place = (time: number) => (time + (origins.findLast(({ start }) => start <= time)?.shift ?? 0)) / (length || 1);
  return { place, busy };
}

export function Timeline({ jobs, digest, chosen, linkTo }: Props) {
  const now = useNow(jobs.some((job) => isOpen(job.state)) ? 500 : null);
  const [all, setAll] = useState(false);
  const endOf = (job: Job) => Math.max(job.ended ?? (isOpen(job.state) ? now : 0), job.started);
  const ranFor = (job: Job) => (job.state === "running" ? now - (job.since ?? now) : job.secs * 1000);
  const { place, busy } = axis(jobs.map((job) => [job.started, endOf(job)]));

  const lanes = new Map<string, Job[]>();
  for (const job of jobs) {
    const key = `${job.kind} ${purpose(job, digest)} ${job.task}`;
    lanes.set(key, [...(lanes.get(key) ?? []), job]);
  }
  // Of many lanes, the slowest are shown, and those where something did not pass.
  const secsOf = (lane: Job[]) => lane.reduce((sum, job) => sum + ranFor(job), 0) / 1000;
  const slowest = new Set([...lanes.values()].sort((a, b) => secsOf(b) - secsOf(a)).slice(0, FIRST_LANES));
  const telling = (lane: Job[]) => lane.some((job) => job.state !== "pass" || job === chosen);
  const shown = [...lanes].filter(([, lane]) => all || slowest.has(lane) || telling(lane));

  const bar = (job: Job) => {
    const [start, end] = [job.started, endOf(job)];
    const ran = ranFor(job);
    const label = `${jobName(job)}, attempt ${job.attempt}: ${wordFor(job.state)}, ${duration(ran / 1000)}`;
    return (
      <a
        key={`${job.started} ${job.attempt}`}
        class="bar"
        href={linkTo(job)}
        title={label}
        aria-label={label}
        aria-current={job === chosen}
        data-tone={toneOf(job.state)}
        style={{ left: `${100 * place(start)}%`, width: `${100 * (place(end) - place(start))}%` }}
      >
        <span style={{ width: `${100 * Math.min(ran / (end - start) || 1, 1)}%` }} hidden={job.state === "waiting"} />
        <Mark status={job.state} />
      </a>
    );
  };

  return (
    <Panel
      title="Timeline"
      aside={<span class="quiet">{`${count(jobs.length, "attempt")} in ${duration(busy / 1000)}`}</span>}
    >
      <div class="timeline">
        {shown.map(([key, lane]) => {
          const last = lane.at(-1);
          const secs = secsOf(lane);
          return (
            last && (
              <div key={key} class="lane">
                <a class="clip" href={linkTo(last)} tabIndex={-1}>
                  {jobName(last)} <span class="quiet">{purpose(last, digest)}</span>
                </a>
                <div class="track">{lane.map(bar)}</div>
                <span class="quiet">{secs > 0 && duration(secs)}</span>
              </div>
            )
          );
        })}
        {shown.length < lanes.size && (
          <button onClick={() => setAll(true)}>Show {lanes.size - shown.length} quicker ones that passed</button>
        )}
      </div>
    </Panel>
  );
}
