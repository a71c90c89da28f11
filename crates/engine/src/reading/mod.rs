//! One reading: gathers what the log knows, drives the walk, and records the verdict.

mod driver;
mod recorded;
mod request;

use std::fs::File;

use crucible_broker::{Fault, Substrate};
use crucible_manifest::Graph;
use crucible_record::{
    BuildResult, BuildStarted, CacheServed, Event, Purpose, ReadingStarted, TaskOutline, TaskResult, VerdictReached,
};
use crucible_types::{Id, Measurement, Status, TaskReport, TaskTime, Verdict};
use crucible_walk::{Order, Plan, Scope, Walk, backoff, fold, unmeasured};

use self::driver::Driver;
use self::recorded::Keys;
pub use self::recorded::{base_of, past};
pub(crate) use self::request::{Course, Scores};
pub use self::request::{Request, Settings};
use crate::{Error, Session};

/// A walked reading, whose verdict the judge may still amend.
pub(crate) struct Reading {
    pub(crate) verdict: Verdict,
    id: Id,
    iter: u32,
    keys: Vec<Keys>,
    /// The broker refused something, which no verdict should hide.
    rejection: Option<String>,
    _turn: File,
}

impl Reading {
    pub(crate) fn walk(session: &mut Session, course: &Course, request: &Request) -> Result<Self, Error> {
        let scope = scope(course, &request.purpose)?;
        session.store.take_warnings().iter().for_each(|warning| session.observer.notice(warning));
        let turn = session.take_turn()?;
        let id = match request.id {
            Some(id) => id,
            None => recorded::unfinished_reading(&session.log, request)?.unwrap_or_else(Id::random),
        };
        session.emit(Event::ReadingStarted(opening(session, course, request, id)));
        let verdict = unmeasured(None, request.digest, String::new());
        let mut reading = Self { verdict, id, iter: request.iter, keys: Vec::new(), rejection: None, _turn: turn };
        match reading.reach(session, course)? {
            Ok(substrate) => reading.walk_on(&substrate, scope, session, course, request)?,
            Err(fault) => {
                reading.verdict = unmeasured(Some(course.graph), request.digest, fault.to_string());
                reading.rejection = matches!(fault, Fault::Rejected(_)).then(|| fault.to_string());
            }
        }
        Ok(reading)
    }

    /// Asks where jobs run. Failing to learn that is a failed attempt at the build, which comes first in any case.
    fn reach(&self, session: &mut Session, course: &Course) -> Result<Result<Substrate, Fault>, Error> {
        let mut attempt = 1;
        loop {
            let fault = match course.broker.substrate() {
                Err(fault @ (Fault::Transport(_) | Fault::Lost(_))) => fault,
                answer => return Ok(answer),
            };
            let (reading, iter, digest) = (self.id, self.iter, self.verdict.digest);
            let build = BuildStarted { reading, iter, digest, id: Id::random(), attempt };
            let (status, note) = (Status::Transport, fault.to_string());
            session.emit(Event::BuildResult(BuildResult {
                build,
                status,
                reused: false,
                note,
                secs: 0.0,
                image: None,
            }));
            session.log.write()?;
            if attempt > course.settings.transport_retries || session.stop.wait(backoff(attempt)) {
                return Ok(Err(fault));
            }
            attempt += 1;
        }
    }

