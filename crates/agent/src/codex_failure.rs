//! Why a turn of Codex failed. It gives no code, so this goes by the words of its message.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::program::is_temporary;

/// In lower case, parts of its messages for limits and outages.
const PASSING: [&str; 9] = [
    "usage limit",
    "rate limit",
    "high demand",
    "at capacity",
    "stream disconnected",
    "connection failed",
    "error sending request",
    "error while reading the server response",
    "request timed out",
];

/// Whether the same turn may succeed later.
pub(crate) fn will_pass(message: &str) -> bool {
    let message = message.to_lowercase();
    let after = |words: &str| message.split_once(words)?.1.get(..3)?.parse().ok();
    match after("last status: ").or_else(|| after("unexpected status ")) {
        Some(status) => is_temporary(status),
        None => PASSING.iter().any(|words| message.contains(words)),
    }
}

/// The time to try again, if the message names one. Codex gives it in the local zone, and to the minute.
pub(crate) fn reset(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let message = message.to_lowercase();
    let rest = message.rsplit_once("try again ")?.1.trim_end_matches(['.', ' ']);
    if let Some(span) = rest.strip_prefix("in ") {
        return now.checked_add(span.parse::<Span>().ok()?).ok().map(|then| then.timestamp());
    }
    let mut text = rest.strip_prefix("at ")?.to_owned();
    for ordinal in ["st,", "nd,", "rd,", "th,"] {
        text = text.replace(ordinal, ",");
    }
    let today = || Time::strptime("%I:%M %p", &text).map(|time| now.date().to_datetime(time));
    let civil = DateTime::strptime("%b %d, %Y %I:%M %p", &text).or_else(|_| today()).ok()?;
    let end_of_that_minute = civil.checked_add(Span::new().minutes(1)).ok()?;
    end_of_that_minute.to_zoned_datetime(now.time_zone().clone()).ok().map(|then| then.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_and_outages_pass_and_mistakes_do_not() {
        for message in [
            "You've hit your usage limit. Try again later.",
            "exceeded retry limit, last status: 429 Too Many Requests",
            "unexpected status 503 Service Unavailable",
            "stream disconnected before completion: error sending request",
        ] {
            assert!(will_pass(message), "{message}");
        }
        for message in ["unexpected status 401 Unauthorized: rate limit your guesses", "Quota exceeded.", ""] {
            assert!(!will_pass(message), "{message}");
        }
    }

    #[test]
    fn a_reset_is_read_in_each_form() {
        let now: ZonedDateTime = "2027-01-04T10:00+02:00[+02:00]".parse().unwrap();
        let at = |words: &str| reset(&format!("You've hit your usage limit. {words}."), &now).map(|it| it.to_string());
        assert_eq!(at("Try again at 3:45 PM").unwrap(), "2027-01-04T13:46:00Z");
        assert_eq!(at("Upgrade, or try again at Jan 5th, 2027 9:05 AM").unwrap(), "2027-01-05T07:06:00Z");
        assert_eq!(at("Try again in 1 day 2 hours 3 minutes").unwrap(), "2027-01-05T10:03:00Z");
        assert_eq!(at("Try again later"), None);
    }
}
