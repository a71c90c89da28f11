//! Changes a file's mode, owner, times or extended attributes for a command, if the command may write that file.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use crucible_contain::seccomp::{Action, Rule};
use rustix::fs::{AtFlags, CWD, Mode, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use super::caller::Caller;
use super::{Rights, refusal};
use crate::keeper::mount::name_of;

/// How a call's first arguments name the file.
#[derive(Clone, Copy)]
enum Target {
    Path,
    /// A path whose last link is not followed.
    Link,
    Descriptor,
    /// A folder's descriptor and a path, with the index of the flags if there are any.
    At(Option<usize>),
}

/// What the arguments after those say.
#[derive(Clone, Copy)]
enum Change {
    Mode,
    Owner,
    /// Two times, each as seconds and then as a count of this many nanoseconds. With zero, each is only seconds.
    Times(i64),
    SetAttribute,
    RemoveAttribute,
}

const FCHMODAT2: i64 = 452;
/// `setxattrat`, `removexattrat` and `file_setattr` are so new that programs do without them.
const REFUSED: [usize; 3] = [463, 466, 469];
const MOST_ATTRIBUTE_BYTES: u64 = 64 << 10;

const CALLS: &[(i64, Target, Change)] = &[
    (libc::SYS_fchmod, Target::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Target::At(None), Change::Mode),
    (FCHMODAT2, Target::At(Some(3)), Change::Mode),
    (libc::SYS_fchown, Target::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Target::At(Some(4)), Change::Owner),
    (libc::SYS_utimensat, Target::At(Some(3)), Change::Times(1)),
    (libc::SYS_setxattr, Target::Path, Change::SetAttribute),
    (libc::SYS_lsetxattr, Target::Link, Change::SetAttribute),
    (libc::SYS_fsetxattr, Target::Descriptor, Change::SetAttribute),
    (libc::SYS_removexattr, Target::Path, Change::RemoveAttribute),
    (libc::SYS_lremovexattr, Target::Link, Change::RemoveAttribute),
    (libc::SYS_fremovexattr, Target::Descriptor, Change::RemoveAttribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Link, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path, Change::Times(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path, Change::Times(1000)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Target::At(None), Change::Times(1000)),
];

pub(super) fn rules() -> Vec<Rule> {
    let asked = CALLS.iter().map(|(call, ..)| Rule::new(*call as usize, Action::Ask));
    asked.chain(REFUSED.map(|call| Rule::new(call, Action::Fail(crucible_contain::sys::Errno::NOSYS)))).collect()
}

pub(super) fn change(caller: &Caller, rights: &Rights) -> io::Result<()> {
    let &(_, target, change) =
        CALLS.iter().find(|(call, ..)| *call == i64::from(caller.request.call)).ok_or(Errno::NOSYS)?;
    let file = find(caller, target, change)?;
    if !rights.may_write(&file)? {
        return Err(refusal());
    }
    // This name leads to that very file, even if it is a link.
    let path = name_of(&file);
    let rest = &caller.request.arguments[if matches!(target, Target::At(_)) { 2 } else { 1 }..];
    match change {
        Change::Mode => rustix::fs::chmod(path, Mode::from_raw_mode(rest[0] as u32))?,
        Change::Owner => std::os::unix::fs::chown(path, Some(rest[0] as u32), Some(rest[1] as u32))?,
        Change::Times(unit) => rustix::fs::utimensat(CWD, path, &times(caller, rest[0], unit)?, AtFlags::empty())?,
        Change::SetAttribute if rest[2] > MOST_ATTRIBUTE_BYTES => return Err(Errno::TOOBIG.into()),
        Change::SetAttribute => {
            let (name, value) = (caller.text(rest[0])?, caller.bytes(rest[1], rest[2] as usize)?);
            rustix::fs::setxattr(path, OsStr::from_bytes(&name), &value, XattrFlags::from_bits_retain(rest[3] as u32))?;
        }
        Change::RemoveAttribute => rustix::fs::removexattr(path, OsStr::from_bytes(&caller.text(rest[0])?))?,
    }
    Ok(())
}

fn find(caller: &Caller, target: Target, change: Change) -> io::Result<OwnedFd> {
    let arguments = caller.request.arguments;
    let [first, second, ..] = arguments;
    match target {
        Target::Path => caller.find(libc::AT_FDCWD, &caller.text(first)?, true),
        Target::Link => caller.find(libc::AT_FDCWD, &caller.text(first)?, false),
        Target::Descriptor => caller.descriptor(first as i32),
        Target::At(_) if second == 0 && matches!(change, Change::Times(_)) => caller.descriptor(first as i32),
        Target::At(flags) => {
            let (flags, path) = (flags.map_or(0, |index| arguments[index] as i32), caller.text(second)?);
            if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
                return caller.descriptor(first as i32);
            }
            caller.find(first as i32, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
        }
    }
}

/// No address means the present.
fn times(caller: &Caller, address: u64, unit: i64) -> io::Result<Timestamps> {
    if address == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let fields = if unit == 0 { 1 } else { 2 };
    let bytes = caller.bytes(address, 2 * fields * size_of::<i64>())?;
    let numbers: Vec<i64> = bytes.as_chunks().0.iter().map(|field| i64::from_ne_bytes(*field)).collect();
    let time = |of: &[i64]| Timespec { tv_sec: of[0], tv_nsec: of.get(1).map_or(0, |part| part.saturating_mul(unit)) };
    Ok(Timestamps { last_access: time(&numbers[..fields]), last_modification: time(&numbers[fields..]) })
}
