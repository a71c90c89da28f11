//! The events of a run: its start, the agent's turns, each iteration's row, and its end.

use crucible_record::{
    Decision, Merge, Row, RunOutcome, RunResumed, RunStarted, Shutdown, TrialStarted, TurnOutcome, TurnResult,
    TurnStarted,
};
use crucible_types::Id;
use rusqlite::{Result, params};

use super::{At, Fold};
use crate::index::jobs::{End, Job, Key};
use crate::index::sql::Sql;
use crate::model::{Kind, Role, Standing, State};

impl Fold<'_> {
    pub(super) fn run_started(&mut self, at: At, run: &RunStarted) -> Result<()> {
        self.db.run(
            "UPDATE runs SET engine = ?, goal = ?, backend = ?, branch = ?, direction = ?, objective = ?, iterations = ?
             WHERE name = ?",
            params![
                run.engine.to_string(),
                run.goal,
                run.backend,
                run.branch,
                run.direction.as_str(),
                run.objective,
                run.iterations,
                at.run,
            ],
        )
    }

    pub(super) fn run_resumed(&mut self, at: At, run: &RunResumed) -> Result<()> {
        self.db.run(
            "UPDATE runs SET engine = ?, iterations = ?, outcome = NULL, reason = NULL WHERE name = ?",
            params![run.engine.to_string(), run.iterations, at.run],
        )
    }

    pub(super) fn shutdown(&mut self, at: At, event: &Shutdown) -> Result<()> {
        let outcome = match event.outcome {
            RunOutcome::Finished => "finished",
            RunOutcome::Solved => "solved",
            RunOutcome::Interrupted => "interrupted",
            RunOutcome::Inconclusive => "inconclusive",
        };
        self.db.run("UPDATE runs SET outcome = ?, reason = ? WHERE name = ?", [outcome, &event.reason, at.run])
    }

    pub(super) fn turn_started(&mut self, at: At, turn: &TurnStarted) -> Result<()> {
        let (key, job) = self.turn(at, turn.iter, turn.id)?;
        self.db.run(
            "UPDATE candidates SET engine = ?, parent = coalesce(?, parent), updated = ? WHERE id = ?",
            params![
                job.engine.map(|engine| engine.to_string()),
                turn.parent.map(|it| it.to_string()),
                at.ts,
                job.candidate
            ],
        )?;
        self.jobs.abandon(key.reading)?;
        self.jobs.start(key, job);
        Ok(())
    }

    pub(super) fn turn_ended(&mut self, at: At, turn: &TurnResult) -> Result<()> {
        let (key, job) = self.turn(at, turn.iter, turn.id)?;
        let state = match turn.outcome {
            TurnOutcome::Edited | TurnOutcome::Empty => State::Pass,
            TurnOutcome::Failed => State::Fail,
            TurnOutcome::Interrupted => State::Lost,
            TurnOutcome::Deferred => State::Transport,
        };
        self.jobs.end(
            &key,
            &job,
            &End { state, metric: None, note: &turn.note, secs: turn.secs, event_at: at.offset },
        )?;
        self.db.run(
            "UPDATE candidates SET digest = ?, turn_at = ?, updated = ? WHERE id = ?",
            params![turn.digest.map(|digest| digest.to_string()), at.offset, at.ts, job.candidate],
        )
    }

    /// An iteration that was inconclusive is undecided again.
    pub(super) fn trial_started(&mut self, at: At, trial: &TrialStarted) -> Result<()> {
        let candidate = self.candidate(at, trial.iter, None)?;
        let merged_onto = (trial.merge == Merge::Clean).then(|| trial.against.to_string());
        self.db.run(
            "UPDATE candidates SET standing = ?, digest = ?, parent = coalesce(?, parent), updated = ?,
             engine = (SELECT engine FROM runs WHERE runs.name = candidates.run) WHERE id = ?",
            params![Standing::Measuring, trial.digest.to_string(), merged_onto, at.ts, candidate],
        )
    }

    fn turn(&mut self, at: At, iter: u32, id: Id) -> Result<(Key, Job)> {
        let candidate = self.candidate(at, iter, None)?;
        let sql = "SELECT engine FROM runs WHERE name = ? AND engine IS NOT NULL";
        let engine = self.db.first(sql, [at.run], |row| row.get::<_, String>(0))?.and_then(|id| id.parse().ok());
        let key = Key { reading: -candidate, kind: Kind::Turn, role: Role::Own, task: String::new(), attempt: 1 };
        Ok((key, Job { candidate, id: Some(id), digest: None, engine, ts: at.ts }))
    }

    pub(super) fn row(&mut self, at: At, row: Row) -> Result<()> {
        let candidate = self.candidate(at, row.iter, row.digest)?;
        let digest = row.digest.map(|digest| digest.to_string());
        let unread: bool = self
            .db
            .prepare_cached(
                "UPDATE candidates SET standing = ?, score = ?, change = ?, noise = ?, note = ?, digest = ?,
             parent = coalesce(?, parent), updated = ?, decided_at = ? WHERE id = ? RETURNING verdict_at IS NULL",
            )?
            .query_row(
                params![
                    Standing::from(row.decision),
                    row.score,
                    row.change,
                    row.noise,
                    row.note,
                    digest,
                    row.made_from().map(|parent| parent.to_string()),
                    at.ts,
                    at.offset,
                    candidate,
                ],
                |found| found.get(0),
            )?;
        self.db.run("UPDATE runs SET revision = revision + 1 WHERE name = ?", [at.run])?;
        if matches!(row.decision, Decision::Baseline | Decision::Keep) {
            self.db.run("UPDATE runs SET incumbent = ? WHERE name = ?", params![digest, at.run])?;
        }
        if unread { self.cells.set(at.run, candidate, row.detail.tasks) } else { Ok(()) }
    }
}
