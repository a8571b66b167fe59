//! Quantities as people read them.

use indicatif::HumanCount;

/// `1 row`, `3,000 rows`.
pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A length of sound in the largest unit that fits.
pub(super) fn sound(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.1} s"),
        ..3600.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
