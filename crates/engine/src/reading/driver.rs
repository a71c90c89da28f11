//! Performs the walk's actions: each attempt on a thread of its own, and every event recorded from this one.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use crucible_broker::{Broker, Build, Call, Fault, Origin, Watch};
use crucible_manifest::JobKind;
use crucible_record::{BuildResult, BuildStarted, Event, Purpose, TaskResult, TaskStarted, TaskWaiting};
use crucible_telemetry::Span;
use crucible_types::{Digest, Id, Measurement, Status, Stop};
use crucible_walk::{Action, BuildOutcome, Input, Outcome, Side, Walk, Work};

use super::recorded::{InFlight, Keys};
use super::request::{Course, Request};
use crate::Session;

const INTERRUPTED: &str = "interrupted; finished tasks are kept, and the same command goes on from here";

enum Message {
    Waiting(Id, Option<String>),
    Built(Work, Result<Build, Fault>),
    Ran(Work, Result<Measurement, Fault>),
    Stopped,
}

/// An attempt in progress.
struct Attempt {
    id: Id,
    number: u32,
    limits: Id,
    began: Instant,
    span: Span,
}

/// An attempt that is recorded, and ready for its thread.
struct Launch {
    work: Work,
    id: Id,
    digest: Digest,
    /// `None` for a build.
    call: Option<Call>,
    traceparent: Option<String>,
}

#[derive(Default)]
pub(super) struct Driven {
    pub(super) spent: f64,
    pub(super) image: Option<String>,
    pub(super) failed_build: Option<Id>,
    pub(super) rejection: Option<String>,
}

