//! A run's state, as a fold of its events. A live run and a resumed one go through the same fold, so they cannot differ.

use crucible_record::{Decision, Event, Key, Log, Row, RunOutcome, RunStarted, Shutdown, TurnOutcome, TurnResult};
use crucible_types::{Digest, Id};

use crate::Error;

pub struct Progress {
    pub name: String,
    pub started: RunStarted,
    /// The process that last worked on it.
    pub engine: Id,
    /// The totals that were last asked for.
    pub iterations: Option<u32>,
    pub max_cost: Option<f64>,
    /// How many of the last iterations had a failed turn or an inconclusive reading.
    pub(crate) strikes: u32,
    /// Its branch holds the best candidate, as far as this process knows.
    pub on_branch: bool,
    pub rows: Vec<Row>,
    /// Every turn that ended, those that were cut short included.
    pub turns: Vec<TurnResult>,
    pub shutdown: Option<Shutdown>,
    /// The dollars that turns reported.
    pub cost_usd: f64,
    /// How many turns never reported a cost, and the most that they were allowed to spend, which may be infinite.
    pub unpriced: (u32, f64),
    /// What the turn in progress may spend.
    open_turn: Option<f64>,
}

impl Progress {
    pub(crate) fn new(name: String, started: RunStarted) -> Self {
        let (iterations, rows, turns) = (started.iterations, Vec::new(), Vec::new());
        Self {
            name,
            engine: started.engine,
            max_cost: started.max_cost,
            strikes: 0,
            on_branch: true,
            started,
            iterations,
            rows,
            turns,
            shutdown: None,
            cost_usd: 0.0,
            unpriced: (0, 0.0),
            open_turn: None,
        }
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::RunResumed(resumed) => {
                (self.engine, self.iterations, self.max_cost) = (resumed.engine, resumed.iterations, resumed.max_cost);
                // Resuming a run that struck out says that the cause is mended.
                if self.shutdown.take().is_some_and(|shutdown| shutdown.outcome == RunOutcome::Inconclusive) {
                    self.strikes = 0;
                }
                self.close_turn(None);
            }
            Event::TurnStarted(turn) => self.open_turn = Some(turn.max_cost.unwrap_or(f64::INFINITY)),
            Event::TurnResult(turn) => {
                self.close_turn(turn.cost_usd);
                self.turns.push(turn.clone());
            }
            // A write that failed part-way and was repeated can leave a row twice.
            Event::Row(ended) if self.rows.last() != Some(&ended.row) => {
                let failed = self.turn(ended.row.iter).is_some_and(|turn| turn.outcome == TurnOutcome::Failed);
                self.strikes =
                    if failed || ended.row.decision == Decision::Inconclusive { self.strikes + 1 } else { 0 };
                self.rows.push(ended.row.clone());
            }
            Event::Shutdown(shutdown) => self.shutdown = Some(shutdown.clone()),
            _ => {}
        }
    }

    fn close_turn(&mut self, cost: Option<f64>) {
        match (self.open_turn.take(), cost) {
            (_, Some(cost)) => self.cost_usd += cost,
            (Some(allowed), None) => self.unpriced = (self.unpriced.0 + 1, self.unpriced.1 + allowed),
            (None, None) => {}
        }
    }

    /// The iteration to do next; 0 until the baseline has a verdict.
    pub fn next_iter(&self) -> u32 {
        match self.rows.last() {
            Some(row) if row.iter > 0 || row.decision == Decision::Baseline => row.iter + 1,
            _ => 0,
        }
    }

    /// The finished turn of this iteration, if it has one.
    pub fn turn(&self, iter: u32) -> Option<&TurnResult> {
        let up_to = self.turns.partition_point(|turn| turn.iter <= iter);
        self.turns[..up_to].last().filter(|turn| turn.iter == iter && turn.outcome != TurnOutcome::Interrupted)
    }

    pub fn is_in_turn(&self) -> bool {
        self.open_turn.is_some()
    }

    pub fn baseline(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.decision == Decision::Baseline)
    }

    /// The last row that was kept, or the baseline's.
    pub fn best(&self) -> Option<&Row> {
        self.rows.iter().rfind(|row| matches!(row.decision, Decision::Keep | Decision::Baseline))
    }

    pub(crate) fn incumbent(&self) -> Digest {
        self.best().and_then(|row| row.digest).unwrap_or(self.started.baseline)
    }
}

/// The newest run in the log.
pub fn latest_run(log: &Log) -> Result<Option<Progress>, Error> {
    let Some(entry) = log.find(Key::AllRuns).next().transpose()? else { return Ok(None) };
    let (Some(name), Event::RunStarted(started)) = (entry.run, entry.event) else { return Ok(None) };
    let entries = log.find(Key::Run(&name)).collect::<Result<Vec<_>, _>>()?;
    let mut progress = Progress::new(name, started);
    entries.iter().rev().for_each(|entry| progress.apply(&entry.event));
    Ok(Some(progress))
}
