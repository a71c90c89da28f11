//! Pairs each job's start with its end. A job that starts and ends in one transaction is never written as open.

use std::collections::BTreeMap;

use crucible_types::{Digest, Id};
use rusqlite::{Connection, Result, params};

use super::sql::Sql;
use crate::model::{Kind, Role, State};

/// What a job's start and its end have in common, even in a log that gives jobs no ids.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// A turn has no reading, and takes its candidate's number, negated.
    pub(super) reading: i64,
    pub(super) kind: Kind,
    pub(super) role: Role,
    pub(super) task: String,
    pub(super) attempt: u32,
}

pub(super) struct Job {
    pub(super) candidate: i64,
    pub(super) id: Option<Id>,
    pub(super) digest: Option<Digest>,
    pub(super) engine: Option<Id>,
    pub(super) ts: i64,
}

pub(super) struct End<'a> {
    pub(super) state: State,
    pub(super) metric: Option<f64>,
    pub(super) note: &'a str,
    pub(super) secs: f64,
    pub(super) event_at: i64,
}

pub(super) struct Jobs<'a> {
    db: &'a Connection,
    unwritten: BTreeMap<Key, Job>,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(db: &'a Connection) -> Self {
        Self { db, unwritten: BTreeMap::new() }
    }

    pub(super) fn start(&mut self, key: Key, job: Job) {
        self.unwritten.insert(key, job);
    }

    /// Notes why a job is not running yet, or that it now is.
    pub(super) fn wait(&mut self, reading: i64, id: Id, reason: Option<&str>, ts: i64) -> Result<()> {
        self.write()?;
        self.db.run(
            "UPDATE jobs SET since = iif((waiting IS NULL) = (?3 IS NULL), since, ?4), waiting = ?3
             WHERE reading = ?1 AND status IS NULL AND attempt_id = ?2",
            params![reading, id.to_string(), reason, ts],
        )
    }

    /// Forgets an open job, and says when it started.
    pub(super) fn take(&mut self, key: &Key) -> Result<Option<i64>> {
        match self.unwritten.remove(key) {
            Some(job) => Ok(Some(job.ts)),
            None => self.db.first(
                "DELETE FROM jobs WHERE reading = ? AND status IS NULL AND kind = ? AND role = ? AND task = ?
                 AND attempt = ? RETURNING started",
                params![key.reading, key.kind, key.role, key.task, key.attempt],
                |row| row.get(0),
            ),
        }
    }

    /// Records the end of a job that is not a task's attempt.
    pub(super) fn end(&mut self, key: &Key, job: &Job, end: &End) -> Result<()> {
        let started = self.take(key)?.unwrap_or_else(|| start_of(job.ts, end.secs));
        self.insert(key, job, started, Some(end))
    }

    /// No result will come for what this reading still has open.
    pub(super) fn abandon(&mut self, reading: i64) -> Result<()> {
        self.write()?;
        self.db.run("UPDATE jobs SET status = ? WHERE reading = ? AND status IS NULL", params![State::Lost, reading])
    }

    pub(super) fn write(&mut self) -> Result<()> {
        std::mem::take(&mut self.unwritten).iter().try_for_each(|(key, job)| self.insert(key, job, job.ts, None))
    }

    fn insert(&self, key: &Key, job: &Job, started: i64, end: Option<&End>) -> Result<()> {
        self.db.run(
            "INSERT INTO jobs (candidate, reading, kind, role, task, attempt, attempt_id, digest, engine, started, since,
                               status, metric, note, secs, ts, event_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10, ?11, ?12, ?13, ?14, ?15, ?16)",
            params![
                job.candidate,
                key.reading,
                key.kind,
                key.role,
                key.task,
                key.attempt,
                job.id.map(|id| id.to_string()),
                job.digest.map(|digest| digest.to_string()),
                job.engine.map(|engine| engine.to_string()),
                started,
                end.map(|end| end.state),
                end.and_then(|end| end.metric),
                end.map_or("", |end| end.note),
                end.map_or(0.0, |end| end.secs),
                end.map(|_| job.ts),
                end.map(|end| end.event_at),
            ],
        )
    }
}

/// When a job must have started, for one whose start is not in the log.
pub(super) fn start_of(ended: i64, secs: f64) -> i64 {
    ended.saturating_sub((secs * 1000.0) as i64)
}