pub(super) struct Driver<'a> {
    session: &'a mut Session,
    course: &'a Course<'a>,
    request: &'a Request,
    reading: Id,
    keys: &'a [Keys],
    /// Jobs to attach to rather than start again.
    in_flight: HashMap<(usize, Side), InFlight>,
    attempts: HashMap<Work, Attempt>,
    /// Something is queued for the log that was paid for, or is about to be.
    unsynced: bool,
    driven: Driven,
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        session: &'a mut Session,
        course: &'a Course<'a>,
        request: &'a Request,
        reading: Id,
        keys: &'a [Keys],
        in_flight: HashMap<(usize, Side), InFlight>,
    ) -> Self {
        let (attempts, driven) = (HashMap::new(), Driven::default());
        Self { session, course, request, reading, keys, in_flight, attempts, unsynced: false, driven }
    }

    /// Returns when the walk is done. If the log cannot be written, nothing new starts and jobs in flight finish, so
    /// that their results are still queued should the disk come back.
    pub(super) fn drive(mut self, walk: &mut Walk) -> Driven {
        let (sender, inbox) = mpsc::channel();
        let (broker, stop, woken) = (self.course.broker, self.session.stop.clone(), sender.clone());
        let _subscription = stop.on_raise(move || _ = woken.send(Message::Stopped));
        let mut timers: BTreeSet<(Instant, Work)> = BTreeSet::new();
        std::thread::scope(|threads| {
            loop {
                inbox.try_iter().for_each(|message| self.receive(walk, message));
                let mut launches = Vec::new();
                while let Some(action) = walk.next_action() {
                    match action {
                        Action::Start { work, attempt } => launches.push(self.open(walk, work, attempt)),
                        Action::Delay(work, delay) => _ = timers.insert((Instant::now() + delay, work)),
                    }
                }
                // One sync covers the results that came in and the starts that they led to.
                let log = &mut self.session.log;
                let written = if std::mem::take(&mut self.unsynced) { log.sync() } else { log.write() };
                let unwritten = written.err().map(|error| error.to_string());
                if let Some(cause) = &unwritten {
                    walk.handle(Input::Abort(cause.clone()));
                }
                for launch in launches {
                    let (work, outbox, stop) = (launch.work, sender.clone(), stop.clone());
                    let spawn = || {
                        std::thread::Builder::new().spawn_scoped(threads, move || launch.perform(broker, stop, &outbox))
                    };
                    if let Some(cause) = unwritten.clone().or_else(|| spawn().err().map(|error| error.to_string())) {
                        _ = sender.send(Message::failed(work, Fault::Transport(cause)));
                    }
                }
                if walk.is_done() {
                    break;
                }
                let message = match timers.first() {
                    Some((due, _)) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
                    None => inbox.recv().ok(),
                };
                match message {
                    Some(message) => self.receive(walk, message),
                    None => _ = timers.pop_first().map(|(_, work)| walk.handle(Input::Due(work))),
                }
            }
        });
        self.driven
    }

    fn digest(&self, side: Side) -> Digest {
        self.request.base.filter(|_| side == Side::Base).unwrap_or(self.request.digest)
    }

    fn build_started(&self, side: Side, id: Id, attempt: u32) -> BuildStarted {
        BuildStarted { reading: self.reading, iter: self.request.iter, digest: self.digest(side), id, attempt }
    }

    /// Records the start of an attempt.
    fn open(&mut self, walk: &Walk, work: Work, number: u32) -> Launch {
        let (Work::Build(side) | Work::Task(_, side)) = work;
        let (digest, parent) = (self.digest(side), self.request.traceparent.as_deref());
        let (id, limits, call, mut span, event);
        match work {
            Work::Build(_) => {
                (id, limits, call) = (Id::random(), Id(0), None);
                span = self.session.telemetry.span("build", parent);
                event = Event::BuildStarted(self.build_started(side, id, number));
            }
            Work::Task(index, _) => {
                let (task, keys) = (&self.course.graph.tasks[index], self.keys[index]);
                let fresh = || InFlight { id: Id::random(), limits: keys.limits };
                InFlight { id, limits } = self.in_flight.remove(&(index, side)).unwrap_or_else(fresh);
                span = self.session.telemetry.span(&task.name, parent);
                span.text("task", &task.name);
                span.number("attempt", number.into());
                let (task, job) = (task.name.clone(), task.job.clone());
                let exclusive = walk.plan().is_exclusive(index);
                call = Some(Call {
                    id,
                    digest,
                    task: task.clone(),
                    case: None,
                    job: job.clone(),
                    exclusive,
                    pair: None,
                    inputs: None,
                });
                let started = TaskStarted {
                    iter: self.request.iter,
                    digest,
                    task,
                    job,
                    attempt: number,
                    reading: Some(self.reading),
                    id: Some(id),
                    identity: Some(keys.identity),
                    limits: Some(limits),
                };
                event = if self.course.command.is_some() {
                    Event::CommandStarted(started)
                } else {
                    Event::TaskStarted(started)
                };
                self.unsynced = true;
            }
        }
        span.text("digest", &digest.to_string());
        self.session.emit(event);
        let traceparent = span.traceparent();
        self.attempts.insert(work, Attempt { id, number, limits, began: Instant::now(), span });
        Launch { work, id, digest, call, traceparent }
    }

    fn receive(&mut self, walk: &mut Walk, message: Message) {
        // The walk must hear of a stop before it hears of an attempt that the stop ended, or it would retry.
        match &message {
            Message::Stopped | Message::Built(_, Err(Fault::Cancelled)) | Message::Ran(_, Err(Fault::Cancelled))
                if self.session.stop.is_raised() =>
            {
                walk.handle(Input::Abort(INTERRUPTED.into()));
            }
            Message::Built(_, Err(Fault::Rejected(reason))) | Message::Ran(_, Err(Fault::Rejected(reason))) => {
                walk.handle(Input::Abort(reason.clone()));
                self.driven.rejection.get_or_insert_with(|| reason.clone());
            }
            _ => {}
        }
        match message {
            Message::Waiting(id, reason) => {
                self.session.emit(Event::TaskWaiting(TaskWaiting { reading: self.reading, id, reason }));
            }
            Message::Built(work @ Work::Build(side), result) => {
                if let Some(attempt) = self.attempts.remove(&work) {
                    self.built(walk, side, attempt, result);
                }
            }
            Message::Ran(work @ Work::Task(task, side), result) => {
                if let Some(attempt) = self.attempts.remove(&work) {
                    self.ran(walk, task, side, attempt, result);
                }
            }
            _ => {}
        }
    }

    fn built(&mut self, walk: &mut Walk, side: Side, mut attempt: Attempt, result: Result<Build, Fault>) {
        let (mut image, mut reused) = (None, false);
        let (status, note, outcome) = match result {
            Ok(Build::Ready { image: built, origin }) => {
                (image, reused) = (built, origin == Origin::Reused);
                (Status::Pass, self.explain_rebuild(origin), BuildOutcome::Ready)
            }
            Ok(Build::Failed { message }) => (Status::Fail, message.clone(), BuildOutcome::Failed(message)),
            Err(fault) => (Status::Transport, fault.to_string(), BuildOutcome::Transport(fault.to_string())),
        };
        self.driven.failed_build = (status != Status::Pass).then_some(attempt.id);
        if status != Status::Pass {
            attempt.span.fail(&note);
        }
        if side == Side::Candidate {
            self.driven.image.clone_from(&image);
        }
        let (build, secs) =
            (self.build_started(side, attempt.id, attempt.number), attempt.began.elapsed().as_secs_f64());
        self.session.emit(Event::BuildResult(BuildResult { build, status, reused, note, secs, image }));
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

    fn ran(&mut self, walk: &mut Walk, index: usize, side: Side, attempt: Attempt, ended: Result<Measurement, Fault>) {
        let Attempt { id, number, limits, began, mut span } = attempt;
        let (task, digest) = (&self.course.graph.tasks[index], self.digest(side));
        let (trace_id, span_id) = span.ids().unzip();
        let mut result = TaskResult {
            attempt: number,
            secs: began.elapsed().as_secs_f64(),
            id: Some(id),
            identity: Some(self.keys[index].identity),
            limits: Some(limits),
            image: self.driven.image.clone().filter(|_| side == Side::Candidate),
            trace_id,
            span_id,
            ..TaskResult::blank(
                self.reading,
                self.request.iter,
                digest,
                task.name.clone(),
                task.job.clone(),
                Status::Transport,
            )
        };
        let kept = ended.and_then(|measurement| {
            let measured = self.session.log.keep(id, measurement.end, measurement.out.clone());
            result.measured = Some(measured.map_err(|error| Fault::Lost(error.to_string()))?);
            Ok(measurement)
        });
        let outcome = match kept {
            Ok(measurement) => {
                result.secs = measurement.secs;
                self.driven.spent += measurement.secs;
                Outcome::Measured(id, measurement)
            }
            Err(fault) => {
                (result.lost, result.note) = (matches!(fault, Fault::Lost(_)), fault.to_string());
                if result.lost {
                    self.in_flight.insert((index, side), InFlight { id, limits });
                }
                Outcome::Transport(id, fault.to_string())
            }
        };
        if let JobKind::Trace { ext } = &walk.plan().jobs[index].kind {
            result.trace_ext.clone_from(ext);
        }
        if let Some(grade) = walk.handle(Input::Finished(index, side, outcome)) {
            result.status = if grade.passed { Status::Pass } else { Status::Fail };
            (result.metric, result.note) = (grade.metric, grade.note);
        }
        span.text("status", result.status.as_str());
        if result.status != Status::Pass {
            span.fail(&result.note);
        }
        self.session.emit(if self.course.command.is_some() {
            Event::CommandResult(result)
        } else {
            Event::TaskResult(result)
        });
        self.unsynced = true;
    }
}

impl Message {
    fn failed(work: Work, fault: Fault) -> Self {
        match work {
            Work::Build(_) => Self::Built(work, Err(fault)),
            Work::Task(..) => Self::Ran(work, Err(fault)),
        }
    }
}

impl Launch {
    /// Always answers, even after a panic: the driver waits for every attempt that it started.
    fn perform(self, broker: &dyn Broker, stop: Stop, outbox: &Sender<Message>) {
        let Self { work, id, digest, call, traceparent } = self;
        let watch = Watch { stop, waiting: &|reason| _ = outbox.send(Message::Waiting(id, reason)), traceparent };
        let answer = catch_unwind(AssertUnwindSafe(|| match &call {
            None => Message::Built(work, broker.build(id, digest, &watch)),
            Some(call) => Message::Ran(work, broker.run(call, &watch)),
        }));
        _ = outbox
            .send(answer.unwrap_or_else(|_| Message::failed(work, Fault::Transport("the executor panicked".into()))));
    }
}
