//! Commands that share a state folder take turns, so that one does not disturb another's timings.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::{Error, Session};

const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Lease {
    /// Whoever is next holds this, so a run that reads again and again cannot keep the folder to itself.
    queue: Option<File>,
    held: Option<File>,
    waiting_since: Option<Instant>,
    has_explained: bool,
}

impl Lease {
    pub(super) fn is_held(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn release(&mut self) {
        *self = Self::default();
    }

    /// Takes the lease if there is work, and answers whether new readings may begin. They may not while another command
    /// is next, which gets the lease when those that are `at_work` have ended.
    pub(super) fn renew(&mut self, session: &mut Session, at_work: bool, wants_to_begin: bool) -> Result<bool, Error> {
        if self.is_held() {
            let may_begin = wants_to_begin && session.try_lock("queue")?.is_some();
            if !may_begin && !at_work {
                self.release();
            }
            return Ok(may_begin);
        }
        if !at_work && !wants_to_begin {
            return Ok(false);
        }
        if self.queue.is_none() {
            self.queue = session.try_lock("queue")?;
        }
        if self.queue.is_some()
            && let Some(held) = session.try_lock("reading")?
        {
            *self = Self { held: Some(held), ..Self::default() };
            return Ok(true);
        }
        if self.waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE && !self.has_explained {
            session.observer.notice("waiting for another command's reading in this state folder");
            self.has_explained = true;
        }
        Ok(false)
    }
}
