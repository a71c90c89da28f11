//! A run's state, as a fold of its events. A live run and a resumed one go through the same fold, so they cannot differ.

use std::collections::{BTreeMap, BTreeSet};

use crucible_record::{
    Decision, Event, Row, RunOutcome, RunStarted, Shutdown, Totals, TrialStarted, TurnOutcome, TurnResult,
};
use crucible_types::{Digest, Id};

pub struct Progress {
    pub name: String,
    pub started: RunStarted,
    /// The process that last worked on it.
    pub engine: Id,
    /// The totals that were last asked for.
    pub iterations: Option<u32>,
    pub max_cost: Option<f64>,
    pub totals: Totals,
    pub shutdown: Option<Shutdown>,
    /// Every row, in the order of the log.
    pub(crate) log: Vec<Row>,
    /// The place in `log` of each iteration's newest row.
    newest: BTreeMap<u32, usize>,
    /// The places in `log` of the baseline and of each keep.
    incumbents: Vec<usize>,
    /// Each numbered iteration's parent, and its finished turn.
    turns: BTreeMap<u32, (Digest, Option<TurnResult>)>,
    /// Iterations whose turn has to be taken again.
    pub(crate) unfinished: BTreeSet<u32>,
    /// Iterations whose turn is finished and that await a row, each with its trial if one has started.
    pub(crate) undecided: BTreeMap<u32, Option<TrialStarted>>,
    /// Iterations that stand as inconclusive, and whether the substrate has answered since, or the run was resumed.
    pub(crate) inconclusive: BTreeMap<u32, bool>,
    /// How many of the last iterations had a failed turn or an inconclusive reading, and the note of the last.
    pub(crate) strikes: u32,
    pub(crate) last_strike: String,
    /// How many iterations have been decided since the last keep.
    pub(crate) since_keep: u32,
    /// How many times it has ended on a failure. Whoever resumes it then says that the cause is mended.
    pub(crate) mendings: u32,
}

impl Progress {
    pub fn new(name: String, started: RunStarted) -> Self {
        Self {
            name,
            engine: started.engine,
            iterations: started.iterations,
            max_cost: started.max_cost,
            started,
            totals: Totals::default(),
            shutdown: None,
            log: Vec::new(),
            newest: BTreeMap::new(),
            incumbents: Vec::new(),
            turns: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            undecided: BTreeMap::new(),
            inconclusive: BTreeMap::new(),
            strikes: 0,
            last_strike: String::new(),
            since_keep: 0,
            mendings: 0,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::RunResumed(resumed) => {
                self.engine = resumed.engine;
                self.iterations = resumed.iterations;
                self.max_cost = resumed.max_cost;
                if self.shutdown.take().is_some_and(|shutdown| shutdown.outcome == RunOutcome::Inconclusive) {
                    self.strikes = 0;
                    self.mendings += 1;
                }
                self.unfinished.extend(self.totals.agent.open_turns());
                self.inconclusive.values_mut().for_each(|is_due| *is_due = true);
            }
            Event::TurnStarted(turn) => {
                self.unfinished.remove(&turn.iter);
                self.turns.insert(turn.iter, (turn.parent.unwrap_or_else(|| self.incumbent()), None));
            }
            Event::TurnResult(turn) if turn.outcome.is_finished() => {
                let incumbent = self.incumbent();
                self.turns.entry(turn.iter).or_insert((incumbent, None)).1 = Some(turn.clone());
                self.undecided.insert(turn.iter, None);
            }
            Event::TurnResult(turn) => _ = self.unfinished.insert(turn.iter),
            Event::TrialStarted(trial) if self.turn(trial.iter).is_some() => {
                self.inconclusive.remove(&trial.iter);
                self.undecided.insert(trial.iter, Some(*trial));
            }
            // A write that failed part-way and was repeated can leave a row twice.
            Event::Row(ended) if self.is_repeated(&ended.row) => return,
            Event::Row(ended) => self.add(ended.row.clone()),
            Event::Recommitted(made) => made.commits.iter().for_each(|(iter, commit)| self.set_commit(*iter, commit)),
            Event::Shutdown(shutdown) => {
                self.unfinished.extend(self.totals.agent.open_turns());
                self.shutdown = Some(shutdown.clone());
            }
            _ => {}
        }
        self.totals.apply(event);
    }

