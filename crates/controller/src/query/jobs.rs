//! Attempts, builds and turns, and what they left behind.

use std::fs;

use crucible_record::{Event, TaskResult};
use crucible_types::{Digest, Id, Out};
use rusqlite::{Result, Row};

use super::View;
use crate::index::Sql;
use crate::model::{Artifact, Job, Output, State};

/// `task_results` and `jobs` in one shape.
const RESULTS: &str = "SELECT c.name, 'task', role, attempt_id, j.digest, task, attempt, status, metric, j.note,
    j.started, ts, secs, NULL, NULL, NULL FROM task_results j JOIN candidates c ON c.id = candidate";
const JOBS: &str = "SELECT c.name, kind, role, attempt_id, j.digest, task, attempt, status, metric, j.note,
    j.started, ts, secs, since, waiting, j.engine FROM jobs j CROSS JOIN candidates c ON c.id = candidate";

impl View<'_> {
    /// Everything that ran for a candidate, in the order that it started.
    pub(super) fn jobs_of(&self, candidate: i64) -> Result<Vec<Job>> {
        let sql = format!("{JOBS} WHERE candidate = ?1 UNION ALL {RESULTS} WHERE candidate = ?1 AND attempt > 0");
        let mut jobs = self.db.all(&sql, [candidate], |row| self.read_job(row))?;
        jobs.sort_by_key(|job| (job.started, job.attempt));
        Ok(jobs)
    }

    /// The jobs without a result that belong to the candidate's latest reading, or that are still at work.
    pub(super) fn unfinished_jobs_of(&self, candidate: i64) -> Result<Vec<Job>> {
        let sql = format!(
            "{JOBS} WHERE candidate = ? AND status IS NULL AND (j.reading = c.reading OR j.engine = c.engine)
             ORDER BY j.id"
        );
        self.db.all(&sql, [candidate], |row| self.read_job(row))
    }

    pub(super) fn active_jobs(&self, run: &str) -> Result<Vec<Job>> {
        let sql = format!("{JOBS} WHERE status IS NULL AND c.run = ?");
        let mut jobs = self.db.all(&sql, [run], |row| self.read_job(row))?;
        jobs.retain(|job| job.state != State::Lost);
        jobs.sort_by_key(|job| job.started);
        Ok(jobs)
    }

    fn read_job(&self, row: &Row) -> Result<Job> {
        let (state, since, note) = match (row.get(7)?, row.get(14)?) {
            (Some(state), _) => (state, None, row.get(9)?),
            _ if !self.lives(row.get(15)?) => (State::Lost, None, String::new()),
            (None, Some(reason)) => (State::Waiting, row.get(13)?, reason),
            (None, None) => (State::Running, row.get(13)?, String::new()),
        };
        Ok(Job {
            candidate: row.get(0)?,
            kind: row.get(1)?,
            role: row.get(2)?,
            id: row.get(3)?,
            digest: row.get(4)?,
            task: row.get(5)?,
            attempt: row.get(6)?,
            state,
            metric: row.get(8)?,
            note,
            started: row.get(10)?,
            since,
            ended: row.get(11)?,
            secs: row.get(12)?,
        })
    }

    /// The attempt may have run for any candidate, since the cache serves it to every one with that digest.
    pub(crate) fn output(&self, digest: Digest, id: Id) -> Result<Option<Output>> {
        let offset = self.db.first(
            "SELECT event_at FROM measured m JOIN task_results USING (candidate) WHERE m.digest = ?1 AND attempt_id = ?2
             UNION ALL
             SELECT event_at FROM measured m JOIN jobs USING (candidate) WHERE m.digest = ?1 AND attempt_id = ?2
             ORDER BY event_at DESC LIMIT 1",
            [digest.to_string(), id.to_string()],
            |row| row.get(0),
        )?;
        // A task with `inputs`, or with part of the reference, may have run on another digest.
        let sql = "SELECT event_at FROM task_results WHERE attempt_id = ? ORDER BY id DESC LIMIT 1";
        let offset =
            offset.map_or_else(|| self.db.first(sql, [id.to_string()], |row| row.get(0)), |at| Ok(Some(at)))?;
        Ok(match self.event_at(offset.flatten()) {
            Some(Event::TaskResult(result) | Event::CommandResult(result)) => Some(self.read_output(id, result)),
            _ => None,
        })
    }

    fn read_output(&self, id: Id, result: TaskResult) -> Output {
        let TaskResult { measured, trace_ext, trace_id, span_id, .. } = result;
        let mut output = Output { end: None, text: None, absent: None, artifact: None, trace_id, span_id };
        let Some(measured) = measured else { return output };
        output.end = Some(measured.end.to_string());
        let artifact = |extension: &str| {
            let bytes = fs::metadata(self.state.artifact(id)).ok().map(|file| file.len());
            Some(Artifact { extension: extension.to_owned(), bytes })
        };
        match measured.out {
            Some(Out::Text(text)) => output.text = Some(text),
            Some(Out::Trace(_)) => output.artifact = artifact(trace_ext.as_deref().unwrap_or("trace")),
            None => output.artifact = artifact("json"),
            Some(Out::Missing) => output.absent = Some("was not written".into()),
            Some(Out::Empty) => output.absent = Some("is empty".into()),
            Some(Out::NotAFile) => output.absent = Some("is not a regular file".into()),
            Some(Out::NotText) => output.absent = Some("is not text".into()),
            Some(Out::TooLarge(bytes)) => output.absent = Some(format!("is too large, at {bytes} bytes")),
        }
        output
    }
}
