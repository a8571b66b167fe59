//! Window functions.

use std::f64::consts::TAU;

/// The window function that is applied to each frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// A raised cosine.
    Hann,
    /// A raised cosine on a pedestal of 0.08.
    Hamming,
    /// Three cosine terms: 0.42, 0.5 and 0.08.
    Blackman,
    /// Kaldi's: Hann to the power of 0.85.
    Povey,
    /// No taper.
    Rectangular,
}

impl Window {
    /// Every window.
    pub(super) const ALL: [Self; 5] =
        [Self::Hann, Self::Hamming, Self::Blackman, Self::Povey, Self::Rectangular];
    /// The windows' names in SQL, in the order of the variants.
    pub const NAMES: &[&str] = &["hann", "hamming", "blackman", "povey", "rectangular"];

    /// The window of that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|window| window.name() == name)
    }

    /// The name in SQL.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// A symmetric window ends on its last sample, a periodic one a sample later.
    pub(super) fn weights(self, len: usize, symmetric: bool) -> impl Iterator<Item = f64> {
        let period = (len - usize::from(symmetric)) as f64;
        (0..len).map(move |i| if len == 1 { 1.0 } else { self.at(TAU * i as f64 / period) })
    }

    fn at(self, angle: f64) -> f64 {
        match self {
            Self::Hann => 0.5 - 0.5 * angle.cos(),
            Self::Hamming => 0.54 - 0.46 * angle.cos(),
            Self::Blackman => 0.42 - 0.5 * angle.cos() + 0.08 * (2.0 * angle).cos(),
            Self::Povey => Self::Hann.at(angle).powf(0.85),
            Self::Rectangular => 1.0,
        }
    }
}
