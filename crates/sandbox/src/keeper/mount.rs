//! Single mounts.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, move_mount, open_tree, unmount};

use crate::error::Doing;
use crate::sys;

/// A name for an open file that needs no quoting and cannot be redirected.
pub(super) fn name_of(fd: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

/// A copy of the mounts at and beneath `source`, not attached anywhere yet.
pub(crate) fn copy_of(source: &Path, writable: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = open_tree(CWD, source, flags)?;
    if !writable {
        sys::make_read_only(copy.as_fd(), true)?;
    }
    Ok(copy)
}

pub(super) fn attach(copy: &OwnedFd, at: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(copy, "", at, "", flags)?)
}

/// Takes away a mount and all beneath it.
pub(super) fn detach(mount: &OwnedFd) -> io::Result<()> {
    Ok(unmount(name_of(mount), UnmountFlags::DETACH)?)
}

/// Mounts a file system that the kernel makes up, such as `tmpfs` or `proc`.
pub(crate) fn special(kind: &str, at: &Path, options: &CStr) -> io::Result<()> {
    let no_devices = if kind == "devpts" { MountFlags::empty() } else { MountFlags::NODEV };
    let no_programs = if kind == "tmpfs" { MountFlags::empty() } else { MountFlags::NOEXEC };
    mount(kind, at, kind, MountFlags::NOSUID | no_devices | no_programs, options).doing(format_args!("mount {kind}"))
}

pub(super) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .doing(format_args!("open {}", path.display()))
}

pub(crate) fn overlay(layers: &[PathBuf], upper: &Path, work: &Path, at: &Path) -> io::Result<()> {
    let layers = layers.iter().map(|layer| open_folder(layer)).collect::<io::Result<Vec<_>>>()?;
    let (upper, work) = (open_folder(upper)?, open_folder(work)?);
    let name = |fd| name_of(fd).display().to_string();
    let lower = layers.iter().map(name).collect::<Vec<_>>().join(":");
    // Without `volatile`, unmounting syncs the whole file system. `userxattr` gives root and ordinary users layers of
    // one format, and without an index an upper folder can later be a lower one.
    let options =
        format!("lowerdir={lower},upperdir={},workdir={},userxattr,volatile,index=off", name(&upper), name(&work));
    mount("overlay", at, "overlay", MountFlags::NOSUID | MountFlags::NODEV, &*CString::new(options)?)
        .doing("mount an overlay")
}
