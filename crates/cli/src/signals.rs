//! Ctrl-C and SIGTERM.

use std::io;

use crucible_types::Stop;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// The first signal raises `stop`; a second ends the process at once, which loses nothing that was recorded.
///
/// SIGTERM is how a scheduler moves a process. With `detached` jobs it is left to end this one as a crash would, so
/// that they keep running for the next engine to attach to.
pub(crate) fn stop_on_signal(stop: &Stop, detached: bool) -> io::Result<()> {
    let mut signals = Signals::new(if detached { &[SIGINT][..] } else { &[SIGINT, SIGTERM] })?;
    let stop = stop.clone();
    let listen = move || {
        for signal in &mut signals {
            if stop.is_raised() {
                _ = emulate_default_handler(signal);
            }
            stop.raise();
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}
