//! Everything that acts on what the pure crates decide: readings, runs, comparisons and audits.

mod audit;
mod candidates;
mod compare;
mod driver;
mod error;
mod judge;
mod run;
mod session;

pub use audit::{Audit, ControlReport, audit};
pub use candidates::Candidates;
pub use compare::compare;
pub use driver::{base_of, past};
pub use error::Error;
pub use judge::{Judge, Judging, Lend, Loan, Settings, frozen_script, judge};
pub use run::{Budget, Ended, Run, latest_run};
pub use session::{Observer, Session};
