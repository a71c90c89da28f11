//! Two digests compared on request.

use crucible_noise::{Comparison, Pair};
use crucible_record::CaseChange;
use crucible_types::{Digest, Id, Validity, Verdict};
use crucible_walk::Scope;

use crate::duel::{Duel, DuelEnd, Pairs};
use crate::readings::{Answer, Pending, Readings};
use crate::{Action, Request, Scoring};

/// What was found about B.
#[derive(Debug)]
pub enum Versus {
    Compared {
        comparison: Comparison,
        pairs: Vec<Pair>,
        cases: Vec<CaseChange>,
    },
    /// B is valid and A is not. This is A's verdict.
    OnlyB(Box<Verdict>),
    /// B is not valid, or a reading was inconclusive.
    Unscored(Box<Verdict>),
    /// Reruns failed, and the verdict says whose.
    Failing(Box<Verdict>),
    /// Both are valid, and one has no score.
    NoScore,
}

/// `baseline` tasks are graded against A.
pub struct Compare<'a> {
    scoring: &'a Scoring,
    a: Request,
    b: Request,
    /// Tells this command's first readings from those of any other.
    nonce: Id,
    readings: Readings,
}

impl<'a> Compare<'a> {
    /// The reruns' ids follow from `seed`, so a comparison that was cut short is taken up again under the same one.
    pub fn new(scoring: &'a Scoring, a: Digest, b: Digest, seed: Id, nonce: Id) -> Self {
        let side = |name, own, rival| Request {
            rival: Some(rival),
            ..Request::measure(Id::derived(&(seed, name)), own, Some(a))
        };
        let (a, b) = (side("a", a, b), side("b", b, a));
        Self { scoring, a, b, nonce, readings: Readings::default() }
    }

    /// Calls `read` for each reading that it needs, one at a time.
    pub fn run<E>(mut self, mut read: impl FnMut(&Request) -> Result<Verdict, E>) -> Result<Versus, E> {
        loop {
            if let Ok(versus) = self.decide() {
                return Ok(versus);
            }
            while let Some(Action::Read(request)) = self.readings.outbox.pop_front() {
                self.readings.hear_verdict(self.scoring, request.id, read(&request)?, false);
            }
        }
    }

    fn decide(&mut self) -> Result<Versus, Pending> {
        let Self { scoring, a, b, nonce, readings } = self;
        let anew = |side: &Request, label: &str, scope| Request {
            id: Id::derived(&(*nonce, side.id, label)),
            scope,
            ..side.clone()
        };
        let unscored = |answer: &Answer| Versus::Unscored(Box::new(answer.verdict.clone()));
        let mut of_b = readings.verdict(&anew(b, "first", Scope::Missing))?;
        // The cache may hold a hiccup of A where B needs its value.
        if of_b.verdict.is_inconclusive()
            && scoring.has_base
            && readings.verdict(&a.again(*nonce, Scope::BaseValues))?.verdict.is_valid()
        {
            of_b = readings.verdict(&anew(b, "second", Scope::Missing))?;
        }
        if !of_b.verdict.is_valid() {
            return Ok(unscored(&of_b));
        }
        let mut of_a = readings.verdict(&anew(a, "first", Scope::Missing))?;
        if of_a.verdict.validity == Validity::Invalid {
            of_a = readings.verdict(&anew(a, "second", Scope::NotPassed))?;
        }
        let (old, new) = match (of_a.verdict.validity, &of_a.sample, &of_b.sample) {
            (Validity::Inconclusive, ..) => return Ok(unscored(&of_a)),
            _ if of_a.verdict.substrate != of_b.verdict.substrate => return Ok(moved(&of_b)),
            (Validity::Invalid, ..) => return Ok(Versus::OnlyB(Box::new(of_a.verdict.clone()))),
            (Validity::Valid, Some(old), Some(new)) => (old, new),
            (Validity::Valid, ..) => return Ok(Versus::NoScore),
        };

        let mut pairs = Pairs::default();
        let end = if a.digest == b.digest || of_b.verdict.tied {
            DuelEnd::Decided(scoring.rule(0.0).believe(new.value, new.value))
        } else if of_a.verdict.exact && of_b.verdict.exact {
            DuelEnd::Decided(scoring.rule(0.0).believe(old.value, new.value))
        } else {
            let duel = Duel { scoring, old: a, new: b, first: &of_b.verdict };
            duel.run(readings, &mut pairs, |rule, pairs| rule.compare((old.value, new.value), pairs))?
        };
        Ok(match end {
            DuelEnd::Decided(comparison) => {
                Versus::Compared { comparison, cases: pairs.cases(scoring, &old.cases, new), pairs: pairs.values }
            }
            DuelEnd::Inconclusive(rerun) => unscored(&rerun),
            DuelEnd::Moved => moved(&of_b),
            // A that keeps failing says nothing about B.
            DuelEnd::OldFailed(rerun) => {
                overruled(&rerun, Validity::Inconclusive, "a rerun of A failed, three times in a row")
            }
            DuelEnd::NewFailed(rerun) => overruled(&rerun, Validity::Invalid, "a rerun of B failed"),
        })
    }
}

fn overruled(answer: &Answer, validity: Validity, what: &str) -> Versus {
    let mut verdict = Box::new(answer.verdict.clone());
    verdict.overrule(validity, format!("{what}: {}", answer.failure()));
    Versus::Failing(verdict)
}

fn moved(of_b: &Answer) -> Versus {
    let mut verdict = Box::new(of_b.verdict.clone());
    verdict.overrule(Validity::Inconclusive, "the substrate changed during the comparison".into());
    Versus::Unscored(verdict)
}
