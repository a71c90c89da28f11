//! Failures of this machine, as the broker knows them.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crucible_broker::Fault;

pub(crate) trait OrTransport<T> {
    /// The machine could not do `what`, which says nothing about the candidate.
    fn or_transport(self, what: impl Display) -> Result<T, Fault>;
}

impl<T, E: Display> OrTransport<T> for Result<T, E> {
    fn or_transport(self, what: impl Display) -> Result<T, Fault> {
        self.map_err(|error| Fault::Transport(format!("cannot {what}: {error}")))
    }
}

pub(crate) fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub(crate) fn from_sandbox(error: crucible_sandbox::Error) -> Fault {
    use crucible_sandbox::Error;
    match error {
        Error::Broken(_) | Error::Sink(_) => Fault::Transport(error.to_string()),
        Error::Unstartable(why) => Fault::Rejected(why),
        Error::Stopped => Fault::Cancelled,
    }
}

pub(crate) fn from_store(error: crucible_trees::Error) -> Fault {
    if error.is_callers_mistake() { Fault::Rejected(error.to_string()) } else { Fault::Transport(error.to_string()) }
}

pub(crate) fn disk_full() -> Fault {
    Fault::Transport("no space left on the disk that the command writes to".into())
}

pub(crate) fn removed(dir: &Path) -> Fault {
    Fault::Transport(format!("{} was removed while the command ran", dir.display()))
}
