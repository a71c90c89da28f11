//! A reading's builds and attempts: each is recorded, run on the broker, and recorded again when it ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crucible_broker::{Broker, Build, Call, Fault, Origin, Watch};
use crucible_manifest::JobKind;
use crucible_pool::Pool;
use crucible_record::{BuildResult, BuildStarted, Event, Purpose, TaskResult, TaskStarted, TaskWaiting, ThresholdPair};
use crucible_search::Request;
use crucible_telemetry::Span;
use crucible_types::{Digest, Id, Measurement, Status, Stop};
use crucible_walk::{BuildOutcome, Input, Outcome, Pair, Scope, Side, Walk, Work};

use super::effects::{Effects, Launch, Message, News};
use super::recorded::{InFlight, TaskKeys};

pub(super) struct Attempts {
    pub(super) request: Request,
    pub(super) traceparent: Option<String>,
    pub(super) broker: Arc<dyn Broker>,
    pub(super) stop: Stop,
    pub(super) keys: Vec<TaskKeys>,
    /// Jobs to attach to rather than start again.
    pub(super) in_flight: HashMap<(usize, Side), InFlight>,
    pub(super) open: HashMap<Work, Attempt>,
    /// Task-seconds, whether they measured anything or not.
    pub(super) spent: f64,
    pub(super) image: Option<String>,
    pub(super) failed_build: Option<Id>,
}

/// An attempt in progress.
pub(super) struct Attempt {
    id: Id,
    number: u32,
    limits: Id,
    pair: Option<ThresholdPair>,
    /// `None` while it waits in a queue.
    running_since: Option<Instant>,
    span: Span,
}

impl Attempt {
    fn secs(&self) -> f64 {
        self.running_since.map_or(0.0, |since| since.elapsed().as_secs_f64())
    }
}

impl Attempts {
    fn digest(&self, side: Side) -> Digest {
        match (side, self.request.base) {
            (Side::Base, Some(base)) => base,
            _ => self.request.digest,
        }
    }

    fn build_started(&self, side: Side, id: Id, attempt: u32) -> BuildStarted {
        BuildStarted { reading: self.request.id, iter: self.request.iter, digest: self.digest(side), id, attempt }
    }

    pub(super) fn start(&mut self, walk: &Walk, work: Work, number: u32, pair: Option<Pair>, effects: &mut Effects) {
        let (Work::Build(side) | Work::Task(_, side)) = work;
        let (reading, digest) = (self.request.id, self.digest(side));
        let name = match work {
            Work::Build(_) => "build",
            Work::Task(index, _) => &walk.plan().graph.tasks[index].name,
        };
        let mut span = effects.session.telemetry.span(name, self.traceparent.as_deref());
        span.text("digest", &digest.to_string());
        let traceparent = span.traceparent();
        let running_since = Some(Instant::now());
        let mut attempt = Attempt { id: Id::random(), number, limits: Id(0), pair: None, running_since, span };

        let (broker, stop, sender) = (self.broker.clone(), self.stop.clone(), effects.sender.clone());
        let waiting = move |reason| _ = sender.send(Message::Reading(reading, News::Waiting(work, reason)));
        let launch = match work {
            Work::Build(_) => {
                let (id, is_fresh) = (attempt.id, self.request.scope == Scope::Fresh);
                effects.session.emit(Event::BuildStarted(self.build_started(side, id, number)));
                Launch::new(
                    move || {
                        if is_fresh {
                            broker.forget_build(digest)?;
                        }
                        broker.build(id, digest, &Watch { stop, waiting: &waiting, traceparent })
                    },
                    move |result| Message::Reading(reading, News::Built(work, result)),
                )
            }
            Work::Task(index, _) => {
                let call = self.record_start(walk, (index, side), pair, &mut attempt, effects);
                Launch::new(
                    move || broker.run(&call, &Watch { stop, waiting: &waiting, traceparent }),
                    move |result| Message::Reading(reading, News::Ran(work, result)),
                )
            }
        };
        effects.launches.push(launch);
        self.open.insert(work, attempt);
    }

