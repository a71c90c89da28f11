//! A view, made of mounts.
//!
//! It is mounted on top of `/`. The keeper's own root stays underneath, so the keeper still reaches everything, while a
//! command that changes root to the top has nowhere above it to climb to.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, flistxattr, fstat, mkdirat, openat, openat2};
use rustix::io::Errno;

use super::mount::{self, name_of};
use crate::error::Doing;
use crate::sys;
use crate::view::{Access, View};

/// Through these, root could change the machine even without capabilities.
const KERNEL_CONTROLS: [&str; 8] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
const SHARED_MEMORY: &str = "/dev/shm";

/// Hands out the folders that take private writes.
pub(super) struct Scratch {
    pub(super) dir: PathBuf,
    pub(super) made: u64,
}

pub(super) struct Root {
    top: OwnedFd,
    private: Vec<Private>,
    /// The places that a command wrote to, which must be mounted anew.
    used: Vec<PathBuf>,
}

/// A mounted place that commands can write to.
struct Private {
    at: PathBuf,
    /// Where the writes land.
    upper: OwnedFd,
    /// What `upper` held before any command ran.
    pristine: Vec<Mark>,
    scratch: Option<PathBuf>,
}

/// A name, and for a folder its mode, the size of its attributes and its time of change.
type Mark = (CString, Option<(u32, usize, i64, u64)>);

impl Root {
    pub(super) fn build(view: &View, scratch: &mut Scratch) -> io::Result<Self> {
        let top = mount::copy_of(Path::new("/"), false).doing("copy the machine's mounts")?;
        mount::attach(&top, &mount::open_folder(Path::new("/"))?).doing("mount the new root")?;
        let mut root = Self { top, private: Vec::new(), used: Vec::new() };
        root.mount_proc()?;
        let dev = root.mount_dev(view)?;
        root.fill(view, Path::new("/"), scratch)?;
        sys::make_read_only(dev.as_fd(), false)?;
        Ok(root)
    }

    pub(super) fn top(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }

    /// Gives up the places that were written to, or with `all` every one, and returns their scratch folders.
    pub(super) fn give_up(&mut self, all: bool) -> Vec<PathBuf> {
        let mut litter = Vec::new();
        self.private.retain_mut(|place| {
            let gone = all || self.used.iter().any(|used| place.at.starts_with(used));
            let same = || marks(&place.upper, place.pristine.len()).is_ok_and(|now| now == place.pristine);
            if !gone && same() {
                return true;
            }
            self.used.extend((!gone).then(|| place.at.clone()));
            litter.extend(place.scratch.take());
            false
        });
        litter
    }

    /// Mounts anew what was given up.
    pub(super) fn refresh(&mut self, view: &View, scratch: &mut Scratch) -> io::Result<()> {
        for at in std::mem::take(&mut self.used) {
            mount::detach(&self.find(&at)?)?;
            self.fill(view, &at, scratch)?;
        }
        Ok(())
    }

    /// Mounts the places at and beneath `within`.
    fn fill(&mut self, view: &View, within: &Path, scratch: &mut Scratch) -> io::Result<()> {
        let first_new = self.private.len();
        let shared_memory = Path::new(SHARED_MEMORY);
        if shared_memory.starts_with(within) {
            let upper = self.special("tmpfs", shared_memory, c"mode=1777")?;
            self.private.push(Private { at: shared_memory.into(), upper, pristine: Vec::new(), scratch: None });
        }
        let mut covers = Vec::new();
        for (at, access) in view.places.iter().filter(|(at, _)| at.starts_with(within)) {
            match self.place(view, at, access, scratch) {
                Ok(cover) => covers.extend(cover),
                // A layer has something else there, and the candidate's own files win.
                Err(error) if in_the_way(&error) && !view.shows(at) => {}
                Err(error) => return Err(error).doing(format_args!("set up {}", at.display())),
            }
        }
        // Only now do they hold all their mount points.
        for place in &mut self.private[first_new..] {
            place.pristine = marks(&place.upper, usize::MAX)?;
        }
        covers.iter().try_for_each(|cover| sys::make_read_only(cover.as_fd(), false))
    }

    /// Returns the empty file system that covers a hidden folder, which is still to be made read-only.
    fn place(&mut self, view: &View, at: &Path, access: &Access, scratch: &mut Scratch) -> io::Result<Option<OwnedFd>> {
        match access {
            Access::Hidden if !view.shows(at) => {}
            Access::Hidden => match self.find(at) {
                Ok(found) if is_folder(&found)? => return self.special("tmpfs", at, c"mode=755").map(Some),
                Ok(_) => self.bind(Path::new("/dev/null"), at, false)?,
                Err(Errno::NOENT | Errno::ACCESS) => {}
                Err(error) => return Err(error.into()),
            },
            Access::Read(source) => self.bind(source, at, false)?,
            Access::Write(source) => self.bind(source, at, true)?,
            Access::Link(target) => {
                let (parent, name) = self.parent(at)?;
                or_exists(rustix::fs::symlinkat(target, parent, name))?;
            }
            Access::Private { layers, .. } => {
                let point = self.point(at, true)?;
                scratch.made += 1;
                let own = scratch.dir.join(scratch.made.to_string());
                fs::create_dir(&own)?;
                let upper = match access.keep() {
                    Some(keep) => keep.to_owned(),
                    None if layers.is_empty() => own.clone(),
                    None => fs::create_dir(own.join("upper")).map(|()| own.join("upper"))?,
                };
                if layers.is_empty() {
                    mount::attach(&mount::copy_of(&upper, true)?, &point)?;
                } else {
                    fs::create_dir(own.join("work"))?;
                    match mount::overlay(layers, &upper, &own.join("work"), &name_of(&point)) {
                        // Some of the machine's folders cannot be a layer, such as one with mounts in it.
                        Err(error) if layers == &[at] && error.kind() == io::ErrorKind::InvalidInput => {
                            self.bind(at, at, false)?;
                        }
                        mounted => mounted?,
                    }
                }
                let upper = mount::open_folder(&upper)?;
                self.private.push(Private { at: at.into(), upper, pristine: Vec::new(), scratch: Some(own) });
            }
        }
        Ok(None)
    }

