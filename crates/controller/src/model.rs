//! What the API returns. The page's `api.gen.ts` is generated from this file by the test at its end.
//!
//! Times are milliseconds since the Unix epoch, and durations are seconds.

use crucible_record::{CaseChange, Decision};
use crucible_types::Status;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// The run that holds whatever was measured outside any run.
pub(crate) const MEASUREMENTS: &str = "measurements";

/// Declares each type once, for JSON, TypeScript and, if it is a set of words, SQLite.
macro_rules! model {
    (
        $($(#[$word_doc:meta])* enum $set:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* })*
        ;
        $($(#[$type_doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*
    ) => {
        $(
            $(#[$word_doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
            #[cfg_attr(test, derive(ts_rs::TS))]
            #[serde(rename_all = "lowercase")]
            pub(crate) enum $set { $($(#[$doc])* $variant,)* }

            impl ToSql for $set {
                fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
                    match self { $(Self::$variant => $word,)* }.to_sql(parameter)
                }
            }

            impl FromSql for $set {
                fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                    Self::deserialize(value.as_str()?.into_deserializer())
                        .map_err(|error: serde::de::value::Error| FromSqlError::Other(error.into()))
                }
            }
        )*
        $(
            $(#[$type_doc])*
            #[derive(Clone, Debug, Serialize)]
            #[cfg_attr(test, derive(ts_rs::TS))]
            pub(crate) struct $name { $($(#[$field_doc])* pub(crate) $field: $type,)* }
        )*

        #[cfg(test)]
        fn declarations(config: &ts_rs::Config) -> Vec<(Option<String>, String)> {
            use ts_rs::TS;
            vec![$(($set::docs(), $set::decl(config)),)* $(($name::docs(), $name::decl(config)),)*]
        }
    };
}

model! {
    /// A status from the log, or what a job that has none is doing.
    enum State {
        Pass = "pass",
        Fail = "fail",
        Transport = "transport",
        Skipped = "skipped",
        Blocked = "blocked",
        Truncated = "truncated",
        Waiting = "waiting",
        Running = "running",
        /// It started, and its engine ended without recording a result.
        Lost = "lost",
    }

    /// How a candidate or a reading ended, or how far it is.
    enum Standing {
        Baseline = "baseline",
        Keep = "keep",
        Discard = "discard",
        Inconclusive = "inconclusive",
        Valid = "valid",
        Invalid = "invalid",
        Editing = "editing",
        Building = "building",
        Measuring = "measuring",
        Confirming = "confirming",
        Interrupted = "interrupted",
    }

    enum Kind {
        Turn = "turn",
        Build = "build",
        Task = "task",
        Command = "command",
    }

    /// Whom a job ran for: the candidate, the base that it is graded against, or a noisy comparison.
    enum Role {
        Own = "own",
        Base = "base",
        Rerun = "rerun",
    }
    ;

    /// Sent on `/api/stream` whenever an answer of the API may have changed.
    struct Pulse {
        /// Differs whenever the data may.
        revision: String,
        /// Bytes of the log that the index holds.
        indexed: u64,
        size: u64,
        behind: bool,
        /// Lines that were left out, as damaged or as written by a newer version.
        damaged: u64,
        newer: u64,
        /// Why the index is not keeping up.
        problem: Option<String>,
        /// The server is about to stop.
        closing: bool,
        /// Open streams, this one included.
        watchers: usize,
        now: i64,
    }

    struct Runs {
        state_dir: String,
        /// Much of the log is still to be indexed, so later runs may be missing.
        behind: bool,
        /// The most recently active first.
        runs: Vec<Run>,
    }

    struct Run {
        name: String,
        /// An engine is working on it.
        live: bool,
        /// Differs whenever its scores may.
        revision: String,
        goal: String,
        backend: Option<String>,
        branch: Option<String>,
        direction: Option<String>,
        objective: Option<String>,
        score_task: Option<String>,
        iterations: Option<u32>,
        started: i64,
        updated: i64,
        /// From its `shutdown` event.
        outcome: Option<String>,
        reason: Option<String>,
        candidates: u32,
        tasks: u32,
        baseline: Option<f64>,
        best: Option<f64>,
        best_candidate: Option<String>,
        /// What turns reported, if any did.
        cost_usd: Option<f64>,
        /// What is charged for the turns that never reported a cost.
        estimated_usd: f64,
        /// Set while no turn may start, since the model is not available.
        waiting: Option<Waiting>,
        tokens: Option<f64>,
        agent_secs: f64,
        spent_secs: f64,
        cached_secs: f64,
        avoided_secs: f64,
    }

    struct Waiting {
        until: i64,
        reason: String,
    }

    struct RunDetail {
        run: Run,
        counts: Vec<Count>,
        /// What is running or waiting now.
        active: Vec<Job>,
        /// The candidates that are being judged and have no such job.
        queued: Vec<String>,
    }

    struct Count {
        standing: Standing,
        candidates: u32,
    }

    /// One settled candidate on the chart.
    struct Score {
        candidate: String,
        standing: Standing,
        score: Option<f64>,
        noise: Option<f64>,
    }

    struct Candidate {
        /// Its iteration, or outside a run the start of its digest.
        name: String,
        digest: Option<String>,
        standing: Standing,
        score: Option<f64>,
        /// Against the incumbent, as a fraction of its score.
        change: Option<f64>,
        note: String,
        started: i64,
        updated: i64,
    }

    /// A window on candidates, newest first, by tasks.
    struct Grid {
        total_rows: u32,
        total_columns: u32,
        row: u32,
        column: u32,
        columns: Vec<Column>,
        rows: Vec<GridRow>,
    }

    struct Column {
        task: String,
        required: bool,
    }

    struct GridRow {
        candidate: Candidate,
        /// One for each column; null where nothing has happened.
        cells: Vec<Option<Cell>>,
    }

    /// Where one task stands for one candidate.
    struct Cell {
        state: State,
        attempt: u32,
        metric: Option<f64>,
        secs: f64,
        /// Since when it has been running or waiting.
        since: Option<i64>,
        /// While it waits, the reason.
        note: String,
        cached: bool,
        flaky: bool,
        id: Option<String>,
    }

    /// An attempt, a build or an agent's turn.
    struct Job {
        candidate: String,
        kind: Kind,
        role: Role,
        /// Names its log and its artifact.
        id: Option<String>,
        digest: Option<String>,
        task: String,
        attempt: u32,
        state: State,
        metric: Option<f64>,
        note: String,
        started: i64,
        since: Option<i64>,
        ended: Option<i64>,
        secs: f64,
    }

    struct CandidateDetail {
        candidate: Candidate,
        older: Option<String>,
        newer: Option<String>,
        /// What its change is shown against.
        parent: Option<String>,
        commit: Option<String>,
        interval: Option<(f64, f64)>,
        /// Scores of the reruns: the incumbent's, then this candidate's.
        pairs: Vec<(f64, f64)>,
        cases: Vec<Case>,
        /// Its change was merged onto an incumbent that had moved since its turn began.
        rebased: bool,
        /// The agent's last words.
        summary: String,
        cost_usd: Option<f64>,
        isolation: Option<String>,
        image: Option<String>,
        /// The `detail` that `measure_cmd` or `grade_cmd` printed, as JSON text.
        detail: Option<String>,
        tasks: Vec<GraphTask>,
        jobs: Vec<Job>,
        /// Other places where the same digest was measured.
        elsewhere: Vec<Place>,
    }

    /// One case of the score, against the incumbent's.
    struct Case {
        case: String,
        metric: f64,
        change: Option<f64>,
        interval: Option<(f64, f64)>,
    }

    struct GraphTask {
        task: String,
        job: String,
        required: bool,
        depends_on: Vec<usize>,
        cell: Option<Cell>,
    }

    struct Place {
        run: String,
        candidate: String,
        standing: Standing,
    }

    /// What a finished attempt left behind.
    struct Output {
        /// How its command ended, in words.
        end: Option<String>,
        /// The text of `$OUT`, if the log holds it.
        text: Option<String>,
        /// Why there is neither text nor an artifact.
        absent: Option<String>,
        artifact: Option<Artifact>,
        trace_id: Option<String>,
        span_id: Option<String>,
    }

    struct Artifact {
        extension: String,
        /// Null once the file is gone.
        bytes: Option<u64>,
    }

    /// One task across a run's candidates.
    struct TaskDetail {
        task: String,
        job: String,
        required: bool,
        threshold: Option<f64>,
        /// Oldest first.
        samples: Vec<Sample>,
        /// The latest few that failed, newest first.
        failures: Vec<Failure>,
    }

    struct Sample {
        candidate: String,
        state: State,
        attempt: u32,
        metric: Option<f64>,
        secs: f64,
        cached: bool,
        flaky: bool,
    }

    struct Failure {
        candidate: String,
        state: State,
        note: String,
    }

    struct Diff {
        patch: String,
        /// Only the start of a very large patch is sent.
        cut: bool,
    }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Pass,
            Status::Fail => Self::Fail,
            Status::Transport => Self::Transport,
            Status::Skipped => Self::Skipped,
            Status::Blocked => Self::Blocked,
            Status::Truncated => Self::Truncated,
        }
    }
}

impl From<CaseChange> for Case {
    fn from(CaseChange { case, metric, change, interval }: CaseChange) -> Self {
        Self { case, metric, change, interval }
    }
}

impl From<Decision> for Standing {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Baseline => Self::Baseline,
            Decision::Keep => Self::Keep,
            Decision::Discard => Self::Discard,
            Decision::Inconclusive => Self::Inconclusive,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_page_has_the_same_types() {
        let mut fresh = String::from("// Generated from crates/controller/src/model.rs by that file's test.\n");
        fresh += &format!("\nexport const MEASUREMENTS = {:?};\n", super::MEASUREMENTS);
        for (docs, declaration) in super::declarations(&ts_rs::Config::new().with_large_int("number")) {
            fresh += &format!("\n{}export {declaration}\n", docs.unwrap_or_default());
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/src/api.gen.ts");
        if fs::read_to_string(path).ok().as_ref() != Some(&fresh) {
            fs::write(path, fresh).unwrap();
            panic!("web/src/api.gen.ts was out of date and has been written anew: rebuild the page and commit both");
        }
    }
}
