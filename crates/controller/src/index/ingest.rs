//! Brings the index up to the end of the log: one thread parses while another folds.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use crucible_record::{Line, Lines};
use crucible_types::Digest;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::fold::Fold;
use super::sql::{Fault, Sql};

/// Readers see nothing of a transaction until it ends, and each one costs a write of every page that it touched.
const TRANSACTION: Duration = Duration::from_millis(200);
const CHUNK_BYTES: u64 = 256 << 10;
const SEAL_BYTES: u64 = 4096;

type Chunk = io::Result<Vec<(Range<u64>, Line)>>;

/// How much of the log an index holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Mark {
    /// New each time that the index is built again.
    pub(crate) epoch: String,
    pub(crate) offset: u64,
    seal: Option<String>,
    pub(crate) damaged: u64,
    pub(crate) newer: u64,
}

impl Mark {
    pub(crate) fn read(db: &Connection) -> Result<Self, Fault> {
        let mark = db.first("SELECT epoch, offset, seal, damaged, newer FROM mark", [], |row| {
            let count = |column| row.get(column).map(i64::cast_unsigned);
            Ok(Self { epoch: row.get(0)?, offset: count(1)?, seal: row.get(2)?, damaged: count(3)?, newer: count(4)? })
        });
        mark?.ok_or(Fault::Stale)
    }

    /// [`Fault::Stale`] unless the log still begins with what the index holds.
    fn check(&self, log: &File) -> Result<(), Fault> {
        if self.offset > 0 && seal(log, self.offset)? != self.seal { Err(Fault::Stale) } else { Ok(()) }
    }

    fn write(&self, db: &Connection) -> rusqlite::Result<()> {
        db.run(
            "UPDATE mark SET offset = ?, seal = ?, damaged = ?, newer = ?",
            params![self.offset as i64, self.seal, self.damaged as i64, self.newer as i64],
        )
    }
}

/// Identifies the log's first `offset` bytes by both their ends. `None` if it does not have that many.
fn seal(log: &File, offset: u64) -> Result<Option<String>, Fault> {
    let length = offset.min(SEAL_BYTES);
    let mut ends = vec![0; 2 * length as usize];
    let (head, tail) = ends.split_at_mut(length as usize);
    match log.read_exact_at(head, 0).and_then(|()| log.read_exact_at(tail, offset - length)) {
        Ok(()) => Ok(Some(Digest::of(ends).hex())),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(error) => Err(Fault::Log(error)),
    }
}

/// Folds what is new in the log, for as long as `go_on`, called after each transaction, says to.
/// [`Fault::Stale`] if the log is not the one that the index was built from.
pub(crate) fn catch_up(db: &Connection, path: &Path, mut go_on: impl FnMut() -> bool) -> Result<(), Fault> {
    let mut mark = Mark::read(db)?;
    let log = File::open(path).map_err(Fault::Log)?;
    mark.check(&log)?;
    let lines = Lines::open(path, mark.offset).map_err(Fault::Log)?;
    thread::scope(|scope| {
        let (sender, chunks) = sync_channel(8);
        thread::Builder::new().spawn_scoped(scope, move || parse(lines, &sender)).map_err(Fault::Log)?;
        let mut chunks = chunks.into_iter().peekable();
        while chunks.peek().is_some() {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let mut fold = Fold::new(db);
            let (began, before) = (Instant::now(), mark.clone());
            for chunk in chunks.by_ref() {
                for (place, line) in chunk.map_err(Fault::Log)? {
                    match line {
                        Line::Entry(entry) => fold.apply(place.start, *entry)?,
                        Line::Skipped => {}
                        Line::Damaged => mark.damaged += 1,
                        Line::Newer(_) => mark.newer += 1,
                    }
                    mark.offset = place.end;
                }
                if began.elapsed() > TRANSACTION {
                    break;
                }
            }
            fold.finish()?;
            mark.seal = Some(seal(&log, mark.offset)?.ok_or(Fault::Stale)?);
            // The log may have been written over while these lines were read.
            before.check(&log)?;
            mark.write(db)?;
            transaction.commit()?;
            if !go_on() {
                break;
            }
        }
        Ok(())
    })
}

/// Ends with the log, or when nobody listens any more.
fn parse(mut lines: Lines, sender: &SyncSender<Chunk>) {
    let mut chunk: Vec<(Range<u64>, Line)> = Vec::new();
    loop {
        let line = match lines.next().transpose() {
            Ok(line) => line,
            Err(error) => return drop(sender.send(Err(error))),
        };
        let ended = line.is_none();
        chunk.extend(line);
        let bytes = chunk.first().zip(chunk.last()).map_or(0, |(first, last)| last.0.end - first.0.start);
        let full = bytes >= CHUNK_BYTES || (ended && bytes > 0);
        if (full && sender.send(Ok(std::mem::take(&mut chunk))).is_err()) || ended {
            return;
        }
    }
}
