//! The grid's columns and cells. A cell that a result sets and its verdict sets again is written once.

use std::collections::{BTreeMap, HashMap};

use crucible_record::TaskOutline;
use crucible_types::{Id, TaskReport};
use rusqlite::{Connection, Result, params};

use super::sql::Sql;

pub(super) struct Cells<'a> {
    db: &'a Connection,
    /// By run, then by task.
    columns: HashMap<String, HashMap<String, i64>>,
    /// By candidate, then by column.
    unwritten: BTreeMap<i64, BTreeMap<i64, TaskReport>>,
}

impl<'a> Cells<'a> {
    pub(super) fn new(db: &'a Connection) -> Self {
        Self { db, columns: HashMap::new(), unwritten: BTreeMap::new() }
    }

    /// Puts these tasks first, in their order. Tasks that the manifest no longer has stay behind them.
    pub(super) fn declare(&mut self, run: &str, tasks: &[TaskOutline]) -> Result<()> {
        let outline = Id::derived(&tasks).to_string();
        let sql = "UPDATE runs SET outline = ?2 WHERE name = ?1 AND outline IS NOT ?2";
        if tasks.is_empty() || self.db.prepare_cached(sql)?.execute([run, &outline])? == 0 {
            return Ok(());
        }
        self.db.run("UPDATE tasks SET position = position + ? WHERE run = ?", params![tasks.len() as i64, run])?;
        for (position, task) in (0_i64..).zip(tasks) {
            self.db.run(
                "INSERT INTO tasks (run, name, job, required, threshold, position) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT DO UPDATE SET job = ?3, required = ?4, threshold = ?5, position = ?6",
                params![run, task.task, task.job, task.required, task.threshold, position],
            )?;
        }
        Ok(())
    }

    /// The task's column, which is added at the end if no reading declared it.
    pub(super) fn column(&mut self, run: &str, task: &str, job: &str) -> Result<i64> {
        if let Some(column) = self.columns.get(run).and_then(|columns| columns.get(task)) {
            return Ok(*column);
        }
        let known = self.db.first("SELECT id FROM tasks WHERE run = ? AND name = ?", [run, task], |row| row.get(0))?;
        let column = match known {
            Some(column) => column,
            None => {
                self.db.run(
                    "INSERT INTO tasks (run, name, job, position)
                     VALUES (?1, ?2, ?3, (SELECT coalesce(max(position) + 1, 0) FROM tasks WHERE run = ?1))",
                    [run, task, job],
                )?;
                self.db.last_insert_rowid()
            }
        };
        self.columns.entry(run.to_owned()).or_default().insert(task.to_owned(), column);
        Ok(column)
    }

    pub(super) fn set(
        &mut self,
        run: &str,
        candidate: i64,
        reports: impl IntoIterator<Item = TaskReport>,
    ) -> Result<()> {
        for report in reports {
            let column = self.column(run, &report.task, &report.job)?;
            self.unwritten.entry(candidate).or_default().insert(column, report);
        }
        Ok(())
    }

    pub(super) fn clear(&mut self, candidate: i64) -> Result<()> {
        self.unwritten.remove(&candidate);
        self.db.run("DELETE FROM cells WHERE candidate = ?", [candidate])
    }

    pub(super) fn write(&mut self) -> Result<()> {
        let mut insert =
            self.db.prepare_cached("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for (candidate, cells) in std::mem::take(&mut self.unwritten) {
            for (column, TaskReport { status, attempt, metric, secs, note, cached, flaky, id, .. }) in cells {
                let (status, id) = (status.as_str(), id.map(|id| id.to_string()));
                insert.execute(params![candidate, column, status, attempt, metric, secs, note, cached, flaky, id])?;
            }
        }
        Ok(())
    }
}
