//! Answers from the index. What is large and rarely wanted, such as an `$OUT`, is read from its line in the log.

mod candidate;
mod grid;
mod jobs;
mod run;
mod task;

use crucible_record::{Event, Line, Lines, is_alive};
use crucible_types::{Id, StateDir};
use rusqlite::Connection;

pub(crate) use grid::Window;

use crate::follower::Progress;
use crate::index::{self, Fault};

/// One consistent view of the index.
pub(crate) struct View<'a> {
    db: Connection,
    state: &'a StateDir,
    progress: &'a Progress,
}

impl<'a> View<'a> {
    pub(crate) fn open(state: &'a StateDir, progress: &'a Progress) -> Result<Self, Fault> {
        Ok(Self { db: index::open_for_reading(progress.index.as_deref())?, state, progress })
    }

    /// An engine that has died counts as alive until the index has its last words.
    fn lives(&self, engine: Option<String>) -> bool {
        let engine = engine.and_then(|engine| engine.parse::<Id>().ok());
        engine.is_some_and(|engine| self.progress.alive.contains(&engine) || is_alive(self.state, engine))
    }

    /// `None` if the log has changed under the index, which the follower is about to notice.
    fn event_at(&self, offset: Option<i64>) -> Option<Event> {
        match Lines::open(&self.state.session_log(), offset?.cast_unsigned()).ok()?.next()?.ok()? {
            (_, Line::Entry(entry)) => Some(entry.event),
            _ => None,
        }
    }
}
