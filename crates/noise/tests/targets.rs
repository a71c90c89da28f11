//! A small, seeded cut of the simulation, held to the targets in `docs/noise.md`.

mod simulation;

use crucible_noise::Rule;
use simulation::{Machine, NOISES, Noise, RULE, Tally, tally, tally_compare, tally_rare};

#[test]
fn luck_is_rarely_kept_in_a_run() {
    for (name, noise) in NOISES {
        let found = tally(RULE, noise, 0.0, 50, 30);
        assert!(found.better <= 0.005, "{name}: {found:?}");
    }
}

#[test]
fn luck_is_rarely_kept_without_a_history() {
    for noise in [Noise::Normal, Noise::LuckyOutliers, Noise::Bursts, Noise::CoarseTimer(0.2)] {
        let (first, compared) = (tally(RULE, noise, 0.0, 1, 3000), tally_compare(RULE, noise, 0.0, 1500));
        assert!(first.better <= 0.005, "{noise:?}: {first:?}");
        assert!(compared.better <= 0.005 && compared.worse <= 0.005, "{noise:?}: {compared:?}");
    }
}

#[test]
fn luck_is_rarely_kept_under_a_small_limit() {
    for rule in [1, 2].map(|max_pairs| Rule { max_pairs, ..RULE }) {
        for noise in [Noise::Normal, Noise::TwoModes, Noise::CoarseTimer(0.5)] {
            let tallies = [tally(rule, noise, 0.0, 1, 500), tally(rule, noise, 0.0, 10, 300)];
            let compared = tally_compare(rule, noise, 0.0, 500);
            assert!(tallies.iter().all(|found| found.better <= 0.005), "{rule:?}, {noise:?}: {tallies:?}");
            assert!(compared.better + compared.worse <= 0.005, "{rule:?}, {noise:?}: {compared:?}");
        }
    }
}

#[test]
fn a_gain_of_three_sigma_is_kept() {
    for noise in [Noise::Normal, Noise::Proportional, Noise::LuckyBaseline] {
        let first: Tally = (0..200).flat_map(|seed| Machine::new(noise, seed).contest(RULE, [3.0])).collect();
        let later = tally_rare(RULE, noise, 3.0, 40);
        assert!(later.better >= 0.95 && later.covered >= 0.95, "{noise:?}: {later:?}");
        assert!(first.better >= if noise == Noise::LuckyBaseline { 0.8 } else { 0.95 }, "{noise:?}: {first:?}");
    }
}

#[test]
fn the_obvious_costs_little() {
    for (gain, most) in [(0.0, 4.0), (10.0, 4.0), (-3.0, 0.1)] {
        let found = tally(RULE, Noise::Normal, gain, 100, 30);
        assert!(found.extra_runs <= most, "{gain}σ: {found:?}");
    }
}

#[test]
fn a_machine_that_slows_down_does_not_hide_gains_for_good() {
    assert!(tally_rare(RULE, Noise::Slowdown, 10.0, 40).better >= 0.8);
}
