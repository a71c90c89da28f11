//! A run, as a state machine: which iterations are in flight, and which of them goes next.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crucible_record::{Decision, Event, Merge, Row, RunOutcome, Shutdown, TrialStarted, TurnOutcome, TurnResult};
use crucible_types::{TaskTime, joined};
use jiff::Timestamp;

use crate::budget::{NextTurn, next_turn};
use crate::outage::Outage;
use crate::readings::Readings;
use crate::standing::Standing;
use crate::trial::{Findings, Ruling, Trial, Wait};
use crate::{Action, Input, Progress, Scoring, baseline};

/// One process reads an inconclusive candidate again at most so many times.
const MOST_REREADS: u32 = 2;

/// What holds for this process only.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most iterations that are undecided at once.
    pub parallel: usize,
    pub patience: Option<u32>,
}

/// An iteration whose candidate is being judged.
struct Judged {
    started: TrialStarted,
    readings: Readings,
    phase: Phase,
    /// Of its earlier trials.
    earlier_time: TaskTime,
}

enum Phase {
    /// Something has changed, so its trial must be thought through again.
    Due,
    Waiting(Wait),
    /// Its row follows when its readings have ended.
    Concluded(Box<(Ruling, Findings)>),
    /// It is to finish, and the incumbent has moved. It is merged again when its readings have ended.
    Stale,
}

pub struct Search {
    progress: Progress,
    scoring: Scoring,
    options: Options,
    standing: Standing,
    baseline: Readings,
    judged: BTreeMap<u32, Judged>,
    rereads: HashMap<u32, u32>,
    outage: Outage,
    /// The run cannot go on. It ends as soon as no turn is in flight.
    failure: Option<Shutdown>,
    outbox: VecDeque<Action>,
}

impl Search {
    pub fn new(progress: Progress, scoring: Scoring, options: Options) -> Self {
        let mut standing = Standing::default();
        progress.history().iter().for_each(|row| standing.learn(&scoring, row));
        let trials: Vec<TrialStarted> = progress.undecided.values().flatten().copied().collect();
        let mut search = Self {
            progress,
            scoring,
            options,
            standing,
            baseline: Readings::default(),
            judged: BTreeMap::new(),
            rereads: HashMap::new(),
            outage: Outage::default(),
            failure: None,
            outbox: VecDeque::new(),
        };
        trials.into_iter().for_each(|trial| search.start_trial(trial));
        search
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn into_progress(self) -> Progress {
        self.progress
    }

    /// The iteration whose readings go before all others.
    pub fn finishing(&self) -> Option<u32> {
        let is_finishing = |judged: &&Judged| judged.started.finishing || matches!(judged.phase, Phase::Stale);
        self.judged.values().find(is_finishing).map(|judged| judged.started.iter)
    }

    /// When to ask for an action even if nothing has happened.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.outage.until
    }

    pub fn handle(&mut self, now: Timestamp, input: Input) {
        match input {
            Input::Logged(event) => self.apply(now, &event),
            Input::Screened { iter, reading, verdict } => {
                if let Some(judged) = self.judged.get_mut(&iter) {
                    judged.readings.hear_screened(&self.scoring, reading, *verdict);
                    judged.rethink();
                }
            }
            Input::Verdict { iter: 0, reading, verdict, recalled } => {
                self.baseline.hear_verdict(&self.scoring, reading, *verdict, recalled);
            }
            Input::Verdict { iter, reading, verdict, recalled } => {
                if let Some(judged) = self.judged.get_mut(&iter) {
                    judged.readings.hear_verdict(&self.scoring, reading, *verdict, recalled);
                    judged.rethink();
                }
            }
        }
    }

    fn apply(&mut self, now: Timestamp, event: &Event) {
        self.progress.apply(event);
        match event {
            Event::TurnResult(turn) => self.turn_ended(now, turn),
            Event::TrialStarted(trial) => self.start_trial(*trial),
            Event::Row(ended) => {
                let row = &ended.row;
                if row.iter == 0 && row.decision == Decision::Inconclusive {
                    self.fail(format!("the baseline is inconclusive: {}", row.note));
                }
                self.standing.learn(&self.scoring, row);
                self.judged.remove(&row.iter);
                self.judged.values_mut().for_each(Judged::rethink);
            }
            _ => {}
        }
    }

