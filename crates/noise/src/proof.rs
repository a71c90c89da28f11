//! The two routes by which a gain is proved. Each may be wrong once in 400, so together they are once in 200.

use crate::Repeats;
use crate::evidence::Evidence;
use crate::stats::widest;

/// How often one route may be wrong.
const ERROR: f64 = 1.0 / 400.0;

/// The shares of their wealth that three gamblers stake on each pair. The boldest needs the fewest pairs for a plain
/// gain, and the others survive the losses that come with a small one.
const STAKES: [f64; 3] = [1.0, 0.75, 0.5];

/// With this many runs a side, a lead needs no history.
pub(crate) const RUNS_WITHOUT_HISTORY: usize = 6;
/// Of the 924 ways to split 12 runs into two sixes, one puts the six best on the candidate's side.
const CHANCE_WITHOUT_HISTORY: f64 = 1.0 / 924.0;
/// The rest of the route's error is divided among the looks at 2, 3, 4 and 5 runs a side.
const ERROR_OF_A_LOOK: f64 = (ERROR - CHANCE_WITHOUT_HISTORY) / (RUNS_WITHOUT_HISTORY - 2) as f64;

pub(crate) fn is_proved(evidence: &Evidence, repeats: &Repeats) -> bool {
    let (wins, losses) = evidence.tally();
    wins_the_pairs(wins, losses) || has_a_clear_lead(evidence, repeats)
}

/// Whether so many more pairs could still prove the gain.
pub(crate) fn can_be_proved(evidence: &Evidence, pairs_left: usize) -> bool {
    let (wins, losses) = evidence.tally();
    pairs_left > 0 && (evidence.lead() > 0.0 || wins_the_pairs(wins + pairs_left, losses))
}

/// The route that assumes nothing. Between equals, only the random order of a pair decides who wins it, so a bet on the
/// candidate is fair under any noise and any drift. By Ville's inequality, fair bets multiply their stake by 400 at most
/// once in 400, however often one looks.
pub(crate) fn wins_the_pairs(wins: usize, losses: usize) -> bool {
    let wealth = |stake: f64| {
        let lost = if losses == 0 { 0.0 } else { losses as f64 * (1.0 - stake).ln() };
        (wins as f64 * (1.0 + stake).ln() + lost).exp()
    };
    STAKES.map(wealth).iter().sum::<f64>() / STAKES.len() as f64 >= 1.0 / ERROR
}

/// The route that assumes that the noise is like that which has been seen. Every run of the candidate must beat every
/// run of the incumbent, by more than the runs of either differ.
fn has_a_clear_lead(evidence: &Evidence, repeats: &Repeats) -> bool {
    let (lead, runs) = (evidence.lead(), evidence.new.len());
    let seen = repeats.at_most(evidence.scales().1);
    if runs < 2 || lead <= widest(&evidence.repeats()) || (!seen.is_empty() && evidence.is_noisier_than(&seen)) {
        return false;
    }
    let larger = seen.iter().filter(|&&size| size >= lead).count();
    runs >= RUNS_WITHOUT_HISTORY || chance_of_standing_out(runs, seen.len(), larger) <= ERROR_OF_A_LOOK
}

/// The chance that `count` differences between equals all favour one side, and that no more than `larger` of `seen`
/// earlier ones exceed the least of them. The signs are fair coins, and the sizes are ranked at random:
/// 2^-count × C(larger + count, count) / C(seen + count, count).
pub(crate) fn chance_of_standing_out(count: usize, seen: usize, larger: usize) -> f64 {
    (1..=count).map(|nth| (larger + nth) as f64 / (2 * (seen + nth)) as f64).product()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fair_coin_wins_the_pairs_less_than_once_in_400() {
        // The chance of each number of wins, among the comparisons that have not ended.
        let (mut open, mut proved) = (vec![1.0], 0.0);
        for pairs in 1..=1000 {
            let chance = |wins: usize| open.get(wins).copied().unwrap_or(0.0);
            open = (0..=pairs).map(|wins| (chance(wins) + chance(wins.wrapping_sub(1))) / 2.0).collect();
            for wins in (0..=pairs).filter(|&wins| wins_the_pairs(wins, pairs - wins)) {
                proved += std::mem::take(&mut open[wins]);
            }
        }
        assert!(proved > ERROR / 2.0 && proved < ERROR, "{proved}");
    }

    #[test]
    fn the_manual_gives_what_each_route_needs() {
        let wins = |losses| (0..).find(|&wins| wins_the_pairs(wins, losses)).unwrap();
        assert_eq!([0, 1, 2, 3].map(wins), [10, 15, 18, 20]);
        let seen = |runs| (0..).find(|&seen| chance_of_standing_out(runs, seen, 0) <= ERROR_OF_A_LOOK).unwrap();
        assert_eq!([2, 3, 4, 5].map(seen), [37, 11, 6, 4]);
    }
}
