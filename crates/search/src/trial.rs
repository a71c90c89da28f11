//! Holds one candidate against one incumbent.
//!
//! Many trials screen their candidates at once. Only one at a time is *finishing*: it alone may pay for the rest of the
//! graph and be kept, so that no keep can make that work stale.

use std::rc::Rc;

use crucible_noise::{Comparison, Outcome, Promise, Repeats};
use crucible_record::TrialStarted;
use crucible_types::{Id, Validity};
use crucible_walk::Scope;

use crate::duel::{Duel, DuelEnd, MOST_FAILURES, Pairs};
use crate::readings::{Answer, Pending, Readings};
use crate::self_check::{self, SelfCheck};
use crate::standing::{Holder, Standing};
use crate::{Progress, Request, Scoring};

/// A trial starts over when the substrate changes under it, so many times at most.
const MOST_MOVES: u32 = 3;

/// Why a trial has no conclusion yet.
pub(crate) enum Wait {
    Reading,
    /// It can go on only as the finishing trial. Its first score shows this relative gain.
    Finishing(f64),
    /// The incumbent keeps failing, with this note.
    IncumbentFails(String),
    /// A self-check keeps failing, with this note.
    JudgeFails(String),
}

impl From<Pending> for Wait {
    fn from(Pending: Pending) -> Self {
        Self::Reading
    }
}

pub(crate) enum Ruling {
    /// Kept if it is better.
    Compared(Comparison),
    /// Kept without a comparison.
    Solved(Option<f64>),
    Unopposed(&'static str),
    /// It has no score, and the incumbent is valid.
    Scoreless,
    Invalid(String),
    Inconclusive(String),
}

/// What a trial has measured.
#[derive(Default)]
pub(crate) struct Findings {
    /// The id of the candidate's own reading.
    pub(crate) reading: Option<Id>,
    pub(crate) first: Option<Rc<Answer>>,
    pub(crate) pairs: Pairs,
    /// The incumbent's verdict, if it was read again.
    pub(crate) reread: Option<Rc<Answer>>,
}

pub(crate) struct Trial<'a> {
    pub(crate) started: TrialStarted,
    pub(crate) incumbent: &'a Holder,
    pub(crate) standing: &'a Standing,
    pub(crate) progress: &'a Progress,
    pub(crate) scoring: &'a Scoring,
}

