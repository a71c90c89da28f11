//! Seeded runs of the rule against machines whose noise is known. The tests and the benchmark share it.

// The tests and the benchmark each use their own part.
#![allow(dead_code)]

use crucible_noise::{Comparison, Incumbent, Outcome, Pair, Repeats, Rule};
use crucible_types::Direction;
use fastrand::Rng;

pub(crate) const RULE: Rule = Rule { direction: Direction::Lower, max_pairs: 200, min_gain: 0.0 };
/// The baseline's true score. σ is 1 there, and lower is better.
const START: f64 = 2000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Noise {
    Normal,
    /// One run in twenty is 10σ to 30σ slow.
    SlowOutliers,
    /// One run in twenty is 10σ to 30σ fast, or as slow.
    Outliers,
    /// One run in twenty is 10σ to 30σ fast.
    LuckyOutliers,
    /// Cauchy.
    HeavyTails,
    /// Log-normal.
    Skewed,
    /// Half of the runs are 20σ slower.
    TwoModes,
    /// Each run is this many σ slower than the one before.
    Drift(f64),
    /// A fifth of the time, for some ten runs on end, each run is up to 20σ slow.
    Bursts,
    /// Exact, but for this share of runs that are one tick faster.
    CoarseTimer(f64),
    /// σ is a twentieth of the score.
    Proportional,
    /// Normal, but the baseline's first run is 20σ fast.
    LuckyBaseline,
    /// Normal, but after 20 runs the machine is 20σ slower for good.
    Slowdown,
    /// Normal for each candidate, while the baseline is exact.
    CandidateOnly,
    Exact,
}

pub(crate) const NOISES: [(&str, Noise); 17] = [
    ("normal", Noise::Normal),
    ("5% outliers, slow", Noise::SlowOutliers),
    ("5% outliers, either way", Noise::Outliers),
    ("5% outliers, fast", Noise::LuckyOutliers),
    ("Cauchy", Noise::HeavyTails),
    ("log-normal", Noise::Skewed),
    ("two modes 20σ apart", Noise::TwoModes),
    ("drift, 0.2σ faster each run", Noise::Drift(-0.2)),
    ("drift, 0.2σ slower each run", Noise::Drift(0.2)),
    ("bursts of load", Noise::Bursts),
    ("timer that slips in 10% of runs", Noise::CoarseTimer(0.1)),
    ("timer that slips in 50% of runs", Noise::CoarseTimer(0.5)),
    ("5% of the score", Noise::Proportional),
    ("baseline read 20σ too well", Noise::LuckyBaseline),
    ("lasting 20σ slowdown", Noise::Slowdown),
    ("normal, in candidates only", Noise::CandidateOnly),
    ("none", Noise::Exact),
];

pub(crate) struct Machine {
    noise: Noise,
    rng: Rng,
    runs: u32,
    loaded: bool,
    /// A score is the geometric mean of this many runs, as with cases.
    pub(crate) cases: u32,
}

impl Machine {
    pub(crate) fn new(noise: Noise, seed: u64) -> Self {
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
        Self { noise, loaded: rng.f64() < 0.2, rng, runs: 0, cases: 1 }
    }

    fn sigma(&self, truth: f64) -> f64 {
        if self.noise == Noise::Proportional { truth / 20.0 } else { 1.0 }
    }

    fn run(&mut self, truth: f64, is_candidate: bool) -> f64 {
        let rng = &mut self.rng;
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        let (chance, size) = (rng.f64(), rng.f64());
        let when = |happens: bool, value: f64| if happens { value } else { 0.0 };
        let outlier = when(chance < 0.05, 10.0 + 20.0 * size);
        self.runs += 1;
        let error = match self.noise {
            Noise::Normal | Noise::Proportional => normal,
            Noise::SlowOutliers => normal + outlier,
            Noise::Outliers => normal + outlier.copysign(chance - 0.025),
            Noise::LuckyOutliers => normal - outlier,
            Noise::HeavyTails => (std::f64::consts::PI * (size - 0.5)).tan(),
            Noise::Skewed => normal.exp() / 2.16,
            Noise::TwoModes => normal + when(chance < 0.5, 20.0),
            Noise::Drift(step) => normal + step * f64::from(self.runs),
            Noise::Bursts => {
                self.loaded ^= chance < if self.loaded { 0.1 } else { 0.025 };
                normal + when(self.loaded, 20.0 * size)
            }
            Noise::CoarseTimer(share) => when(chance < share, -1.0),
            Noise::LuckyBaseline => normal + when(self.runs == 1, -20.0),
            Noise::Slowdown => normal + when(self.runs > 20, 20.0),
            Noise::CandidateOnly => when(is_candidate, normal),
            Noise::Exact => 0.0,
        };
        truth + error * self.sigma(truth)
    }

    fn score(&mut self, truth: f64, is_candidate: bool) -> f64 {
        let runs: Vec<f64> = (0..self.cases).map(|_| self.run(truth, is_candidate)).collect();
        match runs[..] {
            [only] => only,
            _ => (runs.iter().map(|run| run.abs().ln()).sum::<f64>() / runs.len() as f64).exp(),
        }
    }

