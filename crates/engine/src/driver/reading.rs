//! One reading, from asking where jobs run to its verdict.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use crucible_broker::{Fault, Substrate};
use crucible_manifest::JobKind;
use crucible_pool::{Limits, Pool, Round};
use crucible_record::{
    BuildResult, BuildStarted, CacheServed, Event, Purpose, ReadingStarted, TaskOutline, TaskResult, TaskVaried,
    VerdictReached,
};
use crucible_search::Request;
use crucible_types::{Digest, Id, Status, Stop, Subscription, TaskReport, TaskTime, Validity, Verdict};
use crucible_walk::{Action, Input, Plan, Scope, Walk, backoff, fold, unmeasured};

use super::attempts::Attempts;
use super::effects::{Effects, Launch, Message, News};
use super::{Report, changes, recorded};
use crate::judge::{Refold, Route};
use crate::{Error, Judge};

const INTERRUPTED: &str = "interrupted; finished tasks are kept, and the same command goes on from here";

pub(super) struct Reading<'a> {
    pub(super) request: Request,
    traceparent: Option<String>,
    route: Route,
    /// Ends its jobs. It is raised with the session's, or alone when the walk cancels them.
    stop: Stop,
    _raised_with_session: Subscription,
    stage: Stage<'a>,
    /// What it was told before it had a walk.
    early: Vec<Input>,
    is_interrupted: bool,
    /// The judge is amending a verdict: the final one, or else the one that it has so far.
    refolding: Option<Moment>,
    /// The broker refused something, which no verdict should hide.
    rejection: Option<String>,
}

enum Stage<'a> {
    NotBegun,
    /// Asking where jobs run, for the nth time; or waiting to ask again.
    Reaching {
        attempt: u32,
        is_asking: bool,
    },
    Walking(Box<Walking<'a>>),
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Screened,
    Final,
}

struct Walking<'a> {
    walk: Walk<'a>,
    attempts: Attempts,
    substrate: Substrate,
    /// The cache did not settle it at once.
    had_work: bool,
    /// The recorded attempts that ran on another digest, with that digest.
    elsewhere: HashMap<Id, Digest>,
}

impl<'a> Reading<'a> {
    pub(super) fn new(request: Request, traceparent: Option<String>, effects: &Effects) -> Self {
        let (stop, _raised_with_session) = effects.session.stop.child();
        Self {
            route: effects.judge.venue.route(&request, &stop),
            request,
            traceparent,
            stop,
            _raised_with_session,
            stage: Stage::NotBegun,
            early: Vec::new(),
            is_interrupted: false,
            refolding: None,
            rejection: None,
        }
    }

    pub(super) fn is_rerun(&self) -> bool {
        self.request.purpose == Purpose::Rerun
    }

