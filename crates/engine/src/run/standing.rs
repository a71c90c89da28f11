//! What a candidate has to beat, as a fold of the run's rows.

use crucible_noise::{Contest, Rule};
use crucible_record::{Decision, Reread, Row};
use crucible_types::{Digest, Id};

use crate::reading::Scores;

#[derive(Clone)]
pub(super) struct Standing {
    pub(super) digest: Digest,
    pub(super) valid: bool,
    /// `None` while the incumbent has no score.
    pub(super) contest: Option<Contest>,
    /// Where all of this was measured. Scores from two substrates say nothing about each other.
    pub(super) substrate: Option<Id>,
    /// The baseline's score and the best, as a `measure_cmd` is told them for a candidate.
    pub(super) scores: Scores,
    /// The same when the incumbent was a candidate. Told its own score, it might not beat it.
    pub(super) own_scores: Scores,
}

impl Standing {
    /// Takes a finished iteration. There is no standing until the baseline has a verdict.
    pub(super) fn learn(standing: &mut Option<Self>, rule: Rule, row: &Row) {
        let (Some(digest), kept) = (row.digest, row.decision == Decision::Keep) else { return };
        let opened = || row.first_score.map(|first| Contest::new(rule, first));
        let Some(standing) = standing else {
            let (valid, substrate, scores) = (row.valid, row.substrate, (row.score, row.score));
            let first = || Self { digest, valid, contest: opened(), substrate, scores, own_scores: (None, None) };
            *standing = (row.decision == Decision::Baseline).then(first);
            return;
        };
        if let Some(reread) = row.reread {
            standing.move_to(row.substrate, reread, rule);
        }
        match (standing.contest.as_mut().filter(|_| standing.substrate == row.substrate), row.first_score) {
            (Some(contest), Some(first)) => contest.record(first, &row.pairs, kept),
            _ if kept => standing.contest = opened(),
            _ => {}
        }
        if kept {
            (standing.digest, standing.valid, standing.substrate) = (digest, true, row.substrate);
            (standing.own_scores, standing.scores.1) = (standing.scores, row.score);
        }
    }

    /// Starts afresh from the incumbent's reading on another substrate.
    pub(super) fn move_to(&mut self, substrate: Option<Id>, reread: Reread, rule: Rule) {
        (self.substrate, self.valid, self.scores.1) = (substrate, reread.valid, reread.score);
        self.contest = reread.score.map(|score| Contest::new(rule, score));
    }
}
