//! The events of a run: its start, the agent's turns, each iteration's row, and its end.

use crucible_record::{
    Decision, Row, RunOutcome, RunResumed, RunStarted, Shutdown, TurnOutcome, TurnResult, TurnStarted,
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
            "UPDATE candidates SET engine = ?, updated = ? WHERE id = ?",
            params![job.engine.map(|engine| engine.to_string()), at.ts, job.candidate],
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
        };
        self.jobs.end(
            &key,
            &job,
            &End { state, metric: None, note: &turn.note, secs: turn.secs, event_at: at.offset },
        )?;
        self.db.run(
            "UPDATE candidates SET digest = ?, turn_at = ?, updated = ? WHERE id = ?",
            params![turn.digest.map(|digest| digest.to_string()), at.offset, at.ts, job.candidate],
        )?;
        // Floats, because a sum of integers that overflows would change its column's type.
        let tokens =
            [turn.input_tokens, turn.output_tokens].into_iter().flatten().map(|n| n as f64).reduce(|a, b| a + b);
        self.db.run(
            "UPDATE runs SET cost_usd = coalesce(cost_usd + ?1, cost_usd, ?1), tokens = coalesce(tokens + ?2, tokens, ?2),
             agent_secs = agent_secs + ?3 WHERE name = ?4",
            params![turn.cost_usd, tokens, turn.secs.max(0.0), at.run],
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
        let (name, unread): (String, bool) = self
            .db
            .prepare_cached(
                "UPDATE candidates SET standing = ?, score = ?, change = ?, noise = ?, note = ?, digest = ?,
             parent = coalesce(?, parent), updated = ?, decided_at = ? WHERE id = ? RETURNING name, verdict_at IS NULL",
            )?
            .query_row(
                params![
                    Standing::from(row.decision),
                    row.score,
                    row.change,
                    row.noise,
                    row.note,
                    digest,
                    row.parent.map(|parent| parent.to_string()),
                    at.ts,
                    at.offset,
                    candidate,
                ],
                |found| Ok((found.get(0)?, found.get(1)?)),
            )?;
        self.db.run("UPDATE runs SET revision = revision + 1 WHERE name = ?", [at.run])?;
        if matches!(row.decision, Decision::Baseline | Decision::Keep) {
            self.db.run(
                "UPDATE runs SET best = ?1, best_candidate = ?2, incumbent = ?3, baseline = iif(?4, ?1, baseline)
                 WHERE name = ?5",
                params![row.score, name, digest, row.decision == Decision::Baseline, at.run],
            )?;
        }
        if unread { self.cells.set(at.run, candidate, row.detail.tasks) } else { Ok(()) }
    }
}