    fn mount_proc(&self) -> io::Result<()> {
        let proc = self.special("proc", Path::new("/proc"), c"")?;
        if rustix::process::geteuid().is_root() {
            for name in KERNEL_CONTROLS {
                let source = name_of(&proc).join(name);
                if source.exists() {
                    self.bind(&source, &Path::new("/proc").join(name), false)?;
                }
            }
        }
        Ok(())
    }

    fn mount_dev(&self, view: &View) -> io::Result<OwnedFd> {
        let dev = self.special("tmpfs", Path::new("/dev"), c"mode=755")?;
        // A read-only mount lets a device be written, and keeps its mode from being changed.
        for device in view.device_names().map(|name| Path::new("/dev").join(name)).filter(|path| path.exists()) {
            self.bind(&device, &device, false).doing(format_args!("mount {}", device.display()))?;
        }
        DEVICE_LINKS.iter().try_for_each(|(name, target)| rustix::fs::symlinkat(*target, &dev, *name))?;
        self.special("devpts", Path::new("/dev/pts"), c"newinstance,ptmxmode=0666,mode=620")?;
        Ok(dev)
    }

    fn special(&self, kind: &str, at: &Path, options: &CStr) -> io::Result<OwnedFd> {
        mount::special(kind, &name_of(&self.point(at, true)?), options)?;
        Ok(self.find(at)?)
    }

    fn bind(&self, source: &Path, at: &Path, writable: bool) -> io::Result<()> {
        let copy = mount::copy_of(source, writable)?;
        mount::attach(&copy, &self.point(at, is_folder(&copy)?)?)
    }

    /// Opens a path of the view. A symbolic link on the way may be the candidate's, and would lead out of it.
    fn find(&self, at: &Path) -> Result<OwnedFd, Errno> {
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        openat2(&self.top, at, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)
    }

    fn parent<'a>(&self, at: &'a Path) -> io::Result<(OwnedFd, &'a std::ffi::OsStr)> {
        let (parent, name) = at.parent().zip(at.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok((self.point(parent, true)?, name))
    }

    /// Opens a mount point, making it if need be.
    fn point(&self, at: &Path, folder: bool) -> io::Result<OwnedFd> {
        let found = match self.find(at) {
            Err(Errno::NOENT) => {
                let (parent, name) = self.parent(at)?;
                match folder {
                    true => mkdirat(parent, name, Mode::from(0o755))?,
                    false => rustix::fs::mknodat(parent, name, FileType::RegularFile, Mode::from(0o644), 0)?,
                }
                self.find(at)?
            }
            found => found?,
        };
        if is_folder(&found)? == folder { Ok(found) } else { Err(Errno::NOTDIR.into()) }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        _ = mount::detach(&self.top);
    }
}

fn is_folder(fd: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fstat(fd)?.st_mode).is_dir())
}

fn in_the_way(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOTDIR | Errno::LOOP))
}

fn or_exists(result: Result<(), Errno>) -> io::Result<()> {
    if result == Err(Errno::EXIST) { Ok(()) } else { Ok(result?) }
}

/// Describes all that is in `folder`, giving up after `most` things. Before a command runs, it holds only mount points
/// and links, so any write adds a name or changes a folder.
fn marks(folder: &OwnedFd, most: usize) -> io::Result<Vec<Mark>> {
    fn walk(parent: BorrowedFd, name: &CStr, most: usize, found: &mut Vec<Mark>) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = openat(parent, name, flags, Mode::empty())?;
        let (stat, attributes) = (fstat(&fd)?, flistxattr(&fd, &mut [0u8; 0]).unwrap_or(0));
        found.push((name.into(), Some((stat.st_mode, attributes, stat.st_ctime as _, stat.st_ctime_nsec as _))));
        let mut entries = Dir::new(fd)?;
        while let Some(entry) = entries.read().transpose()? {
            let (parent, name) = (entries.fd()?, entry.file_name());
            if found.len() > most {
                break;
            } else if name == c"." || name == c".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => {
                    FileType::from_raw_mode(rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
                }
                kind => kind,
            };
            if kind.is_dir() { walk(parent, name, most, found)? } else { found.push((name.into(), None)) }
        }
        Ok(())
    }
    let mut found = Vec::new();
    walk(folder.as_fd(), c".", most, &mut found).map(|()| found)
}
