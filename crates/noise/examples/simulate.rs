//! Prints the tables of `docs/noise.md`: `cargo run --release -p crucible-noise --example simulate`.

#[path = "../tests/simulation/mod.rs"]
mod simulation;

use crucible_noise::Rule;
use simulation::{Machine, NOISES, Noise, RULE, Tally, tally, tally_compare, tally_rare};

fn header(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn rate(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

fn kept_and_cost(tally: &Tally) -> String {
    format!("{:.1}% ({:.2})", 100.0 * tally.better, tally.extra_runs)
}

/// The candidate that comes right after a real gain, and has none itself.
fn after_a_gain(noise: Noise, gain: f64) -> Tally {
    (0..30_000).filter_map(|seed| Machine::new(noise, seed).contest(RULE, [gain, 0.0]).pop()).collect()
}

fn false_keeps() {
    header("No real gain", &["noise", "in a run", "first candidate", "after a real gain", "`compare`", "extra runs"]);
    for (name, noise) in NOISES {
        let (long, first) = (tally(RULE, noise, 0.0, 100, 1000), tally(RULE, noise, 0.0, 1, 100_000));
        let after = after_a_gain(noise, 10.0);
        let compared = tally_compare(RULE, noise, 0.0, 30_000);
        let rates = [long.better, first.better, after.better, compared.better + compared.worse].map(rate);
        println!("| {name} | {} | {:.2} |", rates.join(" | "), long.extra_runs);
    }
    let worst = after_a_gain(Noise::CoarseTimer(0.1), 1.0);
    println!("\nA timer that slips in 10% of runs, right after a real gain of one tick: {}", rate(worst.better));
}

fn power() {
    header("Normal noise: kept (extra runs)", &["true gain", "in a run", "first candidate", "`compare`", "covered"]);
    for gain in [-3.0, 0.0, 1.0, 2.0, 3.0, 5.0, 10.0] {
        let long = tally(RULE, Noise::Normal, gain, 100, 300);
        let others = [tally(RULE, Noise::Normal, gain, 1, 20_000), tally_compare(RULE, Noise::Normal, gain, 20_000)];
        let [first, compared] = others.each_ref().map(kept_and_cost);
        println!("| {gain}σ | {} | {first} | {compared} | {:.1}% |", kept_and_cost(&long), 100.0 * long.covered);
    }
    header("One candidate in ten gains: kept (extra runs)", &["noise", "3σ", "10σ"]);
    for (name, noise) in NOISES {
        let [small, large] = [3.0, 10.0].map(|gain| kept_and_cost(&tally_rare(RULE, noise, gain, 600)));
        println!("| {name} | {small} | {large} |");
    }
}

fn limits() {
    header("Other limits", &["`confirm_runs`", "no gain", "smallest gain by `audit`", "kept"]);
    for max_pairs in [1, 2, 4, 8, 16, 32] {
        let rule = Rule { max_pairs, ..RULE };
        let sigmas = rule.sensitivity(&[0.0, 1.0]).map_or(f64::NAN, |found| found.smallest_gain / found.noise);
        let (none, some) = (tally(rule, Noise::Normal, 0.0, 100, 500), tally_rare(rule, Noise::Normal, sigmas, 600));
        println!("| {max_pairs} | {} | {sigmas:.1}σ | {:.0}% |", rate(none.better), 100.0 * some.better);
    }
}

fn main() {
    false_keeps();
    power();
    limits();
}
