//! Runs one of the user's own commands, unconfined but not for ever.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use crucible_types::Stop;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// Ends the command's process group when it exits, at the stop or at the limit. `None` if it ran past the limit.
pub fn run_bounded(command: &mut Command, limit: Duration, stop: &Stop) -> io::Result<Option<ExitStatus>> {
    let mut child = command.process_group(0).spawn()?;
    let group = Pid::from_child(&child);
    let (over, _subscription) = stop.child();
    let in_time = std::thread::scope(|threads| {
        let watchdog = threads.spawn(|| (over.wait(limit), kill_process_group(group, Signal::KILL)).0);
        // Not reaped yet, so the group's number cannot pass to another process before it is killed.
        _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
        over.raise();
        watchdog.join().unwrap_or(false)
    });
    Ok(Some(child.wait()?).filter(|status| in_time || status.success()))
}
