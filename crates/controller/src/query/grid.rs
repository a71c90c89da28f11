//! Candidates by tasks, a window at a time, so that an answer's cost does not grow with the run.

use std::collections::HashMap;

use crucible_types::excerpt;
use rusqlite::{Result, Row, params};
use serde::Deserialize;

use super::View;
use crate::index::Sql;
use crate::model::{Candidate, Cell, Column, Grid, GridRow, Job, Kind, Role, Standing, State};

const MOST_ROWS: u32 = 200;
const MOST_COLUMNS: u32 = 200;
const NOTE_CHARS: usize = 300;
const FOUND: &str = "tasks WHERE run = ? AND instr(lower(name), lower(?))";

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Window {
    standing: Option<Standing>,
    /// Keeps the tasks whose names hold this text.
    find: String,
    row: u32,
    rows: u32,
    column: u32,
    columns: u32,
}

impl Default for Window {
    fn default() -> Self {
        Self { standing: None, find: String::new(), row: 0, rows: 50, column: 0, columns: 50 }
    }
}

/// A candidate as it stands now.
pub(super) struct Current {
    pub(super) id: i64,
    pub(super) candidate: Candidate,
    /// The attempts without a result, by task. They cover whatever result came before them.
    unfinished: HashMap<String, Job>,
}

impl View<'_> {
    pub(crate) fn grid(&self, run: &str, window: &Window) -> Result<Grid> {
        let Window { standing, ref find, row, rows, column, columns } = *window;
        let columns = self.db.all(
            &format!("SELECT id, name, required FROM {FOUND} ORDER BY position LIMIT ? OFFSET ?"),
            params![run, find, columns.min(MOST_COLUMNS), column],
            |row| Ok((row.get(0)?, Column { task: row.get(1)?, required: row.get(2)? })),
        )?;
        // Two texts, so that each has its index.
        let chosen = if standing.is_some() { "run = ?1 AND standing = ?2" } else { "run = ?1 AND ?2 IS NULL" };
        let candidates = self.db.all(
            &format!("SELECT * FROM candidates WHERE {chosen} ORDER BY rank DESC LIMIT ?3 OFFSET ?4"),
            params![run, standing, rows.min(MOST_ROWS), row],
            |row| self.read_candidate(row),
        )?;
        let count = |sql: &str, params| self.db.query_row(sql, params, |row| row.get(0));
        Ok(Grid {
            total_rows: count(&format!("SELECT count(*) FROM candidates WHERE {chosen}"), params![run, standing])?,
            total_columns: count(&format!("SELECT count(*) FROM {FOUND}"), params![run, find])?,
            row,
            column,
            rows: candidates.into_iter().map(|current| self.grid_row(current, &columns)).collect::<Result<_>>()?,
            columns: columns.into_iter().map(|(_, column)| column).collect(),
        })
    }

    fn grid_row(&self, mut current: Current, columns: &[(i64, Column)]) -> Result<GridRow> {
        let cells = columns.iter().map(|(id, column)| self.cell(&current, *id, &column.task));
        let mut cells = cells.collect::<Result<Vec<_>>>()?;
        for note in cells.iter_mut().flatten().map(|cell| &mut cell.note).chain([&mut current.candidate.note]) {
            *note = excerpt(note, NOTE_CHARS);
        }
        Ok(GridRow { candidate: current.candidate, cells })
    }

    pub(super) fn cell(&self, current: &Current, column: i64, task: &str) -> Result<Option<Cell>> {
        if let Some(Job { state, attempt, since, note, id, .. }) = current.unfinished.get(task).cloned() {
            return Ok(Some(Cell {
                state,
                attempt,
                metric: None,
                secs: 0.0,
                since,
                note,
                cached: false,
                flaky: false,
                id,
            }));
        }
        self.db.first(
            "SELECT status, attempt, metric, secs, note, cached, flaky, attempt_id FROM cells
             WHERE candidate = ? AND task = ?",
            [current.id, column],
            |row| {
                Ok(Cell {
                    state: row.get(0)?,
                    attempt: row.get(1)?,
                    metric: row.get(2)?,
                    secs: row.get(3)?,
                    since: None,
                    note: row.get(4)?,
                    cached: row.get(5)?,
                    flaky: row.get(6)?,
                    id: row.get(7)?,
                })
            },
        )
    }

    /// Reads a whole row of `candidates`.
    pub(super) fn read_candidate(&self, row: &Row) -> Result<Current> {
        let id = row.get("id")?;
        let jobs = self.unfinished_jobs_of(id)?;
        let standing = match row.get("standing")? {
            Standing::Measuring if !self.lives(row.get("engine")?) => Standing::Interrupted,
            Standing::Measuring => phase(&jobs),
            settled => settled,
        };
        let candidate = Candidate {
            name: row.get("name")?,
            digest: row.get("digest")?,
            standing,
            score: row.get("score")?,
            change: row.get("change")?,
            note: row.get("note")?,
            started: row.get("started")?,
            updated: row.get("updated")?,
        };
        let attempts = jobs.into_iter().filter(|job| (job.kind, job.role) == (Kind::Task, Role::Own));
        Ok(Current { id, candidate, unfinished: attempts.map(|job| (job.task.clone(), job)).collect() })
    }
}

/// How far a living engine is with a candidate.
fn phase(jobs: &[Job]) -> Standing {
    match jobs.iter().rfind(|job| job.state != State::Lost) {
        Some(Job { kind: Kind::Turn, .. }) => Standing::Editing,
        Some(Job { role: Role::Rerun, .. }) => Standing::Confirming,
        Some(Job { kind: Kind::Build, .. }) => Standing::Building,
        _ => Standing::Measuring,
    }
}
