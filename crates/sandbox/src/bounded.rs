//! Runs one of the user's own commands, unconfined but not for ever.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use crucible_types::{End, Stop};

use crate::wire::{self, Reply};
use crate::{keeper, sys};

/// Ends all that the command started: when it exits, at the stop, at the limit, or when this process dies. `None` if
/// it ran past the limit. The command cannot be used again.
pub fn run_bounded(command: &mut Command, limit: Duration, stop: &Stop) -> io::Result<Option<ExitStatus>> {
    let (socket, theirs) = UnixStream::pair()?;
    wire::send(&socket, &limit, &[])?;
    let mut keeper = sys::spawn_under_keeper(command, keeper::NAME, keeper::ADOPTS, &socket, theirs)?;
    let socket = Arc::new(socket);
    let to_stop = Arc::clone(&socket);
    let _subscription = stop.on_raise(move || _ = to_stop.shutdown(Shutdown::Write));
    let reply = wire::receive(&socket);
    keeper.wait()?;
    let killed = ExitStatus::from_raw(libc::SIGKILL);
    match reply?.map(|(reply, _)| reply) {
        Some(Reply::Ended { outcome, .. }) => Ok(match outcome.end {
            End::Exit(code) => Some(ExitStatus::from_raw(code << 8)),
            End::Signal(signal) => Some(ExitStatus::from_raw(signal)),
            End::OutOfMemory => Some(killed),
            End::TimedOut(_) => None,
        }),
        Some(Reply::Stopped) => Ok(Some(killed)),
        Some(Reply::Broken(why) | Reply::Unstartable(why)) => Err(io::Error::other(why)),
        Some(Reply::Door) | None => Err(io::Error::other("its keeper was killed")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, limit: u64, stop: &Stop) -> Option<ExitStatus> {
        run_bounded(Command::new("sh").args(["-c", script]), Duration::from_millis(limit), stop).unwrap()
    }

    #[test]
    fn every_way_to_end_is_told_apart() {
        let stop = Stop::default();
        assert_eq!(run("exit 3", 100_000, &stop).unwrap().code(), Some(3));
        assert_eq!(run("kill -HUP $$", 100_000, &stop).unwrap().signal(), Some(libc::SIGHUP));
        assert_eq!(run("sleep 100", 10, &stop), None);
        let missing = run_bounded(&mut Command::new("/no/such/program"), Duration::MAX, &stop);
        assert_eq!(missing.unwrap_err().kind(), io::ErrorKind::NotFound);
        stop.raise();
        assert!(!run("sleep 100", 100_000, &stop).unwrap().success());
    }
}
