//! Compares two digests, and records what was found.

use crucible_record::{Compared, Event, Key};
use crucible_search::{Compare, Versus};
use crucible_types::{Digest, Id};

use crate::driver::Driver;
use crate::{Error, Judge, Session};

/// Reads both digests, then compares their scores. `baseline` tasks are graded against A.
pub fn compare(session: &mut Session, judge: &Judge, a: Digest, b: Digest) -> Result<Versus, Error> {
    // Each comparison of the two is seeded by the last that finished: one that was cut short is taken up again.
    let mut last = None;
    for entry in session.log.find(Key::Readings(b)) {
        if let Event::Comparison(compared) = entry?.event
            && compared.a == a
        {
            last = Some(compared.id);
            break;
        }
    }
    compare_under(Id::derived(&(a, b, last)), session, judge, a, b)
}

/// The reruns' ids follow from `seed`.
pub(crate) fn compare_under(
    seed: Id,
    session: &mut Session,
    judge: &Judge,
    a: Digest,
    b: Digest,
) -> Result<Versus, Error> {
    let scoring = judge.scoring()?;
    let mut driver = Driver::new(session, judge);
    let versus = Compare::new(&scoring, a, b, seed, Id::random()).run(|request| driver.read(request))?;
    let unscored =
        Compared { id: seed, a, b, outcome: None, pairs: Vec::new(), change: None, interval: None, cases: Vec::new() };
    match &versus {
        Versus::Compared { comparison, pairs, cases } => session.commit(Event::Comparison(Compared {
            outcome: Some(comparison.outcome.as_str().to_owned()),
            pairs: pairs.clone(),
            change: comparison.estimate.change,
            interval: comparison.estimate.interval,
            cases: cases.clone(),
            ..unscored
        }))?,
        Versus::Failing(_) => session.commit(Event::Comparison(unscored))?,
        Versus::NoScore => return Err(Error::NoScore),
        Versus::Unscored(_) | Versus::OnlyB(_) => {}
    }
    Ok(versus)
}
