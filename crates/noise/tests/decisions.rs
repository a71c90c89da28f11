//! The rule on scores that are written out, and on any scores at all.

use crucible_noise::{Assessment, Comparison, Contest, Outcome, Rule};
use crucible_types::Direction;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const HIGHER: Rule = Rule { direction: Direction::Higher, max_pairs: 16, min_gain: 0.0 };

/// Asks for `pair` until there is a decision, which comes back with the pairs that it took.
fn settle(
    mut pair: impl FnMut() -> (f64, f64),
    assess: impl Fn(&[(f64, f64)]) -> Assessment,
) -> (Comparison, Vec<(f64, f64)>) {
    let mut pairs = Vec::new();
    loop {
        match assess(&pairs) {
            Assessment::Decided(found) => return (found, pairs),
            Assessment::NeedPair => pairs.push(pair()),
        }
    }
}

fn judge(contest: &mut Contest, first: f64, pair: impl FnMut() -> (f64, f64)) -> (Comparison, usize) {
    let (found, pairs) = settle(pair, |pairs| contest.assess(first, pairs));
    contest.record(first, &pairs, found.outcome == Outcome::Better);
    (found, pairs.len())
}

/// Whether each candidate of a score that never varies is kept, and at the cost of how many pairs.
fn exact(rule: Rule, baseline: f64, scores: &[f64]) -> Vec<(bool, usize)> {
    let mut contest = Contest::new(rule, baseline);
    let mut one = |score| {
        let best = contest.best();
        let (found, pairs) = judge(&mut contest, score, || (best, score));
        assert_eq!(found.score, score);
        (found.outcome == Outcome::Better, pairs)
    };
    scores.iter().map(|&score| one(score)).collect()
}

#[test]
fn an_exact_score_pays_once_to_show_it() {
    assert_eq!(exact(HIGHER, 1.0, &[2.0, 3.0, 1.0, 4.0]), [(true, 3), (true, 0), (false, 0), (true, 0)]);
    assert_eq!(exact(HIGHER, 1.0, &[5.0, 3.0, 5.0, 8.0]), [(true, 3), (false, 0), (false, 0), (true, 0)]);
    assert_eq!(exact(HIGHER, 0.1, &[0.2, 0.3, 0.4]), [(true, 3), (true, 0), (true, 0)]);
}

/// The pairs that a score which never varies costs in all. Exactly its gains must be kept.
fn exact_cost(scores: impl IntoIterator<Item = f64>) -> usize {
    let scores: Vec<f64> = scores.into_iter().collect();
    let mut best = scores[0];
    let mut total = 0;
    for (&score, (kept, pairs)) in scores[1..].iter().zip(exact(HIGHER, best, &scores[1..])) {
        assert_eq!(kept, score > best, "{score} in {scores:?}");
        best = best.max(score);
        total += pairs;
    }
    total
}

#[test]
fn an_exact_score_costs_the_same_however_many_gains_it_has() {
    let equal: fn(f64) -> f64 = |n| n;
    let shapes = [(equal, 3), (|n| n * n, 3), (f64::exp2, 3), (|n| 100f64.powf(n), 4), (|n| -1.0 / n, 4)];
    for (shape, pairs) in shapes {
        for gains in [10, 100] {
            let climb = || (1..=gains).map(|n| shape(f64::from(n)));
            assert_eq!(exact_cost(climb()), pairs);
            for setbacks in [&[0.0][..], &[0.5], &[0.5, 0.0], &[0.0, 0.5], &[0.0, 0.0], &[0.5, 0.25]] {
                let then_setbacks = |top: f64| [0.0].iter().chain(setbacks).map(move |less| top - less * top.abs());
                let cost = exact_cost(climb().flat_map(|top| then_setbacks(top).collect::<Vec<_>>()));
                assert!(cost <= 7, "{cost} pairs for {gains} gains from {} with {setbacks:?}", shape(1.0));
            }
        }
    }
}

/// An exact score that has climbed from 1 to 4, the last two gains on one reading.
fn climbed() -> Contest {
    let mut contest = Contest::new(HIGHER, 1.0);
    for score in [2.0, 3.0, 4.0] {
        judge(&mut contest, score, || (score - 1.0, score));
    }
    contest
}

