//! Builds candidates and runs single jobs on an executor. Nothing here knows of a graph, and nothing here retries.

mod call;
mod executor;
mod in_process;
mod keys;
mod planted;
mod receipts;

pub use call::{Broker, Build, Call, Fault, Origin, Substrate, Watch};
pub use crucible_sandbox::run_bounded;
pub use executor::{BuildOrder, Executor, Job};
pub use in_process::{Fingerprint, InProcess, Setup};
pub use keys::Keys;
pub use planted::{Planted, is_start_up_code};