impl Trial<'_> {
    pub(crate) fn conclude(&self, readings: &mut Readings) -> Result<(Ruling, Findings), Wait> {
        let mut findings = Findings::default();
        for round in 0..MOST_MOVES {
            findings = Findings::default();
            if let Some(ruling) = self.rule(round, readings, &mut findings)? {
                return Ok((ruling, findings));
            }
        }
        Ok((Ruling::Inconclusive("the substrate kept changing while it was measured".into()), findings))
    }

    /// The candidate's reading, and one of the incumbent from which that side's readings follow.
    fn requests(&self, round: u32) -> (Request, Request) {
        let TrialStarted { iter, against, digest, .. } = self.started;
        let id = Id::derived(&(&self.progress.name, iter, against, digest, round));
        let candidate = Request {
            iter,
            scope: Scope::Candidate { loses: self.standing.loses() },
            scores: self.incumbent.scores,
            rival: Some(against),
            vets_build: true,
            ..Request::measure(id, digest, Some(self.progress.started.baseline))
        };
        let incumbent =
            Request { digest: against, rival: Some(digest), scores: self.incumbent.own_scores, ..candidate.clone() };
        (candidate, incumbent)
    }

    fn as_finishing(&self, gain: f64) -> Result<(), Wait> {
        if self.started.finishing { Ok(()) } else { Err(Wait::Finishing(gain)) }
    }

    /// `None` if the candidate has to be read again, as when the substrate has changed since.
    fn rule(&self, round: u32, readings: &mut Readings, findings: &mut Findings) -> Result<Option<Ruling>, Wait> {
        let (own, of_incumbent) = self.requests(round);
        findings.reading = Some(own.id);
        let first = readings.screened(&own)?;
        findings.first = Some(first.clone());
        let latest = readings.ended(own.id).filter(|ended| !ended.verdict.is_valid()).unwrap_or(&first).clone();
        match self_check::retry(readings, self.scoring, self.progress, &own, &latest)? {
            SelfCheck::Sound if latest.verdict.is_valid() => {}
            SelfCheck::Sound => return Ok(failure(&latest, "")),
            SelfCheck::Mended => return Ok(None),
            SelfCheck::Broken(note) => return Err(Wait::JudgeFails(note)),
        }
        let is_believed = first.verdict.exact || self.scoring.believes_first_scores();

        if first.verdict.solved {
            self.as_finishing(f64::INFINITY)?;
            readings.finished(&own)?;
            let rerun = if is_believed { first.clone() } else { readings.verdict(&own.rerun("solved"))? };
            if rerun.verdict.solved {
                return Ok(Some(Ruling::Solved(rerun.sample.as_ref().map(|sample| sample.value))));
            } else if !rerun.verdict.is_valid() {
                return Ok(failure(&rerun, "the rerun that was to confirm `solved` failed: "));
            }
        }

        let (mut incumbent, mut repeats) = (self.incumbent, &self.standing.repeats);
        let (renewed, no_repeats);
        if !incumbent.valid || incumbent.substrate != first.verdict.substrate {
            self.as_finishing(0.0)?;
            // A failure of the incumbent counts only if it comes after the candidate has passed.
            if !incumbent.valid {
                readings.finished(&own)?;
            }
            let reread = self.reread(readings, &of_incumbent)?;
            if reread.verdict.is_inconclusive() {
                return Ok(failure(&reread, "the incumbent could not be read again: "));
            } else if reread.verdict.substrate != first.verdict.substrate {
                return Ok(None);
            } else if reread.verdict.is_valid() {
                let mut holder = incumbent.clone();
                holder.reread(reread.verdict.substrate, reread.sample.as_ref().map(|it| it.value), None);
                (renewed, no_repeats) = (holder, Repeats::default());
                (incumbent, repeats) = (&renewed, &no_repeats);
            }
            findings.reread = Some(reread);
        }

        let ruling = match (&incumbent.runs, &first.sample) {
            _ if !incumbent.valid => Ruling::Unopposed("valid, and the incumbent is not"),
            (_, None) => return Ok(Some(Ruling::Scoreless)),
            (None, Some(_)) => Ruling::Unopposed("the first candidate with a score"),
            (Some(runs), Some(sample)) => {
                let value = sample.value;
                let (rule, score) = (self.scoring.rule(0.0), runs.score());
                let gain = self.scoring.direction.gain(score, value) / score.abs().max(f64::MIN_POSITIVE);
                let end = if first.verdict.tied {
                    DuelEnd::Decided(rule.believe(score, score))
                } else if is_believed {
                    DuelEnd::Decided(rule.believe(score, value))
                } else {
                    let promise = rule.promise(repeats, runs, value);
                    // A clear gain will be paired as the tree that is kept, and the first pairs teach every trial.
                    if promise == Promise::Clear || repeats.is_empty() {
                        self.as_finishing(gain)?;
                    }
                    // Its pairs will hardly refute it, so the rest of the graph need not wait for them.
                    if promise == Promise::Clear {
                        _ = readings.finished(&own);
                    }
                    let duel = Duel { scoring: self.scoring, old: &of_incumbent, new: &own, first: &first.verdict };
                    duel.run(readings, &mut findings.pairs, |rule, pairs| rule.challenge(repeats, runs, value, pairs))?
                };
                match end {
                    DuelEnd::Decided(found) if found.outcome == Outcome::Better => {
                        self.as_finishing(gain)?;
                        Ruling::Compared(found)
                    }
                    DuelEnd::Decided(found) => return Ok(Some(Ruling::Compared(found))),
                    DuelEnd::NewFailed(rerun) => {
                        return Ok(Some(Ruling::Invalid(format!("a rerun failed: {}", rerun.failure()))));
                    }
                    DuelEnd::Inconclusive(rerun) => return Ok(failure(&rerun, "a rerun failed: ")),
                    DuelEnd::OldFailed(rerun) => {
                        // By the time that it finishes, another incumbent may have taken this one's place.
                        self.as_finishing(gain)?;
                        return Err(Wait::IncumbentFails(rerun.failure().to_owned()));
                    }
                    DuelEnd::Moved => return Ok(None),
                }
            }
        };

        self.as_finishing(0.0)?;
        readings.finished(&own)?;
        if first.verdict.exact {
            // This runs no task. With no pairs, nothing else would show that the toolchain changed during the reading.
            let now = readings.verdict(&own.rerun("substrate"))?;
            if now.verdict.substrate.is_some_and(|substrate| Some(substrate) != first.verdict.substrate) {
                return Ok(None);
            }
        } else if matches!(ruling, Ruling::Unopposed(_)) && !is_believed {
            let rerun = readings.verdict(&own.rerun("unopposed"))?;
            return Ok(failure(&rerun, "a rerun failed: ").or(Some(ruling)));
        }
        Ok(Some(ruling))
    }

    /// Runs whatever of the incumbent has not passed. One that has been valid is given several chances, and is never
    /// found invalid: that would let any score replace it.
    fn reread(&self, readings: &mut Readings, incumbent: &Request) -> Result<Rc<Answer>, Wait> {
        let (mut number, mut failures) = (0_u32, 0);
        loop {
            number += 1;
            let answer = readings.verdict(&incumbent.again(("reread", number), Scope::NotPassed))?;
            let has_lost_its_score = answer.sample.is_none() && self.incumbent.runs.is_some();
            let is_sound = answer.verdict.is_valid() && !has_lost_its_score;
            if is_sound || answer.verdict.is_inconclusive() || !self.incumbent.valid {
                return Ok(answer);
            }
            failures += usize::from(!answer.recalled);
            if failures == MOST_FAILURES {
                return Err(Wait::IncumbentFails(answer.failure().to_owned()));
            }
        }
    }
}

/// The ruling that follows if a reading is not valid.
fn failure(answer: &Answer, prefix: &str) -> Option<Ruling> {
    let note = format!("{prefix}{}", answer.verdict.note);
    match answer.verdict.validity {
        Validity::Valid => None,
        Validity::Invalid => Some(Ruling::Invalid(note)),
        Validity::Inconclusive => Some(Ruling::Inconclusive(note)),
    }
}