    fn turn_ended(&mut self, now: Timestamp, turn: &TurnResult) {
        match turn.outcome {
            TurnOutcome::Deferred => match self.outage.refused(turn, now) {
                Ok(waiting) => self.outbox.extend(waiting.map(|it| Action::Record(Box::new(Event::RunWaiting(it))))),
                Err(shutdown) => _ = self.failure.get_or_insert(shutdown),
            },
            TurnOutcome::Interrupted => {
                self.fail(format!("{}; once that is mended, `crucible run --resume` takes the turn again", turn.note));
            }
            TurnOutcome::Edited | TurnOutcome::Empty | TurnOutcome::Failed => self.outage.answered(),
        }
    }

    fn fail(&mut self, reason: String) {
        self.failure.get_or_insert(Shutdown { outcome: RunOutcome::Inconclusive, reason });
    }

    fn start_trial(&mut self, started: TrialStarted) {
        let mut judged =
            Judged { started, readings: Readings::default(), phase: Phase::Due, earlier_time: TaskTime::default() };
        match self.judged.remove(&started.iter) {
            Some(earlier) if (earlier.started.against, earlier.started.digest) == (started.against, started.digest) => {
                judged = Judged { started, phase: Phase::Due, ..earlier };
            }
            Some(earlier) => judged.earlier_time = earlier.time(),
            None => {}
        }
        self.judged.insert(started.iter, judged);
    }

    /// The next thing to do now. Ask until there is none, then wait for an input or for [`Self::wake_at`].
    pub fn next_action(&mut self, now: Timestamp) -> Option<Action> {
        self.outage.until.take_if(|until| *until <= now);
        if let Some(action) = self.outbox.pop_front() {
            return Some(action);
        }
        let turns_in_flight = self.progress.totals.agent.open_turns().len();
        if self.progress.best().is_some_and(|row| row.solved) {
            return Some(Action::End(Shutdown { outcome: RunOutcome::Solved, reason: "solved".into() }));
        }
        if self.failure.is_none()
            && let Some(action) = self.judge()
        {
            return Some(action);
        }
        if let Some(failure) = &self.failure {
            return (turns_in_flight == 0).then(|| Action::End(failure.clone()));
        }
        let undecided = turns_in_flight + self.progress.undecided.len();
        if self.standing.baseline().is_none() || undecided >= self.options.parallel {
            return None;
        }
        let turn = next_turn(&self.progress, &self.options);
        let is_last_chance = turn.is_err() && undecided == 0;
        if let Some(action) = self.reread(is_last_chance) {
            return Some(action);
        }
        match turn {
            Ok(_) if self.outage.until.is_some() => None,
            Ok(NextTurn { iter, max_cost }) => {
                Some(Action::TakeTurn { iter, parent: self.progress.incumbent(), max_cost })
            }
            Err(shutdown) => is_last_chance.then_some(Action::End(shutdown)),
        }
    }

    /// The next step in judging the baseline and the finished turns.
    fn judge(&mut self) -> Option<Action> {
        if self.standing.baseline().is_none() {
            return match baseline::decide(&mut self.baseline, &self.scoring, &self.progress) {
                Ok(row) => Some(Action::Decide(Box::new(row))),
                Err(_) => self.baseline.outbox.pop_front(),
            };
        }
        let undecided: Vec<u32> = self.progress.undecided().collect();
        undecided.into_iter().find_map(|iter| self.advance(iter)).or_else(|| self.choose_finishing())
    }

