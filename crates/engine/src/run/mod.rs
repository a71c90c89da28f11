//! The loop: the agent edits, the judge reads, and the candidate is kept or discarded.

mod branch;
mod decide;
mod progress;
mod standing;
mod turn;

use std::path::Path;
use std::time::Duration;

use crucible_agent::{Agent, Briefing};
use crucible_manifest::Manifest;
use crucible_noise::Rule;
use crucible_record::{
    Decision, Event, Purpose, Row, RowEnded, RunOutcome, RunResumed, RunStarted, Shutdown, TurnOutcome, TurnResult,
    TurnStarted,
};
use crucible_trees::{Repo, Workspace};
use crucible_types::{Id, TaskTime, joined};

use self::branch::Start;
use self::decide::decide;
pub use self::progress::{Progress, latest_run};
use self::standing::Standing;
use crate::compare::{Reader, rule};
use crate::{Candidates, Error, Judge, Request, Session, frozen_script};

/// With no other limit, a run stops after this many iterations.
const DEFAULT_ITERATIONS: u32 = 10;
/// So many failed turns or inconclusive readings in a row end a run.
const MAX_STRIKES: u32 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// For the whole run, across resumes.
    pub iterations: Option<u32>,
    /// For the whole run, in dollars.
    pub max_cost: Option<f64>,
    /// For this process.
    pub max_time: Option<Duration>,
}

impl Budget {
    /// The run's total of iterations, when `done` are behind it. No run goes on without some limit.
    fn total(self, done: u32) -> Option<u32> {
        self.iterations.or((self.max_cost.is_none() && self.max_time.is_none()).then_some(done + DEFAULT_ITERATIONS))
    }
}

/// What a run is made of. The caller holds the state folder's claim to `run`.
pub struct Run<'a> {
    pub manifest: &'a Manifest,
    pub judge: &'a dyn Judge,
    pub agent: &'a Agent,
    pub candidates: &'a Candidates,
    /// Where the agent's workspace goes.
    pub work_area: &'a Path,
    pub budget: Budget,
}

struct Loop<'a> {
    run: &'a Run<'a>,
    session: &'a mut Session,
    rule: Rule,
    repo: Option<Repo>,
    workspace: Workspace,
    progress: Progress,
    standing: Option<Standing>,
    briefing: Briefing,
    /// The next iteration may have been begun by an earlier engine.
    resumed: bool,
}

impl Run<'_> {
    /// Starts a run, or goes on with `earlier`, and returns it as it stands at the end.
    pub fn go(&self, session: &mut Session, earlier: Option<Progress>) -> Result<Progress, Error> {
        let rule = rule(&self.manifest.judge)?;
        if self.budget.max_cost.or(earlier.as_ref().and_then(|run| run.max_cost)).is_some()
            && !self.agent.reports_cost()
        {
            return Err(Error::CostUnknown(self.agent.name()));
        }
        let user = session.stop.clone();
        let (stop, _subscription) = user.child();
        session.stop = stop.clone();
        std::thread::scope(|threads| {
            if let Some(limit) = self.budget.max_time {
                let stop = &stop;
                threads.spawn(move || {
                    stop.wait(limit);
                    stop.raise();
                });
            }
            let ended = Loop::begin(self, session, rule, earlier).and_then(|mut looping| {
                let (outcome, reason) = match looping.repeat() {
                    Err(Error::Interrupted) if user.is_raised() => (RunOutcome::Interrupted, "interrupted".into()),
                    Err(Error::Interrupted) => (RunOutcome::Finished, "--max-time is up".into()),
                    ended => ended?,
                };
                looping.record(Event::Shutdown(Shutdown { outcome, reason }))?;
                Ok(looping.progress)
            });
            stop.raise();
            ended
        })
    }

    fn start(&self, session: &mut Session, rule: Rule, repo: Option<&Repo>) -> Result<Progress, Error> {
        let name = format!("{}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), Id::random().0 >> 48);
        let Start { tree, commit, uncommitted } = branch::starting_point(session, self.candidates, repo)?;
        let started = RunStarted {
            engine: session.engine(),
            goal: self.agent.goal().to_owned(),
            backend: self.agent.name().to_owned(),
            direction: rule.direction,
            objective: self.manifest.judge.objective.clone(),
            iterations: self.budget.total(0),
            max_cost: self.budget.max_cost,
            manifest: self.manifest.text.clone(),
            grade_script: frozen_script(self.manifest),
            baseline: self.candidates.digest(tree)?,
            commit,
            uncommitted,
            branch: repo.map(|repo| branch::name(repo, &name)).transpose()?,
        };
        session.run = Some(name.clone());
        session.commit(Event::RunStarted(started.clone()))?;
        Ok(Progress::new(name, started))
    }
}

