//! Exclusive jobs without GPUs take turns across all of one user's state folders on this machine.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crucible_broker::{Fault, Watch};
use crucible_types::{excerpt, printable};

use crate::area;
use crate::fault::OrTransport;
use crate::lock::{Hold, LOOK_AGAIN, try_hold, wait_for_changing};

/// Waits for the turn, which lasts until the file is closed. `None` if there is no shared place to take turns in, as
/// for an engine that is itself confined.
pub(crate) fn take(task: &str, state: &Path, watch: &Watch) -> Result<Option<File>, Fault> {
    let Ok(base) = area::base() else { return Ok(None) };
    let (path, wanted) = (base.join("exclusive.lock"), base.join("exclusive.wanted"));
    let open = || File::options().write(true).create(true).truncate(false).open(&path);
    if open()
        .is_err_and(|error| matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
    {
        return Ok(None);
    }
    // Waiters only look now and then, so an engine with one job after another would never let them in. They hold no
    // place in a queue, since one that was paused would then stall the rest.
    if fs::remove_file(&wanted).is_ok() && watch.stop.wait(2 * LOOK_AGAIN) {
        return Err(Fault::Cancelled);
    }
    let holder = || match fs::read_to_string(&path).unwrap_or_default().lines().next() {
        Some(holder) => printable(holder).to_string(),
        None => "another exclusive task".into(),
    };
    let turn = wait_for_changing(holder, watch, || {
        let turn =
            open().and_then(|file| try_hold(file, Hold::Alone)).or_transport("wait for other exclusive tasks")?;
        if turn.is_none() {
            _ = File::create(&wanted);
        }
        Ok(turn)
    })?;
    let (task, state, engine) = (excerpt(task, 100), state.display(), std::process::id());
    let name = format!("the exclusive task `{}` of {state} (process {engine})\n", printable(&task));
    // On a full disk the turn is still good, without a name.
    _ = turn.write_all_at(name.as_bytes(), 0);
    Ok(Some(turn))
}
