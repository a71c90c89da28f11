//! Everything that the log can say. Fields may be added, with a default; none may change its meaning.

use serde::Serialize;

use crate::reading::{
    BuildResult, BuildStarted, CacheServed, Compared, ReadingStarted, TaskResult, TaskStarted, TaskWaiting,
    VerdictReached,
};
use crate::run::{RowEnded, RunResumed, RunStarted, Shutdown, TurnResult, TurnStarted};

/// Declares each kind once, for the writer and the reader alike.
macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal => $variant:ident($payload:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(tag = "kind")]
        pub enum Event {
            $($(#[$doc])* #[serde(rename = $kind)] $variant($payload),)*
        }

        impl Event {
            /// `None` for a kind that this version does not know.
            pub(crate) fn parse(kind: &str, line: &str) -> Option<serde_json::Result<Self>> {
                match kind {
                    $($kind => Some(serde_json::from_str(line).map(Self::$variant)),)*
                    _ => None,
                }
            }
        }
    };
}

events! {
    "reading_started" => ReadingStarted(ReadingStarted),
    "cache_served" => CacheServed(CacheServed),
    "build_started" => BuildStarted(BuildStarted),
    "build_result" => BuildResult(BuildResult),
    "task_started" => TaskStarted(TaskStarted),
    "task_waiting" => TaskWaiting(TaskWaiting),
    "task_result" => TaskResult(TaskResult),
    /// An attempt of `measure_cmd`, which is no task but is kept and cached as one.
    "command_started" => CommandStarted(TaskStarted),
    "command_result" => CommandResult(TaskResult),
    "verdict" => Verdict(VerdictReached),
    "comparison" => Comparison(Compared),
    "run_started" => RunStarted(RunStarted),
    "run_resumed" => RunResumed(RunResumed),
    "turn_started" => TurnStarted(TurnStarted),
    "turn_result" => TurnResult(TurnResult),
    "row" => Row(RowEnded),
    "shutdown" => Shutdown(Shutdown),
}
