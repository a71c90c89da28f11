//! Turns what was observed into a pass or a failure.

use crucible_manifest::{Baseline, Grading};
use crucible_types::{AgainstBase, Direction, Figure, excerpt, joined};

use crate::Observation;

/// The most new findings that a note lists.
const LISTED_FINDINGS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Grade {
    pub passed: bool,
    pub metric: Option<f64>,
    pub note: String,
    pub solved: bool,
    pub against_base: Option<AgainstBase>,
}

impl Grade {
    /// `base` is the same task on the base revision, if it is graded against one; see [`unusable_base`].
    pub fn of(seen: &Observation, grading: &Grading, base: Option<&Observation>) -> Self {
        let mut remarks = Vec::new();
        let metric = seen.flaw.is_none().then(|| metric(seen, grading, base, &mut remarks)).flatten();
        let failure = seen.flaw.clone().or_else(|| failure(seen, grading, metric));
        let passed = failure.is_none();
        let note = joined("; ", failure.iter().chain(&remarks).chain([&seen.note]));
        let against_base = match (grading.baseline, seen.metric, base.and_then(|base| base.metric), metric) {
            (Some(Baseline::Delta | Baseline::Ratio), Some(own), Some(base), Some(_)) => {
                Some(AgainstBase { own, base })
            }
            _ => None,
        };
        let metric = metric.filter(|value| value.is_finite());
        Self { passed, metric, note, solved: passed && seen.solved, against_base }
    }

    /// A run on the base is not graded: it only has to yield a value.
    pub fn of_base(seen: &Observation, grading: &Grading) -> Self {
        let unusable = unusable_base(seen, grading);
        let passed = unusable.is_none();
        Self { passed, metric: seen.metric, note: unusable.unwrap_or_default(), solved: false, against_base: None }
    }
}

/// Why nothing can be graded against this run of the base.
pub(crate) fn unusable_base(base: &Observation, grading: &Grading) -> Option<String> {
    base.flaw.clone().or_else(|| match (grading.baseline?, base.metric) {
        (Baseline::Delta | Baseline::Ratio, None) => Some(no_metric(grading)),
        (Baseline::Ratio, Some(0.0)) => Some("its metric is 0, so there is no ratio to it".into()),
        _ => None,
    })
}

fn no_metric(grading: &Grading) -> String {
    format!("$OUT has no `{}`", grading.metric_key)
}

fn metric(seen: &Observation, grading: &Grading, base: Option<&Observation>, remarks: &mut Vec<String>) -> Option<f64> {
    let Some(baseline) = grading.baseline else { return seen.metric };
    let base = base?;
    if baseline == Baseline::NoNewFindings {
        let new: Vec<_> = seen.findings.as_ref()?.difference(base.findings.as_ref()?).collect();
        if !new.is_empty() {
            let listed: Vec<_> = new.iter().take(LISTED_FINDINGS).map(|finding| excerpt(finding, 300)).collect();
            let more = if new.len() > listed.len() { ", …" } else { "" };
            remarks.push(format!("new since the base: {}{more}", listed.join(", ")));
        }
        return Some(new.len() as f64);
    }
    let (own, base) = (seen.metric?, base.metric?);
    remarks.push(remark(own, base));
    Some(if baseline == Baseline::Delta { own - base } else { own / base })
}

pub(crate) fn remark(own: f64, base: f64) -> String {
    format!("{} against {} on the base", Figure::rounded(own), Figure::rounded(base))
}

/// `Some` for a failure, with its reason unless the notes say it all.
fn failure(seen: &Observation, grading: &Grading, metric: Option<f64>) -> Option<String> {
    if let Some(value) = metric {
        if !value.is_finite() {
            return Some(format!("the metric is {value}, not a finite number"));
        }
        if let Some((low, high)) = grading.plausible.filter(|&(low, high)| value < low || value > high) {
            return Some(format!("{} is not plausible: outside [{}, {}]", Figure(value), Figure(low), Figure(high)));
        }
        if grading.needs_positive && value <= 0.0 {
            return Some(format!("{} is not above zero, as each case of the score must be", Figure(value)));
        }
    } else if grading.needs_metric && !seen.solved && seen.pass != Some(false) {
        return Some(format!("{}, so there is no score", no_metric(grading)));
    }
    if grading.baseline == Some(Baseline::NoNewFindings) && grading.threshold.is_none() && metric != Some(0.0) {
        return Some(String::new());
    }
    if let Some(pass) = seen.pass {
        return (!pass)
            .then(|| if seen.note.is_empty() { format!("`{}` is false", grading.pass_key) } else { String::new() });
    }
    match (grading.threshold.zip(grading.direction), metric) {
        (Some(_), None) => Some(no_metric(grading)),
        (Some((threshold, direction)), Some(value)) => (direction.gain(threshold, value) < 0.0).then(|| {
            let side = if direction == Direction::Lower { "above" } else { "below" };
            // Rounding must not hide the difference that failed it.
            let rounded = Some(Figure::rounded(value)).filter(|rounded| direction.gain(threshold, rounded.0) < 0.0);
            format!("{} is {side} {}", rounded.unwrap_or(Figure(value)), Figure(threshold))
        }),
        (None, _) => None,
    }
}
