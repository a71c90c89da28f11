//! The index as a file that several controllers share, and that anyone may delete or damage.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crucible_types::Id;
use rusqlite::{Connection, OpenFlags};

use super::sql::{Fault, Sql};

const SCHEMA: &str = include_str!("schema.sql");
/// A larger index is not read from end to end when it is opened; its damage shows when a query meets it.
const VERIFIED_BYTES: u64 = 16 << 20;

/// Follows the schema's text, so that no change to it can go unnoticed, and the release, which may fold differently.
fn schema_version() -> i32 {
    Id::derived(&(SCHEMA, env!("CARGO_PKG_VERSION"))).0 as i32
}

/// The right to write an index. Controllers take turns, each going on from where the last one stopped.
pub(crate) struct Turn {
    _lock: File,
}

pub(crate) struct Index {
    path: PathBuf,
    open: Option<(Connection, u64)>,
}

impl Index {
    pub(crate) fn inside(folder: &Path) -> Self {
        Self { path: folder.join("index.sqlite"), open: None }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// `None` while another controller has it.
    pub(crate) fn take_turn(&self) -> Result<Option<Turn>, Fault> {
        let lock = File::create(self.path.with_extension("sqlite-lock")).map_err(Fault::Folder)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Turn { _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Fault::Folder(error)),
        }
    }

    /// A connection to the file that has the index's name now.
    pub(crate) fn connect(&mut self, _: &Turn) -> Result<&Connection, Fault> {
        let found = match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Fault::Stale),
            found => found.map_err(Fault::Folder)?,
        };
        let open = match self.open.take() {
            Some((db, inode)) if inode == found.ino() => (db, inode),
            _ => (open_for_writing(&self.path, found.len() <= VERIFIED_BYTES)?, found.ino()),
        };
        Ok(&self.open.insert(open).0)
    }

    /// Puts an empty index in its place. Readers never see one without its tables.
    pub(crate) fn start_over(&mut self, _: &Turn) -> Result<(), Fault> {
        self.open = None;
        let fresh = self.path.with_extension("sqlite-new");
        for suffix in ["", "-wal", "-shm", "-new", "-new-wal", "-new-shm"] {
            match fs::remove_file(self.path.with_extension(format!("sqlite{suffix}"))) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(Fault::Folder(error)),
                _ => {}
            }
        }
        let db = Connection::open(&fresh)?;
        db.execute_batch("PRAGMA page_size = 8192; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")?;
        create_tables(&db)?;
        db.close().map_err(|(_, error)| error)?;
        fs::rename(fresh, &self.path).map_err(Fault::Folder)
    }
}

fn create_tables(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {}; COMMIT", schema_version()))?;
    db.run("INSERT INTO mark (epoch) VALUES (?)", [Id::random().to_string()])
}

fn open_existing(path: &Path) -> Result<Connection, Fault> {
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    let version: i32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == schema_version() { Ok(db) } else { Err(Fault::Stale) }
}

fn open_for_writing(path: &Path, verify: bool) -> Result<Connection, Fault> {
    let db = open_existing(path)?;
    if verify && db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))? != "ok" {
        return Err(Fault::Stale);
    }
    db.set_prepared_statement_cache_capacity(64);
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 8388608",
    )?;
    Ok(db)
}

/// One unchanging view of the index at `path`, or of an empty one where there is none yet.
pub(crate) fn open_for_reading(path: Option<&Path>) -> Result<Connection, Fault> {
    let db = match path {
        Some(path) => open_existing(path)?,
        None => Connection::open_in_memory().and_then(|db| create_tables(&db).map(|()| db))?,
    };
    db.execute_batch("PRAGMA query_only = ON; BEGIN")?;
    Ok(db)
}
