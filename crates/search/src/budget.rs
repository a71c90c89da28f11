//! Whether another turn may start, and with how much money.

use crucible_record::{RunOutcome, Shutdown};

use crate::{Options, Progress};

/// So many failed turns or inconclusive readings in a row end a run.
const MOST_STRIKES: u32 = 3;
/// Less than this cannot be handed to a turn.
const LEAST_USD: f64 = 1e-6;
/// While there is money, a turn is allowed at least this many times the usual cost. A smaller share would often be spent
/// without a result.
const LEAST_SHARE_OF_USUAL: f64 = 2.0;

pub(crate) struct NextTurn {
    pub(crate) iter: u32,
    pub(crate) max_cost: Option<f64>,
}

/// `Err` says how the run ends, unless what is in flight changes that.
pub(crate) fn next_turn(progress: &Progress, options: &Options) -> Result<NextTurn, Shutdown> {
    let finished = |reason: String| Shutdown { outcome: RunOutcome::Finished, reason };
    if progress.strikes >= MOST_STRIKES {
        let last = &progress.last_strike;
        let reason = format!("{MOST_STRIKES} failed turns or inconclusive readings in a row; the last: {last}");
        return Err(Shutdown { outcome: RunOutcome::Inconclusive, reason });
    }
    let total = progress.iterations.unwrap_or(u32::MAX);
    let iter = progress.unfinished.first().copied().unwrap_or(progress.numbered().saturating_add(1));
    if iter > total {
        return Err(finished("all iterations are done".into()));
    }
    if let Some(patience) = options.patience
        && progress.since_keep >= patience
    {
        return Err(finished(format!("--patience is up: no keep in the last {} iterations", progress.since_keep)));
    }
    let Some(limit) = progress.max_cost else { return Ok(NextTurn { iter, max_cost: None }) };

    let spend = &progress.totals.agent;
    let (left, usual) = (limit - spend.committed_usd(), spend.usual_usd().unwrap_or(0.0));
    let in_flight = spend.open_turns().len();
    if left < LEAST_USD || (in_flight > 0 && left < usual) {
        let estimates = if spend.estimated_usd > 0.0 { ", with estimates for turns of unknown cost" } else { "" };
        return Err(finished(format!("--max-cost is spent{estimates}")));
    }
    let to_come = progress.unfinished.len().saturating_add(total.saturating_sub(progress.numbered()) as usize);
    let sharers = options.parallel.saturating_sub(in_flight).min(to_come).max(1);
    let share = (left / sharers as f64).max(LEAST_SHARE_OF_USUAL * usual).min(left);
    Ok(NextTurn { iter, max_cost: Some(share) })
}
