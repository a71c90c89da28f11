//! Performs a search's actions: the agent edits, the judge reads, and git keeps what won.

mod branch;
mod briefing;
mod start;
mod turn;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crucible_agent::Agent;
use crucible_manifest::Manifest;
use crucible_record::{
    Decision, Event, Key, Log, Merge, Row, RowEnded, RunOutcome, RunResumed, RunStarted, Shutdown, TrialStarted,
    TurnResult, TurnStarted,
};
use crucible_search::{Action, Input, Options, Progress, Scoring, Search};
use crucible_telemetry::Span;
use crucible_trees::Repo;
use crucible_types::{Digest, Id, Stop, joined};
use jiff::Timestamp;

use self::branch::Branch;
use self::briefing::Briefer;
use self::start::Start;
use self::turn::Turns;
use crate::driver::{Driver, Report};
use crate::{Candidates, Error, Judge, Session, frozen_script};

/// With no other limit, a run stops after this many iterations.
const DEFAULT_ITERATIONS: u32 = 10;
/// A timer does not count the time that the machine is suspended, so a long wait looks at the clock this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// For the whole run, across resumes.
    pub iterations: Option<u32>,
    /// For the whole run, in dollars.
    pub max_cost: Option<f64>,
    /// For this process, like the options.
    pub max_time: Option<Duration>,
    pub options: Options,
}

impl Budget {
    /// The run's total of iterations, when `done` are behind it. No run goes on without some limit.
    fn total(self, done: u32) -> Option<u32> {
        let has_other_limit = self.max_cost.is_some() || self.max_time.is_some() || self.options.patience.is_some();
        self.iterations.or((!has_other_limit).then_some(done + DEFAULT_ITERATIONS))
    }
}

/// What a run is made of. The caller holds the state folder's claim to `run`.
pub struct Run<'a> {
    pub manifest: &'a Manifest,
    pub judge: &'a Judge<'a>,
    pub agent: Arc<Agent>,
    pub candidates: Arc<Candidates>,
    /// Where the agent's workspaces go.
    pub work_area: &'a Path,
    /// The GPUs that a turn takes from those that jobs share.
    pub turn_gpus: u32,
    pub budget: Budget,
    /// A run's name, a digest or a revision, to be the baseline of a new run.
    pub from: Option<&'a str>,
}

/// A run as it stands at the end.
pub struct Ended {
    pub progress: Progress,
    /// Its branch holds the best candidate.
    pub on_branch: bool,
}

struct Loop<'a> {
    run: &'a Run<'a>,
    driver: Driver<'a>,
    search: Search,
    repo: Option<Repo>,
    on_branch: bool,
    turns: Turns,
    briefer: Briefer,
    spans: HashMap<u32, Span>,
}

impl Run<'_> {
    /// Starts a run, or goes on with `earlier`.
    pub fn go(&self, session: &mut Session, earlier: Option<Progress>) -> Result<Ended, Error> {
        let scoring = self.judge.scoring()?;
        let max_cost = self.budget.max_cost.or(earlier.as_ref().and_then(|run| run.max_cost));
        if max_cost.is_some() && !self.agent.reports_cost() {
            return Err(Error::CostUnknown(self.agent.name()));
        }
        let deadline = self.budget.max_time.and_then(|limit| Instant::now().checked_add(limit));
        let user = session.stop.clone();
        let (stop, _raised_by_user) = user.child();
        session.stop = stop.clone();

        let (repo, is_resumed) = (self.candidates.repo()?, earlier.is_some());
        let progress = match earlier {
            Some(earlier) => self.resume(session, earlier)?,
            None => self.start(session, &scoring, repo.as_ref())?,
        };
        let mut looping = Loop {
            run: self,
            briefer: Briefer::new(session, &progress, self.candidates.frozen())?,
            driver: Driver::new(session, self.judge),
            search: Search::new(progress, scoring, self.budget.options),
            repo,
            on_branch: true,
            turns: Turns::new(self),
            spans: HashMap::new(),
        };
        looping.keep_builds();
        let restored = if is_resumed { looping.restore_branch().map(drop) } else { Ok(()) };
        let ended = restored.and_then(|()| looping.repeat(&stop, deadline));
        stop.raise();
        let drained = looping.drain();
        let shutdown = match ended {
            Err(Error::Interrupted) if user.is_raised() => {
                Shutdown { outcome: RunOutcome::Interrupted, reason: "interrupted".into() }
            }
            Err(Error::Interrupted) => Shutdown { outcome: RunOutcome::Finished, reason: "--max-time is up".into() },
            ended => ended?,
        };
        drained?;
        looping.commit(Event::Shutdown(shutdown))?;
        Ok(Ended { on_branch: looping.on_branch, progress: looping.search.into_progress() })
    }

    fn start(&self, session: &mut Session, scoring: &Scoring, repo: Option<&Repo>) -> Result<Progress, Error> {
        let name = format!("{}-{:04x}", Timestamp::now().strftime("%Y%m%d-%H%M%S"), Id::random().0 >> 48);
        let Start { tree, commit, uncommitted, from } = start::choose(session, &self.candidates, repo, self.from)?;
        let started = RunStarted {
            engine: session.engine(),
            goal: self.agent.goal().to_owned(),
            backend: self.agent.name().to_owned(),
            direction: scoring.direction(),
            objective: self.manifest.judge.objective.clone(),
            iterations: self.budget.total(0),
            max_cost: self.budget.max_cost,
            manifest: self.manifest.text.clone(),
            grade_script: frozen_script(self.manifest),
            baseline: self.candidates.digest(tree)?,
            commit,
            uncommitted,
            branch: repo.map(|repo| branch::name(repo, &name)).transpose()?,
            from,
        };
        session.run = Some(name.clone());
        session.commit(Event::RunStarted(started.clone()))?;
        Ok(Progress::new(name, started))
    }

    fn resume(&self, session: &mut Session, mut progress: Progress) -> Result<Progress, Error> {
        let budget = Budget {
            iterations: self.budget.iterations.or(progress.iterations),
            max_cost: self.budget.max_cost.or(progress.max_cost),
            ..self.budget
        };
        let iterations = budget.total(progress.decided());
        let event = Event::RunResumed(RunResumed { engine: session.engine(), iterations, max_cost: budget.max_cost });
        progress.apply(&event);
        session.run = Some(progress.name.clone());
        session.commit(event).map(|()| progress)
    }
}