#[test]
fn a_wild_reading_of_an_exact_score_is_not_kept() {
    let mut contest = climbed();
    assert_eq!(judge(&mut contest, 99.0, || (4.0, 4.0)).0.outcome, Outcome::Indistinguishable);
    assert_eq!(judge(&mut contest, 5.0, || (4.0, 5.0)).0.outcome, Outcome::Better);
}

#[test]
fn an_incumbent_kept_on_a_lucky_reading_is_found_out_by_its_second_loser() {
    let mut contest = climbed();
    assert_eq!(judge(&mut contest, 9.0, || unreachable!()).0.outcome, Outcome::Better);
    assert_eq!(judge(&mut contest, 5.0, || unreachable!()).0.outcome, Outcome::Worse);
    assert_eq!(judge(&mut contest, 6.0, || (4.0, 6.0)).0.outcome, Outcome::Better);
    assert!(contest.best() == 6.0 && contest.noise() > Some(0.0));
    assert_eq!(contest.assess(8.0, &[]), Assessment::NeedPair);
}

#[test]
fn one_tick_after_ties_may_be_a_timer_that_slipped() {
    let mut contest = Contest::new(HIGHER, 10.0);
    judge(&mut contest, 11.0, || (10.0, 11.0));
    assert_eq!(judge(&mut contest, 11.0, || unreachable!()).1, 0);
    let (found, pairs) = judge(&mut contest, 12.0, || (11.0, 11.0));
    assert_eq!((found.outcome, contest.best()), (Outcome::Indistinguishable, 11.0));
    assert!(pairs > 0 && contest.noise() > Some(0.0));
}

#[test]
fn a_lucky_baseline_hides_no_gain() {
    let mut contest = Contest::new(HIGHER, 500.0);
    let (found, _) = judge(&mut contest, 101.0, || (100.0, 101.0));
    assert_eq!((found.outcome, found.score, found.change), (Outcome::Better, 101.0, Some(0.01)));
}

#[test]
fn a_lucky_first_score_is_neither_evidence_nor_recorded() {
    let mut contest = Contest::new(HIGHER, 100.0);
    assert_eq!(judge(&mut contest, 900.0, || (100.0, 100.0)).0.outcome, Outcome::Indistinguishable);
    let (found, _) = judge(&mut contest, 900.0, || (100.0, 110.0));
    assert_eq!((found.outcome, found.score, contest.best()), (Outcome::Better, 110.0, 110.0));
}

