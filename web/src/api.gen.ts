// Generated from crates/controller/src/model.rs by that file's test.

export const MEASUREMENTS = "measurements";

/**
 * A status from the log, or what a job that has none is doing.
 */
export type State = "pass" | "fail" | "transport" | "skipped" | "blocked" | "truncated" | "waiting" | "running" | "lost";

/**
 * How a candidate or a reading ended, or how far it is.
 */
export type Standing = "baseline" | "keep" | "discard" | "inconclusive" | "valid" | "invalid" | "editing" | "building" | "measuring" | "confirming" | "interrupted";

export type Kind = "turn" | "build" | "task" | "command";

/**
 * Whom a job ran for: the candidate, the base that it is graded against, or a noisy comparison.
 */
export type Role = "own" | "base" | "rerun";

/**
 * Sent on `/api/stream` whenever an answer of the API may have changed.
 */
export type Pulse = { 
/**
 * Differs whenever the data may.
 */
revision: string, 
/**
 * Bytes of the log that the index holds.
 */
indexed: number, size: number, behind: boolean, 
/**
 * Lines that were left out, as damaged or as written by a newer version.
 */
damaged: number, newer: number, 
/**
 * Why the index is not keeping up.
 */
problem: string | null, 
/**
 * The server is about to stop.
 */
closing: boolean, 
/**
 * Open streams, this one included.
 */
watchers: number, now: number, };

export type Runs = { state_dir: string, 
/**
 * Much of the log is still to be indexed, so later runs may be missing.
 */
behind: boolean, 
/**
 * The most recently active first.
 */
runs: Array<Run>, };

export type Run = { name: string, 
/**
 * An engine is working on it.
 */
live: boolean, 
/**
 * Differs whenever its scores may.
 */
revision: string, goal: string, backend: string | null, branch: string | null, direction: string | null, objective: string | null, score_task: string | null, iterations: number | null, started: number, updated: number, 
/**
 * From its `shutdown` event.
 */
outcome: string | null, reason: string | null, candidates: number, tasks: number, baseline: number | null, best: number | null, best_candidate: string | null, 
/**
 * What turns reported, if any did.
 */
cost_usd: number | null, 
/**
 * What is charged for the turns that never reported a cost.
 */
estimated_usd: number, 
/**
 * Set while no turn may start, since the model is not available.
 */
waiting: Waiting | null, tokens: number | null, agent_secs: number, spent_secs: number, cached_secs: number, avoided_secs: number, };

export type Waiting = { until: number, reason: string, };

export type RunDetail = { run: Run, counts: Array<Count>, 
/**
 * What is running or waiting now.
 */
active: Array<Job>, 
/**
 * The candidates that are being judged and have no such job.
 */
queued: Array<string>, };

export type Count = { standing: Standing, candidates: number, };

/**
 * One settled candidate on the chart.
 */
export type Score = { candidate: string, standing: Standing, score: number | null, noise: number | null, };

export type Candidate = { 
/**
 * Its iteration, or outside a run the start of its digest.
 */
name: string, digest: string | null, standing: Standing, score: number | null, 
/**
 * Against the incumbent, as a fraction of its score.
 */
change: number | null, note: string, started: number, updated: number, };

/**
 * A window on candidates, newest first, by tasks.
 */
export type Grid = { total_rows: number, total_columns: number, row: number, column: number, columns: Array<Column>, rows: Array<GridRow>, };

export type Column = { task: string, required: boolean, };

export type GridRow = { candidate: Candidate, 
/**
 * One for each column; null where nothing has happened.
 */
cells: Array<Cell | null>, };

/**
 * Where one task stands for one candidate.
 */
export type Cell = { state: State, attempt: number, metric: number | null, secs: number, 
/**
 * Since when it has been running or waiting.
 */
since: number | null, 
/**
 * While it waits, the reason.
 */
note: string, cached: boolean, flaky: boolean, id: string | null, };

/**
 * An attempt, a build or an agent's turn.
 */
export type Job = { candidate: string, kind: Kind, role: Role, 
/**
 * Names its log and its artifact.
 */
id: string | null, digest: string | null, task: string, attempt: number, state: State, metric: number | null, note: string, started: number, since: number | null, ended: number | null, secs: number, };

export type CandidateDetail = { candidate: Candidate, older: string | null, newer: string | null, 
/**
 * What its change is shown against.
 */
parent: string | null, commit: string | null, interval: [number, number] | null, 
/**
 * Scores of the reruns: the incumbent's, then this candidate's.
 */
pairs: Array<[number, number]>, cases: Array<Case>, 
/**
 * Its change was merged onto an incumbent that had moved since its turn began.
 */
rebased: boolean, 
/**
 * The agent's last words.
 */
summary: string, cost_usd: number | null, isolation: string | null, image: string | null, 
/**
 * The `detail` that `measure_cmd` or `grade_cmd` printed, as JSON text.
 */
detail: string | null, tasks: Array<GraphTask>, jobs: Array<Job>, 
/**
 * Other places where the same digest was measured.
 */
elsewhere: Array<Place>, };

/**
 * One case of the score, against the incumbent's.
 */
export type Case = { case: string, metric: number, change: number | null, interval: [number, number] | null, };

export type GraphTask = { task: string, job: string, required: boolean, depends_on: Array<number>, cell: Cell | null, };

export type Place = { run: string, candidate: string, standing: Standing, };

/**
 * What a finished attempt left behind.
 */
export type Output = { 
/**
 * How its command ended, in words.
 */
end: string | null, 
/**
 * The text of `$OUT`, if the log holds it.
 */
text: string | null, 
/**
 * Why there is neither text nor an artifact.
 */
absent: string | null, artifact: Artifact | null, trace_id: string | null, span_id: string | null, };

export type Artifact = { extension: string, 
/**
 * Null once the file is gone.
 */
bytes: number | null, };

/**
 * One task across a run's candidates.
 */
export type TaskDetail = { task: string, job: string, required: boolean, threshold: number | null, 
/**
 * Oldest first.
 */
samples: Array<Sample>, 
/**
 * The latest few that failed, newest first.
 */
failures: Array<Failure>, };

export type Sample = { candidate: string, state: State, attempt: number, metric: number | null, secs: number, cached: boolean, flaky: boolean, };

export type Failure = { candidate: string, state: State, note: string, };

export type Diff = { patch: string, 
/**
 * Only the start of a very large patch is sent.
 */
cut: boolean, };
