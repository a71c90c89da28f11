//! The judges and the keep-or-discard loop: everything that acts on what the pure crates decide.

mod audit;
mod candidates;
mod compare;
mod error;
mod judge;
mod reading;
mod run;
mod session;

pub use audit::{Audit, ControlReport, audit};
pub use candidates::Candidates;
pub use compare::{Versus, compare};
pub use error::Error;
pub use judge::{Judge, Judging, Lend, Loan, frozen_script, judge};
pub use reading::{Request, Settings, base_of, past};
pub use run::{Budget, Progress, Run, latest_run};
pub use session::{Observer, Session};