#[test]
fn small_limits_keep_exact_gains_once_luck_is_ruled_out() {
    for (max_pairs, undecided) in [(0, 0), (1, 3), (2, 1), (3, 0)] {
        let found = exact(Rule { max_pairs, ..HIGHER }, 1.0, &[2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        for (index, (kept, _)) in found.into_iter().enumerate() {
            assert_eq!(kept, index >= undecided, "candidate {index} with {max_pairs} pairs");
        }
    }
}

#[test]
fn too_few_pairs_decide_no_comparison() {
    for max_pairs in 0..6 {
        let (found, _) = settle(|| (1.0, 2.0), |pairs| Rule { max_pairs, ..HIGHER }.compare(pairs));
        let expected = if (1..4).contains(&max_pairs) { Outcome::Indistinguishable } else { Outcome::Better };
        assert_eq!(found.outcome, expected, "{max_pairs} pairs");
    }
}

#[test]
fn a_gain_below_the_minimum_is_not_kept() {
    let rule = Rule { min_gain: 0.1, ..HIGHER };
    let kept: Vec<bool> = exact(rule, 1.0, &[1.05, 1.1, 1.2, 1.3]).into_iter().map(|(kept, _)| kept).collect();
    assert_eq!(kept, [false, true, false, true]);
    let (found, _) = settle(|| (1.0, 1.05), |pairs| rule.compare(pairs));
    assert!(found.below_min_gain && found.outcome == Outcome::Indistinguishable);
}

#[test]
fn zero_negative_and_huge_scores_compare() {
    let compare = |old, new| {
        let (found, _) = settle(|| (old, new), |pairs| HIGHER.compare(pairs));
        (found.outcome, found.change)
    };
    assert_eq!(compare(0.0, 1.0), (Outcome::Better, None));
    assert_eq!(compare(0.0, 0.0), (Outcome::Indistinguishable, None));
    assert_eq!(compare(-4.0, -2.0), (Outcome::Better, Some(0.5)));
    assert_eq!(compare(f64::MAX, f64::MIN), (Outcome::Worse, Some(-2.0)));
    assert_eq!(exact(HIGHER, f64::MIN, &[0.0, f64::MAX]), [(true, 3), (true, 0)]);
}

#[test]
fn no_change_and_a_score_of_zero_carry_no_sign() {
    let lower = Rule { direction: Direction::Lower, ..HIGHER };
    let (same, _) = settle(|| (3.0, 3.0), |pairs| lower.compare(pairs));
    let (zero, _) = settle(|| (3.0, 0.0), |pairs| lower.compare(pairs));
    assert_eq!(format!("{:?} {:?} {}", same.change, same.interval, zero.score), "Some(0.0) Some((0.0, 0.0)) 0");
}

#[test]
fn a_time_cannot_fall_by_more_than_all_of_it() {
    let lower = Rule { direction: Direction::Lower, ..HIGHER };
    let mut pairs = [(40.0, 1.0), (90.0, 2.0)].into_iter().cycle();
    let (found, _) = settle(|| pairs.next().unwrap(), |pairs| lower.compare(pairs));
    assert_eq!((found.outcome, found.interval.unwrap().0), (Outcome::Better, -1.0));
    assert!(found.change >= Some(-1.0));
}

#[test]
fn sensitivity_follows_the_noise_and_the_minimum() {
    assert_eq!(HIGHER.sensitivity(&[1.0]), None);
    let steady = Rule { min_gain: 0.5, ..HIGHER }.sensitivity(&[8.0; 5]).unwrap();
    assert_eq!((steady.score, steady.noise, steady.smallest_gain), (8.0, 0.0, 4.0));
    let noisy = HIGHER.sensitivity(&[10.0, 11.0, 9.0, 10.0, 90.0, 11.0, 10.0, 9.0, 10.5]).unwrap();
    assert!((1.0..3.0).contains(&noisy.noise) && noisy.smallest_gain > noisy.noise, "{noisy:?}");
}

fn any_score() -> impl Strategy<Value = f64> {
    use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL};
    let extremes = prop::sample::select(vec![0.0, 1.0, 2.0, f64::MAX, f64::MIN]);
    prop_oneof![POSITIVE | NEGATIVE | NORMAL | SUBNORMAL, extremes, 99.0..101.0]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_scores_end_in_finite_figures_that_mirror_with_the_direction(
        scores in prop::collection::vec(any_score(), 1..40),
        max_pairs in 0..20u32,
    ) {
        let play = |direction, sign: f64| {
            let rule = Rule { direction, max_pairs, min_gain: 0.0 };
            let mut stream = scores.iter().cycle().map(|score| sign * score);
            let mut next = || stream.next().unwrap();
            let mut contest = Contest::new(rule, next());
            let mut decisions: Vec<_> = (0..6).map(|_| judge(&mut contest, next(), || (next(), next()))).collect();
            let (compared, pairs) = settle(|| (next(), next()), |pairs| rule.compare(pairs));
            decisions.push((compared, pairs.len() - 1));
            for (found, pairs) in &decisions {
                let (low, high) = found.interval.unwrap_or_default();
                let figures = [found.score, found.change.unwrap_or_default(), low, high, contest.best()];
                assert!(figures.into_iter().chain(contest.noise()).all(f64::is_finite), "{found:?}");
                assert!(*pairs <= max_pairs as usize && low <= high);
            }
            decisions.into_iter().map(|(found, pairs)| (found.outcome, sign * found.score, pairs)).collect::<Vec<_>>()
        };
        prop_assert_eq!(play(Direction::Higher, 1.0), play(Direction::Lower, -1.0));
    }
}
