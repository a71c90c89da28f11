//! What readings do to the world: events for the log, threads, timers and reports.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use crucible_broker::{Build, Fault, Substrate};
use crucible_pool::Demand;
use crucible_record::TurnResult;
use crucible_search::{Input, Request};
use crucible_types::{Digest, Id, Measurement, Verdict};
use crucible_walk::Work;

use super::Report;
use crate::{Judge, Session};

pub(super) enum Message {
    Reading(Id, News),
    Turn(Demand, Box<TurnResult>),
    Stopped,
}

pub(super) enum News {
    Reached(Result<Substrate, Fault>),
    /// Why this attempt is not running yet, or `None` once it is.
    Waiting(Work, Option<String>),
    Built(Work, Result<Build, Fault>),
    Ran(Work, Result<Measurement, Fault>),
    /// A retry is due: of this work, or else of reaching the substrate.
    Due(Option<Work>),
    Refolded(Box<Verdict>),
}

/// Blocking work that starts once the events before it are in the log. It always answers, even after a panic, since the
/// driver waits for all that it started.
pub(super) struct Launch {
    run: Box<dyn FnOnce() -> Message + Send>,
    fail: Box<dyn FnOnce(String) -> Message>,
}

impl Launch {
    pub(super) fn new<T>(
        work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
        answer: impl Fn(Result<T, Fault>) -> Message + Clone + Send + 'static,
    ) -> Self {
        let answer_failure = answer.clone();
        let panicked = |_| Err(Fault::Transport("the executor panicked".into()));
        Self {
            run: Box::new(move || answer(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked))),
            fail: Box::new(move |cause| answer_failure(Err(Fault::Transport(cause)))),
        }
    }
}

pub(super) struct Effects<'a> {
    pub(super) session: &'a mut Session,
    pub(super) judge: &'a Judge<'a>,
    pub(super) sender: Sender<Message>,
    pub(super) launches: Vec<Launch>,
    pub(super) reports: VecDeque<Report>,
    /// Something is queued for the log that was paid for, or is about to be.
    pub(super) unsynced: bool,
    /// For the next reading to tell its broker.
    pub(super) builds_to_keep: Option<[Digest; 2]>,
    timers: BTreeSet<(Instant, Id, Option<Work>)>,
}

impl<'a> Effects<'a> {
    pub(super) fn new(session: &'a mut Session, judge: &'a Judge<'a>, sender: Sender<Message>) -> Self {
        let (launches, reports, timers) = Default::default();
        Self { session, judge, sender, launches, reports, unsynced: false, builds_to_keep: None, timers }
    }

    pub(super) fn report_verdict(&mut self, request: &Request, verdict: Verdict, recalled: bool) {
        self.timers.retain(|(_, reading, _)| *reading != request.id);
        let input = Input::Verdict { iter: request.iter, reading: request.id, verdict: Box::new(verdict), recalled };
        self.reports.push_back(Report::Reading(input));
    }

    pub(super) fn retry_after(&mut self, delay: Duration, reading: Id, work: Option<Work>) {
        self.timers.insert((Instant::now() + delay, reading, work));
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, ..)| *due)
    }

    pub(super) fn due(&mut self) -> Option<Message> {
        if self.next_timer()? > Instant::now() {
            return None;
        }
        self.timers.pop_first().map(|(_, reading, work)| Message::Reading(reading, News::Due(work)))
    }

    /// Makes what was paid for durable. What cannot be written stays queued, and the next flush reports it.
    pub(super) fn write(&mut self) {
        _ = self.try_write();
    }

    pub(super) fn try_write(&mut self) -> Result<(), crucible_record::Error> {
        let log = &mut self.session.log;
        if self.unsynced {
            log.sync()?
        } else {
            log.write()?
        }
        self.unsynced = false;
        Ok(())
    }

    /// Writes the log, and then starts what was waiting for that. If it cannot be written, that work fails instead.
    pub(super) fn flush(&mut self) -> Result<(), String> {
        let written = self.try_write().map_err(|error| error.to_string());
        for Launch { run, fail } in self.launches.drain(..) {
            let sender = self.sender.clone();
            let spawn = || std::thread::Builder::new().spawn(move || _ = sender.send(run()));
            if let Err(cause) = written.clone().and_then(|()| spawn().map_err(|error| error.to_string())) {
                _ = self.sender.send(fail(cause));
            }
        }
        written
    }
}
