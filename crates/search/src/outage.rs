//! Waits out a rate limit, a usage limit or an outage of the model's provider.

use crucible_record::{RunOutcome, RunWaiting, Shutdown, TurnResult};
use jiff::{SignedDuration, Timestamp};

/// Without a stated reset, the wait starts at the first and doubles up to the second.
const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(3);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(15);
const LONGEST_OUTAGE: SignedDuration = SignedDuration::from_hours(12);

#[derive(Default)]
pub(crate) struct Outage {
    /// When the provider first refused, and the last wait since then that it did not state.
    since: Option<Timestamp>,
    last_wait: Option<SignedDuration>,
    /// No turn starts before this.
    pub(crate) until: Option<Timestamp>,
}

impl Outage {
    /// Takes a refused turn, and answers with a new wait unless the present one covers it.
    pub(crate) fn refused(&mut self, turn: &TurnResult, now: Timestamp) -> Result<Option<RunWaiting>, Shutdown> {
        let since = *self.since.get_or_insert(now);
        let last_chance = since.saturating_add(LONGEST_OUTAGE).unwrap_or(now);
        let stated = turn.retry_at.filter(|&reset| reset > now);
        if now >= last_chance || stated.is_some_and(|reset| reset > last_chance) {
            let reset = stated.map(|reset| format!(", until {}", reset.strftime("%F %H:%M UTC"))).unwrap_or_default();
            let reason = format!("the model is out of reach for more than 12 hours{reset}: {}", turn.note);
            return Err(Shutdown { outcome: RunOutcome::Inconclusive, reason });
        }
        if self.until.is_some_and(|until| until > stated.unwrap_or(now)) {
            return Ok(None);
        }
        let wait = match stated {
            // Its clock and ours may differ a little.
            Some(reset) => reset.duration_since(now) + SignedDuration::from_secs(1),
            None => *self.last_wait.insert(self.last_wait.map_or(FIRST_WAIT, |last| (last * 2).min(LONGEST_WAIT))),
        };
        let until = now.saturating_add(wait).unwrap_or(now).min(last_chance);
        self.until = Some(until);
        Ok(Some(RunWaiting { until, reason: turn.note.clone() }))
    }

    /// A turn has got through. A wait that is under way still holds, since that turn may have begun before the limit.
    pub(crate) fn answered(&mut self) {
        *self = Self { until: self.until, ..Self::default() };
    }
}
