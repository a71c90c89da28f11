//! Particular decisions, and scores of any size.

use crucible_noise::{Comparison, Doubt, Incumbent, Outcome, Pair, Repeats, Rule, pair_limit};
use crucible_types::Direction;

const RULE: Rule = Rule { direction: Direction::Lower, max_pairs: 16, min_gain: 0.0 };

/// Takes pairs from `runs` until the rule decides, and says how many it took.
fn challenge(rule: Rule, repeats: &Repeats, earlier: Pair, runs: impl Fn(usize) -> Pair) -> (Comparison, usize) {
    let (incumbent, mut pairs) = (Incumbent::new(earlier.0, &[]), Vec::new());
    loop {
        match rule.challenge(repeats, &incumbent, earlier.1, &pairs) {
            Some(found) => return (found, pairs.len()),
            None => pairs.push(runs(pairs.len())),
        }
    }
}

fn steady() -> Repeats {
    let mut repeats = Repeats::default();
    repeats.record(&[100.0; 50]);
    repeats
}

#[test]
fn no_keep_rests_on_one_reading() {
    let outcome = |repeats, runs| {
        let (found, pairs) = challenge(RULE, &repeats, (100.0, 50.0), |_| runs);
        (found.outcome, pairs)
    };
    assert_eq!(outcome(Repeats::default(), (100.0, 50.0)), (Outcome::Better, 5));
    assert_eq!(outcome(steady(), (100.0, 50.0)), (Outcome::Better, 1));
    assert_ne!(outcome(steady(), (100.0, 150.0)).0, Outcome::Better);
}

#[test]
fn a_candidate_that_is_noisier_than_the_run_must_win_the_pairs() {
    let (found, pairs) = challenge(RULE, &steady(), (100.0, 50.0), |pair| (100.0, 51.0 + pair as f64 % 2.0));
    assert_eq!((found.outcome, pairs), (Outcome::Better, 10));
}

#[test]
fn a_first_candidate_gets_a_pair_and_so_gets_past_a_lucky_baseline() {
    let (found, _) = challenge(RULE, &Repeats::default(), (90.0, 95.0), |_| (100.0, 95.0));
    assert_eq!((found.outcome, found.estimate.change), (Outcome::Better, Some(-0.05)));
    assert_eq!(challenge(RULE, &steady(), (100.0, 105.0), |_| unreachable!()).0.outcome, Outcome::Worse);
}

#[test]
fn running_out_of_pairs_is_not_called_noise() {
    let runs = |pair: usize| (100.0, if pair % 8 == 7 { 101.0 } else { 80.0 });
    let (found, _) = challenge(RULE, &Repeats::default(), (100.0, 99.0), runs);
    assert_eq!(found.outcome, Outcome::Indistinguishable(Doubt::OutOfPairs));
    assert_eq!(
        challenge(Rule { max_pairs: 200, ..RULE }, &Repeats::default(), (100.0, 99.0), runs).0.outcome,
        Outcome::Better
    );
}

#[test]
fn min_gain_is_met_exactly_and_no_pairs_means_belief() {
    let rule = Rule { min_gain: 0.1, ..RULE };
    assert_eq!(challenge(rule, &steady(), (0.7, 0.63), |_| (0.7, 0.63)).0.outcome, Outcome::Better);
    let small = challenge(rule, &steady(), (100.0, 95.0), |_| (100.0, 95.0)).0;
    assert_eq!(small.outcome, Outcome::Indistinguishable(Doubt::BelowMinGain));
    let believed = challenge(Rule { max_pairs: 0, ..RULE }, &Repeats::default(), (100.0, 99.0), |_| unreachable!());
    assert_eq!((believed.0.outcome, believed.0.estimate.interval), (Outcome::Better, None));
}

#[test]
fn the_default_limit_follows_the_time_of_a_pair() {
    assert_eq!([0.0, 1.0, 10.0, 5400.0].map(|secs| pair_limit(None, secs)), [200, 200, 60, 16]);
    assert_eq!(pair_limit(Some(3), 0.1), 3);
}

#[test]
fn any_finite_scores_give_finite_figures_within_the_limit() {
    let sizes = [0.0, f64::MIN_POSITIVE, 1e-300, 1.0, 2.0, 1e300, f64::MAX];
    for seed in 0..2000 {
        let score = |index: u64| {
            let mut rng = fastrand::Rng::with_seed(seed * 100 + index);
            sizes[rng.usize(..sizes.len())] * if seed % 2 == 0 && rng.bool() { -1.0 } else { 1.0 }
        };
        let mut repeats = Repeats::default();
        repeats.record(&(50..50 + seed % 40).map(score).collect::<Vec<_>>());
        let runs = |pair: usize| (score(2 + 2 * pair as u64), score(3 + 2 * pair as u64));
        let (found, pairs) = challenge(RULE, &repeats, (score(0), score(1)), runs);
        let (low, high) = found.estimate.interval.unwrap_or_default();
        let figures =
            [found.score, found.estimate.change.unwrap_or(0.0), low, high, repeats.noise(found.score).unwrap_or(0.0)];
        assert!(pairs <= 16 && low <= high && figures.iter().all(|it| it.is_finite()), "seed {seed}: {figures:?}");
        assert!(seed % 2 == 0 || low >= -1.0 || score(0) == 0.0 || (0..40).any(|it| score(it) == 0.0), "seed {seed}");
    }
}