    fn record_start(
        &mut self,
        walk: &Walk,
        (index, side): (usize, Side),
        pair: Option<Pair>,
        attempt: &mut Attempt,
        effects: &mut Effects,
    ) -> Call {
        let (plan, keys, digest) = (walk.plan(), self.keys[index], self.digest(side));
        let task = &plan.graph.tasks[index];
        attempt.limits = keys.own.limits;
        if let Some(in_flight) = self.in_flight.remove(&(index, side)) {
            attempt.id = in_flight.id;
            attempt.limits = in_flight.limits;
        }
        let mark = |(Pair { after, number }, couple)| ThresholdPair { couple, after, number, settled: None };
        attempt.pair = pair.zip(keys.couple).map(mark);
        attempt.span.text("task", &task.name);
        attempt.span.number("attempt", attempt.number.into());
        let started = TaskStarted {
            iter: self.request.iter,
            digest,
            task: task.name.clone(),
            job: task.job.clone(),
            attempt: attempt.number,
            reading: Some(self.request.id),
            id: Some(attempt.id),
            identity: Some(keys.own.identity),
            part: Some(keys.part(side)).filter(|&part| part != digest),
            limits: Some(attempt.limits),
            pair: attempt.pair,
        };
        effects.session.emit(match plan.jobs[index].kind {
            JobKind::Verdict { .. } => Event::CommandStarted(started),
            _ => Event::TaskStarted(started),
        });
        effects.unsynced = true;
        Call {
            id: attempt.id,
            digest,
            task: task.bare_name().to_owned(),
            case: task.case.clone(),
            inputs: task.inputs.clone(),
            job: task.job.clone(),
            exclusive: plan.is_exclusive(index),
            pair: pair.map(|pair| Id::derived(&(pair.after, pair.number))).or(self.request.pair),
        }
    }

    pub(super) fn hear(&mut self, news: News, walk: &mut Walk, pool: &mut Pool, effects: &mut Effects) {
        if let News::Waiting(work, reason) = news {
            let Some(attempt) = self.open.get_mut(&work) else { return };
            attempt.running_since = reason.is_none().then(Instant::now);
            let waiting = TaskWaiting { reading: self.request.id, id: attempt.id, reason };
            return effects.session.emit(Event::TaskWaiting(waiting));
        }
        let (News::Built(work, _) | News::Ran(work, _)) = news else { return };
        let Some(attempt) = self.open.remove(&work) else { return };
        pool.release(walk.plan().demand(work));
        match (news, work) {
            (News::Built(_, result), Work::Build(side)) => self.built(walk, side, attempt, result, effects),
            (News::Ran(_, result), Work::Task(index, side)) => self.ran(walk, (index, side), attempt, result, effects),
            _ => {}
        }
    }

    /// Whether the walk has cancelled its own jobs, rather than the user.
    fn is_cancelled(&self, effects: &Effects) -> bool {
        self.stop.is_raised() && !effects.session.stop.is_raised()
    }

    fn built(
        &mut self,
        walk: &mut Walk,
        side: Side,
        mut attempt: Attempt,
        result: Result<Build, Fault>,
        effects: &mut Effects,
    ) {
        let (mut image, mut reused) = (None, false);
        let (status, note, outcome) = match result {
            Ok(Build::Ready { image: built, origin, planted }) => {
                image = built;
                reused = origin == Origin::Reused;
                (Status::Pass, self.explain_rebuild(origin), BuildOutcome::Ready(planted))
            }
            Ok(Build::Failed { message }) => (Status::Fail, message.clone(), BuildOutcome::Failed(message)),
            Err(Fault::Cancelled) if self.is_cancelled(effects) => {
                (Status::Blocked, walk.cancellation(), BuildOutcome::Cancelled)
            }
            Err(fault) => (Status::Transport, fault.to_string(), BuildOutcome::Transport(fault.to_string())),
        };
        let has_failed = matches!(status, Status::Fail | Status::Transport);
        self.failed_build = has_failed.then_some(attempt.id);
        if has_failed {
            attempt.span.fail(&note);
        }
        if side == Side::Candidate && image.is_some() {
            self.image.clone_from(&image);
        }
        let (build, secs) = (self.build_started(side, attempt.id, attempt.number), attempt.secs());
        effects.session.emit(Event::BuildResult(BuildResult { build, status, reused, note, secs, image }));
        walk.handle(Input::Built(side, outcome));
    }

