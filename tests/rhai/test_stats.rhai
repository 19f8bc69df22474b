import "std/stats" as stats;

fn test_an_interval_is_students() {
    assert_eq(stats::mean([1.0, 2.0, 6.0]), 3.0);
    // With one degree of freedom, the tables give 12.706.
    let found = stats::interval([1.0, 3.0]);
    assert(abs(found.high - 14.706) < 0.001 && abs(found.low + 10.706) < 0.001);
    assert_eq(stats::interval([1.0]), #{ mean: 1.0, low: (), high: () });
}
