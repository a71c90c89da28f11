//! A required task that sees nothing of the candidate tests the judge. If it fails, no candidate is to blame.

use crucible_types::Status;
use crucible_walk::Scope;

use crate::readings::{Answer, Pending, Readings};
use crate::{Progress, Request, Scoring};

pub(crate) enum SelfCheck {
    /// None has failed.
    Sound,
    /// It passes now, so the reading that it failed must be taken again.
    Mended,
    /// It failed again, or could not run. This says why.
    Broken(String),
}

/// Runs afresh the self-check that failed in `answer`, the verdict of `request`.
pub(crate) fn retry(
    readings: &mut Readings,
    scoring: &Scoring,
    progress: &Progress,
    request: &Request,
    answer: &Answer,
) -> Result<SelfCheck, Pending> {
    let Some(task) = scoring.failed_self_check(&answer.verdict) else { return Ok(SelfCheck::Sound) };
    let again = readings.verdict(&request.again(("self-check", progress.mendings), Scope::Only(task..task + 1)))?;
    Ok(match again.verdict.detail.tasks.get(task) {
        Some(report) if report.status != Status::Pass => SelfCheck::Broken(format!(
            "{} needs nothing of the candidate and does not pass, so the judge or the machine is at fault: {}",
            report.task, report.note
        )),
        _ => SelfCheck::Mended,
    })
}