    fn is_repeated(&self, row: &Row) -> bool {
        !self.undecided.contains_key(&row.iter) && self.row(row.iter) == Some(row)
    }

    fn add(&mut self, row: Row) {
        let is_first = self.newest.insert(row.iter, self.log.len()).is_none();
        let is_inconclusive = row.decision == Decision::Inconclusive;
        let turn = self.turn(row.iter).map(|turn| turn.outcome);
        if !is_inconclusive && turn != Some(TurnOutcome::Failed) {
            self.strikes = 0;
        } else if is_first && row.iter > 0 {
            self.strikes += 1;
            self.last_strike.clone_from(&row.note);
        }
        if matches!(row.decision, Decision::Baseline | Decision::Keep) {
            self.incumbents.push(self.log.len());
            self.since_keep = 0;
        } else {
            self.since_keep += u32::from(is_first);
        }
        self.undecided.remove(&row.iter);
        self.unfinished.remove(&row.iter);
        self.inconclusive.remove(&row.iter);
        if is_inconclusive && turn == Some(TurnOutcome::Edited) {
            self.inconclusive.insert(row.iter, false);
        } else if !is_inconclusive && row.substrate.is_some() {
            self.inconclusive.values_mut().for_each(|is_due| *is_due = true);
        }
        self.log.push(row);
    }

    fn set_commit(&mut self, iter: u32, commit: &str) {
        match self.newest.get(&iter) {
            Some(&place) if iter > 0 => self.log[place].commit = Some(commit.to_owned()),
            _ => self.started.commit = Some(commit.to_owned()),
        }
    }

    /// The highest number that an iteration has been given.
    pub fn numbered(&self) -> u32 {
        let of_turns = self.turns.last_key_value().map_or(0, |(iter, _)| *iter);
        of_turns.max(self.newest.last_key_value().map_or(0, |(iter, _)| *iter))
    }

    /// How many iterations after the baseline have a row.
    pub fn decided(&self) -> u32 {
        self.newest.range(1..).count() as u32
    }

    /// The row that stands for each iteration, in the order of their numbers.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &Row> + ExactSizeIterator {
        self.newest.values().map(|&place| &self.log[place])
    }

    /// Every row in the order in which it was decided, those that no longer stand included.
    pub fn history(&self) -> &[Row] {
        &self.log
    }

    pub fn row(&self, iter: u32) -> Option<&Row> {
        self.newest.get(&iter).map(|&place| &self.log[place])
    }

    /// The finished turn of this iteration, if it has one.
    pub fn turn(&self, iter: u32) -> Option<&TurnResult> {
        self.turns.get(&iter)?.1.as_ref()
    }

    /// What the iteration's turn started from.
    pub fn parent(&self, iter: u32) -> Digest {
        self.turns.get(&iter).map_or(self.started.baseline, |(parent, _)| *parent)
    }

    /// The iterations whose turn is finished, and whose candidate is being judged.
    pub fn undecided(&self) -> impl Iterator<Item = u32> {
        self.undecided.keys().copied()
    }

    pub fn baseline(&self) -> Option<&Row> {
        self.row(0).filter(|row| row.decision == Decision::Baseline)
    }

    /// In the order in which they were kept.
    pub fn keeps(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.incumbents.iter().map(|&place| &self.log[place]).filter(|row| row.decision == Decision::Keep)
    }

    /// The last row that was kept, or the baseline's.
    pub fn best(&self) -> Option<&Row> {
        self.incumbents.last().map(|&place| &self.log[place])
    }

    pub fn incumbent(&self) -> Digest {
        self.best().and_then(|row| row.digest).unwrap_or(self.started.baseline)
    }
}
