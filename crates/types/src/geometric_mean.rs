//! The score of a task with cases.

/// `None` for no values. One value is itself; several must be above zero.
pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let &first = values.first()?;
    if values.iter().all(|&value| value == first) {
        return Some(first);
    }
    let mean = (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp();
    // The last digits are rounding error, by which one of two equal exact scores would beat the other.
    format!("{mean:.12e}").parse().ok().filter(|mean: &f64| mean.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_products_give_equal_means() {
        for values in [&[10.0, 1000.0][..], &[1000.0, 10.0], &[100.0, 100.0], &[4.0, 250.0, 1000.0], &[1e-300, 1e304]] {
            assert_eq!(geometric_mean(values), Some(100.0), "{values:?}");
        }
        assert_eq!([geometric_mean(&[]), geometric_mean(&[-3.0])], [None, Some(-3.0)]);
    }
}
