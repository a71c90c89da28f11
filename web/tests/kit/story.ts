// Writes made-up logs in the engine's format, for states and sizes that a real run is too slow to reach.

import { createHash } from "node:crypto";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export interface Task {
  task: string;
  job: string;
  required: boolean;
  depends_on: number[];
  threshold?: number;
}

const hash = (text: string) => createHash("sha256").update(text).digest("hex");
export const digestOf = (text: string) => `sha256:${hash(text)}`;

/** Each task waits for the one at half its index; the last gives the score. */
export function tree(size: number): Task[] {
  return Array.from({ length: size }, (_, index) => ({
    task: `task-${index}`,
    job: "oracle",
    required: true,
    depends_on: index ? [(index - 1) >> 1] : [],
  }));
}

export class Story {
  events = 0;
  clock = Date.now() - 3_600_000;
  readonly engine = "00000000000000e1";
  #lines: string[] = [];
  #seed = 1;
  #best = 40;

  /** Without a `run`, its events belong to none. */
  constructor(
    readonly state: string,
    readonly tasks: Task[],
    readonly run?: string,
  ) {
    mkdirSync(join(state, "attempts"), { recursive: true });
  }

  random(): number {
    return (this.#seed = (this.#seed * 48271) % 0x7fffffff) / 0x7fffffff;
  }

  id(): string {
    return hash(`${this.run ?? ""} ${this.random()}`).slice(0, 16);
  }

  say(kind: string, fields: object, secs = 0): this {
    this.clock += secs * 1000;
    this.events++;
    this.#lines.push(`${JSON.stringify({ v: 1, kind, ...fields, ts: new Date(this.clock), run: this.run })}\n`);
    return this.#lines.length < 5000 ? this : this.flush();
  }

  flush(): this {
    appendFileSync(join(this.state, "session.jsonl"), this.#lines.splice(0).join(""));
    return this;
  }

  print(id: string, text: string): void {
    writeFileSync(join(this.state, "attempts", `${id}.log`), text);
  }

  begin(iterations: number, goal = "Make it faster."): this {
    const run = { goal, backend: "command", direction: "lower", objective: "runtime_ms", iterations, manifest: "" };
    return this.say("run_started", { ...run, engine: this.engine, baseline: digestOf("0"), branch: "crucible/story" });
  }

  /** Opens a reading, and returns what its events have in common. */
  read(iter: number) {
    const common = { reading: this.id(), iter, digest: digestOf(String(iter)) };
    const judge = { tasks: this.tasks, score_task: this.tasks.at(-1)?.task, direction: "lower" };
    this.say("reading_started", { ...common, ...judge, engine: this.engine, purpose: "measure" });
    return common;
  }

  /** One whole iteration, in which each task fails by the chance `risk`. */
  iterate(iter: number, risk: number): this {
    if (iter > 0 && this.run) {
      const turn = { iter, id: this.id() };
      const cost = { secs: 40, cost_usd: this.random() / 2, input_tokens: 21_000, output_tokens: 900 };
      const made = { outcome: "edited", digest: digestOf(String(iter)), note: "", summary: "Tiled the inner loop." };
      this.say("turn_started", turn).say("turn_result", { ...turn, ...made, ...cost }, cost.secs);
    }
    const reading = this.read(iter);
    const score = iter ? this.#best * (1 - 0.6 / (iter + 2) + this.random() * 0.35) : this.#best;
    let failure = "";
    const tasks = this.tasks.map(({ task, job, required }, index) => {
      if (failure) {
        const blocked = { task, job, attempt: 0, status: "blocked", metric: null, note: "", secs: 0 };
        this.say("task_result", { ...reading, ...blocked });
        return { ...blocked, required, cached: false, flaky: false };
      }
      const failed = iter > 0 && this.random() < risk;
      const metric = index === this.tasks.length - 1 ? score : this.random() / (failed ? 20 : 1000);
      const note = failed ? `${metric.toPrecision(3)} is above 0.001` : "";
      if (failed && required) failure = `${task}: ${note}`;
      const attempt = this.random() < 0.02 ? 2 : 1;
      if (attempt > 1) this.attempt(reading, { task, job, status: "transport", note: "the pod was evicted" }, 1);
      const report = this.attempt(reading, { task, job, status: failed ? "fail" : "pass", metric, note }, attempt);
      return { ...report, required, cached: false, flaky: false };
    });
    const time = { spent: 0, cached: 0, avoided: 9 * tasks.filter(({ attempt }) => attempt === 0).length };
    const verdict = { valid: !failure, score: failure ? null : score, note: failure, time, detail: { tasks } };
    this.say("verdict", { ...reading, ...verdict, isolation: "namespaces" });
    if (!this.run) return this;
    const change = failure || !iter ? null : score / this.#best - 1;
    const decision = !iter ? "baseline" : change !== null && change < 0 ? "keep" : "discard";
    if (decision === "keep") this.#best = score;
    return this.say("row", {
      row: { ...verdict, iter, digest: reading.digest, decision, change, noise: this.#best / 80 },
    });
  }

  attempt(
    reading: object,
    result: { task: string; job: string; status: string; note: string; metric?: number },
    attempt: number,
  ) {
    const { task, job, metric } = result;
    const started = { task, job, attempt, id: this.id() };
    const report = { ...started, ...result, secs: 4 + this.random() * 10 };
    const keys = { identity: "1111111111111111", limits: "2222222222222222" };
    const measured = metric === undefined ? undefined : { end: { exit: 0 }, out: { text: JSON.stringify({ metric }) } };
    this.say("task_started", { ...reading, ...started, ...keys });
    this.say("task_result", { ...reading, ...report, ...keys, measured }, report.secs);
    return report;
  }
}
