//! One task across a run's candidates.

use crucible_types::excerpt;
use rusqlite::{Result, Row, params};

use super::View;
use crate::index::Sql;
use crate::model::{Failure, Sample, TaskDetail};

const CELLS: &str = "FROM candidates c CROSS JOIN cells ON candidate = c.id AND task = ?2 WHERE run = ?1";
const NOTE_CHARS: usize = 500;

impl View<'_> {
    pub(crate) fn task(&self, run: &str, task: &str) -> Result<Option<TaskDetail>> {
        let sql = "SELECT id, job, required, threshold FROM tasks WHERE run = ? AND name = ?";
        self.db.first(sql, [run, task], |row| {
            let column: i64 = row.get(0)?;
            let samples = format!("SELECT name, status, attempt, metric, secs, cached, flaky {CELLS} ORDER BY rank");
            let failures = format!(
                "SELECT name, status, cells.note {CELLS} AND status IN ('fail', 'transport') ORDER BY rank DESC LIMIT 12"
            );
            Ok(TaskDetail {
                task: task.to_owned(),
                job: row.get(1)?,
                required: row.get(2)?,
                threshold: row.get(3)?,
                samples: self.db.all(&samples, params![run, column], read_sample)?,
                failures: self.db.all(&failures, params![run, column], read_failure)?,
            })
        })
    }
}

fn read_sample(row: &Row) -> Result<Sample> {
    Ok(Sample {
        candidate: row.get(0)?,
        state: row.get(1)?,
        attempt: row.get(2)?,
        metric: row.get(3)?,
        secs: row.get(4)?,
        cached: row.get(5)?,
        flaky: row.get(6)?,
    })
}

fn read_failure(row: &Row) -> Result<Failure> {
    Ok(Failure { candidate: row.get(0)?, state: row.get(1)?, note: excerpt(&row.get::<_, String>(2)?, NOTE_CHARS) })
}
