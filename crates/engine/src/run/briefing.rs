//! What the agent is told, kept up to date as iterations are decided.

use std::path::PathBuf;

use crucible_agent::{Attempt, Briefing, CaseFigure, DETAILED_ATTEMPTS, Underway};
use crucible_record::Row;
use crucible_search::Progress;
use crucible_trees::Store;

use super::named_run;
use crate::{Error, Session};

pub(super) struct Briefer(Briefing);

impl Briefer {
    pub(super) fn new(session: &Session, progress: &Progress, frozen: &[PathBuf]) -> Result<Self, Error> {
        let earlier = progress.started.from.as_ref().map(|name| named_run(&session.log, name)).transpose()?.flatten();
        let earlier = earlier.iter().flat_map(|run| run.rows().skip(1).map(|row| in_brief(run, row)));
        let mut briefing = Briefing::new(progress.started.direction);
        briefing.objective.clone_from(&progress.started.objective);
        briefing.frozen = frozen.to_vec();
        briefing.earlier_run = earlier.collect();
        let mut briefer = Self(briefing);
        let rows = progress.history();
        let (old, recent) = rows.split_at(rows.len().saturating_sub(DETAILED_ATTEMPTS));
        old.iter().for_each(|row| briefer.push(row, in_brief(progress, row)));
        recent.iter().try_for_each(|row| briefer.add(&session.store, progress, row))?;
        Ok(briefer)
    }

    pub(super) fn add(&mut self, store: &Store, progress: &Progress, row: &Row) -> Result<(), Error> {
        let mut attempt = in_brief(progress, row);
        attempt.tasks.clone_from(&row.detail.tasks);
        let figure = |case: &crucible_record::CaseChange| CaseFigure {
            case: case.case.clone(),
            metric: case.metric,
            change: case.change,
        };
        attempt.cases = row.cases.iter().map(figure).collect();
        if let Some((parent, digest)) = row.parent.zip(progress.turn(row.iter).and_then(|turn| turn.digest)) {
            let changes = store.changes(store.candidate(parent)?.source, store.candidate(digest)?.source)?;
            attempt.changed_files = changes.into_iter().map(|change| change.path).collect();
        }
        self.push(row, attempt);
        Ok(())
    }

    /// The newest row of an iteration stands.
    fn push(&mut self, row: &Row, attempt: Attempt) {
        self.0.history.retain(|earlier| earlier.iter != attempt.iter);
        self.0.history.push(attempt);
        self.0.noise = row.noise.or(self.0.noise);
    }

    /// `turns` are those in flight, with what each has said.
    pub(super) fn briefing(&mut self, progress: &Progress, turns: Vec<Underway>) -> &Briefing {
        let judged = progress.undecided().filter_map(|iter| progress.turn(iter));
        self.0.underway =
            judged.map(|turn| Underway { iter: turn.iter, said: turn.summary.clone() }).chain(turns).collect();
        self.0.baseline = progress.totals.baseline;
        self.0.best = progress.totals.best;
        &self.0
    }
}

fn in_brief(progress: &Progress, row: &Row) -> Attempt {
    Attempt {
        iter: row.iter,
        decision: row.decision.as_str(),
        score: row.score,
        change: row.change,
        note: row.note.clone(),
        summary: progress.turn(row.iter).map(|turn| turn.summary.clone()).unwrap_or_default(),
        ..Attempt::default()
    }
}
