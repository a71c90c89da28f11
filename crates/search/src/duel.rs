//! Reruns the scores of two digests in pairs, until the evidence decides between them.

use std::rc::Rc;

use crucible_noise::{Comparison, Estimate, Pair, Repeats, Rule, median};
use crucible_record::CaseChange;
use crucible_types::{Id, Verdict};
use crucible_walk::{Rerun, Scope};

use crate::readings::{Answer, Pending, Readings};
use crate::scoring::Sample;
use crate::{Request, Scoring};

/// After so many failures in a row, the side that a candidate is held against counts as broken.
pub(crate) const MOST_FAILURES: usize = 3;

pub(crate) struct Duel<'a> {
    pub(crate) scoring: &'a Scoring,
    /// The reruns' ids follow from those of these readings.
    pub(crate) old: &'a Request,
    pub(crate) new: &'a Request,
    /// The new side's first verdict.
    pub(crate) first: &'a Verdict,
}

pub(crate) enum DuelEnd {
    Decided(Comparison),
    NewFailed(Rc<Answer>),
    /// Several times in a row.
    OldFailed(Rc<Answer>),
    Inconclusive(Rc<Answer>),
    /// A rerun was measured on another substrate than the first reading.
    Moved,
}

/// The whole pairs of a duel.
#[derive(Clone, Default)]
pub(crate) struct Pairs {
    pub(crate) values: Vec<Pair>,
    answers: Vec<[Rc<Answer>; 2]>,
    secs: f64,
}

impl Duel<'_> {
    /// Adds to `pairs` until `assess` decides. A pair in which the old side fails is void.
    pub(crate) fn run(
        &self,
        readings: &mut Readings,
        pairs: &mut Pairs,
        assess: impl Fn(Rule, &[Pair]) -> Option<Comparison>,
    ) -> Result<DuelEnd, Pending> {
        let (mut number, mut failures) = (0_u32, 0);
        'pairs: loop {
            number += 1;
            let pair = Id::derived(&(self.new.id, number));
            let first_side = (pair.0 & 1) as usize;
            let id = |side: usize| Id(pair.0 ^ (2 << side));
            let rule = self.scoring.rule(pairs.secs / pairs.values.len().max(1) as f64);
            if !readings.was_asked(id(first_side))
                && let Some(found) = assess(rule, &pairs.values)
            {
                return Ok(DuelEnd::Decided(found));
            }
            let mut answers = [None, None];
            for side in [first_side, 1 - first_side] {
                let answer = match readings.ended(id(side)) {
                    Some(answer) => answer.clone(),
                    None => readings.verdict(&Request { id: id(side), pair: Some(pair), ..self.rerun(side) })?,
                };
                if answer.verdict.is_inconclusive() {
                    return Ok(DuelEnd::Inconclusive(answer));
                } else if answer.verdict.substrate != self.first.substrate {
                    return Ok(DuelEnd::Moved);
                } else if answer.sample.is_some() {
                    answers[side] = Some(answer);
                } else if side == 1 {
                    return Ok(DuelEnd::NewFailed(answer));
                } else {
                    // Whoever resumes a run says that the cause is mended, so earlier failures do not count.
                    failures += usize::from(!answer.recalled);
                    if failures == MOST_FAILURES {
                        return Ok(DuelEnd::OldFailed(answer));
                    }
                    continue 'pairs;
                }
            }
            failures = 0;
            if let [Some(old), Some(new)] = answers {
                pairs.push(old, new);
            }
        }
    }

    fn rerun(&self, side: usize) -> Request {
        [self.old, self.new][side].again((), Scope::Rerun(Rerun::against_the_base_of(self.first)))
    }
}

impl Pairs {
    fn push(&mut self, old: Rc<Answer>, new: Rc<Answer>) {
        if let (Some(of_old), Some(of_new)) = (&old.sample, &new.sample) {
            self.values.push((of_old.value, of_new.value));
            self.secs += old.verdict.time.spent + new.verdict.time.spent;
            self.answers.push([old, new]);
        }
    }

    /// The change of each case. `old` is what is known of the old side's cases from before the pairs.
    pub(crate) fn cases(&self, scoring: &Scoring, old: &[f64], first: &Sample) -> Vec<CaseChange> {
        let describe = |(index, (case, &own)): (usize, (&String, &f64))| {
            let metric = |answer: &Rc<Answer>| answer.sample.as_ref()?.cases.get(index).copied();
            let pairs: Vec<Pair> = self.answers.iter().filter_map(|[old, new]| metric(old).zip(metric(new))).collect();
            let earlier = old.get(index).map(|&old| (old, own)).or(pairs.first().copied());
            let estimate =
                earlier.map(|earlier| Estimate::of(earlier, &pairs, &Repeats::default())).unwrap_or_default();
            let metric = if pairs.is_empty() { own } else { median(pairs.iter().map(|pair| pair.1)) };
            CaseChange { case: case.clone(), metric, change: estimate.change, interval: estimate.interval }
        };
        scoring.cases.iter().zip(&first.cases).enumerate().map(describe).collect()
    }
}
