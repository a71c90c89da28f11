//! The one owner of the log and the pool. It drives any number of readings and turns: whatever blocks has a thread of
//! its own, and every event is recorded from this one.

mod attempts;
mod changes;
mod effects;
mod lease;
mod reading;
mod recorded;

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crucible_broker::Fault;
use crucible_pool::{Demand, Limits, Pool};
use crucible_record::TurnResult;
use crucible_search::Request;
use crucible_types::{Digest, Id, Subscription, Verdict};
use crucible_walk::Input;

use self::effects::{Effects, Launch, Message};
use self::lease::Lease;
use self::reading::Reading;
pub(crate) use self::recorded::unfinished_reading;
pub use self::recorded::{base_of, past};
use crate::{Error, Judge, Session};

/// A lock that another process holds cannot be waited for together with anything else.
const LEASE_POLL: Duration = Duration::from_millis(10);

pub(crate) enum Report {
    /// For the search.
    Reading(crucible_search::Input),
    Turn(TurnResult),
}

pub(crate) struct Driver<'a> {
    effects: Effects<'a>,
    inbox: Receiver<Message>,
    _woken_by_stop: Subscription,
    pool: Pool,
    lease: Lease,
    /// In the order in which they were asked for.
    readings: Vec<Reading<'a>>,
    queued_turns: VecDeque<(Demand, Launch)>,
    running_turns: usize,
    /// Of the substrate as it was last seen.
    limits: Option<Limits>,
    /// This iteration's readings go first.
    pub(crate) favoured: Option<u32>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(session: &'a mut Session, judge: &'a Judge<'a>) -> Self {
        let (sender, inbox) = mpsc::channel();
        let woken = sender.clone();
        Self {
            _woken_by_stop: session.stop.on_raise(move || _ = woken.send(Message::Stopped)),
            effects: Effects::new(session, judge, sender),
            inbox,
            pool: Pool::default(),
            lease: Lease::default(),
            readings: Vec::new(),
            queued_turns: VecDeque::new(),
            running_turns: 0,
            limits: None,
            favoured: None,
        }
    }

    pub(crate) fn session(&mut self) -> &mut Session {
        self.effects.session
    }

    /// Takes one reading, when nothing else is in flight.
    pub(crate) fn read(&mut self, request: &Request) -> Result<Verdict, Error> {
        self.open(request.clone(), None)?;
        while !self.is_idle() {
            if let Some(Report::Reading(crucible_search::Input::Verdict { verdict, .. })) = self.next(None)? {
                return Ok(*verdict);
            }
        }
        Err(Error::Interrupted)
    }

    /// A run's judge is frozen, so a verdict that the run reached before is the answer again.
    pub(crate) fn open(&mut self, request: Request, traceparent: Option<String>) -> Result<(), Error> {
        match recorded::verdict(&self.effects.session.log, request.id)? {
            Some(verdict) => self.effects.report_verdict(&request, verdict, true),
            None => self.readings.push(Reading::new(request, traceparent, &self.effects)),
        }
        Ok(())
    }

    /// The builds of a run's baseline and incumbent are not freed to make room.
    pub(crate) fn keep_builds(&mut self, baseline: Digest, incumbent: Digest) {
        self.effects.builds_to_keep = Some([baseline, incumbent]);
    }

    /// Passes a decision on to a reading, unless that has ended meanwhile.
    pub(crate) fn tell(&mut self, id: Id, input: Input) {
        if let Some(reading) = self.readings.iter_mut().find(|reading| reading.request.id == id) {
            reading.tell(input);
        }
    }

    /// Runs a turn as soon as its GPUs are free. `lost` gives its result if it cannot run.
    pub(crate) fn queue_turn(
        &mut self,
        gpus: u32,
        take: impl FnOnce() -> TurnResult + Send + 'static,
        lost: impl Fn(Fault) -> TurnResult + Clone + Send + 'static,
    ) {
        let most = self.limits.and_then(|limits| limits.machine_gpus).unwrap_or(u32::MAX);
        let demand = Demand::turn(gpus.min(most));
        let answer = move |result: Result<_, _>| Message::Turn(demand, Box::new(result.unwrap_or_else(&lost)));
        self.queued_turns.push_back((demand, Launch::new(move || Ok(take()), answer)));
    }

    pub(crate) fn is_idle(&self) -> bool {
        let has_turns = self.running_turns > 0 || !self.queued_turns.is_empty();
        self.readings.is_empty() && self.effects.reports.is_empty() && !has_turns
    }

    /// Works until there is something to report. `None` at `wake_at`, at the stop, or if nothing is in flight.
    pub(crate) fn next(&mut self, wake_at: Option<Instant>) -> Result<Option<Report>, Error> {
        let was_stopped = self.effects.session.stop.is_raised();
        loop {
            // Whoever hears a report may ask for work that is more urgent than any that waits.
            if let Some(report) = self.effects.reports.pop_front() {
                self.effects.write();
                return Ok(Some(report));
            }
            let waits_for_lease = self.start_work()?;
            self.flush();
            if !self.effects.reports.is_empty() {
                continue;
            }
            let is_newly_stopped = !was_stopped && self.effects.session.stop.is_raised();
            let is_due = wake_at.is_some_and(|at| at <= Instant::now());
            if is_newly_stopped || is_due || (self.is_idle() && (wake_at.is_none() || was_stopped)) {
                return Ok(None);
            }
            let poll = waits_for_lease.then(|| Instant::now() + LEASE_POLL);
            let mut message = match [wake_at, poll, self.effects.next_timer()].into_iter().flatten().min() {
                Some(due) => self.inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
                None => self.inbox.recv().ok(),
            };
            while let Some(next) = message.take().or_else(|| self.inbox.try_recv().ok()).or_else(|| self.effects.due())
            {
                self.receive(next)?;
            }
        }
    }

    fn receive(&mut self, message: Message) -> Result<(), Error> {
        match message {
            Message::Stopped => {}
            Message::Turn(demand, result) => {
                self.pool.release(demand);
                self.running_turns -= 1;
                self.effects.reports.push_back(Report::Turn(*result));
            }
            Message::Reading(id, news) => {
                let open: Vec<Id> = self.readings.iter().map(|reading| reading.request.id).collect();
                let Some(place) = open.iter().position(|open| *open == id) else { return Ok(()) };
                let reading = &mut self.readings[place];
                let heard = reading.hear(news, &open, &mut self.pool, &mut self.effects);
                self.limits = reading.limits().or(self.limits);
                if heard.is_err() || reading.has_ended() {
                    self.readings.remove(place);
                }
                heard?;
            }
        }
        Ok(())
    }

    /// Offers the pool all that could start, the most urgent first. Answers whether another command is in the way.
    fn start_work(&mut self) -> Result<bool, Error> {
        let is_stopped = self.effects.session.stop.is_raised();
        if is_stopped {
            self.readings.retain(Reading::has_begun);
            self.readings.iter_mut().for_each(Reading::interrupt);
        }
        let at_work = self.readings.iter().any(Reading::is_at_work);
        let wants_to_begin = !self.readings.iter().all(Reading::has_begun);
        let may_begin = !is_stopped && self.lease.renew(self.effects.session, at_work, wants_to_begin)?;
        let may_work = is_stopped || self.lease.is_held();

        let favoured = self.favoured;
        self.readings.sort_by_key(|it| (Some(it.request.iter) != favoured, it.request.iter, it.is_rerun()));
        let mut round = self.pool.round();
        let (mut place, mut is_reserved) = (0, false);
        while let Some(reading) = self.readings.get_mut(place).filter(|_| may_work) {
            if may_begin && !reading.has_begun() {
                reading.begin(&mut self.effects);
            }
            let worked = if is_reserved && !is_stopped { Ok(()) } else { reading.work(&mut round, &mut self.effects) };
            // Other work must not slip in between the two runs of a pair.
            is_reserved |= reading.is_rerun() && reading.is_about_to_start();
            if worked.is_err() || reading.has_ended() {
                self.readings.remove(place);
            } else {
                place += 1;
            }
            worked?;
        }
        while let Some((demand, _)) = self.queued_turns.front() {
            match self.limits.filter(|_| !is_stopped) {
                Some(limits) if round.obstacle(*demand, limits).is_some() => break,
                _ => round.take(*demand),
            }
            self.running_turns += 1;
            self.effects.launches.extend(self.queued_turns.pop_front().map(|(_, launch)| launch));
        }
        if !self.readings.iter().any(|reading| reading.is_at_work() || !reading.has_begun()) {
            self.lease.release();
        }
        Ok(!may_work && (at_work || wants_to_begin) || wants_to_begin && !may_begin)
    }

    /// One sync covers the results that came in and the starts that they led to. If the log cannot be written, nothing
    /// new starts and jobs in flight finish, so that their results are still queued should the disk come back.
    fn flush(&mut self) {
        if let Err(cause) = self.effects.flush() {
            self.readings.iter_mut().for_each(|reading| reading.tell(Input::Abort(cause.clone())));
        }
    }
}
