//! Copying what builds wrote. Both sides were in a command's hands, so no link on either is ever followed.

use std::collections::HashMap;
use std::fs::{self, File, FileTimes, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crucible_trees::remove_all;

/// Keeps the recursion within a thread's stack.
const MAX_DEPTH: usize = 256;

/// Puts one regular file in place: from where, what it is, to where, and what is there now.
pub(crate) type Put<'a> = dyn FnMut(&Path, &Metadata, &Path, Option<&Metadata>) -> io::Result<()> + 'a;

pub(crate) fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        looked => looked.map(Some),
    }
}

/// `root/relative`, if all that leads there is real folders. With `make`, missing ones are made.
pub(crate) fn beneath(root: &Path, relative: &Path, make: bool) -> io::Result<Option<PathBuf>> {
    let mut path = root.to_owned();
    for part in relative.components() {
        match look(&path)? {
            Some(found) if found.is_dir() => {}
            None if make => fs::create_dir(&path)?,
            _ => return Ok(None),
        }
        path.push(part);
    }
    Ok(Some(path))
}

pub(crate) fn deeper(depth: usize) -> io::Result<usize> {
    (depth < MAX_DEPTH)
        .then_some(depth + 1)
        .ok_or_else(|| io::Error::other(format!("folders nest deeper than {MAX_DEPTH}")))
}

/// Whether a command has left extended attributes here. Labels of security modules are on every file.
pub(crate) fn has_attributes(path: &Path) -> bool {
    let mut names = [0; 256];
    match rustix::fs::llistxattr(path, &mut names) {
        Ok(length) => {
            names[..length].split(|&byte| byte == 0).any(|name| !name.is_empty() && !name.starts_with(b"security."))
        }
        Err(error) => error == rustix::io::Errno::RANGE,
    }
}

/// Makes `to` what `from` is, or nothing if that is nothing. Sockets, pipes and devices count as nothing.
pub(crate) fn lay(from: &Path, to: &Path, put: &mut Put) -> io::Result<()> {
    lay_at(from, to, put, 0)
}

fn lay_at(from: &Path, to: &Path, put: &mut Put, depth: usize) -> io::Result<()> {
    let there = look(to)?;
    match look(from)? {
        Some(source) if source.is_file() => put(from, &source, to, there.as_ref()),
        Some(source) if source.is_symlink() => {
            let target = fs::read_link(from)?;
            if fs::read_link(to).is_ok_and(|old| old.as_os_str() == target.as_os_str()) {
                return Ok(());
            }
            remove_all(to).and_then(|()| symlink(target, to))
        }
        Some(source) if source.is_dir() => {
            // A copy's folders stay open to their owner, who has to work in them.
            let mode = source.mode() & 0o777 | 0o700;
            let fits = |there: Metadata| there.is_dir() && there.mode() & 0o1777 == mode && there.uid() == source.uid();
            if there.is_some_and(fits) && !has_attributes(to) {
                for entry in fs::read_dir(to)? {
                    let name = entry?.file_name();
                    if look(&from.join(&name))?.is_none() {
                        remove_all(&to.join(name))?;
                    }
                }
            } else {
                remove_all(to).and_then(|()| fs::create_dir(to))?;
                fs::set_permissions(to, Permissions::from_mode(mode))?;
            }
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                lay_at(&from.join(&name), &to.join(&name), put, deeper(depth)?)?;
            }
            if fs::symlink_metadata(to)?.modified()? == source.modified()? {
                return Ok(());
            }
            File::open(to)?.set_modified(source.modified()?)
        }
        _ if there.is_some() => remove_all(to),
        _ => Ok(()),
    }
}

/// Copies content, mode and time. The kernel shares the blocks where the file system can.
pub(crate) fn copy_file(from: &Path, source: &Metadata, to: &Path, there: Option<&Metadata>) -> io::Result<()> {
    if there.is_some() {
        remove_all(to)?;
    }
    let mut copy = File::create_new(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_permissions(Permissions::from_mode(source.mode() & 0o777))?;
    copy.set_times(FileTimes::new().set_modified(source.modified()?))
}

/// A time that only the kernel sets, at every change to a file.
pub(crate) fn changed_at(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Copies a file again only if it or its copy has changed.
#[derive(Default)]
pub(crate) struct Recycler(HashMap<PathBuf, [Stamp; 2]>);

/// Inode, size, mode, and two times.
type Stamp = (u64, u64, u32, (i64, i64), (i64, i64));

impl Recycler {
    pub(crate) fn lay(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let stamp = |file: &Metadata, changed| {
            (file.ino(), file.len(), file.mode(), (file.mtime(), file.mtime_nsec()), changed)
        };
        // Sources never change, but they gain links, which moves their time of change. A new file in a freed inode
        // differs in its time of birth.
        let born = |file: &Metadata| {
            let since = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            since.map_or(changed_at(file), |since| (since.as_secs() as i64, since.subsec_nanos().into()))
        };
        let stamps = |source: &Metadata, copy: &Metadata| [stamp(source, born(source)), stamp(copy, changed_at(copy))];
        lay(from, to, &mut |from, source, to, there| {
            if there.is_none_or(|there| self.0.get(to) != Some(&stamps(source, there))) {
                copy_file(from, source, to, there)?;
                self.0.insert(to.to_owned(), stamps(source, &fs::symlink_metadata(to)?));
            }
            Ok(())
        })
    }
}

/// Removes all that is in `dir` but for the relative paths in `keep`.
pub(crate) fn retain(dir: &Path, keep: &[&Path]) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let inside: Vec<_> = keep.iter().filter_map(|kept| kept.strip_prefix(entry.file_name()).ok()).collect();
        if inside.contains(&Path::new("")) {
            continue;
        }
        if !inside.is_empty() && entry.file_type()?.is_dir() {
            retain(&entry.path(), &inside)?
        } else {
            remove_all(&entry.path())?
        }
    }
    Ok(())
}
