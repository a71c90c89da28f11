//! Removing whatever a job left: folders without permissions, and nesting of any depth.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, SeekFrom, chmodat, fchmod, openat, seek, unlinkat};
use rustix::io::Errno;

/// Removes a file or folder, if there is one. Follows no link beneath `path`, nor `path` itself.
pub fn remove_all(path: &Path) -> io::Result<()> {
    remove_at(CWD, path.as_os_str())
}

/// Holds one folder open at a time and does not recurse, so depth exhausts neither descriptors nor the stack.
pub(super) fn remove_at(parent: BorrowedFd, name: &OsStr) -> io::Result<()> {
    let Some(mut current) = unlink_or_enter(parent, name)? else { return Ok(()) };
    let mut trail = vec![(name.to_owned(), list(&current)?)];
    while let Some((folder, mut left)) = trail.pop() {
        if let Some(child) = left.pop() {
            trail.push((folder, left));
            if let Some(below) = unlink_or_enter(current.as_fd(), &child)? {
                trail.push((child, list(&below)?));
                current = below;
            }
        } else if trail.is_empty() {
            unlinkat(parent, &folder, AtFlags::REMOVEDIR)?;
        } else {
            current = open_folder(current.as_fd(), "..".as_ref())?;
            unlinkat(&current, &folder, AtFlags::REMOVEDIR)?;
        }
    }
    Ok(())
}

fn unlink_or_enter(parent: BorrowedFd, name: &OsStr) -> io::Result<Option<OwnedFd>> {
    match unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => Ok(None),
        Err(Errno::ISDIR) => {
            let folder = open_folder(parent, name).or_else(|_| {
                chmodat(parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open_folder(parent, name))
            })?;
            // Someone else's folder may be writable all the same; if it is not, the next removal says so.
            let _ = fchmod(&folder, Mode::RWXU);
            Ok(Some(folder))
        }
        Err(other) => Err(other.into()),
    }
}

pub(super) fn open_folder(parent: BorrowedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

pub(super) fn list(folder: &OwnedFd) -> rustix::io::Result<Vec<OsString>> {
    seek(folder, SeekFrom::Start(0))?;
    let mut buffer = Vec::<u8>::with_capacity(32 << 10);
    let mut reader = RawDir::new(folder, buffer.spare_capacity_mut());
    let mut names = Vec::new();
    while let Some(entry) = reader.next().transpose()? {
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            names.push(OsStr::from_bytes(name).to_owned());
        }
    }
    Ok(names)
}