    fn explain_rebuild(&self, origin: Origin) -> String {
        let is_regrade = matches!(self.request.purpose, Purpose::Regrade | Purpose::RegradeTask(_));
        match origin {
            Origin::Rebuilt(why) => format!("rebuilt from the stored source: {why}"),
            Origin::Built if is_regrade => "rebuilt from the stored source".into(),
            Origin::Built | Origin::Reused => String::new(),
        }
    }

    fn ran(
        &mut self,
        walk: &mut Walk,
        (index, side): (usize, Side),
        mut attempt: Attempt,
        ended: Result<Measurement, Fault>,
        effects: &mut Effects,
    ) {
        let (task, job) = (&walk.plan().graph.tasks[index], walk.plan().jobs[index]);
        let (id, threshold) = (attempt.id, task.grading.threshold);
        let (trace_id, span_id) = attempt.span.ids().unzip();
        let Request { id: reading, iter, .. } = self.request;
        let mut result = TaskResult {
            attempt: attempt.number,
            secs: attempt.secs(),
            id: Some(id),
            identity: Some(self.keys[index].own.identity),
            part: Some(self.keys[index].part(side)).filter(|&part| part != self.digest(side)),
            exclusive: walk.plan().is_exclusive(index),
            limits: Some(attempt.limits),
            rerun: self.request.purpose == Purpose::Rerun || attempt.pair.is_some(),
            pair: attempt.pair,
            image: if side == Side::Candidate { self.image.clone() } else { None },
            trace_id,
            span_id,
            ..TaskResult::blank(
                reading,
                iter,
                self.digest(side),
                task.name.clone(),
                task.job.clone(),
                Status::Transport,
            )
        };
        let kept = ended.and_then(|measurement| {
            let measured = effects.session.log.keep(id, measurement.end, measurement.out.clone());
            result.measured = Some(measured.map_err(|error| Fault::Lost(error.to_string()))?);
            Ok(measurement)
        });
        let outcome = match kept {
            Ok(measurement) => {
                result.secs = measurement.secs;
                Outcome::Measured(id, measurement)
            }
            Err(Fault::Cancelled) if self.is_cancelled(effects) => {
                result.status = Status::Blocked;
                result.note = walk.cancellation();
                Outcome::Cancelled(id, result.secs)
            }
            Err(fault) => {
                result.lost = matches!(fault, Fault::Lost(_));
                result.note = fault.to_string();
                if result.lost {
                    self.in_flight.insert((index, side), InFlight { id, limits: attempt.limits });
                }
                Outcome::Transport(id, fault.to_string())
            }
        };
        self.spent += result.secs;
        if let Some(grade) = walk.handle(Input::Finished(index, side, outcome)) {
            result.status = if grade.passed { Status::Pass } else { Status::Fail };
            result.metric = grade.metric;
            result.note = grade.note;
            if let Some(pair) = &mut result.pair
                && walk.is_settled(index)
                && grade.passed
            {
                pair.settled = threshold;
            }
        }
        attempt.span.text("status", result.status.as_str());
        if matches!(result.status, Status::Fail | Status::Transport) {
            attempt.span.fail(&result.note);
        }
        effects.session.emit(match &job.kind {
            JobKind::Verdict { .. } => Event::CommandResult(result),
            JobKind::Trace { ext } => Event::TaskResult(TaskResult { trace_ext: ext.clone(), ..result }),
            JobKind::Metrics => Event::TaskResult(result),
        });
        effects.unsynced = true;
    }
}
