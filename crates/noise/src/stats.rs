//! Small statistics that neither overflow on huge scores nor move with one outlier.

use statrs::distribution::{ContinuousCDF, StudentsT};

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// The two middle values, which are the same one for an odd count. Zeros for no values.
pub(crate) fn middle(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = sorted(values);
    if values.is_empty() { (0.0, 0.0) } else { (values[(values.len() - 1) / 2], values[values.len() / 2]) }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let (low, high) = middle(values);
    low.midpoint(high)
}

/// The mean of the middle three fifths, give or take.
pub(crate) fn trimmed_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    let cut = (values.len() + 2) / 5;
    let kept = &values[cut..values.len() - cut];
    // Offsets from one of them, so that equal values come back exactly.
    kept.first().map_or(0.0, |least| least + kept.iter().map(|value| (value - least) / kept.len() as f64).sum::<f64>())
}

pub(crate) fn widest(sizes: &[f64]) -> f64 {
    sizes.iter().copied().fold(0.0, f64::max)
}

fn root_mean_square(sizes: &[f64]) -> f64 {
    let unit = widest(sizes);
    if unit == 0.0 {
        return 0.0;
    }
    unit * (sizes.iter().map(|size| (size / unit).powi(2)).sum::<f64>() / sizes.len() as f64).sqrt()
}

/// The standard deviation of differences with these absolute sizes, with outliers cut down to size. It is zero only if
/// all of them are.
pub(crate) fn spread(sizes: &[f64]) -> f64 {
    let cap = 4.0 * median(sizes.iter().copied());
    if cap == 0.0 {
        return root_mean_square(sizes);
    }
    root_mean_square(&sizes.iter().map(|size| size.min(cap)).collect::<Vec<_>>())
}

/// How many standard errors a 99% interval reaches to each side.
pub(crate) fn reach(degrees_of_freedom: f64) -> Option<f64> {
    StudentsT::new(0.0, 1.0, degrees_of_freedom).ok().map(|t| t.inverse_cdf(0.995))
}

/// `value` in units of `spread`, and no further from zero than `limit`.
pub(crate) fn standardised(value: f64, spread: f64, limit: f64) -> f64 {
    if value == 0.0 { 0.0 } else { (value / spread).clamp(-limit, limit) }
}
