//! The low-pass filter, applied by overlap-save. An inverse FFT of another length changes the rate.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use multiversion::multiversion;
use num_complex::Complex32;
use quick_cache::unsync::Cache;
use rustfft::{Fft, FftPlanner};

use super::sinc::windowed_sinc;
use crate::{Signal, block_pair};

/// The middle of the transition band, as a fraction of the lower Nyquist frequency. The passband
/// ends at 0.92 and the stopband starts at 1.
const CUTOFF: f64 = 0.96;
/// Half the filter's length, in samples of the lower rate.
const HALF_WIDTH: f64 = 98.0;
/// The Kaiser window for 120 dB.
const BETA: f64 = 12.26;
/// The minimum block length at the lower rate. Neighbouring blocks overlap by the filter's length.
const BLOCK: usize = 1024;

// Each thread has its own caches, so no thread waits for another.
thread_local! {
    static FILTERS: RefCell<Cache<Design, Rc<Bandlimiter>>> = RefCell::new(Cache::new(16));
    /// Random ratios need a new filter each time, but share a few FFT lengths.
    static TRANSFORMS: RefCell<Cache<(usize, usize), Transforms>> = RefCell::new(Cache::new(16));
}

fn get_or_make<K: Hash + Eq, V: Clone>(
    cache: &RefCell<Cache<K, V>>,
    key: K,
    make: impl FnOnce() -> V,
) -> V {
    let cached = cache.borrow().get(&key).cloned();
    cached.unwrap_or_else(|| {
        let value = make();
        cache.borrow_mut().insert(key, value.clone());
        value
    })
}

/// The parameters of a [`Bandlimiter`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Design {
    /// The output has `up` samples for every `down` of the input.
    pub(super) up: usize,
    down: usize,
    /// The input rate divided by the lower of the two rates that the caller converts between.
    decimation: f64,
}

// The ratios and steps that a design is made from are never NaN.
impl Eq for Design {}

impl Hash for Design {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.up, self.down, self.decimation.to_bits()).hash(state);
    }
}

impl Design {
    /// A filter that performs the whole rate change, with no interpolator after it.
    pub(super) fn ratio(up: usize, down: usize) -> Self {
        Self { up, down, decimation: (down as f64 / up as f64).max(1.0) }
    }

    /// The filter for reading every `step`-th sample. Its output is at least twice oversampled.
    pub(super) fn oversampling(step: f64) -> Self {
        Self { up: if step < 2.0 { 2 } else { 1 }, down: 1, decimation: step.max(1.0) }
    }
}

#[derive(Clone)]
struct Transforms {
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

/// A filter ready to run. Its lengths count periods: `down` samples in, `up` samples out.
pub(super) struct Bandlimiter {
    design: Design,
    transforms: Transforms,
    /// The periods at each end of a block that circular convolution corrupts.
    margin: usize,
    /// The periods between the margins.
    kept: usize,
    /// The gains of the positive and of the negative frequencies below the lower Nyquist frequency.
    /// A symmetric filter has real gains, and each is here twice, for both parts of its bin.
    response: [Vec<f32>; 2],
}

pub(super) struct Workspace {
    samples: Vec<f32>,
    input: Vec<Complex32>,
    output: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl Bandlimiter {
    pub(super) fn cached(design: Design) -> Rc<Self> {
        FILTERS.with(|filters| get_or_make(filters, design, || Rc::new(Self::new(design))))
    }

    fn new(design: Design) -> Self {
        let Design { up, down, decimation } = design;
        let half_width = HALF_WIDTH * decimation;
        let margin = (half_width / down as f64).ceil() as usize;
        let periods = ((BLOCK as f64 * decimation / down as f64).round() as usize).max(8 * margin);
        // The nearest power of two.
        let periods = (periods * 3 / 4).next_power_of_two();
        let (len_in, len_out) = (periods * down, periods * up);
        let transforms = TRANSFORMS.with(|transforms| {
            get_or_make(transforms, (len_in, len_out), || {
                let mut planner = FftPlanner::new();
                let forward = planner.plan_fft_forward(len_in);
                Transforms { forward, inverse: planner.plan_fft_inverse(len_out) }
            })
        });

        let mut taps = vec![Complex32::ZERO; len_in];
        for time in 0..=half_width as usize {
            let tap =
                windowed_sinc(time as f64, CUTOFF / decimation, half_width, BETA) / len_in as f64;
            taps[time].re = tap as f32;
            taps[(len_in - time) % len_in].re = tap as f32;
        }
        transforms.forward.process(&mut taps);
        let bins = (len_in as f64 / decimation / 2.0) as usize;
        let positive: Vec<f32> = taps[..bins].iter().flat_map(|bin| [bin.re; 2]).collect();
        let negative = positive[2..].iter().rev().copied().collect();
        let response = [positive, negative];
        Self { design, transforms, margin, kept: periods - 2 * margin, response }
    }

    /// How many samples [`Self::render`] gives.
    pub(super) fn chunk(&self) -> usize {
        2 * self.kept * self.design.up
    }

    pub(super) fn workspace(&self) -> Workspace {
        let Transforms { forward, inverse } = &self.transforms;
        let scratch = forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len());
        Workspace {
            samples: Vec::new(),
            input: vec![Complex32::ZERO; forward.len()],
            output: vec![Complex32::ZERO; inverse.len()],
            scratch: vec![Complex32::ZERO; scratch],
        }
    }

    /// Renders a [chunk](Self::chunk) of one channel from sample `first`, which must be a multiple
    /// of `up`. It becomes the channel `place.0` of the `place.1` in `into`, as far as that has room.
    pub(super) fn render(
        &self,
        signal: Signal<'_>,
        channel: usize,
        first: i64,
        work: &mut Workspace,
        place: (usize, usize),
        into: &mut [f32],
    ) {
        let Design { up, down, .. } = self.design;
        let Workspace { samples, input, output, scratch } = work;
        let start = (first / up as i64 - self.margin as i64) * down as i64;
        block_pair::read(signal, channel, (start, self.kept * down), samples, input);
        self.transforms.forward.process_with_scratch(input, scratch);
        keep_passband(&self.response, input, output);
        self.transforms.inverse.process_with_scratch(output, scratch);
        block_pair::write(&output[self.margin * up..][..self.kept * up], place, samples, into);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn keep_passband(response: &[Vec<f32>; 2], input: &[Complex32], output: &mut [Complex32]) {
    let [input, positive, negative] = [bytemuck::cast_slice(input), &response[0], &response[1]];
    let (low, rest) = bytemuck::cast_slice_mut(output).split_at_mut(positive.len());
    let (stopped, high) = rest.split_at_mut(rest.len() - negative.len());
    stopped.fill(0.0);
    let from_high = &input[input.len() - negative.len()..];
    for (to, from, gains) in [(low, input, positive), (high, from_high, negative)] {
        for ((to, from), gain) in to.iter_mut().zip(from).zip(gains) {
            *to = from * gain;
        }
    }
}
