//! How long to keep asking an API server that does not answer. Every request that is repeated here is harmless to repeat.

use std::error::Error as _;
use std::time::{Duration, Instant};

use crucible_broker::Fault;

/// An outage this long gives up contact.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// A watch that recovers says nothing, so this long without an error is what ends an outage.
const CALM: Duration = Duration::from_secs(60);
/// A server that is starting refuses everyone until it has read its roles.
const REFUSALS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(500);
const REQUEST: Duration = Duration::from_secs(30);

/// Why a request failed.
#[derive(Debug)]
pub(crate) enum Trouble {
    Unreachable(String),
    /// For who we are.
    Refused(String),
    /// The server understood, and would answer the same again.
    Answered(String),
}

impl From<kube::Error> for Trouble {
    fn from(error: kube::Error) -> Self {
        let (code, text) = match &error {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            kube::Error::Auth(_) => (401, error.to_string()),
            kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)) => {
                (code.as_u16(), format!("pods/exec answered {code}"))
            }
            _ => (0, error.source().map_or_else(|| error.to_string(), causes)),
        };
        match code {
            401 | 403 => Self::Refused(text),
            400 | 404 | 405 | 413 | 422 => Self::Answered(text),
            _ => Self::Unreachable(text),
        }
    }
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(causes(&error))
    }
}

/// An error and its sources on one line. HTTP clients keep the useful words at the end of the chain.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut texts: Vec<_> = std::iter::successors(Some(error), |it| (*it).source()).map(ToString::to_string).collect();
    texts.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    texts.join(": ")
}

#[derive(Default)]
pub(crate) struct Outage {
    /// When the first and the latest error came.
    span: Option<(Instant, Instant)>,
    refusals: u32,
}

impl Outage {
    /// Pauses before the next try, unless it is time to give up.
    pub(crate) async fn endure(&mut self, trouble: Trouble) -> Result<(), Fault> {
        self.record(Instant::now(), trouble)?;
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }

    fn record(&mut self, now: Instant, trouble: Trouble) -> Result<(), Fault> {
        let ongoing = self.span.filter(|&(_, latest)| now - latest < CALM);
        let first = ongoing.map_or(now, |(first, _)| first);
        self.span = Some((first, now));
        let refused = matches!(trouble, Trouble::Refused(_));
        self.refusals = if refused && ongoing.is_some() { self.refusals + 1 } else { 0 };
        match trouble {
            Trouble::Answered(why) => Err(Fault::Transport(why)),
            Trouble::Refused(why) if self.refusals >= REFUSALS => Err(Fault::Rejected(why)),
            Trouble::Refused(why) | Trouble::Unreachable(why) if now - first >= PATIENCE => {
                Err(Fault::Lost(format!("no contact with the cluster for {} s: {why}", PATIENCE.as_secs())))
            }
            Trouble::Refused(_) | Trouble::Unreachable(_) => Ok(()),
        }
    }
}

/// One request, which may not hang.
pub(crate) async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Trouble> {
    let answer = tokio::time::timeout(REQUEST, request).await;
    Ok(answer.map_err(|_| Trouble::Unreachable("the request timed out".into()))??)
}

/// Repeats a short request through an outage.
pub(crate) async fn persist<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> Result<T, Fault> {
    let mut outage = Outage::default();
    loop {
        match ask(request()).await {
            Ok(answer) => return Ok(answer),
            Err(trouble) => outage.endure(trouble).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second of the first error that gives up, and how.
    fn gives_up(seconds: impl Iterator<Item = u64>, trouble: fn(String) -> Trouble) -> Option<(u64, Fault)> {
        let (start, mut outage) = (Instant::now(), Outage::default());
        let mut at = |second| outage.record(start + Duration::from_secs(second), trouble("why".into())).err();
        seconds.into_iter().find_map(|second| Some((second, at(second)?)))
    }

    #[test]
    fn only_one_long_outage_loses_contact() {
        assert!(matches!(gives_up(0..1000, Trouble::Unreachable), Some((300, Fault::Lost(_)))));
        assert_eq!(gives_up((0..200).chain(300..500), Trouble::Unreachable), None);
    }

    #[test]
    fn only_a_lasting_refusal_is_the_configurations_fault() {
        assert!(matches!(gives_up(0..1000, Trouble::Refused), Some((20, Fault::Rejected(_)))));
        assert_eq!(gives_up((0..10).chain(300..315), Trouble::Refused), None);
    }
}
