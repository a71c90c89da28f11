//! Keeps the index current, and tells the server how far it is and which engines live.

use std::collections::BTreeSet;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, io};

use crucible_record::is_alive;
use crucible_types::{Id, StateDir, Stop, guard};
use rusqlite::Connection;
use tempfile::TempDir;
use tokio::sync::watch;

use crate::index::{self, Fault, Index, Mark, Sql};

/// Looking costs two `stat` calls, and unlike a file watch it works on network file systems.
const POLL: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);
/// How long a controller that is told to stop goes on indexing.
const LAST_LOOK: Duration = Duration::from_secs(2);

/// What the follower and the server both see.
pub(crate) struct Shared {
    pub(crate) state: StateDir,
    pub(crate) progress: watch::Sender<Progress>,
    /// The epoch of an index in which a reader met damage.
    damaged: Mutex<Option<String>>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Progress {
    /// The follower has had its first look, or is far enough into it to have something to show.
    pub(crate) ready: bool,
    pub(crate) index: Option<PathBuf>,
    pub(crate) mark: Mark,
    pub(crate) size: u64,
    /// An engine leaves this set only once the index has all that it wrote.
    pub(crate) alive: BTreeSet<Id>,
    pub(crate) problem: Option<String>,
    pub(crate) closing: bool,
    pub(crate) watchers: usize,
}

impl Progress {
    /// The index always trails a busy log by a few lines, which does not count.
    pub(crate) fn is_behind(&self) -> bool {
        self.size.saturating_sub(self.mark.offset) > 2 << 20 && self.problem.is_none()
    }
}

impl Shared {
    pub(crate) fn new(state: StateDir) -> Self {
        Self { state, progress: watch::Sender::default(), damaged: Mutex::default() }
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Progress)) {
        self.progress.send_if_modified(|progress| {
            let before = progress.clone();
            change(progress);
            *progress != before
        });
    }

    /// Asks for the index to be built again, unless that has happened since.
    pub(crate) fn report_damage(&self, epoch: String) {
        *guard(&self.damaged) = Some(epoch);
    }

    fn is_reported(&self) -> bool {
        let reported = guard(&self.damaged);
        reported.as_ref() == Some(&self.progress.borrow().mark.epoch)
    }
}

/// Follows the log until `stop` is raised, and then once more. Returns the temporary folder that holds the index, if
/// one does, since the server still reads it.
pub(crate) fn follow(shared: &Shared, stop: &Stop) -> Option<TempDir> {
    let mut follower = Follower { shared, index: Index::inside(shared.state.root()), scratch: None, seen: None };
    loop {
        let fault = follower.look(&|| !stop.is_raised()).err();
        let pause = if fault.is_some() { RETRY } else { POLL };
        shared.update(|progress| (progress.ready, progress.problem) = (true, fault.map(|fault| fault.to_string())));
        if stop.wait(pause) {
            break;
        }
    }
    let deadline = Instant::now() + LAST_LOOK;
    follower.seen = None;
    while matches!(follower.look(&|| Instant::now() < deadline), Ok(false)) && Instant::now() < deadline {
        std::thread::sleep(POLL);
    }
    shared.update(|progress| progress.closing = true);
    follower.scratch
}

struct Follower<'a> {
    shared: &'a Shared,
    index: Index,
    /// Holds the index when the state folder is not ours to write.
    scratch: Option<TempDir>,
    /// How things stood before the last look that reached the end of the log.
    seen: Option<Sight>,
}

#[derive(PartialEq)]
struct Sight {
    log: [i64; 4],
    index: Option<u64>,
    alive: BTreeSet<Id>,
}

impl Follower<'_> {
    /// Whether it got to the end of the log, or as far as `go_on` let it.
    fn look(&mut self, go_on: &dyn Fn() -> bool) -> Result<bool, Fault> {
        let state = &self.shared.state;
        // Engines are looked at before the log, so whatever a dead one wrote is read before its death is told.
        let mut alive = self.shared.progress.borrow().alive.clone();
        alive.retain(|engine| is_alive(state, *engine));
        let log = match fs::metadata(state.session_log()) {
            // Nothing is written without a log, since the whole folder may be on its way out.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.shared
                    .update(|now| *now = Progress { ready: true, watchers: now.watchers, ..Progress::default() });
                self.seen = None;
                return Ok(true);
            }
            log => log.map_err(Fault::Log)?,
        };
        let sight = Sight {
            alive,
            log: [log.ino() as i64, log.len() as i64, log.ctime(), log.ctime_nsec()],
            index: fs::metadata(self.index.path()).ok().map(|index| index.ino()),
        };
        if self.seen.as_ref() == Some(&sight) && !self.shared.is_reported() {
            return Ok(true);
        }
        self.seen = None;

        match self.advance(&sight.alive, go_on) {
            Ok(caught_up) => self.seen = caught_up.then_some(sight),
            Err(fault) if fault.is_refusal() && self.scratch.is_none() => {
                let private = fs::Permissions::from_mode(0o700);
                let scratch = tempfile::Builder::new().prefix("crucible-index-").permissions(private).tempdir();
                self.index = Index::inside(self.scratch.insert(scratch.map_err(Fault::Folder)?).path());
                return self.look(go_on);
            }
            Err(fault) => return Err(fault),
        }
        Ok(self.seen.is_some())
    }

    /// Whether this controller had the turn. If another has it, its work is published instead.
    fn advance(&mut self, alive: &BTreeSet<Id>, go_on: &dyn Fn() -> bool) -> Result<bool, Fault> {
        let (shared, path) = (self.shared, self.index.path().to_owned());
        let Some(turn) = self.index.take_turn()? else {
            // The other may be replacing the file at this moment; the next look will do.
            let _ = index::open_for_reading(Some(&path)).and_then(|db| publish(shared, &path, &db, None));
            return Ok(false);
        };
        let catch_up = |index: &mut Index| {
            let db = index.connect(&turn)?;
            let log = shared.state.session_log();
            index::catch_up(db, &log, || publish(shared, &path, db, None).is_ok() && go_on() && !shared.is_reported())?;
            publish(shared, &path, db, Some(alive))
        };
        let outcome = if shared.is_reported() { Err(Fault::Stale) } else { catch_up(&mut self.index) };
        match outcome {
            Err(fault) if fault.is_damage() => {
                self.index.start_over(&turn)?;
                publish(shared, &path, self.index.connect(&turn)?, None)?;
                catch_up(&mut self.index)?;
            }
            outcome => outcome?,
        }
        Ok(true)
    }
}

/// `survivors` are the engines that were alive before the log was read to its end, if it has been.
fn publish(shared: &Shared, path: &Path, db: &Connection, survivors: Option<&BTreeSet<Id>>) -> Result<(), Fault> {
    let mark = Mark::read(db)?;
    let size = fs::metadata(shared.state.session_log()).map_or(0, |log| log.len());
    let sql = "SELECT engine FROM runs WHERE outcome IS NULL AND engine IS NOT NULL";
    let engines = db.all(sql, [], |row| row.get::<_, String>(0))?;
    let engines = engines.iter().filter_map(|engine| engine.parse().ok());
    let living: Vec<Id> = engines.filter(|engine| is_alive(&shared.state, *engine)).collect();
    shared.update(|progress| {
        if let Some(survivors) = survivors {
            progress.alive.clone_from(survivors);
        }
        progress.alive.extend(living);
        progress.ready |= mark.offset > 0;
        (progress.index, progress.mark, progress.size) = (Some(path.to_owned()), mark, size);
    });
    Ok(())
}
