//! Everything that the log can say. Fields may be added, with a default; none may change its meaning.

use crucible_types::Id;
use serde::Serialize;

use crate::reading::{
    Audited, BuildResult, BuildStarted, CacheServed, Compared, ReadingStarted, SubstrateSeen, TaskResult, TaskStarted,
    TaskVaried, TaskWaiting, VerdictReached,
};
use crate::run::{
    Recommitted, RowEnded, RunResumed, RunStarted, RunWaiting, Shutdown, TrialStarted, TurnResult, TurnStarted,
};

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
    "substrate" => Substrate(SubstrateSeen),
    "cache_served" => CacheServed(CacheServed),
    "build_started" => BuildStarted(BuildStarted),
    "build_result" => BuildResult(BuildResult),
    "task_started" => TaskStarted(TaskStarted),
    "task_waiting" => TaskWaiting(TaskWaiting),
    "task_result" => TaskResult(TaskResult),
    /// An attempt of `measure_cmd`, which is no task but is kept and cached as one.
    "command_started" => CommandStarted(TaskStarted),
    "command_result" => CommandResult(TaskResult),
    "task_varied" => TaskVaried(TaskVaried),
    "verdict" => Verdict(VerdictReached),
    "comparison" => Comparison(Compared),
    "audit" => Audit(Audited),
    "run_started" => RunStarted(RunStarted),
    "run_resumed" => RunResumed(RunResumed),
    "turn_started" => TurnStarted(TurnStarted),
    "turn_result" => TurnResult(TurnResult),
    "run_waiting" => RunWaiting(RunWaiting),
    "trial_started" => TrialStarted(TrialStarted),
    "row" => Row(RowEnded),
    "recommitted" => Recommitted(Recommitted),
    "shutdown" => Shutdown(Shutdown),
}

impl Event {
    /// The reading that it is part of. The events of readings that run side by side are interleaved.
    pub fn reading(&self) -> Option<Id> {
        match self {
            Self::ReadingStarted(event) => Some(event.reading),
            Self::CacheServed(event) => Some(event.reading),
            Self::BuildStarted(event) => Some(event.reading),
            Self::BuildResult(event) => Some(event.build.reading),
            Self::TaskWaiting(event) => Some(event.reading),
            Self::TaskStarted(event) | Self::CommandStarted(event) => event.reading,
            Self::TaskResult(event) | Self::CommandResult(event) => event.reading,
            Self::Verdict(event) => event.reading,
            _ => None,
        }
    }
}