    fn walk_on(
        &mut self,
        substrate: &Substrate,
        scope: Scope,
        session: &mut Session,
        course: &Course,
        request: &Request,
    ) -> Result<(), Error> {
        let plan = Plan::new(course.graph, course.templates, course.settings.capacity(substrate));
        if let (Purpose::RegradeTask(name), Scope::Only(task), None) = (&request.purpose, scope, plan.truncation()) {
            self.rejection = plan.lack(task).map(|lack| format!("`{name}` cannot run here: it {lack}"));
        }
        self.keys = Keys::of_tasks(&plan, substrate, course.command);
        let past = past(&session.log, course.graph);
        let order = Order::new(&plan, &past);
        let found = recorded::gather(&session.log, &plan, &self.keys, request, self.id, substrate.detached)?;
        let own_base = request.base.is_none_or(|base| base == request.digest);
        let mut walk = Walk::new(&plan, &order, scope, found.known, own_base);

        let (is_graph, has_work) = (course.command.is_none(), !walk.is_done());
        let reports_tasks = is_graph && request.purpose != Purpose::Rerun;
        if has_work && reports_tasks {
            let tasks: Vec<_> = (0..past.len()).map(|task| walk.report(task)).filter(|task| task.cached).collect();
            if !tasks.is_empty() {
                session.emit(Event::CacheServed(CacheServed { reading: self.id, tasks }));
            }
        }
        let driven = Driver::new(session, course, request, self.id, &self.keys, found.in_flight).drive(&mut walk);
        let folded = fold(&walk, request.digest, &past);
        self.verdict = folded.verdict;
        self.rejection = self.rejection.take().or(driven.rejection);
        self.verdict.isolation = Some(substrate.isolation.clone());
        self.verdict.substrate = Some(substrate.identity.into());
        self.verdict.image = driven.image.or(found.image);
        // A rerun is served the tasks that its first reading ran, which saves nothing that anyone meant to spend.
        let saved = if request.purpose == Purpose::Rerun { TaskTime::default() } else { self.verdict.time };
        self.verdict.time = TaskTime { spent: driven.spent, ..saved };
        self.verdict.log = self.verdict.log.or(driven.failed_build.filter(|_| !self.verdict.valid));
        if folded.unfinished {
            self.verdict.note += &format!("; to finish, run: crucible regrade --digest {}", request.digest.short());
        }
        let tasks = &self.verdict.detail.tasks;
        if reports_tasks && (has_work || !tasks.iter().any(|task| task.cached)) {
            let never_ran = tasks.iter().filter(|task| task.id.is_none());
            never_ran.for_each(|task| session.emit(Event::TaskResult(self.never_ran(task))));
        }
        Ok(())
    }

    fn never_ran(&self, report: &TaskReport) -> TaskResult {
        let TaskReport { task, job, status, note, .. } = report.clone();
        TaskResult { note, ..TaskResult::blank(self.id, self.iter, self.verdict.digest, task, job, status) }
    }

    /// What the attempt behind a task's status measured.
    pub(crate) fn measurement(&self, session: &mut Session, task: usize) -> Result<Option<Measurement>, Error> {
        let Some((id, keys)) = self.verdict.detail.tasks[task].id.zip(self.keys.get(task)) else { return Ok(None) };
        session.log.write()?;
        recorded::measurement(&session.log, self.verdict.digest, keys.identity, id)
    }

    pub(crate) fn close(self, session: &mut Session) -> Result<Verdict, Error> {
        let (verdict, interrupted) = (self.verdict.clone(), session.stop.is_raised());
        session.emit(Event::Verdict(VerdictReached { reading: Some(self.id), iter: self.iter, interrupted, verdict }));
        // Every measurement is synced already, and a verdict is only a function of those.
        session.log.write()?;
        self.rejection.map_or(Ok(self.verdict), |reason| Err(Error::Rejected(reason)))
    }
}

fn scope(course: &Course, purpose: &Purpose) -> Result<Scope, Error> {
    let tasks = &course.graph.tasks;
    Ok(match purpose {
        Purpose::Measure => Scope::Missing,
        Purpose::Fresh => Scope::Fresh,
        Purpose::Regrade => Scope::NotPassed,
        Purpose::Rerun => Scope::Only(course.graph.score_task),
        Purpose::RegradeTask(name) => {
            Scope::Only(tasks.iter().position(|task| task.name == *name).ok_or_else(|| {
                let known = tasks.iter().take(20).map(|task| task.name.clone()).collect();
                Error::UnknownTask { name: name.clone(), known }
            })?)
        }
    })
}

fn opening(session: &Session, course: &Course, request: &Request, reading: Id) -> ReadingStarted {
    let Graph { tasks, score_task, .. } = course.graph;
    let outline = tasks.iter().map(|task| TaskOutline {
        task: task.name.clone(),
        job: task.job.clone(),
        required: task.required,
        depends_on: task.depends_on.clone(),
        threshold: task.grading.threshold,
        direction: task.grading.direction,
    });
    let is_graph = course.command.is_none();
    ReadingStarted {
        reading,
        engine: session.engine(),
        iter: request.iter,
        digest: request.digest,
        purpose: request.purpose.clone(),
        base: request.base.filter(|_| tasks.iter().any(|task| task.grading.baseline.is_some())),
        tasks: if is_graph && request.purpose != Purpose::Rerun { outline.collect() } else { Vec::new() },
        score_task: is_graph.then(|| tasks[*score_task].name.clone()),
        direction: course.judge.direction,
        objective: course.judge.objective.clone(),
    }
}
