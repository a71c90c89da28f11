//! Prints the figures of `docs/noise.md`: `cargo run --release -p crucible-noise --example simulate [DIVISOR]`.
//! A divisor makes every sample so many times smaller.

#[path = "../tests/simulation/mod.rs"]
mod simulation;

use crucible_noise::Rule;
use simulation::{Machine, NOISES, Noise, RULE, Tally, tally, tally_compare, tally_rare};

const SIXTEEN: Rule = Rule { max_pairs: 16, ..RULE };

fn header(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn rate(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn kept_and_cost(tally: &Tally) -> String {
    format!("{:.1}% ({:.2})", 100.0 * tally.better, tally.extra_runs)
}

/// The worst rate for the one candidate that follows real gains and has none itself.
fn after_gains(noise: Noise, runs: u64) -> f64 {
    let rate = |gains: &[f64]| {
        let last = |seed| Machine::new(noise, seed).contest(RULE, [gains, &[0.0]].concat()).pop();
        (0..runs).filter_map(last).collect::<Tally>().better
    };
    [&[10.0][..], &[1.0], &[40.0, 20.0, 10.0, 5.0], &[10.0; 12]].map(rate).into_iter().fold(0.0, f64::max)
}

fn false_keeps(divisor: u64) {
    let columns = ["noise", "in a run", "first", "after gains", "3 cases", "8 at once", "`compare`", "extra runs"];
    header("No real gain", &columns);
    for (name, noise) in NOISES {
        let long = tally(RULE, noise, 0.0, 100, 500 / divisor);
        let varied = |cases, batch| {
            let run = |seed| {
                let mut machine = Machine::new(noise, seed);
                machine.cases = cases;
                machine.contest_in_batches(RULE, batch, [0.0; 100])
            };
            (0..300 / divisor).flat_map(run).collect::<Tally>().better
        };
        let first = tally(RULE, noise, 0.0, 1, 30_000 / divisor).better;
        let compared = tally_compare(RULE, noise, 0.0, 30_000 / divisor);
        let compared = compared.better.max(compared.worse);
        let rates = [long.better, first, after_gains(noise, 10_000 / divisor), varied(3, 1), varied(1, 8), compared];
        println!("| {name} | {} | {:.2} |", rates.map(rate).join(" | "), long.extra_runs);
    }
}

fn power(divisor: u64) {
    header("Normal noise: kept (extra runs)", &["true gain", "in a run", "at 16 pairs", "first", "`compare`"]);
    for gain in [-3.0, 0.0, 1.0, 2.0, 3.0, 5.0, 10.0] {
        let tallies = [
            tally(RULE, Noise::Normal, gain, 100, 300 / divisor),
            tally(SIXTEEN, Noise::Normal, gain, 100, 300 / divisor),
            tally(RULE, Noise::Normal, gain, 1, 10_000 / divisor),
            tally_compare(RULE, Noise::Normal, gain, 10_000 / divisor),
        ];
        println!("| {gain}σ | {} |", tallies.each_ref().map(kept_and_cost).join(" | "));
    }
    let columns = ["noise", "3σ", "10σ", "3σ at 16 pairs", "10σ at 16 pairs", "interval holds", "wrong side at 2σ"];
    header("One candidate in ten gains: kept", &columns);
    for (name, noise) in NOISES {
        let runs = 600 / divisor;
        let rare = [(RULE, 3.0), (RULE, 10.0), (SIXTEEN, 3.0), (SIXTEEN, 10.0)];
        let rare = rare.map(|(rule, gain)| tally_rare(rule, noise, gain, runs));
        let others = [
            tally(RULE, noise, 0.0, 50, runs),
            tally_compare(RULE, noise, 0.0, 5 * runs),
            tally_compare(RULE, noise, 10.0, 5 * runs),
        ];
        let covered = rare.iter().chain(&others).map(|found| found.covered).fold(1.0, f64::min);
        let is_wrong = |seed: u64| {
            let margin = if seed.is_multiple_of(2) { 2.0 } else { -2.0 };
            Machine::new(noise, seed).passes(RULE, margin, seed as usize % 64) != (margin > 0.0)
        };
        let wrong = (0..10 * runs).filter(|&seed| is_wrong(seed)).count() as f64 / (10 * runs) as f64;
        let kept = rare.map(|found| format!("{:.1}%", 100.0 * found.better)).join(" | ");
        println!("| {name} | {kept} | {:.1}% | {} |", 100.0 * covered, rate(wrong));
    }
}

fn limits(divisor: u64) {
    header("Other limits", &["`confirm_runs`", "no gain, under the worst noise", "smallest gain by `audit`", "kept"]);
    for max_pairs in [1, 2, 5, 9, 10, 16] {
        let rule = Rule { max_pairs, ..RULE };
        let sigmas = rule.sensitivity(&[0.0, 1.0]).map_or(f64::NAN, |found| found.smallest_gain / found.noise);
        let rates = NOISES.map(|(_, noise)| tally(rule, noise, 0.0, 40, 500 / divisor).better);
        let kept = 100.0 * tally_rare(rule, Noise::Normal, sigmas, 600 / divisor).better;
        println!("| {max_pairs} | {} | {sigmas:.0}σ | {kept:.0}% |", rate(rates.into_iter().fold(0.0, f64::max)));
    }
}

fn main() {
    let divisor = std::env::args().nth(1).map_or(1, |text| text.parse().expect("the divisor is a whole number"));
    false_keeps(divisor);
    power(divisor);
    limits(divisor);
}
