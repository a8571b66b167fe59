//! Formats counts, percentages and durations for people.

use indicatif::HumanCount;

/// `1 clip`, `3,000 clips`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Rounds to about three significant digits, but keeps every digit before the point.
pub(crate) fn figure(number: f64) -> String {
    let digits = match number.abs() {
        ..1.0 => format!("{:.3}", number.abs()),
        ..10.0 => format!("{:.2}", number.abs()),
        ..100.0 => format!("{:.1}", number.abs()),
        large => HumanCount(large.round() as u64).to_string(),
    };
    let short = match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.'),
        false => &digits,
    };
    format!("{}{short}", if number < 0.0 { "−" } else { "" })
}

pub(crate) fn percent(fraction: f64) -> String {
    match 100.0 * fraction {
        0.0 => "0%".into(),
        ..0.1 => "<0.1%".into(),
        small @ ..9.95 => format!("{small:.1}%"),
        nearly_all @ 99.5..100.0 => format!("{:.1}%", nearly_all.min(99.9)),
        large => format!("{large:.0}%"),
    }
}

/// Seconds in the largest unit that fits.
pub(crate) fn span(seconds: Option<f64>) -> String {
    seconds.map_or("unknown".into(), |seconds| span_beside(seconds, seconds))
}

/// Formats `seconds` in the unit that suits `longest`, so that a list has one unit.
pub(crate) fn span_beside(seconds: f64, longest: f64) -> String {
    match longest {
        ..120.0 => format!("{}\u{a0}s", figure(seconds)),
        ..3600.0 => format!("{}\u{a0}min", figure(seconds / 60.0)),
        _ => format!("{}\u{a0}h", figure(seconds / 3600.0)),
    }
}
