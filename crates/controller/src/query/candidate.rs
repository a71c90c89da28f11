//! Everything about one candidate.

use std::collections::HashMap;

use crucible_record::{Event, RowEnded};
use rusqlite::{Result, Row, params};

use super::View;
use super::grid::Current;
use crate::index::Sql;
use crate::model::{CandidateDetail, GraphTask, Place};

const MOST_PLACES: u32 = 20;

impl View<'_> {
    pub(crate) fn candidate(&self, run: &str, name: &str) -> Result<Option<CandidateDetail>> {
        self.db.first("SELECT * FROM candidates WHERE run = ? AND name = ?", [run, name], |row| self.detail(run, row))
    }

    fn detail(&self, run: &str, row: &Row) -> Result<CandidateDetail> {
        let current = self.read_candidate(row)?;
        let rank: i64 = row.get("rank")?;
        let neighbour = |sql| self.db.first(sql, params![run, rank], |row| row.get(0));
        let mut detail = CandidateDetail {
            older: neighbour("SELECT name FROM candidates WHERE run = ? AND rank < ? ORDER BY rank DESC")?,
            newer: neighbour("SELECT name FROM candidates WHERE run = ? AND rank > ? ORDER BY rank")?,
            parent: row.get("parent")?,
            commit: None,
            interval: None,
            pairs: Vec::new(),
            cases: Vec::new(),
            rebased: false,
            summary: String::new(),
            cost_usd: None,
            isolation: None,
            image: None,
            detail: None,
            tasks: self.graph(run, &current, row.get("outline_at")?)?,
            jobs: self.jobs_of(current.id)?,
            elsewhere: self.db.all(
                "SELECT run, name, standing FROM candidates WHERE digest = ? AND id != ? ORDER BY id DESC LIMIT ?",
                params![current.candidate.digest, current.id, MOST_PLACES],
                |row| Ok(Place { run: row.get(0)?, candidate: row.get(1)?, standing: row.get(2)? }),
            )?,
            candidate: current.candidate,
        };
        if let Some(Event::TurnResult(turn)) = self.event_at(row.get("turn_at")?) {
            (detail.summary, detail.cost_usd) = (turn.summary, turn.cost_usd);
        }
        if let Some(Event::Verdict(reached)) = self.event_at(row.get("verdict_at")?) {
            let own = reached.verdict.detail.own;
            detail.detail = (!own.is_empty()).then(|| serde_json::Value::Object(own).to_string());
            (detail.isolation, detail.image) = (reached.verdict.isolation, reached.verdict.image);
        }
        match self.event_at(row.get("decided_at")?) {
            Some(Event::Row(RowEnded { row })) => {
                detail.commit = row.commit;
                detail.interval = row.interval;
                detail.pairs = row.pairs;
                detail.cases = row.cases.into_iter().map(Into::into).collect();
                detail.rebased = row.rebased;
            }
            Some(Event::Comparison(compared)) => {
                detail.candidate.change = compared.change;
                detail.interval = compared.interval;
                detail.pairs = compared.pairs;
                detail.cases = compared.cases.into_iter().map(Into::into).collect();
            }
            _ => {}
        }
        Ok(detail)
    }

    /// The tasks that the reading declared. Without that line of the log, those that it touched, with no edges.
    fn graph(&self, run: &str, current: &Current, outline_at: Option<i64>) -> Result<Vec<GraphTask>> {
        let sql = "SELECT id, name, job, required FROM tasks WHERE run = ? ORDER BY position";
        let known = self.db.all(sql, [run], |row| {
            let task: String = row.get(1)?;
            let cell = self.cell(current, row.get(0)?, &task)?;
            Ok(GraphTask { task, job: row.get(2)?, required: row.get(3)?, depends_on: Vec::new(), cell })
        })?;
        let Some(Event::ReadingStarted(reading)) = self.event_at(outline_at) else {
            return Ok(known.into_iter().filter(|task| task.cell.is_some()).collect());
        };
        let mut cells: HashMap<_, _> = known.into_iter().map(|task| (task.task, task.cell)).collect();
        let count = reading.tasks.len();
        let declared = reading.tasks.into_iter().map(|outline| GraphTask {
            cell: cells.remove(&outline.task).flatten(),
            task: outline.task,
            job: outline.job,
            required: outline.required,
            depends_on: outline.depends_on.into_iter().filter(|index| *index < count).collect(),
        });
        Ok(declared.collect())
    }
}
