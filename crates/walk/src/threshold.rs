//! A `delta` or `ratio` threshold holds one noisy number against another, so pairs of runs decide it.

use crucible_manifest::{Baseline, Grading};
use crucible_noise::{Repeats, Rule, median, pair_limit};
use crucible_types::{AgainstBase, Direction, Id, joined};

use crate::grade::unusable_base;
use crate::{Grade, Known, Observation, Pair, PairRun, Record, Side};

/// A pair in which the base fails is void. After so many in a row, the base has no usable value.
const MOST_VOID_PAIRS: usize = 3;

/// What a candidate's record comes to.
pub(crate) enum Finding {
    Graded(Grade),
    /// It passes for now, and this run is the next that is needed.
    Unclear(Grade, Pair, Side),
    NoBase(String),
}

impl Finding {
    pub(crate) fn has_passed(&self) -> bool {
        !matches!(self, Self::Graded(Grade { passed: false, .. }))
    }
}

/// The grading with such a threshold left out. `None` if it has none.
pub(crate) fn without_threshold(grading: &Grading) -> Option<Grading> {
    let is_relative = matches!(grading.baseline, Some(Baseline::Delta | Baseline::Ratio));
    (is_relative && grading.threshold.is_some()).then(|| Grading { threshold: None, ..grading.clone() })
}

/// Grades `first` against `base`, with the pairs that have followed it.
pub(crate) fn weigh(
    first: &Record,
    base: &Observation,
    known: &Known,
    grading: &Grading,
    confirm_runs: Option<u32>,
) -> Finding {
    let plain = Grade::of(&first.seen, grading, Some(base));
    let (Some(lenient), Some(threshold), Some(direction), Some(values), None) =
        (without_threshold(grading), grading.threshold, grading.direction, plain.against_base, first.seen.pass)
    else {
        return Finding::Graded(plain);
    };
    let provisional = Grade::of(&first.seen, &lenient, Some(base));
    if !provisional.passed {
        return Finding::Graded(plain);
    }
    let runs: Vec<&PairRun> = known.pairs.iter().filter(|run| run.pair.after == first.id).collect();
    let series = match Series::of(&runs, first.id, base, &lenient) {
        Ok(series) => series,
        Err(finding) => return finding,
    };

    // What the candidate's own metric may be, given the base's.
    let is_ratio = grading.baseline == Some(Baseline::Ratio);
    let limit = |base: f64| (if is_ratio { base * threshold } else { base + threshold }).clamp(f64::MIN, f64::MAX);
    let direction = if is_ratio && values.base < 0.0 { opposite(direction) } else { direction };
    let mut repeats = Repeats::default();
    let earlier = known.base.iter().rev().filter(|record| record.seen.flaw.is_none());
    repeats.record(&earlier.filter_map(|record| record.seen.metric).map(limit).collect::<Vec<_>>());
    let pairs: Vec<_> = series.pairs.iter().map(|pair| (limit(pair.base), pair.own)).collect();
    let secs_a_pair = if pairs.is_empty() { first.seen.secs + base.secs } else { series.secs / pairs.len() as f64 };
    let rule = Rule { direction, max_pairs: pair_limit(confirm_runs, secs_a_pair), min_gain: 0.0 };

    let was_settled = runs.iter().any(|run| run.settled == Some(threshold));
    if !was_settled && rule.is_side_unclear(&repeats, (limit(values.base), values.own), &pairs) {
        let note = joined("; ", [&provisional.note, "one run cannot tell its side of the threshold"]);
        return Finding::Unclear(Grade { note, ..provisional }, series.next, series.next_side);
    }
    Finding::Graded(if pairs.is_empty() { plain } else { by_median(first, base, &series.pairs, grading) })
}

fn opposite(direction: Direction) -> Direction {
    match direction {
        Direction::Lower => Direction::Higher,
        Direction::Higher => Direction::Lower,
    }
}

/// The grade of a run whose metric is the median of the pairs'.
fn by_median(first: &Record, base: &Observation, pairs: &[AgainstBase], grading: &Grading) -> Grade {
    let is_ratio = grading.baseline == Some(Baseline::Ratio);
    let metric = |pair: &AgainstBase| if is_ratio { pair.own / pair.base } else { pair.own - pair.base };
    let middle = median(pairs.iter().map(metric));
    let base_value = median(pairs.iter().map(|pair| pair.base));
    let own = median(pairs.iter().map(|pair| pair.own));
    let seen = Observation { metric: Some(middle), note: String::new(), ..first.seen.clone() };
    let grade = Grade::of(&seen, &Grading { baseline: None, ..grading.clone() }, Some(base));
    let count = if pairs.len() == 1 { "1 pair".into() } else { format!("{} pairs", pairs.len()) };
    let remark = format!("{}, over {count}", crate::grade::remark(own, base_value));
    let note = joined("; ", [&grade.note, &remark, &first.seen.note]);
    Grade { note, against_base: Some(AgainstBase { own, base: base_value }), ..grade }
}

/// The whole pairs among some runs, and the run that comes next.
struct Series {
    pairs: Vec<AgainstBase>,
    secs: f64,
    next: Pair,
    next_side: Side,
}

impl Series {
    /// `Err` if the runs have decided it already.
    fn of(runs: &[&PairRun], after: Id, base: &Observation, lenient: &Grading) -> Result<Self, Finding> {
        let (mut pairs, mut secs, mut void) = (Vec::new(), 0.0, 0);
        let mut next = Pair { after, number: 1 };
        let mut taken = None;
        for runs in runs.chunk_by(|a, b| a.pair.number == b.pair.number) {
            let record = |side| runs.iter().rfind(|run| run.side == side).map(|run| &run.record);
            let (own, of_base) = (record(Side::Candidate), record(Side::Base));
            next.number = runs[0].pair.number + 1;
            taken = None;
            if let Some(own) = own {
                let seen = Observation { solved: false, ..own.seen.clone() };
                let grade = Grade::of(&seen, &Grading { needs_metric: true, ..lenient.clone() }, Some(base));
                if !grade.passed && own.seen.fleeting && !own.this_reading {
                    continue;
                } else if !grade.passed {
                    return Err(Finding::Graded(Grade { note: format!("a rerun failed: {}", grade.note), ..grade }));
                }
            }
            if let Some(of_base) = of_base
                && let Some(reason) = unusable_base(&of_base.seen, lenient)
            {
                void += usize::from(of_base.this_reading);
                if void == MOST_VOID_PAIRS {
                    return Err(Finding::NoBase(reason));
                }
                continue;
            }
            if let Some((own, of_base)) = own.zip(of_base) {
                pairs.extend(own.seen.metric.zip(of_base.seen.metric).map(|(own, base)| AgainstBase { own, base }));
                secs += own.seen.secs + of_base.seen.secs;
                void = 0;
            } else {
                next.number = runs[0].pair.number;
                taken = Some(runs[0].side);
            }
        }
        let base_goes_first = Id::derived(&(after, next.number)).0 & 1 == 0;
        let next_side = match taken {
            Some(Side::Candidate) => Side::Base,
            None if base_goes_first => Side::Base,
            Some(Side::Base) | None => Side::Candidate,
        };
        Ok(Self { pairs, secs, next, next_side })
    }
}