    fn advance(&mut self, iter: u32) -> Option<Action> {
        let Some(judged) = self.judged.get_mut(&iter) else { return self.begin(iter) };
        let started = judged.started;
        let Some(incumbent) = self.standing.holder(started.against) else { return self.merge(iter, false) };
        if started.digest == started.against {
            return Some(self.unmeasured(iter, "the incumbent already has its change"));
        }
        let trial =
            Trial { started, incumbent, standing: &self.standing, progress: &self.progress, scoring: &self.scoring };
        if matches!(judged.phase, Phase::Due) {
            judged.phase = match trial.conclude(&mut judged.readings) {
                Ok(conclusion) => Phase::Concluded(Box::new(conclusion)),
                Err(wait) => Phase::Waiting(wait),
            };
        }
        match &judged.phase {
            Phase::Concluded(conclusion) if judged.readings.close(conclusion.0.reason_to_drop()).is_ok() => {
                let row = Row { time: judged.time(), ..trial.row(&conclusion.0, &conclusion.1, &judged.readings) };
                Some(self.decide(row))
            }
            Phase::Stale if judged.readings.close("the incumbent has moved").is_ok() => self.merge(iter, true),
            Phase::Waiting(Wait::IncumbentFails(note)) => {
                let reason = format!(
                    "the incumbent failed three times in a row, so iteration {iter} is still undecided: {note}. If the \
                     machine was at fault, resume the run; if the judge was, mend it and use `crucible run --from {}`",
                    self.progress.name
                );
                self.fail(reason);
                None
            }
            Phase::Waiting(Wait::JudgeFails(note)) => {
                let reason = note.clone();
                self.fail(reason);
                None
            }
            _ => judged.readings.outbox.pop_front(),
        }
    }

    /// Starts on a finished turn.
    fn begin(&self, iter: u32) -> Option<Action> {
        let Some(digest) = self.progress.turn(iter)?.digest else { return Some(self.unmeasured(iter, "")) };
        // Two turns that made the same change would run every task side by side.
        let is_twin =
            |other: &Judged| self.progress.turn(other.started.iter).is_some_and(|it| it.digest == Some(digest));
        if self.judged.values().any(is_twin) { None } else { self.merge(iter, false) }
    }

    fn merge(&self, iter: u32, finishing: bool) -> Option<Action> {
        let (parent, against) = (self.progress.parent(iter), self.progress.incumbent());
        let candidate = self.progress.turn(iter)?.digest?;
        if parent == against {
            return Some(record(TrialStarted { iter, against, digest: candidate, merge: Merge::Needless, finishing }));
        }
        Some(Action::Merge { iter, parent, candidate, against, finishing })
    }

    fn unmeasured(&self, iter: u32, note: &str) -> Action {
        let digest = self.progress.turn(iter).and_then(|turn| turn.digest);
        self.decide(Row { digest, note: note.into(), ..Row::discard(iter, Some(self.progress.parent(iter))) })
    }

    fn decide(&self, mut row: Row) -> Action {
        if let Some(turn) = self.progress.turn(row.iter) {
            row.note = joined("; ", [&row.note, &turn.note]);
        }
        Action::Decide(Box::new(row))
    }

    /// Of the trials that wait to finish, the most promising goes first: where changes collide, that saves the others.
    fn choose_finishing(&mut self) -> Option<Action> {
        if self.finishing().is_some() {
            return None;
        }
        let gain = |judged: &Judged| match judged.phase {
            Phase::Waiting(Wait::Finishing(gain)) => Some((judged.started, gain)),
            _ => None,
        };
        let (started, _) = self.judged.values().rev().filter_map(gain).max_by(|a, b| a.1.total_cmp(&b.1))?;
        if started.against == self.progress.incumbent() {
            return Some(record(TrialStarted { finishing: true, ..started }));
        }
        self.judged.get_mut(&started.iter)?.phase = Phase::Stale;
        self.advance(started.iter)
    }

    /// Takes up an inconclusive candidate, if there is reason to think that it can be measured now.
    fn reread(&mut self, is_last_chance: bool) -> Option<Action> {
        let times = |iter: &u32| self.rereads.get(iter).copied().unwrap_or(0);
        let due = self.progress.inconclusive.iter().filter(|(_, is_due)| **is_due || is_last_chance);
        let iter = due.map(|(iter, _)| *iter).filter(|iter| times(iter) < MOST_REREADS).min_by_key(times)?;
        *self.rereads.entry(iter).or_default() += 1;
        self.merge(iter, false)
    }
}

fn record(trial: TrialStarted) -> Action {
    Action::Record(Box::new(Event::TrialStarted(trial)))
}

impl Judged {
    fn rethink(&mut self) {
        if matches!(self.phase, Phase::Waiting(_)) {
            self.phase = Phase::Due;
        }
    }

    fn time(&self) -> TaskTime {
        let mut time = self.earlier_time;
        time += self.readings.time;
        time
    }
}