impl<'a> Loop<'a> {
    fn begin(run: &'a Run<'a>, session: &'a mut Session, rule: Rule, earlier: Option<Progress>) -> Result<Self, Error> {
        let (repo, resumed) = (run.candidates.repo()?, earlier.is_some());
        let workspace = run.candidates.workspace(&run.work_area.join("workspace"))?;
        let progress = earlier.map_or_else(|| run.start(session, rule, repo.as_ref()), Ok)?;
        let mut briefing = Briefing {
            objective: progress.started.objective.clone(),
            direction: rule.direction,
            baseline: None,
            best: None,
            noise: None,
            frozen: run.candidates.frozen().to_vec(),
            history: Vec::new(),
        };
        let mut standing = None;
        for row in &progress.rows {
            Standing::learn(&mut standing, rule, row);
            turn::brief(&mut briefing, &session.store, &progress, row)?;
        }
        session.run = Some(progress.name.clone());
        let mut this = Self { run, session, rule, repo, workspace, progress, standing, briefing, resumed };
        if resumed {
            let Progress { iterations, max_cost, .. } = this.progress;
            let budget = Budget {
                iterations: run.budget.iterations.or(iterations),
                max_cost: run.budget.max_cost.or(max_cost),
                ..run.budget
            };
            let (iterations, max_cost) = (budget.total(this.progress.next_iter().saturating_sub(1)), budget.max_cost);
            this.record(Event::RunResumed(RunResumed { engine: this.session.engine(), iterations, max_cost }))?;
            this.advance_branch();
        }
        Ok(this)
    }

    fn record(&mut self, event: Event) -> Result<(), Error> {
        self.progress.apply(&event);
        self.session.commit(event)
    }

    fn repeat(&mut self) -> Result<(RunOutcome, String), Error> {
        loop {
            let iter = self.progress.next_iter();
            if let Some(end) = self.end(iter) {
                return Ok(end);
            }
            if self.session.stop.is_raised() {
                return Err(Error::Interrupted);
            }
            self.iterate(iter)?;
            self.resumed = false;
        }
    }

    /// Why the run ends before this iteration, if it does.
    fn end(&self, iter: u32) -> Option<(RunOutcome, String)> {
        let last_note = || self.progress.rows.last().map_or("", |row| &row.note);
        let needs_turn = iter > 0 && self.progress.turn(iter).is_none();
        Some(if self.progress.best().is_some_and(|row| row.solved) {
            (RunOutcome::Solved, "solved".into())
        } else if iter == 0 && self.progress.strikes > 0 {
            (RunOutcome::Inconclusive, format!("the baseline is inconclusive: {}", last_note()))
        } else if self.progress.strikes >= MAX_STRIKES {
            let reason =
                format!("{MAX_STRIKES} failed turns or inconclusive readings in a row; the last: {}", last_note());
            (RunOutcome::Inconclusive, reason)
        } else if self.progress.iterations.is_some_and(|total| iter > total) {
            (RunOutcome::Finished, "all iterations are done".into())
        } else if needs_turn && self.cost_left().is_some_and(|left| left <= 0.0) {
            let unknown = ", counting each turn of unknown cost as all that it was allowed";
            (
                RunOutcome::Finished,
                format!("--max-cost is spent{}", if self.progress.unpriced.0 > 0 { unknown } else { "" }),
            )
        } else {
            return None;
        })
    }

    fn noise(&self) -> Option<f64> {
        self.standing.as_ref()?.contest.as_ref()?.noise()
    }

    fn cost_left(&self) -> Option<f64> {
        self.progress.max_cost.map(|limit| limit - self.progress.cost_usd - self.progress.unpriced.1)
    }

