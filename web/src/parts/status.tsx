// Each status has a shape and a word as well as a colour.

import type { Cell, Job, Run, Standing, State } from "../api.gen";
import { MEASUREMENTS } from "../api.gen";
import { duration } from "../format";

export type Tone = "good" | "bad" | "warn" | "busy" | "wait" | "idle" | "plain";
export type Status = State | Standing | "pending";

const RING = "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11";
const SHAPES = {
  tick: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  warning: "M8 2.5l6 10.8H2zM8 7v2.2M8 11.2v.1",
  spinner: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  clock: `${RING}M8 5v3.2l2 1.3`,
  barred: `${RING}M4.2 11.8l7.6-7.6`,
  skip: "M3.5 4l4 4-4 4M8.5 4l4 4-4 4",
  cut: "M2.5 8h7M6.5 5l3 3-3 3M13 3v10",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  dot: "M8 7.2a.8.8 0 1 0 0 1.6.8.8 0 0 0 0-1.6",
  flag: "M4 14V2.5M4 3h8.5l-2 3 2 3H4",
  dash: "M4 8h8",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  theme: `${RING}M8 2.5v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5`,
};

const LOOKS: Record<Status, [shape: keyof typeof SHAPES, tone: Tone, word: string]> = {
  pass: ["tick", "good", "pass"],
  fail: ["cross", "bad", "fail"],
  transport: ["warning", "warn", "transport"],
  skipped: ["skip", "idle", "skipped"],
  blocked: ["barred", "idle", "blocked"],
  truncated: ["cut", "warn", "truncated"],
  waiting: ["clock", "wait", "waiting"],
  running: ["spinner", "busy", "running"],
  lost: ["pause", "warn", "no result"],
  pending: ["dot", "idle", "not started"],
  baseline: ["flag", "plain", "baseline"],
  keep: ["tick", "good", "kept"],
  discard: ["dash", "idle", "discarded"],
  inconclusive: ["warning", "warn", "inconclusive"],
  valid: ["tick", "good", "valid"],
  invalid: ["cross", "bad", "not valid"],
  editing: ["spinner", "busy", "editing"],
  building: ["spinner", "busy", "building"],
  measuring: ["spinner", "busy", "measuring"],
  confirming: ["spinner", "busy", "confirming"],
  interrupted: ["pause", "warn", "interrupted"],
};

export const toneOf = (status: Status) => LOOKS[status][1];
export const wordFor = (status: Status) => LOOKS[status][2];
export const isOpen = (state: Status) => state === "running" || state === "waiting";

export function Icon({ shape }: { shape: keyof typeof SHAPES }) {
  return (
    <svg class={`icon ${shape}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[shape]} />
    </svg>
  );
}

export function Mark({ status }: { status: Status }) {
  return <Icon shape={LOOKS[status][0]} />;
}

export function Badge({ status, word }: { status: Status; word?: string }) {
  return (
    <span class="badge" data-tone={toneOf(status)}>
      <Mark status={status} />
      {word ?? wordFor(status)}
    </span>
  );
}

export function RunBadge({ run }: { run: Run }) {
  if (run.live) return <Badge status="running" />;
  if (run.name === MEASUREMENTS) return null;
  if (run.outcome === "inconclusive") return <Badge status="inconclusive" />;
  if (run.outcome === null || run.outcome === "interrupted") return <Badge status="interrupted" />;
  return <Badge status="pass" word={run.outcome} />;
}

export function jobName(job: Job): string {
  return { turn: "agent's turn", build: "build", command: "measure_cmd", task: job.task }[job.kind];
}

/** What sets a result apart from a plain first attempt. */
export function remarks(cell: Cell): string[] {
  return [cell.attempt > 1 && `attempt ${cell.attempt}`, cell.cached && "cached", cell.flaky && "flaky"].filter(
    (remark) => remark !== false,
  );
}

/** A cell in full, for a tooltip and a screen reader. */
export function describe(task: string, cell: Cell | null): string {
  if (!cell) return `${task}: ${wordFor("pending")}`;
  const facts = [wordFor(cell.state), cell.metric, cell.secs > 0 ? duration(cell.secs) : null, ...remarks(cell)];
  return `${task}: ${facts.filter((fact) => fact !== null).join(", ")}${cell.note && `\n${cell.note}`}`;
}
