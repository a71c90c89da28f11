//! Runs, their totals and their scores.

use rusqlite::{Result, Row, params};

use super::View;
use crate::index::{Sql, read_totals};
use crate::model::{Count, Run, RunDetail, Runs, Score, Standing, Waiting};

const RUNS: &str = "SELECT *, (SELECT count(*) FROM tasks WHERE run = runs.name) AS tasks FROM runs";

impl View<'_> {
    pub(crate) fn runs(&self) -> Result<Runs> {
        let runs = self.db.all(&format!("{RUNS} ORDER BY last_at DESC"), [], |row| self.read_run(row))?;
        Ok(Runs { state_dir: self.state.root().display().to_string(), behind: self.progress.is_behind(), runs })
    }

    pub(crate) fn run(&self, name: &str) -> Result<Option<RunDetail>> {
        let Some(run) = self.db.first(&format!("{RUNS} WHERE name = ?"), [name], |row| self.read_run(row))? else {
            return Ok(None);
        };
        let counts = self.db.all(
            "SELECT standing, count(*) FROM candidates WHERE run = ? AND standing != ? GROUP BY standing",
            params![name, Standing::Measuring],
            |row| Ok(Count { standing: row.get(0)?, candidates: row.get(1)? }),
        )?;
        let active = self.active_jobs(name)?;
        let sql = "SELECT name, engine FROM candidates WHERE run = ? AND standing = ? ORDER BY rank";
        let open = self.db.all(sql, params![name, Standing::Measuring], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let is_queued = |(name, engine): (String, _)| {
            (active.iter().all(|job| job.candidate != name) && self.lives(engine)).then_some(name)
        };
        let queued = open.into_iter().filter_map(is_queued).collect();
        Ok(Some(RunDetail { run, counts, active, queued }))
    }

    pub(crate) fn scores(&self, run: &str) -> Result<Vec<Score>> {
        self.db.all(
            "SELECT name, standing, score, noise FROM candidates WHERE run = ? AND standing != ? ORDER BY rank",
            params![run, Standing::Measuring],
            |row| Ok(Score { candidate: row.get(0)?, standing: row.get(1)?, score: row.get(2)?, noise: row.get(3)? }),
        )
    }

    fn read_run(&self, row: &Row) -> Result<Run> {
        let outcome: Option<String> = row.get("outcome")?;
        let live = outcome.is_none() && self.lives(row.get("engine")?);
        let totals = read_totals(row.get("totals")?);
        let waiting = totals.waiting.filter(|_| live);
        Ok(Run {
            name: row.get("name")?,
            live,
            revision: format!("{}-{}", self.progress.mark.epoch, row.get::<_, i64>("revision")?),
            goal: row.get("goal")?,
            backend: row.get("backend")?,
            branch: row.get("branch")?,
            direction: row.get("direction")?,
            objective: row.get("objective")?,
            score_task: row.get("score_task")?,
            iterations: row.get("iterations")?,
            started: row.get("started")?,
            updated: row.get("updated")?,
            outcome,
            reason: row.get("reason")?,
            candidates: row.get("candidates")?,
            tasks: row.get("tasks")?,
            baseline: totals.baseline,
            best: totals.best,
            best_candidate: totals.incumbent.map(|(iter, _)| iter.to_string()),
            cost_usd: Some(totals.agent.reported_usd).filter(|&usd| usd > 0.0),
            estimated_usd: totals.agent.estimated_usd,
            waiting: waiting.map(|it| Waiting { until: it.until.as_millisecond(), reason: it.reason }),
            tokens: totals.agent.tokens.map(|tokens| tokens as f64),
            agent_secs: totals.agent.secs,
            spent_secs: row.get("spent_secs")?,
            cached_secs: row.get("cached_secs")?,
            avoided_secs: row.get("avoided_secs")?,
        })
    }
}
