//! One command's hold on a state folder. It alone orders events: each is queued for the log, then shown.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use crucible_record::{Entry, Event, Log, Presence};
use crucible_telemetry::Telemetry;
use crucible_trees::Store;
use crucible_types::{Id, StateDir, Stop};

use crate::Error;

/// Whoever shows progress to the user.
pub trait Observer: Send + Sync {
    fn event(&self, event: &Event);
    /// Something that the user should know, and that the log need not keep.
    fn notice(&self, text: &str);
    /// What the readings from here on are for.
    fn heading(&self, text: &str);
    /// What the agent is doing.
    fn activity(&self, text: &str);
}

pub struct Session {
    pub state: StateDir,
    pub store: Arc<Store>,
    pub log: Log,
    pub stop: Stop,
    pub telemetry: Telemetry,
    pub observer: Arc<dyn Observer>,
    /// The run that events belong to from now on.
    pub(crate) run: Option<String>,
    presence: Presence,
}

impl Session {
    pub fn open(
        state: StateDir,
        store: Arc<Store>,
        stop: Stop,
        telemetry: Telemetry,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, Error> {
        let mut log = Log::open(&state)?;
        if let damaged @ [first, ..] = &log.take_damaged()[..] {
            let (count, path) = (damaged.len(), state.session_log());
            let lines = if count == 1 { "line" } else { "lines" };
            observer.notice(&format!("skipping {count} damaged {lines} of {}, from byte {first}", path.display()));
        }
        let presence = Presence::announce(&state).map_err(Error::io(state.root()))?;
        Ok(Self { state, store, log, stop, telemetry, observer, run: None, presence })
    }

    pub(crate) fn engine(&self) -> Id {
        self.presence.id
    }

    /// The event is in the log after the next write or sync.
    pub(crate) fn emit(&mut self, event: Event) {
        self.observer.event(&event);
        self.log.append(Entry { ts: jiff::Timestamp::now(), run: self.run.clone(), event });
    }

    /// Emits an event that must not be lost.
    pub(crate) fn commit(&mut self, event: Event) -> Result<(), Error> {
        self.emit(event);
        Ok(self.log.sync()?)
    }

    /// Waits until no other command is reading in this state folder. The turn lasts as long as the file is open.
    pub fn take_turn(&mut self) -> Result<File, Error> {
        // Whoever is next holds the queue, so a run that reads again and again cannot keep the turn to itself.
        let _queue = self.wait_for("queue")?;
        let turn = self.wait_for("reading")?;
        self.log.write()?;
        Ok(turn)
    }

    fn wait_for(&self, name: &str) -> Result<File, Error> {
        const POLL: Duration = Duration::from_millis(10);
        for polls in 0_u64.. {
            if let Some(lock) = self.try_lock(name)? {
                return Ok(lock);
            }
            if polls == 50 {
                self.observer.notice("waiting for another command's reading in this state folder");
            }
            if self.stop.wait(POLL) {
                break;
            }
        }
        Err(Error::Interrupted)
    }

    /// Refuses a second command of this name in the state folder, for as long as the file is open.
    pub fn claim(&self, command: &'static str) -> Result<File, Error> {
        self.try_lock(command)?.ok_or(Error::Busy(command))
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>, Error> {
        let path = self.state.root().join(format!("{name}.lock"));
        let file = File::options().create(true).append(true).open(&path).map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }
}
