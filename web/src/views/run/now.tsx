// What a run is doing at this moment, wherever the grid is scrolled to.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Job, Run, Waiting } from "../../api.gen";
import { to } from "../../data/route";
import { candidateName, count, date, duration, number, px } from "../../format";
import { jobName, Mark, toneOf, wordFor } from "../../parts/status";
import { Elapsed, useNow } from "../../parts/time";

/** Candidates share this many places for their jobs, and each has at least `LEAST_JOBS`. A button shows the rest. */
const JOBS = 12;
const LEAST_JOBS = 2;
const ROLES = { own: "", base: " on the base", rerun: " rerun" };

/** Candidates in the order of their iterations, so that none moves as its jobs come and go. Running jobs come first. */
function byCandidate(active: Job[]): [string, Job[]][] {
  const groups = new Map<string, Job[]>();
  for (const job of active.toSorted((a, b) => Number(a.state === "waiting") - Number(b.state === "waiting"))) {
    const group = groups.get(job.candidate);
    if (group) group.push(job);
    else groups.set(job.candidate, [job]);
  }
  return [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

function progress({ state, attempt, note }: Job): string {
  const words = `${wordFor(state)}${attempt > 1 ? `, attempt ${attempt}` : ""}`;
  // A reason may itself start with "waiting".
  return note.startsWith(words) ? note : [words, note].filter(Boolean).join(": ");
}

export function Now({ run, active, queued }: { run: Run; active: Job[]; queued: string[] }) {
  const list = useRef<HTMLUListElement>(null);
  // The list never shrinks, so that the grid below does not jump with every job.
  useLayoutEffect(() => {
    if (list.current) list.current.style.minHeight = px(list.current.offsetHeight);
  });
  const groups = byCandidate(active);
  const editing = groups.filter(([, jobs]) => jobs.some(({ kind }) => kind === "turn")).length;
  const places = Math.max(Math.floor(JOBS / groups.length), LEAST_JOBS);
  const totals = [
    editing > 0 && count(editing, "turn"),
    groups.length > editing && count(groups.length - editing, "reading"),
    queued.length > 0 && `${number(queued.length)} queued`,
  ].filter(Boolean);
  return (
    <section class="now" aria-label="Now">
      <header>
        <h2>Now</h2>
        {totals.length > 0 && <span class="quiet">{totals.join(", ")}</span>}
        {totals.length === 0 && !run.waiting && <span class="quiet">Between jobs</span>}
      </header>
      {run.waiting && <Wait {...run.waiting} />}
      <ul ref={list}>
        {groups.map(([name, jobs]) => (
          <Group key={name} run={run.name} name={name} jobs={jobs} places={places} />
        ))}
        {queued.map((name) => (
          <li key={name} class="pill" data-tone="idle">
            <a href={to.candidate(run.name, name)}>
              <b>{candidateName(run.name, name)}</b> <span class="quiet">queued</span>
            </a>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Wait({ until, reason }: Waiting) {
  const left = Math.ceil((until - useNow(1000)) / 1000);
  return (
    <p class="remark" data-tone="wait">
      <b>Waiting for the model</b> until {date(until)}
      {left > 0 && ` (${duration(left)} from now)`}
      {reason && `: ${reason}`}
    </p>
  );
}

function Group({ run, name, jobs, places }: { run: string; name: string; jobs: Job[]; places: number }) {
  const [all, setAll] = useState(false);
  return (
    <li class="pill" data-tone={toneOf(jobs[0]?.state ?? "running")}>
      <a href={to.candidate(run, name)}>
        <b>{candidateName(run, name)}</b>
      </a>
      {(all ? jobs : jobs.slice(0, places)).map((job) => (
        <a
          key={`${job.id ?? job.task} ${job.role} ${job.attempt}`}
          data-tone={toneOf(job.state)}
          href={to.candidate(run, name, { job: job.id })}
        >
          <Mark status={job.state} />
          <b class="clip">
            {jobName(job)}
            {ROLES[job.role]}
          </b>
          <span class="clip" title={job.note}>
            {progress(job)}
          </span>
          {job.since !== null && (
            <span class="quiet elapsed">
              <Elapsed since={job.since} />
            </span>
          )}
        </a>
      ))}
      {jobs.length > places && (
        <button class="ghost" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "fewer" : `and ${number(jobs.length - places)} more`}
        </button>
      )}
    </li>
  );
}
