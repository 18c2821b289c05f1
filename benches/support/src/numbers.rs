//! Numbers as the benchmarks read and print them.

/// For an option that takes a factor or a number of seconds.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (1e-6..=1e3).contains(number));
    number.ok_or("expected 0.000001 to 1000")
}

/// Never less than one.
pub fn scaled(count: u64, factor: f64) -> u64 {
    ((count as f64 * factor).round() as u64).max(1)
}

pub fn spell_rate(per_second: f64) -> String {
    match per_second {
        1e6.. => format!("{:.2} M/s", per_second / 1e6),
        1e3.. => format!("{:.1} k/s", per_second / 1e3),
        _ => format!("{per_second:.0} /s"),
    }
}
