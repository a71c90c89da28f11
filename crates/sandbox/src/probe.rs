//! What this machine allows, found by trying it in a process that lives for a moment.

use std::path::Path;
use std::{fs, io};

use crucible_contain::signals;

use crate::command::{Isolation, Kernel};
use crate::error::Doing;
use crate::keeper::{Namespaces, guard, mount};
use crate::sys;

/// Fails with the reason if the isolation is not to be had.
pub fn probe(isolation: Isolation, landlock_cap: Option<u8>) -> io::Result<()> {
    match isolation {
        Isolation::Namespaces => {
            // Making a network namespace costs more than all the rest, so only its quota is looked at.
            if fs::read("/proc/sys/user/max_net_namespaces").is_ok_and(|quota| quota == b"0\n") {
                return Err(io::Error::other("user.max_net_namespaces is 0"));
            }
            in_namespaces(|| {
                mount::copy_of(Path::new("/dev/null"), false).doing("make a read-only mount")?;
                mount::special("proc", Path::new("/proc"), c"")
            })
        }
        Isolation::Landlock => sys::landlock_abi(landlock_cap).doing("use Landlock").map(drop),
        Isolation::None => Ok(()),
    }
}

/// Whether the file system of the empty folder `dir` can hold an overlay's writes, which overlayfs itself and NFS
/// cannot. Leaves litter in `dir`.
pub fn can_overlay(dir: &Path) -> io::Result<bool> {
    let [lower, upper, work] = ["lower", "upper", "work"].map(|name| dir.join(name));
    let replaced = lower.join("replaced");
    [&lower, &replaced, &upper, &work].into_iter().try_for_each(fs::create_dir)?;
    let tried = in_namespaces(|| {
        mount::overlay(std::slice::from_ref(&lower), &upper, &work, &lower)?;
        // This takes a whiteout and an extended attribute, without which the mount itself still succeeds.
        fs::remove_dir(&replaced)?;
        fs::create_dir(&replaced)
    });
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull, WouldBlock};
    match tried {
        Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded | OutOfMemory | WouldBlock) => Err(error),
        tried => Ok(tried.is_ok()),
    }
}

fn in_namespaces(body: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let namespaces = Namespaces::choose();
    let result =
        sys::in_a_process(namespaces.flags(), || namespaces.settle().and_then(|()| body())).doing("make namespaces")?;
    result.unwrap_or_else(|| Err(io::Error::other("the trial process was killed")))
}

/// What the isolation leaves open on this kernel, of the things that namespaces guard.
pub fn unguarded(isolation: Isolation, kernel: Kernel) -> Vec<&'static str> {
    match isolation {
        Isolation::Namespaces => Vec::new(),
        Isolation::None => vec!["every file of the user", "the network", "other processes"],
        Isolation::Landlock => {
            let abi = sys::landlock_abi(kernel.landlock_cap).unwrap_or(0);
            let unless_guarded = |from| if kernel.is_guarded { 0 } else { from };
            let sockets = match kernel.is_guarded {
                true if guard::can_borrow() => "datagrams to Unix sockets",
                true => "datagrams to Unix sockets, and connections that race the check",
                false => "Unix sockets",
            };
            let until = [
                (unless_guarded(u8::MAX), "file modes and times"),
                (3, "truncating files"),
                (u8::MAX, "the shared /dev/shm and System V IPC"),
                (u8::MAX, "the user's terminals"),
                (4, "outgoing TCP"),
                (u8::MAX, "listening for TCP"),
                (u8::MAX, "TCP to high ports from jobs with GPUs"),
                (10, "UDP"),
                (guard::SOCKETS_FROM, sockets),
                (unless_guarded(signals::SCOPED_FROM), "signals"),
            ];
            until.into_iter().filter(|(guarded_from, _)| abi < *guarded_from).map(|(_, what)| what).collect()
        }
    }
}
