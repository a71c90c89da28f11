//! The session log: appended to by any number of engines, and looked up through its index.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crucible_types::{End, Id, Measurement, Out, StateDir, TaskTime};

use crate::index::{Index, Key, Tally};
use crate::index_file::IndexFile;
use crate::{Entry, Event, Line, Lines, Measured, TaskResult, VERSION};

/// The most bytes of `$OUT` that the log holds itself.
const INLINE_OUT_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "{} has events in format {found}, and this version of Crucible reads up to {VERSION}: upgrade it",
        path.display()
    )]
    Newer { path: PathBuf, found: u32 },
}

pub struct Log {
    state: StateDir,
    file: File,
    index: Index,
    index_file: IndexFile,
    /// Appended but not yet written.
    pending: Vec<Entry>,
    damaged: Vec<u64>,
}

impl Log {
    /// Opens the log for appending, and makes it if it is missing.
    pub fn open(state: &StateDir) -> Result<Self, Error> {
        let is_new = !state.session_log().exists();
        let mut log = Self::with(state, OpenOptions::new().read(true).append(true).create(true))?;
        if is_new {
            File::open(state.root()).and_then(|folder| folder.sync_all()).map_err(|cause| log.failed(cause))?;
        }
        log.write()?;
        Ok(log)
    }

    /// Opens the log only to look things up. `None` if there is none yet.
    pub fn read(state: &StateDir) -> Result<Option<Self>, Error> {
        match Self::with(state, OpenOptions::new().read(true)) {
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn with(state: &StateDir, options: &OpenOptions) -> Result<Self, Error> {
        let path = state.session_log();
        let file = options.open(&path).map_err(|cause| Error::Io { path, cause })?;
        let mut index_file = IndexFile::of(state);
        let index = index_file.load(&file).unwrap_or_default();
        let mut log = Self { state: state.clone(), file, index, index_file, pending: Vec::new(), damaged: Vec::new() };
        log.catch_up()?;
        Ok(log)
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::Io { path: self.state.session_log(), cause }
    }

    /// Reads what others have appended, and answers whether there was anything.
    pub fn catch_up(&mut self) -> Result<bool, Error> {
        let (path, before) = (self.state.session_log(), self.index.covered);
        for line in Lines::open(&path, self.index.covered).map_err(|cause| self.failed(cause))? {
            let (place, line) = line.map_err(|cause| self.failed(cause))?;
            match line {
                Line::Entry(entry) => self.index.add(&place, &entry),
                Line::Skipped => {}
                Line::Damaged => self.damaged.push(place.start),
                Line::Newer(found) => return Err(Error::Newer { path, found }),
            }
            self.index.covered = place.end;
        }
        Ok(self.index.covered > before)
    }

    /// The offsets of the damaged lines met since the last call.
    pub fn take_damaged(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.damaged)
    }

    /// Queues an entry for the next [`Self::write`].
    pub fn append(&mut self, entry: Entry) {
        self.pending.push(entry);
    }

    /// Writes the queued entries, which then outlive this process, and catches up with other writers.
    pub fn write(&mut self) -> Result<(), Error> {
        self.file.lock().map_err(|cause| self.failed(cause))?;
        let written = self.write_locked();
        self.file.unlock().map_err(|cause| self.failed(cause))?;
        written
    }

    fn write_locked(&mut self) -> Result<(), Error> {
        let len = self.file.metadata().map_err(|cause| self.failed(cause))?.len();
        if len < self.index.covered {
            (self.index, self.index_file) = (Index::default(), IndexFile::of(&self.state));
        }
        if len != self.index.covered {
            self.catch_up()?;
        }
        if len > self.index.covered {
            // No writer is at work, so this is a torn line. Ending it keeps the damage to that line.
            self.file.write_all(b"\n").map_err(|cause| self.failed(cause))?;
            self.catch_up()?;
        }
        let mut bytes = Vec::new();
        let mut ends = Vec::with_capacity(self.pending.len());
        for entry in &self.pending {
            entry.write_to(&mut bytes);
            ends.push(self.index.covered + bytes.len() as u64);
        }
        self.file.write_all(&bytes).map_err(|cause| self.failed(cause))?;
        for (entry, end) in self.pending.drain(..).zip(ends) {
            self.index.add(&(self.index.covered..end), &entry);
            self.index.covered = end;
        }
        Ok(())
    }

    /// Writes the queued entries so that they outlive the machine's power too.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.write()?;
        self.file.sync_data().map_err(|cause| self.failed(cause))
    }

