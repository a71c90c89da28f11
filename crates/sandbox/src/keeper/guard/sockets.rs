//! Connects a socket for a command, unless it is to a Unix socket that is not the command's own.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::{fs, io, thread};

use crucible_contain::processes;
use crucible_contain::seccomp::{Answer, Listener};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::caller::Caller;
use super::{Rights, done};
use crate::keeper::mount::name_of;
use crate::sys;

const UNIX: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

/// Whether the guard can take a copy of a command's socket, which Docker's own filter forbids. Without that the command
/// makes the call itself once the address is checked, and another of its threads could change the address meanwhile.
pub(crate) fn can_borrow() -> bool {
    !matches!(borrow(getpid(), i32::MAX), Err(Errno::PERM | Errno::NOSYS))
}

fn borrow(process: Pid, fd: i32) -> Result<OwnedFd, Errno> {
    pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, fd, PidfdGetfdFlags::empty())
}

/// `None` if a new thread will answer. A connection may take long, and must hold up no other call.
pub(super) fn connect(caller: &Caller, rights: Arc<Rights>, listener: Arc<Listener>) -> io::Result<Option<Answer>> {
    let request = caller.request;
    let [fd, address, length, ..] = request.arguments;
    if length as u32 as usize > size_of::<libc::sockaddr_storage>() {
        return Err(Errno::INVAL.into());
    }
    let mut address = caller.bytes(address, length as u32 as usize)?;
    let mut file = None;
    let is_unix = address.starts_with(&UNIX);
    match address.strip_prefix(&UNIX) {
        Some([0, name @ ..]) => check_abstract(name)?,
        Some(path) => {
            let path = path.split(|&byte| byte == 0).next().unwrap_or_default();
            let found = file.insert(caller.find(libc::AT_FDCWD, path, true)?);
            if !rights.may_write(found)? {
                return Err(Errno::ACCESS.into());
            }
            address = [&UNIX, name_of(found).as_os_str().as_bytes()].concat();
        }
        None => {}
    }
    if !can_borrow() {
        return Ok(Some(Answer::Proceed));
    }
    if (fd as i32) < 0 {
        return Err(Errno::BADF.into());
    }
    let socket = borrow(caller.process()?, fd as i32)?;
    thread::Builder::new().spawn(move || {
        // Landlock holds its rules on ports against the thread that connects.
        let confined = if is_unix { Ok(()) } else { sys::landlock_restrict(rights.ruleset.as_fd()) };
        listener.answer(&request, done(confined.and_then(|()| sys::connect(socket.as_fd(), &address))));
        drop(file);
    })?;
    Ok(None)
}

/// An abstract socket has no file, so it is the command's own if the command's processes hold all that have its name.
fn check_abstract(name: &[u8]) -> io::Result<()> {
    let shown = name.iter().map(|&byte| if byte == 0 { b'@' } else { byte });
    let ending: Vec<u8> = b" @".iter().copied().chain(shown).collect();
    let table = fs::read("/proc/net/unix")?;
    let lines = table.split(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(&ending[..]));
    let inodes = lines.filter_map(|line| str::from_utf8(line).ok()?.split_whitespace().nth(6));
    // A connection that is not accepted yet has no inode.
    let mut named: BTreeSet<_> =
        inodes.filter(|&inode| inode != "0").map(|inode| format!("socket:[{inode}]")).collect();
    if named.is_empty() {
        return Err(Errno::CONNREFUSED.into());
    }
    let keeper = getpid().as_raw_pid();
    for process in processes::all().filter(|process| process.descends_from(keeper)) {
        for entry in fs::read_dir(format!("/proc/{}/fd", process.id)).into_iter().flatten().flatten() {
            if let Ok(target) = fs::read_link(entry.path()) {
                named.remove(&*target.to_string_lossy());
            }
        }
    }
    if named.is_empty() { Ok(()) } else { Err(Errno::PERM.into()) }
}
