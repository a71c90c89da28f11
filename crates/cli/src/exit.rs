//! Exit statuses, and which one an error earns.

use std::process::ExitCode;

use crucible_broker::Fault;
use crucible_manifest::Diagnostics;
use crucible_types::{Validity, Verdict};

use crate::show;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    NotValid = 1,
    Usage = 2,
    Inconclusive = 3,
}

impl From<&Verdict> for Exit {
    fn from(verdict: &Verdict) -> Self {
        match verdict.validity {
            Validity::Valid => Self::Done,
            Validity::Invalid => Self::NotValid,
            Validity::Inconclusive => Self::Inconclusive,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Prints the result of a command that is done.
pub(crate) fn done(result: &str) -> anyhow::Result<Exit> {
    show::to_stdout(result).map(|()| Exit::Done)
}

/// Shows an error. No error is the candidate's fault, so none is [`Exit::NotValid`].
pub(crate) fn report(error: &anyhow::Error, interrupted: bool) -> Exit {
    if let Some(diagnostics) = error.downcast_ref::<Diagnostics>() {
        show::to_stderr(&diagnostics.render(true));
        return Exit::Usage;
    }
    // A child such as git hears Ctrl-C too, and its failure is then no news.
    show::error(&if interrupted { "interrupted; whatever had finished is kept".into() } else { format!("{error:#}") });
    let machines_fault = interrupted
        || error.downcast_ref::<crucible_engine::Error>().is_some_and(crucible_engine::Error::is_inconclusive)
        || matches!(error.downcast_ref(), Some(Fault::Transport(_) | Fault::Lost(_)));
    if machines_fault { Exit::Inconclusive } else { Exit::Usage }
}
