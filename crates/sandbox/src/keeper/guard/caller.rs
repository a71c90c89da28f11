//! The thread whose call waits for the guard.
//!
//! Its other threads can change its memory and its descriptors at any time. So the guard copies each argument once, and
//! then checks and uses only the copy.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crucible_contain::seccomp::{Listener, Request};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

pub(super) struct Caller {
    pub(super) request: Request,
    /// Its folder in `/proc`.
    dir: PathBuf,
    memory: File,
}

impl Caller {
    pub(super) fn of(listener: &Listener, request: Request) -> io::Result<Self> {
        let dir = PathBuf::from(format!("/proc/{}", request.thread));
        let memory = File::open(dir.join("mem"))?;
        if listener.is_waiting(&request) { Ok(Self { request, dir, memory }) } else { Err(Errno::SRCH.into()) }
    }

    /// The process that the thread belongs to.
    pub(super) fn process(&self) -> io::Result<Pid> {
        let status = fs::read(self.dir.join("status"))?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        Ok(id.and_then(Pid::from_raw).ok_or(Errno::SRCH)?)
    }

    pub(super) fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    /// The text at `address`, up to its NUL.
    pub(super) fn text(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        // A read stops short where the caller's memory ends.
        let read = self.memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(bytes[..read].iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(bytes)
    }

    /// The file behind one of its descriptors, or its working folder for `AT_FDCWD`.
    pub(super) fn descriptor(&self, fd: i32) -> io::Result<OwnedFd> {
        let name = if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") };
        let opened = rustix::fs::open(self.dir.join(name), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok(opened.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })?)
    }

    /// The file that the caller means by `path`, relative to its descriptor `folder`.
    pub(super) fn find(&self, folder: i32, path: &[u8], follows: bool) -> io::Result<OwnedFd> {
        let path = Path::new(OsStr::from_bytes(path));
        let flags = OFlags::PATH | OFlags::CLOEXEC | if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
        if !path.is_absolute() {
            return Ok(rustix::fs::openat(self.descriptor(folder)?, path, flags, Mode::empty())?);
        }
        let own_names = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let of_caller =
            own_names.iter().find_map(|(own, name)| Some(self.dir.join(name).join(path.strip_prefix(own).ok()?)));
        Ok(rustix::fs::open(of_caller.as_deref().unwrap_or(path), flags, Mode::empty())?)
    }
}
