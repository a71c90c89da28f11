//! The events of a reading, from its start to its verdict.

use crucible_record::{
    BuildResult, BuildStarted, CacheServed, Compared, Purpose, ReadingStarted, TaskResult, TaskStarted, TaskWaiting,
    ThresholdPair, VerdictReached,
};
use crucible_types::{Digest, Id, TaskReport, Validity};
use rusqlite::{Result, params};

use super::{At, Fold};
use crate::index::jobs::{End, Job, Key, start_of};
use crate::index::sql::Sql;
use crate::model::{Kind, Role, Standing};

#[derive(Clone, Copy)]
pub(super) struct Reading {
    id: i64,
    candidate: i64,
    engine: Option<Id>,
    /// Only if it differs from the digest that is being read.
    base: Option<Digest>,
    rerun: bool,
}

impl Reading {
    fn key(&self, kind: Kind, digest: Digest, task: String, attempt: u32) -> Key {
        let role = match self {
            Self { base, .. } if *base == Some(digest) => Role::Base,
            Self { rerun: true, .. } => Role::Rerun,
            _ => Role::Own,
        };
        Key { reading: self.id, kind, role, task, attempt }
    }

    /// The candidate's runs in the pairs that settle a threshold are reruns.
    fn for_pair(self, pair: Option<ThresholdPair>) -> Self {
        Self { rerun: self.rerun || pair.is_some(), ..self }
    }

    fn job(&self, at: At, id: Option<Id>, digest: Digest) -> Job {
        Job { candidate: self.candidate, id, digest: Some(digest), engine: self.engine, ts: at.ts }
    }
}

