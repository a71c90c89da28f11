//! What each event does to the tables.
//!
//! Any line may have been lost, so nothing here relies on an earlier one: a run, a candidate or a reading is made by
//! the first event that mentions it. A [`Fold`] lasts for one transaction and remembers nothing that the tables do not,
//! which lets another controller take over after any of them.

mod reading;
mod run;

use std::collections::{HashMap, HashSet};

use crucible_record::{Entry, Event, Totals, task_time};
use crucible_types::{Digest, Id, TaskTime};
use rusqlite::{Connection, Result, params};

use super::cells::Cells;
use super::jobs::Jobs;
use super::sql::Sql;
use crate::model::{Kind, MEASUREMENTS};

pub(super) struct Fold<'a> {
    db: &'a Connection,
    cells: Cells<'a>,
    jobs: Jobs<'a>,
    readings: HashMap<Id, reading::Reading>,
    measured: HashSet<(Digest, i64)>,
    runs: HashMap<String, Activity>,
}

/// Where and when an event happened.
#[derive(Clone, Copy)]
struct At<'a> {
    run: &'a str,
    ts: i64,
    offset: i64,
}

/// What every event changes in its run, gathered so that it is written once.
#[derive(Default)]
struct Activity {
    ts: i64,
    offset: i64,
    time: TaskTime,
    totals: Totals,
}

pub(crate) fn read_totals(json: Option<String>) -> Totals {
    json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}

impl At<'_> {
    fn in_a_run(&self) -> bool {
        self.run != MEASUREMENTS
    }
}

impl<'a> Fold<'a> {
    pub(super) fn new(db: &'a Connection) -> Self {
        let (cells, jobs) = (Cells::new(db), Jobs::new(db));
        Self { db, cells, jobs, readings: HashMap::new(), measured: HashSet::new(), runs: HashMap::new() }
    }

    pub(super) fn apply(&mut self, offset: u64, entry: Entry) -> Result<()> {
        let run = entry.run.as_deref().unwrap_or(MEASUREMENTS);
        let at = At { run, ts: entry.ts.as_millisecond(), offset: offset as i64 };
        if !self.runs.contains_key(run) {
            let sql = "INSERT OR IGNORE INTO runs (name, started, updated) VALUES (?1, ?2, ?2)";
            self.db.run(sql, params![run, at.ts])?;
            let sql = "SELECT totals FROM runs WHERE name = ?";
            let totals = self.db.first(sql, [run], |row| Ok(read_totals(row.get(0)?)))?.unwrap_or_default();
            self.runs.insert(run.to_owned(), Activity { totals, ..Activity::default() });
        }
        if let Some(activity) = self.runs.get_mut(run) {
            (activity.ts, activity.offset) = (at.ts, at.offset);
            activity.time += task_time(&entry.event);
            activity.totals.apply(&entry.event);
        }
        match entry.event {
            Event::ReadingStarted(event) => self.reading_started(at, &event),
            Event::CacheServed(event) => self.cache_served(at, event),
            Event::BuildStarted(event) => self.build_started(at, &event),
            Event::BuildResult(event) => self.build_ended(at, &event),
            Event::TaskStarted(event) => self.attempt_started(at, Kind::Task, event),
            Event::TaskWaiting(event) => self.attempt_waits(at, &event),
            Event::TaskResult(event) => self.task_ended(at, event),
            Event::CommandStarted(event) => self.attempt_started(at, Kind::Command, event),
            Event::CommandResult(event) => self.command_ended(at, &event),
            Event::Verdict(event) => self.verdict(at, event),
            Event::Comparison(event) => self.compared(at, &event),
            Event::RunStarted(event) => self.run_started(at, &event),
            Event::RunResumed(event) => self.run_resumed(at, &event),
            Event::TurnStarted(event) => self.turn_started(at, &event),
            Event::TurnResult(event) => self.turn_ended(at, &event),
            Event::TrialStarted(event) => self.trial_started(at, &event),
            Event::Substrate(_)
            | Event::TaskVaried(_)
            | Event::Audit(_)
            | Event::RunWaiting(_)
            | Event::Recommitted(_) => Ok(()),
            Event::Row(event) => self.row(at, event.row),
            Event::Shutdown(event) => self.shutdown(at, &event),
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.cells.write()?;
        self.jobs.write()?;
        for (digest, candidate) in &self.measured {
            self.db.run("INSERT OR IGNORE INTO measured VALUES (?, ?)", params![digest.to_string(), candidate])?;
        }
        self.runs.iter().try_for_each(|(run, activity)| {
            let TaskTime { spent, cached, avoided } = activity.time;
            let [spent, cached, avoided] = [spent, cached, avoided].map(|secs| secs.clamp(0.0, f64::MAX));
            let totals = serde_json::to_string(&activity.totals).ok();
            self.db.run(
                "UPDATE runs SET updated = ?, last_at = ?, totals = ?, spent_secs = spent_secs + ?,
                 cached_secs = cached_secs + ?, avoided_secs = avoided_secs + ? WHERE name = ?",
                params![activity.ts, activity.offset, totals, spent, cached, avoided, run],
            )
        })
    }

    /// The candidate that an event is about: an iteration in a run, and a digest outside one.
    fn candidate(&self, at: At, iter: u32, digest: Option<Digest>) -> Result<i64> {
        let name = match digest {
            Some(digest) if !at.in_a_run() => digest.short(),
            _ => iter.to_string(),
        };
        let sql = "SELECT id FROM candidates WHERE run = ? AND name = ?";
        if let Some(known) = self.db.first(sql, [at.run, &name], |row| row.get(0))? {
            return Ok(known);
        }
        self.db.run("UPDATE runs SET candidates = candidates + 1 WHERE name = ?", [at.run])?;
        self.db.run(
            "INSERT INTO candidates (run, name, iter, rank, started, updated, parent, engine)
             SELECT name, ?2, ?3, ?4, ?5, ?5, incumbent, engine FROM runs WHERE name = ?1",
            params![at.run, name, iter, if at.in_a_run() { iter.into() } else { at.offset }, at.ts],
        )?;
        Ok(self.db.last_insert_rowid())
    }
}
