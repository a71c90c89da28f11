//! An open folder. Everything here acts on one name in it, and follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::remove::{list, open_folder, remove_at};
use super::stamps::{Key, Meta, Nanos, SECOND, USER};
use crate::error::{At, Error, Limit, Result};

pub(crate) struct Dir {
    fd: OwnedFd,
    pub(crate) path: PathBuf,
    /// From the root of the walk.
    pub(crate) relative: PathBuf,
    pub(crate) key: Key,
    depth: u64,
}

impl Dir {
    /// The root of a walk. `path` may be a link.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let fd = fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).at("open", path)?;
        Ok(Self { fd, path: path.to_owned(), relative: PathBuf::new(), key: Key::ROOT, depth: 0 })
    }

    pub(crate) fn into_root(self) -> Self {
        Self { relative: PathBuf::new(), key: Key::ROOT, depth: 0, ..self }
    }

    /// Goes on with the walk in `target`, as if that were the folder `name`.
    pub(crate) fn detour(&self, name: &OsStr, target: &Path) -> Result<Self> {
        self.child(name, Self::open(target)?.fd, target.to_owned())
    }

    /// `None` if there is no such folder.
    pub(crate) fn enter(&self, name: &OsStr) -> Result<Option<Self>> {
        match open_folder(self.fd.as_fd(), name) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            opened => self.child(name, self.about("open", name, opened)?, self.path.join(name)).map(Some),
        }
    }

    /// Enters a folder with the usual permissions, whatever was under that name.
    pub(crate) fn claim(&self, name: &OsStr) -> Result<Self> {
        let found = self.meta(name)?;
        if found.is_some_and(|meta| meta.kind == FileType::Directory && meta.owner != USER.as_raw()) {
            // Root may work in another user's folder, but its jobs may not. Anyone else meets an error further on.
            _ = fs::chownat(&self.fd, name, Some(*USER), Some(rustix::process::getegid()), AtFlags::SYMLINK_NOFOLLOW);
        }
        match found {
            Some(meta) if meta.kind == FileType::Directory && meta.permissions == 0o755 => {}
            found => {
                if found.is_none_or(|meta| meta.kind != FileType::Directory) {
                    self.remove(name)?;
                    self.about("create", name, fs::mkdirat(&self.fd, name, Mode::RWXU))?;
                }
                self.set_permissions(name, 0o755)?;
            }
        }
        self.enter(name)?.ok_or_else(|| Error::Changing { path: self.path.join(name) })
    }

    fn child(&self, name: &OsStr, fd: OwnedFd, path: PathBuf) -> Result<Self> {
        Limit::DEPTH.check(self.depth + 1)?;
        Ok(Self { fd, path, relative: self.relative.join(name), key: self.key.child(name), depth: self.depth + 1 })
    }

    pub(crate) fn names(&self) -> Result<Vec<OsString>> {
        list(&self.fd).at("list", &self.path)
    }

    pub(crate) fn own_meta(&self) -> Result<Meta> {
        fs::fstat(&self.fd).map(Meta::from).at("read", &self.path)
    }

    pub(crate) fn meta(&self, name: &OsStr) -> Result<Option<Meta>> {
        match fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => self.about("read", name, found).map(|stat| Some(stat.into())),
        }
    }

    /// Opens a regular file, with its size. `None` if there is none; never waits for a pipe that took its place.
    pub(crate) fn read(&self, name: &OsStr) -> Result<Option<(File, u64)>> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let fd = match fs::openat(&self.fd, name, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::LOOP | Errno::NXIO) => return Ok(None),
            opened => self.about("read", name, opened)?,
        };
        let meta = Meta::from(self.about("read", name, fs::fstat(&fd))?);
        Ok((meta.kind == FileType::RegularFile).then(|| (fd.into(), meta.stamp.size)))
    }

    pub(crate) fn read_link(&self, name: &OsStr) -> Result<Vec<u8>> {
        self.about("read", name, fs::readlinkat(&self.fd, name, Vec::new())).map(|target| target.into_bytes())
    }

    /// Always a new file, so that nothing is written through a link of either kind.
    pub(crate) fn create(&self, name: &OsStr, permissions: u32) -> Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(permissions);
        let made = fs::openat(&self.fd, name, flags, mode).and_then(|fd| fs::fchmod(&fd, mode).map(|()| fd));
        self.about("create", name, made).map(File::from)
    }

    pub(crate) fn link(&self, name: &OsStr, target: &[u8]) -> Result<()> {
        self.about("create", name, fs::symlinkat(OsStr::from_bytes(target), &self.fd, name))
    }

    /// Makes the device 0:0, by which an overlay hides a name of its lower folders. Whether this is allowed here.
    pub(crate) fn whiteout(&self, name: &OsStr) -> Result<bool> {
        match fs::mknodat(&self.fd, name, FileType::CharacterDevice, Mode::empty(), 0) {
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP | Errno::NOSYS) => Ok(false),
            made => self.about("create", name, made).map(|()| true),
        }
    }

    pub(crate) fn remove(&self, name: &OsStr) -> Result<()> {
        self.about("remove", name, remove_at(self.fd.as_fd(), name))
    }

    /// `name` must not be a link.
    pub(crate) fn set_permissions(&self, name: &OsStr, permissions: u32) -> Result<()> {
        let mode = Mode::from_raw_mode(permissions);
        self.about("change the mode of", name, fs::chmodat(&self.fd, name, mode, AtFlags::empty()))
    }

    pub(crate) fn set_time(&self, name: &OsStr, time: Nanos) -> Result<()> {
        let time = Timespec { tv_sec: time / SECOND, tv_nsec: (time % SECOND) as _ };
        let times = Timestamps { last_access: time, last_modification: time };
        self.about("set the time of", name, fs::utimensat(&self.fd, name, &times, AtFlags::SYMLINK_NOFOLLOW))
    }

    /// Drops the extended attributes and access lists that a job can have set on this folder.
    pub(crate) fn clear_attributes(&self) -> Result<()> {
        // A file system without attributes answers with an error.
        let mut names = vec![0; fs::flistxattr(&self.fd, &mut [0u8; 0][..]).unwrap_or(0)];
        if names.is_empty() {
            return Ok(());
        }
        let len = fs::flistxattr(&self.fd, &mut names[..]).at("read", &self.path)?;
        names[..len]
            .split(|&byte| byte == 0)
            .filter(|name| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_"))
            .try_for_each(|name| fs::fremovexattr(&self.fd, OsStr::from_bytes(name)).at("clean", &self.path))
    }

    /// Names the path in an error, and builds it only then.
    pub(crate) fn about<T>(
        &self,
        action: &'static str,
        name: &OsStr,
        result: Result<T, impl Into<io::Error>>,
    ) -> Result<T> {
        result.or_else(|cause| Err(cause).at(action, &self.path.join(name)))
    }
}
