//! The command's own `$HOME` and `$TMPDIR`.
//!
//! Its home starts as links into the job's, so that it finds the toolchains there and cannot change them. The folders
//! at the top are its own, since programs expect to add to `~/.cache` and `~/.cargo`.

use alloc::format;
use alloc::vec::Vec;

use crucible_contain::Rules;
use crucible_contain::sys::{self, CWD, Entry, Errno, Fd, O_DIRECTORY, O_NOFOLLOW};

use crate::os::{self, is_within, join};
use crate::{Failure, cannot};

const PREFIX: &str = ".own";
/// A folder with more entries than this is linked as a whole, since each link takes time.
const MOST_LINKS: usize = 32;
/// What lies deeper is left for the end of the job.
const DEEPEST: usize = 200;

/// Dropping it removes them.
pub(crate) struct Folders {
    /// Holds the other two.
    pub(crate) top: Vec<u8>,
    pub(crate) home: Vec<u8>,
    pub(crate) tmp: Vec<u8>,
    /// The folders of the job's home that the command really writes.
    pub(crate) caches: Vec<Vec<u8>>,
}

impl Folders {
    pub(crate) fn make(rules: &Rules, jobs_home: Option<&[u8]>) -> Result<Self, Failure> {
        let failed = cannot("make the command's $HOME and $TMPDIR");
        let top = claim(&rules.scratch).map_err(&failed)?;
        let mut folders = Self { home: join(&top, b"home"), tmp: join(&top, b"tmp"), top, caches: Vec::new() };
        os::make_folder(&folders.home).and_then(|()| os::make_folder(&folders.tmp)).map_err(&failed)?;
        let Some(from) = jobs_home.filter(|home| home.starts_with(b"/")) else { return Ok(folders) };
        for name in &rules.caches {
            let cache = join(from, name);
            make_with_parents(&cache);
            folders.caches.push(cache);
        }
        let entries = sys::list(from).unwrap_or_default();
        Furnisher { rules, from, to: &folders.home }.fill(b"", entries).map_err(&failed)?;
        Ok(folders)
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        remove(CWD, &self.top, DEEPEST);
    }
}

/// Takes the lowest free number, because compilers' caches miss when the home's path changes.
fn claim(scratch: &[u8]) -> sys::Result<Vec<u8>> {
    let mut number = 0;
    loop {
        let top = join(scratch, format!("{PREFIX}{number}").as_bytes());
        match os::make_folder(&top) {
            Err(Errno::EXIST) => number += 1,
            made => return made.map(|()| top),
        }
    }
}

/// If this fails, the command finds no cache.
fn make_with_parents(path: &[u8]) {
    if os::make_folder(path) == Err(Errno::NOENT) {
        make_with_parents(os::parent(path));
        _ = os::make_folder(path);
    }
}

struct Furnisher<'a> {
    rules: &'a Rules,
    from: &'a [u8],
    to: &'a [u8],
}

impl Furnisher<'_> {
    /// `folder` is relative to both homes, and `entries` are what the job's has in it.
    fn fill(&self, folder: &[u8], entries: Vec<Entry>) -> sys::Result<()> {
        let Rules { toolchains, omitted, caches, .. } = self.rules;
        for Entry { name, may_be_folder } in entries {
            let name = if folder.is_empty() { name } else { join(folder, &name) };
            let (source, link) = (join(self.from, &name), join(self.to, &name));
            let is_cache = caches.contains(&name);
            if name.starts_with(PREFIX.as_bytes()) || omitted.contains(&name) && !is_cache {
                continue;
            }
            let leads_on = toolchains.iter().chain(omitted).chain(caches).any(|named| is_within(named, &name));
            // An image may give its user the root as a home.
            let is_near_top = folder.is_empty() && self.from != b"/";
            let may_open = may_be_folder && !is_cache && !toolchains.contains(&name) && (leads_on || is_near_top);
            let inside = may_open.then(|| sys::list(&source).ok()).flatten();
            match inside.filter(|inside| leads_on || inside.len() <= MOST_LINKS) {
                Some(inside) => os::make_folder(&link).and_then(|()| self.fill(&name, inside))?,
                None => os::make_link(&source, &link)?,
            }
        }
        Ok(())
    }
}

/// Removes what it can, and follows no link. No process is left that could change anything meanwhile.
fn remove(parent: usize, name: &[u8], depth: usize) {
    let open = || Fd::open(parent, name, O_DIRECTORY | O_NOFOLLOW);
    let opened = open().or_else(|error| {
        if error == Errno::ACCES { os::open_up(parent, name).and_then(|()| open()) } else { Err(error) }
    });
    let Ok(folder) = opened else { return };
    for entry in folder.entries().unwrap_or_default() {
        if entry.may_be_folder && depth > 0 {
            remove(folder.0, &entry.name, depth - 1);
        }
        let unlink = || os::unlink(folder.0, &entry.name);
        if unlink() == Err(Errno::ACCES) {
            _ = os::open_up(parent, name).and_then(|()| unlink());
        }
    }
    if parent == CWD {
        _ = os::unlink(parent, name);
    }
}