    pub(super) fn has_begun(&self) -> bool {
        !matches!(self.stage, Stage::NotBegun)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended)
    }

    /// Whether it has begun, and is not merely holding its score until it is told what to do.
    pub(super) fn is_at_work(&self) -> bool {
        match &self.stage {
            Stage::NotBegun | Stage::Ended => false,
            Stage::Reaching { .. } => true,
            Stage::Walking(walking) => !walking.walk.is_held() || self.refolding.is_some(),
        }
    }

    pub(super) fn is_about_to_start(&self) -> bool {
        matches!(self.stage, Stage::Reaching { attempt: 1, is_asking: true })
    }

    pub(super) fn limits(&self) -> Option<Limits> {
        let Stage::Walking(walking) = &self.stage else { return None };
        Some(walking.walk.plan().capacity.limits())
    }

    pub(super) fn tell(&mut self, input: Input) {
        match &mut self.stage {
            Stage::Walking(walking) => _ = walking.walk.handle(input),
            _ => self.early.push(input),
        }
    }

    pub(super) fn interrupt(&mut self) {
        if !std::mem::replace(&mut self.is_interrupted, true) {
            self.tell(Input::Abort(INTERRUPTED.into()));
        }
    }

    pub(super) fn begin(&mut self, effects: &mut Effects) {
        let session = &mut *effects.session;
        session.store.take_warnings().iter().for_each(|warning| session.observer.notice(warning));
        session.emit(Event::ReadingStarted(self.opening(effects.judge, session.engine())));
        self.reach(1, effects);
    }

    fn opening(&self, judge: &Judge, engine: Id) -> ReadingStarted {
        let outline = judge.graph.tasks.iter().map(|task| TaskOutline {
            task: task.name.clone(),
            job: task.job.clone(),
            required: task.required,
            depends_on: task.depends_on.clone(),
            threshold: task.grading.threshold,
            direction: task.grading.direction,
        });
        ReadingStarted {
            reading: self.request.id,
            engine,
            iter: self.request.iter,
            digest: self.request.digest,
            purpose: self.request.purpose.clone(),
            base: self.request.base.filter(|_| judge.graph.has_base()),
            tasks: if self.lists_tasks(judge) { outline.collect() } else { Vec::new() },
            score_task: has_named_tasks(judge).then(|| judge.graph.score_name().to_owned()),
            direction: judge.rules.direction,
            objective: judge.rules.objective.clone(),
        }
    }

    /// Whether the log tells of its tasks that do not run.
    fn lists_tasks(&self, judge: &Judge) -> bool {
        has_named_tasks(judge) && !self.is_rerun()
    }

    fn reach(&mut self, attempt: u32, effects: &mut Effects) {
        let (broker, id) = (self.route.broker.clone(), self.request.id);
        self.stage = Stage::Reaching { attempt, is_asking: true };
        let builds_to_keep = effects.builds_to_keep.take();
        let ask = move || {
            let substrate = broker.substrate()?;
            builds_to_keep.inspect(|digests| broker.keep_builds(digests));
            Ok(substrate)
        };
        let answer = move |answer| Message::Reading(id, News::Reached(answer));
        effects.launches.push(Launch::new(ask, answer));
    }

    /// `open` are the ids of all readings in flight.
    pub(super) fn hear(
        &mut self,
        news: News,
        open: &[Id],
        pool: &mut Pool,
        effects: &mut Effects<'a>,
    ) -> Result<(), Error> {
        // The walk must hear of a stop before it hears of an attempt that the stop ended, or it would retry.
        if effects.session.stop.is_raised() {
            self.interrupt();
        }
        if let News::Built(_, Err(Fault::Rejected(reason))) | News::Ran(_, Err(Fault::Rejected(reason))) = &news {
            self.rejection.get_or_insert_with(|| reason.clone());
            self.tell(Input::Abort(reason.clone()));
        }
        match (news, &mut self.stage) {
            (News::Refolded(verdict), _) => {
                if let Some(moment) = self.refolding.take() {
                    self.deliver(moment, *verdict, effects)?;
                }
            }
            (News::Reached(Ok(substrate)), _) => self.walk_on(substrate, open, effects)?,
            (News::Reached(Err(fault)), &mut Stage::Reaching { attempt, .. }) => {
                self.not_reached(attempt, fault, effects)?
            }
            (News::Due(None), &mut Stage::Reaching { attempt, is_asking: false }) if self.refolding.is_none() => {
                self.reach(attempt + 1, effects);
            }
            (News::Due(Some(work)), Stage::Walking(walking)) => _ = walking.walk.handle(Input::Due(work)),
            (news, Stage::Walking(walking)) => walking.attempts.hear(news, &mut walking.walk, pool, effects),
            _ => {}
        }
        Ok(())
    }

    /// Failing to learn where jobs run is a failed attempt at the build, which comes first in any case.
    fn not_reached(&mut self, attempt: u32, fault: Fault, effects: &mut Effects) -> Result<(), Error> {
        let Request { id: reading, iter, digest, .. } = self.request;
        let note = fault.to_string();
        self.stage = Stage::Reaching { attempt, is_asking: false };
        match fault {
            Fault::Transport(_) | Fault::Lost(_) => {
                let build = BuildStarted { reading, iter, digest, id: Id::random(), attempt };
                let (status, note) = (Status::Transport, note.clone());
                let result = BuildResult { build, status, reused: false, note, secs: 0.0, image: None };
                effects.session.emit(Event::BuildResult(result));
                if attempt <= effects.judge.settings.transport_retries {
                    effects.retry_after(backoff(attempt), reading, None);
                    return Ok(());
                }
            }
            Fault::Rejected(reason) => self.rejection = Some(reason),
            Fault::Cancelled => {}
        }
        self.refold(Moment::Final, unmeasured(&effects.judge.graph, digest, note), effects)
    }

    fn walk_on(&mut self, substrate: Substrate, open: &[Id], effects: &mut Effects<'a>) -> Result<(), Error> {
        let (judge, request) = (effects.judge, &self.request);
        let plan = Rc::new(Plan::new(&judge.graph, &judge.templates, judge.settings.capacity(&substrate)));
        if let (Purpose::RegradeTask(name), Scope::Only(tasks), None) =
            (&request.purpose, &request.scope, plan.truncation())
        {
            self.rejection = plan.lack(tasks.start).map(|lack| format!("`{name}` cannot run here: it {lack}"));
        }
        effects.session.log.write()?;
        changes::report(effects.session, &substrate)?;
        let log = &effects.session.log;
        let keys = recorded::keys(&effects.session.store, &plan, &substrate, self.route.env, request)?;
        let found = recorded::gather(log, &plan, &keys, request, substrate.detached.then_some(open))?;
        let mut walk = Walk::new(plan, recorded::past(log, &judge.graph), request.scope.clone(), found.known);
        let differs_from_base = request.base.is_some_and(|base| base != request.digest);
        if request.vets_build
            && differs_from_base
            && effects.session.store.candidate(request.digest)?.recipe.install_cmd.is_some()
        {
            walk.vet_build();
        }
        self.early.drain(..).for_each(|input| _ = walk.handle(input));

        let had_work = !walk.is_done();
        if had_work && self.lists_tasks(judge) {
            let tasks: Vec<_> = (0..keys.len()).map(|task| walk.report(task)).filter(|task| task.cached).collect();
            if !tasks.is_empty() {
                effects.session.emit(Event::CacheServed(CacheServed { reading: request.id, tasks }));
            }
        }
        let attempts = Attempts {
            request: request.clone(),
            traceparent: self.traceparent.clone(),
            broker: self.route.broker.clone(),
            stop: self.stop.clone(),
            keys,
            in_flight: found.in_flight,
            open: Default::default(),
            spent: 0.0,
            image: found.image,
            failed_build: None,
        };
        self.stage =
            Stage::Walking(Box::new(Walking { walk, attempts, substrate, had_work, elsewhere: found.elsewhere }));
        Ok(())
    }

    /// Performs the walk's actions, and folds it when it has its score and when it is done.
    pub(super) fn work(&mut self, round: &mut Round, effects: &mut Effects) -> Result<(), Error> {
        let walking = match &mut self.stage {
            _ if self.refolding.is_some() => return Ok(()),
            Stage::Walking(walking) => walking,
            Stage::Reaching { is_asking: false, .. } if self.is_interrupted => {
                let verdict = unmeasured(&effects.judge.graph, self.request.digest, INTERRUPTED.into());
                return self.refold(Moment::Final, verdict, effects);
            }
            _ => return Ok(()),
        };
        while let Some(action) = walking.walk.next_action(round) {
            match action {
                Action::Start { work, attempt, pair } => {
                    walking.attempts.start(&walking.walk, work, attempt, pair, effects)
                }
                Action::Delay(work, delay) => effects.retry_after(delay, self.request.id, Some(work)),
                Action::Cancel => self.stop.raise(),
                Action::Screened => {
                    let verdict = walking.verdict(&self.request);
                    return self.refold(Moment::Screened, verdict, effects);
                }
            }
        }
        if !walking.walk.is_done() {
            return Ok(());
        }
        let verdict = walking.verdict(&self.request);
        walking.report_variation(&self.request, effects);
        let had_work = walking.had_work;
        let tasks = &verdict.detail.tasks;
        if self.lists_tasks(effects.judge) && (had_work || !tasks.iter().any(|task| task.cached)) {
            for task in tasks.iter().filter(|task| task.id.is_none()) {
                effects.session.emit(Event::TaskResult(self.never_ran(task)));
            }
        }
        self.refold(Moment::Final, verdict, effects)
    }

    fn never_ran(&self, report: &TaskReport) -> TaskResult {
        let TaskReport { task, job, status, note, .. } = report.clone();
        TaskResult {
            note,
            ..TaskResult::blank(self.request.id, self.request.iter, self.request.digest, task, job, status)
        }
    }

    /// Lets the judge amend the verdict, which may take long, before it is delivered.
    fn refold(&mut self, moment: Moment, mut verdict: Verdict, effects: &mut Effects) -> Result<(), Error> {
        let applies = |refold: &Arc<dyn Refold>| refold.applies_to(&verdict) && self.request.scope != Scope::BaseValues;
        let Some(refold) = effects.judge.refold.clone().filter(applies) else {
            return self.deliver(moment, verdict, effects);
        };
        effects.try_write()?;
        let outputs = match &self.stage {
            Stage::Walking(walking) => recorded::outputs(&effects.session.log, &walking.attempts.keys, &verdict)?,
            _ => Vec::new(),
        };
        let mut unrefolded =
            Verdict { time: verdict.time, ..Verdict::new(Validity::Inconclusive, verdict.digest, String::new()) };
        unrefolded.substrate = verdict.substrate;
        let (state, stop, id) = (effects.session.state.clone(), effects.session.stop.clone(), self.request.id);
        let work = move || {
            refold.refold(&mut verdict, &outputs, &state, &stop);
            Ok(verdict)
        };
        let answer = move |result: Result<Verdict, Fault>| {
            let verdict = result.unwrap_or_else(|fault| Verdict { note: fault.to_string(), ..unrefolded.clone() });
            Message::Reading(id, News::Refolded(Box::new(verdict)))
        };
        self.refolding = Some(moment);
        effects.launches.push(Launch::new(work, answer));
        Ok(())
    }

    fn deliver(&mut self, moment: Moment, verdict: Verdict, effects: &mut Effects) -> Result<(), Error> {
        let Request { id, iter, .. } = self.request;
        if moment == Moment::Screened {
            let input = crucible_search::Input::Screened { iter, reading: id, verdict: Box::new(verdict) };
            effects.reports.push_back(Report::Reading(input));
            return Ok(());
        }
        let interrupted = effects.session.stop.is_raised();
        let reached = VerdictReached { reading: Some(id), iter, interrupted, verdict: verdict.clone() };
        effects.session.emit(Event::Verdict(reached));
        self.stage = Stage::Ended;
        effects.try_write()?;
        if let Some(reason) = self.rejection.take() {
            return Err(Error::Rejected(reason));
        }
        effects.report_verdict(&self.request, verdict, false);
        Ok(())
    }
}