    fn iterate(&mut self, iter: u32) -> Result<(), Error> {
        let mut span = self.session.telemetry.span("iteration", None);
        span.number("iter", iter.into());
        span.text("run", &self.progress.name);
        let turn = (iter > 0).then(|| self.turn(iter)).transpose()?;
        let mut row = Row::discard(iter, turn.as_ref().map(|_| self.progress.incumbent()));
        if let Some(digest) = turn.as_ref().map_or(Some(self.progress.started.baseline), |turn| turn.digest) {
            let standing = self.standing.as_ref();
            let request = Request {
                iter,
                scores: standing.map(|standing| standing.scores).unwrap_or_default(),
                traceparent: span.traceparent(),
                ..Request::new(digest, Some(self.progress.started.baseline), Purpose::Measure)
            };
            let mut reader = Reader {
                judge: self.run.judge,
                session: self.session,
                request,
                seed: Id::derived(&(&self.progress.name, iter)),
                incumbent: standing.map(|standing| (standing.digest, standing.own_scores)),
                resumed: self.resumed,
                time: TaskTime::default(),
            };
            decide(&mut reader, self.rule, digest, standing, &mut row)?;
            row.time = reader.time;
        }
        span.text("decision", row.decision.as_str());
        self.conclude(row, turn)
    }

    /// The iteration's turn: the one that an earlier engine finished, or a new one.
    fn turn(&mut self, iter: u32) -> Result<TurnResult, Error> {
        if let Some(finished) = self.progress.turn(iter) {
            return Ok(finished.clone());
        }
        let before = self.session.store.candidate(self.progress.incumbent())?.source;
        self.workspace.reset(before)?;
        (self.briefing.baseline, self.briefing.best) = self.standing.as_ref().map(|it| it.scores).unwrap_or_default();
        self.briefing.noise = self.noise();
        let started = TurnStarted { iter, id: Id::random(), max_cost: self.cost_left() };
        self.record(Event::TurnStarted(started.clone()))?;
        let Run { agent, candidates, .. } = self.run;
        let result = turn::take(self.session, agent, candidates, &self.workspace, (&started, &self.briefing), before);
        self.record(Event::TurnResult(result.clone()))?;
        match result.outcome {
            TurnOutcome::Interrupted if self.session.stop.is_raised() => Err(Error::Interrupted),
            TurnOutcome::Interrupted => Err(Error::TurnLost(result.note)),
            _ => Ok(result),
        }
    }

    fn conclude(&mut self, mut row: Row, turn: Option<TurnResult>) -> Result<(), Error> {
        if let Some(turn) = &turn {
            row.note = joined("; ", [&row.note, &turn.note]);
            if let Some(repo) = self.repo.as_ref().filter(|_| row.decision == Decision::Keep) {
                match branch::commit(repo, &self.session.store, &self.progress, &row, turn) {
                    Ok(commit) => row.commit = Some(commit),
                    // Git hears the terminal's Ctrl-C too.
                    Err(_) if self.session.stop.is_raised() => return Err(Error::Interrupted),
                    Err(error) => row.note = joined("; ", [&row.note, &format!("kept, but not committed: {error}")]),
                }
            }
        }
        Standing::learn(&mut self.standing, self.rule, &row);
        row.noise = self.noise();
        self.record(Event::Row(RowEnded { row: row.clone() }))?;
        if row.decision == Decision::Baseline && row.valid && row.score.is_none() {
            self.session
                .observer
                .notice("the baseline has no score, so only a candidate that has one or is solved can be kept");
        }
        if row.commit.is_some() {
            self.advance_branch();
        }
        turn::brief(&mut self.briefing, &self.session.store, &self.progress, &row)
    }

    /// The log holds every keep, so a branch that cannot be moved is no reason to stop.
    fn advance_branch(&mut self) {
        let moved = self.repo.as_ref().map_or(Ok(()), |repo| branch::advance(repo, &self.progress));
        self.progress.on_branch = moved.is_ok();
        if let Err(error) = moved {
            self.session.observer.notice(&format!("the run's branch was not moved: {error}"));
        }
    }
}