impl Fold<'_> {
    fn find_reading(&mut self, name: Id) -> Result<Option<Reading>> {
        if let Some(reading) = self.readings.get(&name) {
            return Ok(Some(*reading));
        }
        let sql = "SELECT id, candidate, engine, base, rerun FROM readings WHERE name = ?";
        let found = self.db.first(sql, [name.to_string()], |row| {
            Ok(Reading {
                id: row.get(0)?,
                candidate: row.get(1)?,
                engine: row.get_ref(2)?.as_str().ok().and_then(|engine| engine.parse().ok()),
                base: row.get_ref(3)?.as_str().ok().and_then(|base| base.parse().ok()),
                rerun: row.get(4)?,
            })
        })?;
        self.readings.extend(found.map(|reading| (name, reading)));
        Ok(found)
    }

    /// The reading that an event belongs to, opened now if the log never did.
    fn reading(&mut self, at: At, name: Option<Id>, iter: u32, digest: Digest) -> Result<Reading> {
        let name = name.unwrap_or_else(|| Id::derived(&(at.run, at.in_a_run().then_some(iter), digest)));
        if let Some(reading) = self.find_reading(name)? {
            return Ok(reading);
        }
        let candidate = self.candidate(at, iter, Some(digest))?;
        let reading = self.save_reading(name, Reading { id: 0, candidate, engine: None, base: None, rerun: false })?;
        self.show_in_grid(at, reading, digest, None)?;
        Ok(reading)
    }

    fn save_reading(&mut self, name: Id, mut reading: Reading) -> Result<Reading> {
        reading.id = self
            .db
            .prepare_cached(
                "INSERT INTO readings (name, candidate, engine, base, rerun) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET candidate = ?2, engine = ?3, base = ?4, rerun = ?5 RETURNING id",
            )?
            .query_row(
                params![
                    name.to_string(),
                    reading.candidate,
                    reading.engine.map(|engine| engine.to_string()),
                    reading.base.map(|base| base.to_string()),
                    reading.rerun,
                ],
                |row| row.get(0),
            )?;
        self.readings.insert(name, reading);
        Ok(reading)
    }

    /// Makes this the reading that the candidate's row shows.
    fn show_in_grid(&mut self, at: At, reading: Reading, digest: Digest, outline_at: Option<i64>) -> Result<()> {
        let sql = "SELECT 1 FROM candidates WHERE id = ? AND reading != ?";
        if self.db.first(sql, [reading.candidate, reading.id], |_| Ok(()))?.is_some() {
            self.cells.clear(reading.candidate)?;
        }
        self.db.run(
            "UPDATE candidates SET reading = ?2, digest = ?3, outline_at = ?4, updated = ?5, verdict_at = NULL,
             decided_at = NULL WHERE id = ?1",
            params![reading.candidate, reading.id, digest.to_string(), outline_at, at.ts],
        )?;
        if at.in_a_run() {
            return Ok(());
        }
        // Outside a run the latest reading comes first, and each candidate's change is shown against the one before.
        self.db.run(
            "UPDATE candidates SET rank = ?2, standing = ?3, score = NULL, note = '', parent = coalesce(?4, parent)
             WHERE id = ?1",
            params![reading.candidate, at.offset, Standing::Measuring, reading.base.map(|base| base.to_string())],
        )?;
        self.db.run("UPDATE runs SET incumbent = ? WHERE name = ?", [&digest.to_string(), at.run])
    }

    pub(super) fn reading_started(&mut self, at: At, event: &ReadingStarted) -> Result<()> {
        let ReadingStarted { digest, engine, .. } = *event;
        let candidate = self.candidate(at, event.iter, Some(digest))?;
        let (base, rerun) = (event.base.filter(|base| *base != digest), event.purpose == Purpose::Rerun);
        let reading =
            self.save_reading(event.reading, Reading { id: 0, candidate, engine: Some(engine), base, rerun })?;
        self.jobs.abandon(reading.id)?;
        self.db.run(
            "UPDATE runs SET engine = ?, direction = coalesce(?, direction), objective = coalesce(?, objective),
             score_task = coalesce(?, score_task) WHERE name = ?",
            params![
                engine.to_string(),
                event.direction.map(|way| way.as_str()),
                event.objective,
                event.score_task,
                at.run
            ],
        )?;
        self.db.run(
            "UPDATE candidates SET engine = ?, digest = coalesce(digest, ?) WHERE id = ?",
            params![engine.to_string(), (!at.in_a_run()).then(|| digest.to_string()), candidate],
        )?;
        if rerun {
            return Ok(());
        }
        self.cells.declare(at.run, &event.tasks)?;
        self.show_in_grid(at, reading, digest, Some(at.offset))
    }

    pub(super) fn cache_served(&mut self, at: At, event: CacheServed) -> Result<()> {
        match self.find_reading(event.reading)? {
            Some(reading) if !reading.rerun => self.cells.set(at.run, reading.candidate, event.tasks),
            _ => Ok(()),
        }
    }

    pub(super) fn build_started(&mut self, at: At, build: &BuildStarted) -> Result<()> {
        let (key, job) = self.build(at, build)?;
        self.jobs.start(key, job);
        Ok(())
    }

    pub(super) fn build_ended(&mut self, at: At, event: &BuildResult) -> Result<()> {
        let (key, job) = self.build(at, &event.build)?;
        if event.reused {
            return self.jobs.take(&key).map(drop);
        }
        let end =
            End { state: event.status.into(), metric: None, note: &event.note, secs: event.secs, event_at: at.offset };
        self.jobs.end(&key, &job, &end)
    }

    fn build(&mut self, at: At, build: &BuildStarted) -> Result<(Key, Job)> {
        let reading = self.reading(at, Some(build.reading), build.iter, build.digest)?;
        let key = reading.key(Kind::Build, build.digest, String::new(), build.attempt);
        Ok((key, reading.job(at, Some(build.id), build.digest)))
    }

    pub(super) fn attempt_started(&mut self, at: At, kind: Kind, event: TaskStarted) -> Result<()> {
        let reading = self.reading(at, event.reading, event.iter, event.digest)?;
        let key = reading.for_pair(event.pair).key(kind, event.digest, event.task, event.attempt);
        if (key.kind, key.role) == (Kind::Task, Role::Own) {
            self.cells.column(at.run, &key.task, &event.job)?;
        }
        self.jobs.start(key, reading.job(at, event.id, event.digest));
        Ok(())
    }

    pub(super) fn attempt_waits(&mut self, at: At, event: &TaskWaiting) -> Result<()> {
        let Some(reading) = self.find_reading(event.reading)? else { return Ok(()) };
        self.jobs.wait(reading.id, event.id, event.reason.as_deref(), at.ts)
    }

    pub(super) fn task_ended(&mut self, at: At, result: TaskResult) -> Result<()> {
        let TaskResult { iter, digest, task, job, attempt, status, metric, note, secs, id, pair, .. } = result;
        let reading = self.reading(at, result.reading, iter, digest)?;
        let key = reading.for_pair(pair).key(Kind::Task, digest, task, attempt);
        let started = if attempt > 0 { self.jobs.take(&key)? } else { None };
        self.measured.insert((digest, reading.candidate));
        self.db.run(
            "INSERT INTO task_results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                reading.candidate,
                iter,
                digest.to_string(),
                key.task,
                job,
                attempt,
                status.as_str(),
                metric,
                note,
                secs,
                at.ts,
                started.unwrap_or_else(|| start_of(at.ts, secs)),
                key.role,
                id.map(|id| id.to_string()),
                at.offset,
            ],
        )?;
        if key.role != Role::Own {
            return Ok(());
        }
        let report = TaskReport { status, attempt, metric, note, secs, id, ..TaskReport::blocked(key.task, job) };
        self.cells.set(at.run, reading.candidate, [report])
    }

    pub(super) fn command_ended(&mut self, at: At, result: &TaskResult) -> Result<()> {
        let TaskResult { digest, metric, secs, .. } = *result;
        let reading = self.reading(at, result.reading, result.iter, digest)?;
        self.measured.insert((digest, reading.candidate));
        let key = reading.key(Kind::Command, digest, result.task.clone(), result.attempt);
        let end = End { state: result.status.into(), metric, note: &result.note, secs, event_at: at.offset };
        self.jobs.end(&key, &reading.job(at, result.id, digest), &end)
    }

    pub(super) fn verdict(&mut self, at: At, event: VerdictReached) -> Result<()> {
        let verdict = event.verdict;
        let reading = self.reading(at, event.reading, event.iter, verdict.digest)?;
        self.jobs.abandon(reading.id)?;
        if !at.in_a_run() {
            self.db.run("UPDATE runs SET revision = revision + 1 WHERE name = ?", [at.run])?;
        }
        let standing = match verdict.validity {
            Validity::Valid => Standing::Valid,
            Validity::Invalid => Standing::Invalid,
            Validity::Inconclusive => Standing::Inconclusive,
        };
        // In a run, only the iteration's row settles a candidate. A rerun speaks only for one with no other reading.
        self.db.run(
            "UPDATE candidates SET standing = coalesce(?2, standing), score = ?3, note = ?4, updated = ?5, verdict_at = ?6
             WHERE id = ?1 AND (NOT ?7 OR (?2 IS NOT NULL AND reading IS NULL))",
            params![
                reading.candidate,
                (!at.in_a_run()).then_some(standing),
                verdict.score,
                verdict.note,
                at.ts,
                at.offset,
                reading.rerun,
            ],
        )?;
        if reading.rerun {
            return Ok(());
        }
        self.cells.set(at.run, reading.candidate, verdict.detail.tasks)?;
        self.cells.write()
    }

    /// The outcome of `compare`, or of one of `audit`'s controls, is shown with B.
    pub(super) fn compared(&mut self, at: At, event: &Compared) -> Result<()> {
        if at.in_a_run() {
            return Ok(());
        }
        let outcome = event.outcome.as_deref().unwrap_or("a rerun had no score");
        let note = format!("against {}: {outcome}", event.a.short());
        self.db.run(
            "UPDATE candidates SET note = ?, parent = ?, decided_at = ? WHERE id = ?",
            params![note, event.a.to_string(), at.offset, self.candidate(at, 0, Some(event.b))?],
        )
    }
}