/// The task that stands for a `measure_cmd` is none of the user's.
fn has_named_tasks(judge: &Judge) -> bool {
    !judge.templates.job.values().any(|job| matches!(job.kind, JobKind::Verdict { .. }))
}

impl Walking<'_> {
    fn verdict(&self, request: &Request) -> Verdict {
        let folded = fold(&self.walk, request.digest);
        let mut verdict = folded.verdict;
        verdict.isolation = Some(self.substrate.isolation.clone());
        verdict.substrate = Some(self.substrate.identity.into());
        verdict.image.clone_from(&self.attempts.image);
        // A rerun is served the tasks that its first reading ran, which saves nothing that anyone meant to spend.
        let saved = if request.purpose == Purpose::Rerun { TaskTime::default() } else { verdict.time };
        verdict.time = TaskTime { spent: self.attempts.spent, ..saved };
        if !verdict.is_valid() {
            verdict.log = verdict.log.or(self.attempts.failed_build);
        }
        for task in &mut verdict.detail.tasks {
            task.ran_on = task.id.and_then(|id| self.elsewhere.get(&id).copied());
        }
        if folded.unfinished {
            verdict.note += &format!("; to finish, run: crucible regrade --digest {}", request.digest.short());
        }
        verdict
    }

    fn report_variation(&self, request: &Request, effects: &mut Effects) {
        for index in self.walk.varied() {
            let task = self.walk.plan().graph.tasks[index].name.clone();
            let notice =
                format!("`{task}` is declared exact, but two of its runs differ; it counts as noisy from now on");
            effects.session.observer.notice(&notice);
            let identity = self.attempts.keys[index].of_declaration;
            effects.session.emit(Event::TaskVaried(TaskVaried { task, digest: request.digest, identity }));
        }
    }
}
