//! One turn of the agent: what it is told, and what becomes of its edits.

use crucible_agent::{Agent, Attempt, Briefing, DETAILED_ATTEMPTS, Turn, TurnEnd};
use crucible_record::{Row, TurnOutcome, TurnResult, TurnStarted};
use crucible_trees::{Store, TreeId, Workspace};
use crucible_types::joined;

use super::Progress;
use crate::{Candidates, Error, Session};

/// Adds a finished iteration to what the agent is told.
pub(super) fn brief(briefing: &mut Briefing, store: &Store, progress: &Progress, row: &Row) -> Result<(), Error> {
    let mut attempt = Attempt {
        iter: row.iter,
        decision: row.decision.as_str(),
        score: row.score,
        change: row.change,
        note: row.note.clone(),
        summary: progress.turn(row.iter).map(|turn| turn.summary.clone()).unwrap_or_default(),
        ..Attempt::default()
    };
    if (progress.next_iter().saturating_sub(row.iter) as usize) <= DETAILED_ATTEMPTS {
        attempt.tasks.clone_from(&row.detail.tasks);
        if let Some((parent, digest)) = row.parent.zip(row.digest) {
            let changes = store.changes(store.candidate(parent)?.source, store.candidate(digest)?.source)?;
            attempt.changed_files = changes.into_iter().map(|change| change.path).collect();
        }
    }
    briefing.history.push(attempt);
    Ok(())
}

pub(super) fn take(
    session: &Session,
    agent: &Agent,
    candidates: &Candidates,
    workspace: &Workspace,
    (started, briefing): (&TurnStarted, &Briefing),
    before: TreeId,
) -> TurnResult {
    let TurnStarted { iter, id, max_cost } = *started;
    let turn = Turn { id, iter, workspace: workspace.path(), briefing, max_cost };
    let observer = &session.observer;
    let report = agent.turn(turn, &session.stop, &|line| observer.activity(line));
    let (outcome, digest, note) = match report.end {
        TurnEnd::Interrupted => (TurnOutcome::Interrupted, None, "interrupted".into()),
        TurnEnd::Mishap(cause) => (TurnOutcome::Interrupted, None, cause),
        TurnEnd::Failed(reason) => (TurnOutcome::Failed, None, format!("the turn failed: {reason}")),
        TurnEnd::Done => {
            match workspace.capture().map_err(Error::from).and_then(|after| candidates.accept(before, after)) {
                Ok(edit) if edit.digest.is_some() => (TurnOutcome::Edited, edit.digest, edit.note),
                Ok(edit) => (TurnOutcome::Empty, None, joined("; ", ["the agent changed nothing", &edit.note])),
                Err(error) => {
                    let outcome = if error.is_inconclusive() { TurnOutcome::Interrupted } else { TurnOutcome::Failed };
                    (outcome, None, format!("the agent's edits could not be stored: {error}"))
                }
            }
        }
    };
    TurnResult {
        iter,
        id,
        outcome,
        digest,
        note,
        summary: report.summary,
        secs: report.secs,
        cost_usd: report.cost_usd,
        input_tokens: report.input_tokens,
        output_tokens: report.output_tokens,
    }
}
