//! Enough statistics to tell a difference from noise.

/// The mean of some numbers.
/// @param values: [float] At least one.
/// @returns float
fn mean(values) { values.reduce(|sum, value| sum + value, 0.0) / values.len() }

/// The mean with its 95% confidence interval, by Student's t. Given differences, this is the paired t-test.
/// @param values: [float] At least one.
/// @returns map The `mean`, and from two values on, `low` and `high`.
fn interval(values) {
    let middle = mean(values);
    let count = values.len();
    if count < 2 { return #{ mean: middle, low: (), high: () }; }
    let variance = values.reduce(|sum, value| sum + (value - middle) ** 2, 0.0) / (count - 1);
    let margin = critical_t(count - 1) * sqrt(variance / count);
    #{ mean: middle, low: middle - margin, high: middle + margin }
}

private fn critical_t(freedom) {
    let low = 0.0;
    let high = 13.0;
    for halving in 0..50 {
        let t = (low + high) / 2.0;
        if share_within(t, freedom) < 0.95 { low = t; } else { high = t; }
    }
    low
}

// The chance that a value lies between -t and t. For whole degrees of freedom it is a finite series.
private fn share_within(t, freedom) {
    let angle = atan(t / sqrt(freedom.to_float()));
    let odd = freedom % 2;
    let term = if odd == 1 { cos(angle) } else { 1.0 };
    let sum = 0.0;
    for power in range(odd, freedom - 1, 2) {
        sum += term;
        term *= cos(angle) ** 2 * (power + 1) / (power + 2);
    }
    if odd == 1 { (angle + sin(angle) * sum) * 2.0 / PI() } else { sin(angle) * sum }
}
