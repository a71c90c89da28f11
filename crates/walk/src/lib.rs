//! Plans, schedules, grades and folds a task graph. Everything here is pure: no IO and no clock.

mod fold;
mod grade;
mod json;
mod observe;
mod order;
mod plan;
mod protocol;
mod ready;
mod recall;
mod screen;
mod task;
mod threshold;
mod vetting;
mod walker;

pub use fold::{Folded, fold, unmeasured};
pub use grade::Grade;
pub use json::strict_json;
pub use observe::{Observation, VerdictLine};
pub use order::{Order, Past, Strategy};
pub use plan::{Capacity, Lack, Plan};
pub use protocol::{Action, BuildOutcome, Input, Outcome, Pair, Rerun, Scope, Side, Work, backoff};
pub use recall::{Known, PairRun, Record};
pub use walker::Walk;