impl Loop<'_> {
    fn repeat(&mut self, stop: &Stop, deadline: Option<Instant>) -> Result<Shutdown, Error> {
        loop {
            // A verdict that the stop has cut short must decide nothing.
            if stop.is_raised() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(Error::Interrupted);
            }
            if let Some(action) = self.search.next_action(Timestamp::now()) {
                match self.perform(action)? {
                    Some(shutdown) => return Ok(shutdown),
                    None => continue,
                }
            }
            let sleep =
                |until: Timestamp| Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            let wait_ends = self.search.wake_at().map(|until| Instant::now() + sleep(until).min(LONGEST_SLEEP));
            self.driver.favoured = self.search.finishing();
            match self.driver.next(deadline.into_iter().chain(wait_ends).min())? {
                Some(Report::Reading(input)) => self.search.handle(Timestamp::now(), input),
                Some(Report::Turn(result)) => self.turn_ended(result)?,
                None => {}
            }
        }
    }

    /// Waits for what the stop has ended, and records it. The first error does not keep the rest from being recorded.
    fn drain(&mut self) -> Result<(), Error> {
        let mut drained = Ok(());
        while !self.driver.is_idle() {
            let recorded = match self.driver.next(None) {
                Ok(Some(Report::Turn(result))) => self.turn_ended(result),
                other => other.map(drop),
            };
            drained = drained.and(recorded);
        }
        drained
    }

    /// Answers with how the run ends, if it does.
    fn perform(&mut self, action: Action) -> Result<Option<Shutdown>, Error> {
        match action {
            Action::TakeTurn { iter, parent, max_cost } => self.take_turn(iter, parent, max_cost)?,
            Action::Merge { iter, parent, candidate, against, finishing } => {
                let (digest, merge) = match self.run.candidates.merge(parent, against, candidate)? {
                    Some(merged) => (merged, Merge::Clean),
                    None => (candidate, Merge::Conflict),
                };
                self.record(Event::TrialStarted(TrialStarted { iter, against, digest, merge, finishing }));
            }
            Action::Read(request) => {
                let traceparent = self.span(request.iter).traceparent();
                self.driver.open(*request, traceparent)?;
            }
            Action::Finish(reading) => self.driver.tell(reading, crucible_walk::Input::Finish),
            Action::Drop(reading, reason) => self.driver.tell(reading, crucible_walk::Input::Drop(reason)),
            Action::Decide(row) => self.decide(*row)?,
            Action::Record(event) => self.record(*event),
            Action::End(shutdown) => return Ok(Some(shutdown)),
        }
        Ok(None)
    }

    /// The event reaches the disk before any job that follows from it starts.
    fn record(&mut self, event: Event) {
        self.driver.session().emit(event.clone());
        self.search.handle(Timestamp::now(), Input::Logged(Box::new(event)));
    }

    /// Records an event that must not be lost.
    fn commit(&mut self, event: Event) -> Result<(), Error> {
        self.record(event);
        Ok(self.driver.session().log.sync()?)
    }

    fn span(&mut self, iter: u32) -> &mut Span {
        self.spans.entry(iter).or_insert_with(|| {
            let mut span = self.driver.session().telemetry.span("iteration", None);
            span.number("iter", iter.into());
            span.text("run", &self.search.progress().name);
            span
        })
    }

    fn take_turn(&mut self, iter: u32, parent: Digest, max_cost: Option<f64>) -> Result<(), Error> {
        self.span(iter);
        let briefing = self.briefer.briefing(self.search.progress(), self.turns.in_flight());
        let prompt = self.run.agent.prompt(iter, briefing);
        let priced = self.run.agent.reports_cost();
        let started = TurnStarted { iter, id: Id::random(), max_cost, priced, parent: Some(parent) };
        let (take, lost) = self.turns.prepare(self.driver.session(), &started, parent, prompt)?;
        self.commit(Event::TurnStarted(started))?;
        self.driver.queue_turn(self.run.turn_gpus, take, lost);
        Ok(())
    }

    fn turn_ended(&mut self, result: TurnResult) -> Result<(), Error> {
        self.turns.end(result.iter);
        self.commit(Event::TurnResult(result))
    }

    fn decide(&mut self, mut row: Row) -> Result<(), Error> {
        if row.decision == Decision::Keep && self.repo.is_some() {
            let mut committed = self.commit_keep(&row);
            // The commits that it builds on may have been pruned.
            if committed.is_err() && self.restore_branch()? {
                committed = self.commit_keep(&row);
            }
            match committed {
                Ok(commit) => row.commit = commit,
                // Git hears the terminal's Ctrl-C too.
                Err(_) if self.driver.session().stop.is_raised() => return Err(Error::Interrupted),
                Err(error) => row.note = joined("; ", [&row.note, &format!("kept, but not committed: {error}")]),
            }
        }
        self.span(row.iter).text("decision", row.decision.as_str());
        self.spans.remove(&row.iter);
        self.commit(Event::Row(RowEnded { row: row.clone() }))?;
        if row.decision == Decision::Baseline && row.valid && row.score.is_none() {
            let notice = "the baseline has no score, so only a candidate that has one or is solved can be kept";
            self.driver.session().observer.notice(notice);
        }
        if row.decision == Decision::Keep {
            self.keep_builds();
        }
        if row.commit.is_some() {
            self.advance_branch();
        }
        self.briefer.add(&self.driver.session().store, self.search.progress(), &row)
    }

    fn keep_builds(&mut self) {
        let progress = self.search.progress();
        self.driver.keep_builds(progress.started.baseline, progress.incumbent());
    }

    fn branch(&self) -> Option<Branch<'_>> {
        let repo = self.repo.as_ref()?;
        Some(Branch { repo, candidates: &self.run.candidates, progress: self.search.progress() })
    }

    fn commit_keep(&self, row: &Row) -> Result<Option<String>, Error> {
        self.branch().map(|branch| branch.commit(row)).transpose()
    }

    /// Makes again the commits that git has lost, and answers whether there were any.
    fn restore_branch(&mut self) -> Result<bool, Error> {
        let made = self.branch().map_or(Ok(None), |branch| branch.restore()).unwrap_or_else(|error| {
            self.driver.session().observer.notice(&format!("the run's commits could not be made again: {error}"));
            None
        });
        let any_were_lost = made.is_some();
        if let Some(made) = made {
            self.commit(Event::Recommitted(made))?;
        }
        self.advance_branch();
        Ok(any_were_lost)
    }

    /// The log holds every keep, so a branch that cannot be moved is no reason to stop.
    fn advance_branch(&mut self) {
        let moved = self.branch().map_or(Ok(()), |branch| branch.advance());
        self.on_branch = moved.is_ok();
        if let Err(error) = moved {
            self.driver.session().observer.notice(&format!("the run's branch was not moved: {error}"));
        }
    }
}

/// The newest run in the log.
pub fn latest_run(log: &Log) -> Result<Option<Progress>, Error> {
    let newest = log.find(Key::AllRuns).next().transpose()?.and_then(|entry| entry.run);
    newest.map_or(Ok(None), |name| named_run(log, &name))
}

fn named_run(log: &Log, name: &str) -> Result<Option<Progress>, Error> {
    let entries = log.find(Key::Run(name)).collect::<Result<Vec<_>, _>>()?;
    let mut events = entries.into_iter().rev().map(|entry| entry.event);
    let Some(Event::RunStarted(started)) = events.next() else { return Ok(None) };
    let mut progress = Progress::new(name.to_owned(), started);
    events.for_each(|event| progress.apply(&event));
    Ok(Some(progress))
}
