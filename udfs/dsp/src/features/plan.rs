//! The precomputed tables for one `Settings`, and the passes over a signal that use them.

use std::cell::RefCell;

use super::cmvn::{StdDev, standardize_over_time};
use super::grid::Reader;
use super::lanes::LANES;
use super::logarithm::{self, Unit};
use super::mel;
use super::options::Settings;
use super::preset::{Emphasis, PREEMPHASIS};
use super::projection::{Block, Projection, Row};
use super::spectrum::{self, Spectrum, Workspace};
use super::types::{FeatureKind, FeatureScale, Features};
use crate::channels::{append_planes, copy_channel};
use crate::{KernelError, Signal, output};

pub(super) struct Plan {
    settings: Settings,
    spectrum: Spectrum,
    filters: Option<Pass>,
    dct: Option<Pass>,
    /// Reused between clips, because zero-filling new buffers takes as long as a short clip does.
    work: RefCell<Workspace>,
}

struct Pass {
    projection: Projection,
    block: RefCell<Block>,
}

impl Pass {
    fn new(rows: &[Row], inputs: usize) -> Self {
        let projection = Projection::new(rows);
        Self { block: RefCell::new(projection.block(inputs)), projection }
    }
}

impl Plan {
    pub(super) fn new(&settings: &Settings) -> Self {
        let Settings { kind, conventions, frames, bins, .. } = settings;
        let mut filters = settings.mel.map(|bank| bank.filters());
        let mut dct = None;
        match (kind, &mut filters) {
            (FeatureKind::Spectrogram, Some(filters)) => filters.truncate(bins),
            (FeatureKind::Mfcc, Some(filters)) => {
                let mut rows = mel::dct(bins, filters.len(), conventions.lifter);
                if conventions.energy_first {
                    // The energy is one more band, which the first row passes through.
                    rows[0] = Row { first: filters.len(), weights: vec![1.0] };
                    filters.push(Row { first: 0, weights: vec![1.0; frames.n_fft / 2 + 1] });
                }
                dct = Some(Pass::new(&rows, 0));
            }
            _ => {}
        }
        let spectrum = Spectrum::new(&settings);
        let filters = filters.map(|rows| Pass::new(&rows, spectrum.bins()));
        Self { settings, work: RefCell::new(spectrum.workspace()), spectrum, filters, dct }
    }

    pub(super) fn run(&self, signal: Signal<'_>) -> Result<Features, KernelError> {
        let Settings { kind, conventions, frames, bins, .. } = self.settings;
        let channels = signal.channels;
        let mut values = self.bands(signal)?;
        let mut silence = 0.0;
        if kind != FeatureKind::Spectrogram {
            silence = conventions.logarithm.function()(0.0);
            if let Some(range) = conventions.dynamic_range {
                silence = silence.max(clamp_dynamic_range(&mut values, range));
            }
            if conventions.standardize {
                standardize_over_time(&mut values, bins * channels, StdDev::Nemo);
                silence = 0.0;
            }
            if let Some(dct) = &self.dct {
                (values, silence) = (cepstra(dct, &values, self.band_count(), channels), 0.0);
            }
        }
        Ok(Features { values, bins, channels, hop: frames.hop, scale: self.scale(), silence })
    }

    fn scale(&self) -> FeatureScale {
        let Settings { kind, conventions, power, .. } = self.settings;
        let unit = (!conventions.standardize).then_some(conventions.logarithm.unit);
        match (kind, unit, power) {
            (FeatureKind::Spectrogram, _, 1.0) => FeatureScale::Magnitude,
            (FeatureKind::Spectrogram, _, 2.0) => FeatureScale::Power,
            (FeatureKind::LogMel, Some(Unit::Natural), 1.0) => FeatureScale::LogMagnitude,
            (FeatureKind::LogMel, Some(Unit::Natural), 2.0) => FeatureScale::LogPower,
            (FeatureKind::LogMel, Some(Unit::Decibels), 2.0) => FeatureScale::Decibels,
            _ => FeatureScale::Other,
        }
    }

    fn band_count(&self) -> usize {
        self.filters.as_ref().map_or(self.settings.bins, |filters| filters.projection.outputs)
    }

    /// The bins of each frame, or its mel bands, or their logarithms.
    fn bands(&self, signal: Signal<'_>) -> Result<Vec<f32>, KernelError> {
        let Settings { kind, conventions, frames, bins, .. } = self.settings;
        let (grid, channels) = (frames.grid(signal.frames()), signal.channels);
        let mut values = output::for_shape(&[grid.frames, self.band_count(), channels])?;
        let width = self.band_count() * channels;

        let preemphasis = (conventions.emphasis == Emphasis::Clip).then_some(PREEMPHASIS);
        let mut reader = Reader::new(signal, frames.framing.edge(), preemphasis);
        let work = &mut self.work.borrow_mut();
        let mut planes = Vec::new();

        for first in (0..grid.frames).step_by(LANES) {
            let count = LANES.min(grid.frames - first);
            let (start, span) = (grid.start(first), (count - 1) * grid.hop + grid.window_length);
            if let Some(Pass { projection, block }) = &self.filters {
                values.resize((first + count) * width, 0.0);
                let block = &mut block.borrow_mut();
                for channel in 0..channels {
                    let samples = reader.read(channel, start, span);
                    self.spectrum.analyze_block(samples, grid.hop, work, block);
                    projection.apply(block, channel, channels, &mut values[first * width..]);
                }
            } else {
                planes.resize(count * width, 0.0);
                for (channel, plane) in planes.chunks_exact_mut(count * bins).enumerate() {
                    let samples = reader.read(channel, start, span);
                    for (lane, frame) in plane.chunks_exact_mut(bins).enumerate() {
                        spectrum::analyze(&self.spectrum, &samples[lane * grid.hop..], work, frame);
                    }
                }
                append_planes(&planes, channels, &mut values);
            }
            if kind != FeatureKind::Spectrogram {
                logarithm::apply(conventions.logarithm, &mut values[first * width..]);
            }
        }
        Ok(values)
    }
}

/// Raises all values to at least `range` below the largest, and returns that level.
fn clamp_dynamic_range(values: &mut [f32], range: f32) -> f32 {
    let lowest = values.iter().copied().fold(f32::MIN, f32::max) - range;
    values.iter_mut().for_each(|value| *value = value.max(lowest));
    lowest
}

/// The DCT is a separate pass, because clamping the dynamic range needs all of the clip's bands.
fn cepstra(pass: &Pass, log_mel: &[f32], bands: usize, channels: usize) -> Vec<f32> {
    let (dct, block) = (&pass.projection, &mut pass.block.borrow_mut());
    let mut values = output::with_capacity(log_mel.len() / bands * dct.outputs);
    for frames in log_mel.chunks(LANES * bands * channels) {
        let done = values.len();
        values.resize(done + frames.len() / bands * dct.outputs, 0.0);
        for channel in 0..channels {
            block.fill(frames.len() / (bands * channels), |lane, into| {
                copy_channel(&frames[lane * bands * channels..], channel, channels, into);
            });
            dct.apply(block, channel, channels, &mut values[done..]);
        }
    }
    values
}
