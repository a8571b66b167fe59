//! The logarithm of mel bands.

use std::f32::consts::LOG10_E;

use multiversion::multiversion;

use crate::ln::ln;

/// The logarithm of `max(x + offset, floor)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Logarithm {
    offset: f32,
    floor: f32,
    pub(super) unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Natural,
    /// `10 log10(x)`
    Decibels,
    /// `(log10(x) + 4) / 4`
    Whisper,
}

impl Logarithm {
    pub(super) const fn offset_by(offset: f32) -> Self {
        Self { offset, floor: offset, unit: Unit::Natural }
    }

    pub(super) const fn floored_at(floor: f32, unit: Unit) -> Self {
        Self { offset: 0.0, floor, unit }
    }

    /// Matches on the unit outside the caller's loop, so that the loop vectorises.
    #[inline(always)]
    pub(super) fn function(self) -> impl Fn(f32) -> f32 {
        let (gain, bias) = match self.unit {
            Unit::Natural => (1.0, 0.0),
            Unit::Decibels => (10.0 * LOG10_E, 0.0),
            Unit::Whisper => (LOG10_E / 4.0, 1.0),
        };
        move |x| gain * ln((x + self.offset).max(self.floor)) + bias
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn apply(logarithm: Logarithm, values: &mut [f32]) {
    let function = logarithm.function();
    for value in values {
        *value = function(*value);
    }
}
