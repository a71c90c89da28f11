//! Reruns the score of two digests in pairs, until the evidence decides between them.

use crucible_manifest::JudgeSettings;
use crucible_noise::{Assessment, Comparison, Outcome, Rule};
use crucible_record::{Compared, Event, Key, Purpose};
use crucible_types::{Digest, Id, TaskTime, Verdict};

use crate::reading::Scores;
use crate::{Error, Judge, Request, Session};

pub(crate) fn rule(judge: &JudgeSettings) -> Result<Rule, Error> {
    let direction = judge.direction.ok_or(Error::NoDirection)?;
    Ok(Rule { direction, max_pairs: judge.confirm_runs, min_gain: judge.min_gain })
}

/// Takes readings whose ids follow from a seed, so that after a crash the same questions find the same answers.
pub(crate) struct Reader<'a> {
    pub(crate) judge: &'a dyn Judge,
    pub(crate) session: &'a mut Session,
    /// Everything but the digest, the purpose and the id.
    pub(crate) request: Request,
    pub(crate) seed: Id,
    /// A digest that is told other scores than the request's.
    pub(crate) incumbent: Option<(Digest, Scores)>,
    /// An earlier engine may have reached some of these verdicts, under the same frozen judge.
    pub(crate) resumed: bool,
    pub(crate) time: TaskTime,
}

/// How a series of pairs ended.
pub(crate) enum Duel {
    Decided(Comparison),
    /// A rerun had no score; this is its verdict.
    Broken(Box<Verdict>),
}

impl Reader<'_> {
    /// `label` tells this reading from the seed's others.
    pub(crate) fn read(&mut self, digest: Digest, purpose: Purpose, label: (&str, usize)) -> Result<Verdict, Error> {
        let id = Id::derived(&(self.seed, digest, label));
        let scores = self.incumbent.filter(|(own, _)| *own == digest).map_or(self.request.scores, |(_, scores)| scores);
        let verdict = match self.earlier(digest, id)? {
            Some(verdict) => verdict,
            None => self
                .judge
                .read(self.session, &Request { digest, purpose, id: Some(id), scores, ..self.request.clone() })?,
        };
        if verdict.inconclusive && self.session.stop.is_raised() {
            return Err(Error::Interrupted);
        }
        self.time += verdict.time;
        Ok(verdict)
    }

    fn earlier(&self, digest: Digest, id: Id) -> Result<Option<Verdict>, Error> {
        for entry in self.session.log.find(Key::Readings(digest)).take_while(|_| self.resumed) {
            if let Event::Verdict(reached) = entry?.event
                && reached.reading == Some(id)
            {
                return Ok(Some(reached.verdict).filter(|verdict| !verdict.inconclusive));
            }
        }
        Ok(None)
    }

    /// Adds pairs of `old`'s and `new`'s scores until `assess` is satisfied.
    pub(crate) fn duel(
        &mut self,
        (old, new): (Digest, Digest),
        pairs: &mut Vec<(f64, f64)>,
        assess: impl Fn(&[(f64, f64)]) -> Assessment,
    ) -> Result<Duel, Error> {
        loop {
            if let Assessment::Decided(comparison) = assess(pairs) {
                return Ok(Duel::Decided(comparison));
            }
            let mut scores = [0.0; 2];
            let first = (Id::derived(&(self.seed, pairs.len())).0 & 1) as usize;
            for side in [first, 1 - first] {
                let verdict = self.read([old, new][side], Purpose::Rerun, ("pair", pairs.len()))?;
                let Some(score) = verdict.score else { return Ok(Duel::Broken(Box::new(verdict))) };
                scores[side] = score;
            }
            pairs.push(scores.into());
        }
    }
}

/// Why a reading has no score.
pub(crate) fn scoreless(verdict: &Verdict) -> &str {
    if verdict.valid { "it is valid, but has no score" } else { &verdict.note }
}

/// What was found about B.
#[derive(Debug)]
pub enum Versus {
    Compared {
        comparison: Comparison,
        pairs: Vec<(f64, f64)>,
    },
    /// B is valid and A is not.
    OnlyB(Box<Verdict>),
    /// B is not valid, or the reading of either was inconclusive.
    Unscored(Box<Verdict>),
}

/// Reads both digests, then compares their scores. `baseline` tasks are graded against A.
pub fn compare(
    session: &mut Session,
    judge: &dyn Judge,
    settings: &JudgeSettings,
    a: Digest,
    b: Digest,
) -> Result<Versus, Error> {
    let rule = rule(settings)?;
    let of_b = judge.read(session, &Request::new(b, Some(a), Purpose::Measure))?;
    if !of_b.valid {
        return Ok(Versus::Unscored(Box::new(of_b)));
    }
    let of_a = judge.read(session, &Request::new(a, Some(a), Purpose::Measure))?;
    match (of_a.score, of_b.score) {
        _ if of_a.inconclusive => Ok(Versus::Unscored(Box::new(of_a))),
        _ if !of_a.valid => Ok(Versus::OnlyB(Box::new(of_a))),
        (Some(_), Some(score)) if a == b => {
            let (outcome, change, interval) = (Outcome::Indistinguishable, Some(0.0), Some((0.0, 0.0)));
            let comparison = Comparison { outcome, score, change, interval, below_min_gain: false };
            Ok(Versus::Compared { comparison, pairs: Vec::new() })
        }
        (Some(_), Some(_)) => rerun_both(session, judge, rule, a, b),
        _ => Err(Error::NoScore),
    }
}

fn rerun_both(session: &mut Session, judge: &dyn Judge, rule: Rule, a: Digest, b: Digest) -> Result<Versus, Error> {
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
    let (seed, request) = (Id::derived(&(a, b, last)), Request::new(b, Some(a), Purpose::Rerun));
    let mut pairs = Vec::new();
    let mut reader =
        Reader { judge, session, request, seed, incumbent: None, resumed: false, time: TaskTime::default() };
    let (outcome, versus) = match reader.duel((a, b), &mut pairs, |pairs| rule.compare(pairs))? {
        Duel::Decided(comparison) => (Some(comparison.outcome), Versus::Compared { comparison, pairs: pairs.clone() }),
        Duel::Broken(verdict) if verdict.inconclusive => return Ok(Versus::Unscored(verdict)),
        Duel::Broken(mut verdict) => {
            // A that fails now and then says nothing about B.
            let (side, of_a) = if verdict.digest == a { ("A", true) } else { ("B", false) };
            verdict.note = format!("a rerun of {side} failed: {}", scoreless(&verdict));
            (verdict.valid, verdict.inconclusive) = (false, of_a);
            (None, Versus::Unscored(verdict))
        }
    };
    let outcome = outcome.map(|outcome| outcome.as_str().to_owned());
    session.commit(Event::Comparison(Compared { id: seed, a, b, outcome, pairs }))?;
    Ok(versus)
}
