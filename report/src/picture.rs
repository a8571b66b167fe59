//! Draws spectra as PNG images, and waveforms as outlines.

use std::fmt::Write;
use std::io;

use png::{BitDepth, ColorType, Encoder};
use wavefeed_sql::LoadedTensor;
use wavefeed_tensor::Scale;

/// The greatest width in pixels. The page stretches a picture to fit.
pub(crate) const WIDTH: usize = 400;
const HEIGHT: usize = 128;
const OUTLINE_STEPS: usize = 200;

/// Few enough colours to compress well, and enough to avoid visible banding.
const SHADES: usize = 48;

/// The colour map from quiet to loud, with evenly rising brightness.
const COLOURS: [[f32; 3]; 6] = [
    [8.0, 8.0, 24.0],
    [56.0, 20.0, 108.0],
    [136.0, 40.0, 128.0],
    [218.0, 72.0, 104.0],
    [252.0, 156.0, 108.0],
    [252.0, 250.0, 196.0],
];

/// The range of a waveform's spectrogram, in dB relative to a full-scale sine.
const WAVEFORM_RANGE: (f32, f32) = (-100.0, -20.0);

/// A waveform's power spectrum on one fixed scale, so that quiet clips look dark.
pub(crate) fn of_spectrum(power: &LoadedTensor, n_fft: usize) -> io::Result<Vec<u8>> {
    // Under a Hann window, a full-scale sine has a magnitude of `n_fft / 4`.
    let full_scale = 20.0 * (n_fft as f32 / 4.0).log10();
    Grid::of(power).map(|power| decibels(power) - full_scale).encode(WAVEFORM_RANGE)
}

/// Features have no common scale, so the colours span the range that holds most of their values.
pub(crate) fn of_features(features: &LoadedTensor) -> io::Result<Vec<u8>> {
    let is_linear = matches!(features.format.scale, Scale::Power | Scale::Magnitude);
    let grid = Grid::of(features).map(|value| if is_linear { decibels(value) } else { value });
    // Padding is far below any real value, and would use up most of the colour range.
    let silence = features.format.silence;
    let silence = if is_linear { decibels(silence) } else { silence };
    let mut sorted: Vec<_> = grid.cells.iter().copied().filter(|&cell| cell != silence).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let quantile = |q: f32| sorted.get((q * sorted.len() as f32) as usize).copied();
    grid.encode(quantile(0.02).zip(quantile(0.995)).unwrap_or((silence, silence + 1.0)))
}

/// An SVG path of the lowest and highest sample in each step, in a box of 200 by 200 around zero.
pub(crate) fn outline(wave: &LoadedTensor) -> String {
    let mut path = String::new();
    for step in 0..OUTLINE_STEPS {
        let samples = &wave.values[part(step, OUTLINE_STEPS, wave.values.len())];
        let height = |pick: fn(f32, f32) -> f32| {
            (-100.0 * samples.iter().copied().fold(0.0, pick).clamp(-1.0, 1.0)).round() as i32
        };
        // Writing to a string cannot fail.
        let _ = write!(path, "M{step} {}V{}", height(f32::max) - 1, height(f32::min) + 1);
    }
    path
}

fn decibels(power: f32) -> f32 {
    10.0 * power.max(1e-20).log10()
}

/// The range of part `index` when `length` is cut into `parts` equal parts. It is never empty.
fn part(index: usize, parts: usize, length: usize) -> std::ops::Range<usize> {
    let start = index * length / parts;
    start..((index + 1) * length / parts).max(start + 1)
}

/// A value for each pixel, the top row first.
struct Grid {
    width: usize,
    height: usize,
    cells: Vec<f32>,
}

impl Grid {
    /// Each pixel is the mean of its frames, bins and channels.
    fn of(LoadedTensor { format, values }: &LoadedTensor) -> Self {
        let (width, height) = (format.frames.min(WIDTH), format.bins.min(HEIGHT));
        let mean = |(y, x): (usize, usize)| {
            let (frames, bins) = (part(x, width, format.frames), part(y, height, format.bins));
            let count = frames.len() * bins.len() * format.channels;
            let in_frame = |frame: usize| {
                let at = |bin: usize| frame * format.frame_values() + bin * format.channels;
                &values[at(bins.start)..at(bins.end)]
            };
            (frames.flat_map(in_frame).map(|&value| f64::from(value)).sum::<f64>() / count as f64)
                as f32
        };
        let pixels = (0..height).rev().flat_map(|y| (0..width).map(move |x| (y, x)));
        Self { width, height, cells: pixels.map(mean).collect() }
    }

    fn map(self, change: impl Fn(f32) -> f32) -> Self {
        Self { cells: self.cells.into_iter().map(change).collect(), ..self }
    }

    fn encode(&self, (low, high): (f32, f32)) -> io::Result<Vec<u8>> {
        let shade = |cell: &f32| {
            (((cell - low) / (high - low)).clamp(0.0, 1.0) * (SHADES - 1) as f32).round() as u8
        };
        let mut png = Vec::new();
        let mut encoder = Encoder::new(&mut png, self.width as u32, self.height as u32);
        encoder.set_color(ColorType::Indexed);
        encoder.set_depth(BitDepth::Eight);
        encoder.set_palette(Vec::from_iter((0..SHADES).flat_map(colour)));
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&Vec::from_iter(self.cells.iter().map(shade)))?;
        writer.finish()?;
        Ok(png)
    }
}

fn colour(shade: usize) -> [u8; 3] {
    let position = shade as f32 / (SHADES - 1) as f32 * (COLOURS.len() - 1) as f32;
    let below = (position as usize).min(COLOURS.len() - 2);
    let (from, to) = (COLOURS[below], COLOURS[below + 1]);
    [0, 1, 2].map(|part| (from[part] + (to[part] - from[part]) * (position - below as f32)) as u8)
}
