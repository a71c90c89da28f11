//! What turns a digest into a verdict. Nothing outside this module knows which kind of judge it has.

mod choose;
mod command;
mod grade_cmd;
mod graph;

use crucible_types::Verdict;

pub use self::choose::{Judging, judge};
pub use self::command::{Lend, Loan};
pub use self::grade_cmd::frozen_script;
use crate::{Error, Request, Session};

pub trait Judge {
    /// Takes one reading and records it. A failure of the substrate is an inconclusive verdict, not an error.
    fn read(&self, session: &mut Session, request: &Request) -> Result<Verdict, Error>;
}