    /// Runs pairs in a random order until `assess` decides.
    fn settle<T>(&mut self, old: f64, new: f64, assess: impl Fn(&[Pair]) -> Option<T>) -> (T, Vec<Pair>) {
        let mut pairs = Vec::new();
        loop {
            if let Some(found) = assess(&pairs) {
                return (found, pairs);
            }
            pairs.push(if self.rng.bool() {
                (self.score(old, false), self.score(new, true))
            } else {
                let new = self.score(new, true);
                (self.score(old, false), new)
            });
        }
    }

    /// One run of the loop. Each candidate truly beats its incumbent by the next of `gains`, in σ.
    pub(crate) fn contest(&mut self, rule: Rule, gains: impl IntoIterator<Item = f64>) -> Vec<Trial> {
        self.contest_in_batches(rule, 1, gains)
    }

    /// As with parallel turns: the candidates of a batch are judged on what was known before any of them.
    pub(crate) fn contest_in_batches(
        &mut self,
        rule: Rule,
        size: usize,
        gains: impl IntoIterator<Item = f64>,
    ) -> Vec<Trial> {
        let mut truth = START;
        let (mut repeats, mut incumbent) = (Repeats::default(), Incumbent::new(self.score(truth, false), &[]));
        let (mut known, mut trials) = ((repeats.clone(), incumbent.clone()), Vec::new());
        for gain in gains {
            let candidate = truth - gain * self.sigma(truth);
            let first = self.score(candidate, true);
            let (found, pairs) =
                self.settle(truth, candidate, |pairs| rule.challenge(&known.0, &known.1, first, pairs));
            rule.record(&mut repeats, &mut incumbent, first, &pairs);
            let trial = Trial { found, pairs, true_change: (candidate - truth) / truth };
            if trial.is(Outcome::Better) {
                (truth, incumbent) = (candidate, Incumbent::new(first, &trial.pairs));
            }
            if trial.is(Outcome::Better) || (trials.len() + 1) % size == 0 {
                known = (repeats.clone(), incumbent.clone());
            }
            trials.push(trial);
        }
        trials
    }

    pub(crate) fn compare(&mut self, rule: Rule, gain: f64) -> Trial {
        let new = START - gain * self.sigma(START);
        let first = (self.score(START, false), self.score(new, true));
        let (found, pairs) = self.settle(START, new, |pairs| rule.compare(first, pairs));
        Trial { found, pairs, true_change: (new - START) / START }
    }

    /// Whether a metric that is truly `margin` σ inside its limit is found inside, after `history` runs of the base.
    pub(crate) fn passes(&mut self, rule: Rule, margin: f64, history: usize) -> bool {
        let (mut repeats, metric) = (Repeats::default(), START - margin * self.sigma(START));
        repeats.record(&(0..history).map(|_| self.score(START, false)).collect::<Vec<_>>());
        let first = (self.score(START, false), self.score(metric, true));
        let ((), pairs) =
            self.settle(START, metric, |pairs| (!rule.is_side_unclear(&repeats, first, pairs)).then_some(()));
        crucible_noise::median(pairs.iter().map(|(limit, metric)| metric - limit)) <= 0.0
    }
}

pub(crate) struct Trial {
    pub(crate) found: Comparison,
    pub(crate) pairs: Vec<Pair>,
    pub(crate) true_change: f64,
}

impl Trial {
    pub(crate) fn is(&self, outcome: Outcome) -> bool {
        self.found.outcome == outcome
    }
}

/// Means over many trials.
#[derive(Debug)]
pub(crate) struct Tally {
    pub(crate) better: f64,
    pub(crate) worse: f64,
    /// Beyond each candidate's first.
    pub(crate) extra_runs: f64,
    /// How many of the intervals held the true change.
    pub(crate) covered: f64,
}

impl FromIterator<Trial> for Tally {
    fn from_iter<T: IntoIterator<Item = Trial>>(trials: T) -> Self {
        let (mut count, mut better, mut worse, mut runs, mut intervals, mut covered) = (0, 0, 0, 0, 0, 0);
        for trial in trials {
            count += 1;
            better += usize::from(trial.is(Outcome::Better));
            worse += usize::from(trial.is(Outcome::Worse));
            runs += 2 * trial.pairs.len();
            if let Some((low, high)) = trial.found.estimate.interval {
                intervals += 1;
                covered += usize::from((low - 1e-12..=high + 1e-12).contains(&trial.true_change));
            }
        }
        let mean = |total: usize| total as f64 / count as f64;
        let covered = covered as f64 / f64::from(intervals);
        Self { better: mean(better), worse: mean(worse), extra_runs: mean(runs), covered }
    }
}

/// So many runs, each of `length` candidates that all gain `gain`.
pub(crate) fn tally(rule: Rule, noise: Noise, gain: f64, length: usize, runs: u64) -> Tally {
    (0..runs).flat_map(|seed| Machine::new(noise, seed).contest(rule, vec![gain; length])).collect()
}

/// So many runs of 50 candidates, of which each tenth gains `gain` and the others nothing. Only the former are tallied.
pub(crate) fn tally_rare(rule: Rule, noise: Noise, gain: f64, runs: u64) -> Tally {
    let gains = || (1..=50).map(|iter| if iter % 10 == 0 { gain } else { 0.0 });
    (0..runs)
        .flat_map(|seed| Machine::new(noise, seed).contest(rule, gains()).into_iter().skip(9).step_by(10))
        .collect()
}

pub(crate) fn tally_compare(rule: Rule, noise: Noise, gain: f64, runs: u64) -> Tally {
    (0..runs).map(|seed| Machine::new(noise, seed).compare(rule, gain)).collect()
}
