//! One command's hold on a state folder. It alone orders events: each is queued for the log, then shown.

use std::fs::{File, TryLockError};
use std::sync::Arc;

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
    /// What the agent is doing in this iteration's turn.
    fn activity(&self, iter: u32, text: &str);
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

    /// Refuses a second command of this name in the state folder, for as long as the file is open.
    pub fn claim(&self, command: &'static str) -> Result<File, Error> {
        self.try_lock(command)?.ok_or(Error::Busy(command))
    }

    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<File>, Error> {
        let path = self.state.root().join(format!("{name}.lock"));
        let file = File::options().create(true).append(true).open(&path).map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }
}
