//! Small statistics that neither overflow on huge scores nor move with one outlier.

/// Under normal noise, one difference in 140 is more than this many times the median one.
const OUTLIER: f64 = 4.0;

pub(crate) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// The two middle values, which are the same one for an odd count. Zeros for no values.
pub(crate) fn middle(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = sorted(values);
    if values.is_empty() { (0.0, 0.0) } else { (values[(values.len() - 1) / 2], values[values.len() / 2]) }
}

/// Zero for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let (low, high) = middle(values);
    low.midpoint(high)
}

pub(crate) fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

pub(crate) fn most(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// Zero for no sizes.
pub(crate) fn widest(sizes: &[f64]) -> f64 {
    most(sizes).max(0.0)
}

/// By how much each run differs from the one before it.
pub(crate) fn steps(runs: &[f64]) -> Vec<f64> {
    runs.windows(2).map(|two| (two[1] - two[0]).abs()).collect()
}

/// The standard deviation of differences with these absolute sizes, with outliers cut down to size. It is zero only if
/// all of them are.
pub(crate) fn spread(sizes: &[f64]) -> f64 {
    let usual = median(sizes.iter().copied());
    let cap = if usual > 0.0 { widest(sizes).min(OUTLIER * usual) } else { widest(sizes) };
    if cap == 0.0 {
        return 0.0;
    }
    let squares: f64 = sizes.iter().map(|size| (size / cap).min(1.0).powi(2)).sum();
    cap * (squares / sizes.len() as f64).sqrt()
}
