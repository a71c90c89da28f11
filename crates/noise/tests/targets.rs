//! A small, seeded cut of the simulation, held to the targets in `docs/noise.md`.

mod simulation;

use crucible_noise::Rule;
use simulation::{Machine, NOISES, Noise, RULE, Tally, tally, tally_compare, tally_rare};

#[test]
fn luck_is_rarely_kept_in_a_run() {
    for (name, noise) in NOISES {
        for (cases, batch) in [(1, 1), (3, 8)] {
            let run = |seed| {
                let mut machine = Machine::new(noise, seed);
                machine.cases = cases;
                machine.contest_in_batches(RULE, batch, [0.0; 100])
            };
            let found: Tally = (0..30).flat_map(run).collect();
            assert!(found.better <= 0.005, "{name}, {cases} cases: {found:?}");
        }
    }
}

#[test]
fn luck_is_rarely_kept_without_a_history_or_after_gains() {
    for noise in [Noise::Normal, Noise::LuckyOutliers, Noise::Bursts, Noise::CoarseTimer(0.2)] {
        let (first, compared) = (tally(RULE, noise, 0.0, 1, 3000), tally_compare(RULE, noise, 0.0, 1500));
        assert!(first.better <= 0.005, "{noise:?}: {first:?}");
        assert!(compared.better <= 0.005 && compared.worse <= 0.005, "{noise:?}: {compared:?}");
        let last = |seed| Machine::new(noise, seed).contest(RULE, [40.0, 20.0, 10.0, 5.0, 0.0]).pop();
        let after: Tally = (0..1500).filter_map(last).collect();
        assert!(after.better <= 0.005, "{noise:?}: {after:?}");
    }
}

#[test]
fn luck_is_rarely_kept_under_a_small_limit() {
    for rule in [1, 2].map(|max_pairs| Rule { max_pairs, ..RULE }) {
        for noise in [Noise::Normal, Noise::TwoModes, Noise::CoarseTimer(0.5)] {
            let (run, compared) = (tally(rule, noise, 0.0, 60, 100), tally_compare(rule, noise, 0.0, 500));
            assert!(run.better <= 0.005 && compared.better + compared.worse == 0.0, "{rule:?}, {noise:?}: {run:?}");
        }
    }
}

#[test]
fn real_gains_are_kept() {
    let targets = [
        (Noise::Normal, 3.0, 0.95),
        (Noise::Proportional, 3.0, 0.95),
        (Noise::LuckyBaseline, 3.0, 0.95),
        (Noise::SlowOutliers, 3.0, 0.90),
        (Noise::SlowOutliers, 10.0, 0.97),
        (Noise::Bursts, 10.0, 0.94),
        (Noise::Slowdown, 10.0, 0.9),
    ];
    for (noise, gain, least) in targets {
        let found = tally_rare(RULE, noise, gain, 200);
        assert!(found.better >= least, "{noise:?}, {gain}σ: {found:?}");
    }
    assert!(tally(RULE, Noise::Normal, 3.0, 1, 300).better >= 0.95);
}

#[test]
fn intervals_hold_the_truth() {
    for (name, noise) in NOISES {
        let run = |seed| Machine::new(noise, seed).contest(RULE, [0.0, 3.0, 0.0, 0.0, 10.0].repeat(6));
        let found: Tally = (0..60).flat_map(run).collect();
        assert!(found.covered >= 0.97, "{name}: {found:?}");
    }
}

#[test]
fn the_obvious_costs_little() {
    for (gain, most) in [(0.0, 4.0), (10.0, 4.0), (-3.0, 0.1)] {
        let found = tally(RULE, Noise::Normal, gain, 100, 100);
        assert!(found.extra_runs <= most, "{gain}σ: {found:?}");
    }
}

#[test]
fn a_threshold_is_rarely_found_on_the_wrong_side() {
    for (name, noise) in NOISES {
        let is_wrong = |&seed: &u64| {
            let margin = if seed.is_multiple_of(2) { 2.0 } else { -2.0 };
            Machine::new(noise, seed).passes(RULE, margin, seed as usize % 64) != (margin > 0.0)
        };
        assert!((0..400).filter(is_wrong).count() <= 2, "{name}");
    }
}
