//! Prints the figures of `docs/noise.md`: `cargo run --release -p crucible-noise --example simulate`.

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

fn worst(shares: impl IntoIterator<Item = f64>) -> String {
    rate(shares.into_iter().fold(0.0, f64::max))
}

fn kept_and_cost(tally: &Tally) -> String {
    format!("{:.1}% ({:.2})", 100.0 * tally.better, tally.extra_runs)
}

/// The candidate that comes right after a gain of 10σ, and has none itself.
fn after_a_gain(noise: Noise) -> Tally {
    (0..30_000).filter_map(|seed| Machine::new(noise, seed).contest(RULE, [10.0, 0.0]).pop()).collect()
}

fn false_keeps() {
    header("No real gain", &["noise", "in a run", "first candidate", "after a real gain", "`compare`", "extra runs"]);
    for (name, noise) in NOISES {
        let (long, first) = (tally(RULE, noise, 0.0, 100, 1000), tally(RULE, noise, 0.0, 1, 100_000));
        let after = after_a_gain(noise);
        let compared = tally_compare(RULE, noise, 0.0, 30_000);
        let rates = [long.better, first.better, after.better, compared.better + compared.worse].map(rate);
        println!("| {name} | {} | {:.2} |", rates.join(" | "), long.extra_runs);
    }
}

/// A timer that has not slipped yet is taken for an exact score, the more so after real gains.
fn timers() {
    let columns = ["real gains first, in ticks", "the next candidate", "the next 20"];
    header("No real gain, at the worst of timers that slip in 2% to 50% of runs", &columns);
    for gains in [&[][..], &[10.0], &[1.0], &[10.0, 5.0], &[40.0, 20.0, 10.0, 5.0]] {
        let rates = [1, 20].map(|length| {
            let all = [gains, &vec![0.0; length]].concat();
            let kept = |share| {
                let run = |seed| Machine::new(Noise::CoarseTimer(share), seed).contest(RULE, all.clone());
                (0..100_000 / length as u64).flat_map(|seed| run(seed).split_off(gains.len())).collect::<Tally>().better
            };
            worst([0.02, 0.05, 0.1, 0.2, 0.5].map(kept))
        });
        println!("| {gains:?} | {} |", rates.join(" | "));
    }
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
    let columns = ["`confirm_runs`", "no gain, in a run", "no gain, `compare`", "smallest gain by `audit`", "kept"];
    header("Other limits, with no gain under the worst noise", &columns);
    for max_pairs in [1, 2, 3, 4, 8, 16, 32] {
        let rule = Rule { max_pairs, ..RULE };
        let sigmas = rule.sensitivity(&[0.0, 1.0]).map_or(f64::NAN, |found| found.smallest_gain / found.noise);
        let in_a_run = worst(NOISES.map(|(_, noise)| tally(rule, noise, 0.0, 10, 2000).better));
        let compared = worst(NOISES.map(|(_, noise)| tally_compare(rule, noise, 0.0, 10_000).better));
        let kept = 100.0 * tally_rare(rule, Noise::Normal, sigmas, 600).better;
        println!("| {max_pairs} | {in_a_run} | {compared} | {sigmas:.1}σ | {kept:.0}% |");
    }
}

fn main() {
    false_keeps();
    timers();
    power();
    limits();
}