    /// The written entries with this key, newest first. Each is read only when it is asked for.
    pub fn find<'a>(&'a self, key: Key<'a>) -> impl Iterator<Item = Result<Entry, Error>> + 'a {
        self.locate(key).map(|found| found.map(|(_, entry)| entry))
    }

    /// The same, each with its offset.
    pub fn locate<'a>(&'a self, key: Key<'a>) -> impl Iterator<Item = Result<(u64, Entry), Error>> + 'a {
        self.index.find(key).filter_map(move |posting| {
            let mut line = vec![0; posting.len as usize];
            if let Err(cause) = self.file.read_exact_at(&mut line, posting.offset) {
                return Some(Err(self.failed(cause)));
            }
            match Line::parse(&line) {
                Line::Entry(entry) if Key::of(&entry).any(|own| own == key) => Some(Ok((posting.offset, *entry))),
                _ => None,
            }
        })
    }

    /// Every entry from this offset on, oldest first.
    pub fn since(&self, offset: u64) -> Result<impl Iterator<Item = Result<Entry, Error>>, Error> {
        let lines = Lines::open(&self.state.session_log(), offset).map_err(|cause| self.failed(cause))?;
        Ok(lines.filter_map(|line| match line {
            Ok((_, Line::Entry(entry))) => Some(Ok(*entry)),
            Ok(_) => None,
            Err(cause) => Some(Err(self.failed(cause))),
        }))
    }

    /// The readings whose start has this key, newest first: each from its start to its verdict, if it has one.
    pub fn readings<'a>(&'a self, key: Key<'a>) -> impl Iterator<Item = Result<Vec<Entry>, Error>> + 'a {
        self.locate(key).filter_map(|found| match found {
            Ok((offset, Entry { event: Event::ReadingStarted(start), run, .. })) => {
                Some(self.reading_at(offset, start.reading, run.is_some()))
            }
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        })
    }

    /// Only a run has several readings open at once.
    fn reading_at(&self, offset: u64, id: Id, in_run: bool) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for entry in self.since(offset)? {
            let entry = entry?;
            let is_own = entry.event.reading() == Some(id);
            let was_abandoned = match entry.event {
                Event::ReadingStarted(_) => !entries.is_empty() && (is_own || !in_run),
                Event::RunStarted(_) | Event::RunResumed(_) => in_run,
                _ => false,
            };
            let is_last = is_own && matches!(entry.event, Event::Verdict(_));
            if is_own && !was_abandoned {
                entries.push(entry);
            }
            if was_abandoned || is_last {
                break;
            }
        }
        Ok(entries)
    }

    /// The task time of all that a run has read.
    pub fn task_time(&self, run: &str) -> TaskTime {
        self.index.time(run)
    }

    /// How the task with this name has fared lately, over all candidates.
    pub fn tally(&self, task: &str) -> Option<Tally> {
        self.index.tally(task)
    }

    /// A measurement as the log keeps it. A large `$OUT` goes into a file, which is synced first.
    pub fn keep(&self, id: Id, end: End, out: Out) -> Result<Measured, Error> {
        let text = match out {
            Out::Text(text) if text.len() > INLINE_OUT_BYTES => text,
            out => return Ok(Measured { end, out: Some(out), out_file: None }),
        };
        let path = self.state.artifact(id);
        let written = File::create(&path).and_then(|mut file| file.write_all(text.as_bytes()).and(file.sync_all()));
        written.map_err(|cause| Error::Io { path: path.clone(), cause })?;
        let relative = path.strip_prefix(self.state.root()).unwrap_or(&path);
        Ok(Measured { end, out: None, out_file: Some(relative.to_string_lossy().into_owned()) })
    }

    /// The measurement behind a result. `None` if it has none, or if the file that held its `$OUT` is gone.
    pub fn measurement(&self, result: &TaskResult) -> Option<Measurement> {
        let Measured { end, out, .. } = result.measured.as_ref()?;
        let out = match out {
            Some(out) => out.clone(),
            None => Out::Text(fs::read_to_string(self.state.artifact(result.id?)).ok()?),
        };
        Some(Measurement { end: *end, out, secs: result.secs })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // The next reader rebuilds whatever is not saved.
        let _ = self.index_file.save(&self.index, &self.file);
    }
}
