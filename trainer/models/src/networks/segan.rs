//! SEGAN (Pascual, Bonafonte and Serrà, 2017): a generator that denoises a waveform, trained
//! against a discriminator. Activations are `[rows, channels, 1, samples]`.

use burn::module::{Module, Param};
use burn::nn::{Initializer, Linear, LinearConfig, PRelu, PReluConfig};
use burn::tensor::activation::leaky_relu;
use burn::tensor::{Device, Distribution, Tensor, s};
use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::layers::{Conv, GLOROT, checked_width, l1};
use crate::learner::Network;
use crate::optimizer::Update;
use crate::predictor::{Predict, fixed_noise};
use crate::{Batch, Error, Layout, Result, Scores};

/// The channels of each level, in units of the width.
const LEVELS: [usize; 11] = [1, 2, 2, 4, 4, 8, 8, 16, 16, 32, 64];
const STRIDE: usize = 1 << LEVELS.len();
const HALVE: Geometry =
    Geometry { kernel: [1, 31], stride: [1, 2], dilation: [1; 2], transposed: false };
/// Has the variance of a normal distribution with σ = 0.02, truncated at 2σ.
const NORMAL: Initializer = Initializer::Normal { mean: 0.0, std: 0.0176 };
const L1_WEIGHT: f64 = 100.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    width: usize,
    /// The feed's pre-emphasis, which validation undoes before it measures the SNR.
    preemphasis: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { width: 16, preemphasis: 0.95 }
    }
}

impl Settings {
    pub(super) fn init(&self, layout: &Layout, device: &Device) -> Result<Segan> {
        let ((clean, target), (noisy, input)) = (layout.signal("clean")?, layout.signal("noisy")?);
        let samples = input.shape[0];
        if target.shape != [samples, 1, 1] || input.shape != target.shape || samples % STRIDE != 0 {
            return Err(Error::Layout(format!(
                "{target} and {input} must be mono waveforms of one length, a multiple of {STRIDE}"
            )));
        }
        if !(0.0..1.0).contains(&self.preemphasis) {
            return Err(Error::Setting { name: "preemphasis", range: "at least 0 and below 1" });
        }
        let width = checked_width(self.width)?;
        let levels = LEVELS.map(|level| level * width);
        Ok(Segan {
            generator: Generator::new(&levels, device),
            discriminator: Discriminator::new(&levels, samples / STRIDE, device),
            clean,
            noisy,
            preemphasis: self.preemphasis,
        })
    }
}

#[derive(Module, Debug)]
pub(super) struct Segan {
    generator: Generator,
    discriminator: Discriminator,
    clean: usize,
    noisy: usize,
    preemphasis: f32,
}

impl Segan {
    fn clean_and_noisy(&self, batch: &Batch) -> [Tensor<4>; 2] {
        [self.clean, self.noisy].map(|index| {
            let signal = batch.signals[index].clone();
            let [rows, samples, ..] = signal.dims();
            signal.reshape([rows, 1, 1, samples])
        })
    }
}

impl Predict for Segan {
    fn predict(&self, batch: &Batch) -> Vec<Tensor<2>> {
        let [_, noisy] = self.clean_and_noisy(batch);
        vec![self.generator.forward(noisy).flatten(1, 3)]
    }
}

impl Network for Segan {
    /// Steps the discriminator and then the generator, and returns the generator's loss.
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1> {
        let [clean, noisy] = self.clean_and_noisy(batch);
        let enhanced = self.generator.forward(noisy.clone());
        let with_noisy = |x: Tensor<4>| Tensor::cat(vec![x, noisy.clone()], 1);
        let real = with_noisy(clean.clone());

        let [of_real, of_fake] =
            self.discriminator.forward(real.clone(), with_noisy(enhanced.clone().detach()));
        let loss = (of_real - 1.0).square().mean() + of_fake.square().mean();
        update.descend(&mut self.discriminator, loss);

        let frozen = self.discriminator.clone().no_grad();
        let [_, of_fake] = frozen.forward(real, with_noisy(enhanced.clone()));
        let loss = (of_fake - 1.0).square().mean() + l1(enhanced, clean) * L1_WEIGHT;
        update.descend(&mut self.generator, loss)
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        let [clean, noisy] = self.clean_and_noisy(batch);
        let enhanced = self.generator.forward(noisy.clone());
        scores.add("l1", l1(enhanced.clone(), clean.clone()), batch.rows());
        scores.add("noisy_l1", l1(noisy.clone(), clean.clone()), batch.rows());

        let [clean, noisy, enhanced] =
            [clean, noisy, enhanced].map(|x| deemphasize(x, self.preemphasis));
        for (name, rows) in [("segmental_snr", enhanced), ("noisy_segmental_snr", noisy)] {
            for (clean, row) in clean.iter().zip(&rows) {
                segment_snrs(clean, row).for_each(|snr| scores.add_value(name, snr, 1));
            }
        }
    }
}

/// Each row of `x` with its pre-emphasis undone.
fn deemphasize(x: Tensor<4>, coefficient: f32) -> Vec<Vec<f32>> {
    let [.., samples] = x.dims();
    let values: Vec<f32> = x.into_data().iter().collect();
    let undo = |last: &mut f32, sample: &f32| {
        *last = sample + coefficient * *last;
        Some(*last)
    };
    values.chunks(samples).map(|row| row.iter().scan(0.0, undo).collect()).collect()
}

/// The SNR of each 30 ms segment at 16 kHz, clamped to the usual −10 to 35 dB.
fn segment_snrs(clean: &[f32], estimate: &[f32]) -> impl Iterator<Item = f64> {
    const SEGMENT: usize = 480;
    clean.chunks_exact(SEGMENT).zip(estimate.chunks_exact(SEGMENT)).map(|(clean, estimate)| {
        let signal: f32 = clean.iter().map(|x| x * x).sum();
        let noise: f32 = clean.iter().zip(estimate).map(|(x, y)| (x - y) * (x - y)).sum();
        (10.0 * f64::from(signal / (noise + 1e-20)).log10()).clamp(-10.0, 35.0)
    })
}

#[derive(Module, Debug)]
struct Generator {
    encoder: Vec<Stage>,
    decoder: Vec<Stage>,
    output: Conv,
}

#[derive(Module, Debug)]
struct Stage {
    conv: Conv,
    activation: PRelu,
}

impl Generator {
    /// A generator that returns its input, so that training starts level with the noisy audio.
    /// From random weights, a short run is spent on learning to copy a waveform.
    fn new(levels: &[usize], device: &Device) -> Self {
        let stage = |channels: [usize; 2], geometry| Stage {
            conv: Conv::new(channels, geometry, &keeping_power(channels[0], geometry), device),
            activation: PReluConfig::new()
                .with_num_parameters(channels[1])
                .with_alpha(0.0)
                .init(device),
        };
        // The noise, or a skip connection, doubles the input channels of each decoder stage.
        let mut decoder: Vec<Stage> = (levels.windows(2).rev())
            .map(|pair| stage([2 * pair[1], pair[0]], HALVE.transposed()))
            .collect();
        let mut encoder: Vec<Stage> =
            channel_pairs(1, levels).map(|channels| stage(channels, HALVE)).collect();
        let (width, widest) = (levels[0], levels[levels.len() - 1]);
        let output = Conv::new([2 * width, 1], HALVE.transposed(), &Initializer::Zeros, device);

        // The noise is far louder than the code of any speech, so it starts with no weight.
        decoder[0].conv =
            decoder[0].conv.clone().starting_with(move |weight| weight.slice_fill(s![..widest], 0));
        // The even and the odd samples cross the outermost skip connection, in a channel each.
        encoder[0].conv =
            encoder[0].conv.clone().starting_with(move |weight| copy_phases(weight, 0, width));
        let output = output.starting_with(move |weight| copy_phases(weight, width, width));
        Self { encoder, decoder, output }
    }

    fn forward(&self, mut x: Tensor<4>) -> Tensor<4> {
        let mut skips = Vec::new();
        for stage in &self.encoder {
            let raw = stage.conv.forward(x);
            skips.push(raw.clone());
            x = stage.activation.forward(raw);
        }
        // Outside training, a window's result must not depend on its batch or on a random state.
        let noise = match x.device().is_autodiff() {
            true => x.random_like(Distribution::Normal(0.0, 1.0)),
            false => fixed_noise(&x),
        };
        x = Tensor::cat(vec![noise, x], 1);
        for (stage, skip) in self.decoder.iter().zip(skips.into_iter().rev().skip(1)) {
            x = Tensor::cat(vec![stage.activation.forward(stage.conv.forward(x)), skip], 1);
        }
        self.output.forward(x).tanh()
    }
}

/// Random weights whose output has the power of their input. The original's fixed deviation suits
/// only its own width: in a narrow network, the signal dies within a few levels.
fn keeping_power(inputs: usize, geometry: Geometry) -> Initializer {
    let taps = geometry.kernel[1] as f64 / if geometry.transposed { 2.0 } else { 1.0 };
    Initializer::Normal { mean: 0.0, std: (inputs as f64 * taps).sqrt().recip() }
}

/// Makes the kernel `first` copy the even samples and the next one the odd samples, as far as
/// `width` has room.
fn copy_phases(weight: Tensor<4>, first: usize, width: usize) -> Tensor<4> {
    let [_, centre] = HALVE.padding();
    (0..width.min(2)).fold(weight, |weight, phase| {
        let (kernel, tap) = (first + phase, centre + phase);
        weight.slice_fill(s![kernel], 0).slice_fill(s![kernel, .., .., tap], 1)
    })
}

/// The input and output channels of each layer, starting at `first` and going through `levels`.
fn channel_pairs(first: usize, levels: &[usize]) -> impl Iterator<Item = [usize; 2]> {
    levels
        .iter()
        .scan(first, |inputs, &outputs| Some([std::mem::replace(inputs, outputs), outputs]))
}

#[derive(Module, Debug)]
struct Discriminator {
    layers: Vec<Layer>,
    over_channels: Linear,
    over_time: Linear,
}

impl Discriminator {
    fn new(levels: &[usize], length: usize, device: &Device) -> Self {
        let layers = channel_pairs(2, levels).map(|channels| Layer {
            conv: Conv::new(channels, HALVE, &NORMAL, device),
            gain: Initializer::Normal { mean: 1.0, std: 0.02 }.init([channels[1]], device),
            shift: Initializer::Zeros.init([channels[1]], device),
        });
        let widest = levels[levels.len() - 1];
        Self {
            layers: layers.collect(),
            over_channels: LinearConfig::new(widest, 1)
                .with_bias(false)
                .with_initializer(NORMAL)
                .init(device),
            over_time: LinearConfig::new(length, 1).with_initializer(GLOROT).init(device),
        }
    }

    /// The scores of a real batch and of a generated one.
    fn forward(&self, real: Tensor<4>, fake: Tensor<4>) -> [Tensor<2>; 2] {
        self.layers.iter().fold([real, fake], |pair, layer| layer.forward(pair)).map(|x| {
            let mixed = self.over_channels.forward(x.squeeze_dim::<3>(2).swap_dims(1, 2));
            self.over_time.forward(mixed.squeeze_dim::<2>(2))
        })
    }
}

/// A convolution with virtual batch normalisation, whose reference is the real batch.
#[derive(Module, Debug)]
struct Layer {
    conv: Conv,
    gain: Param<Tensor<1>>,
    shift: Param<Tensor<1>>,
}

impl Layer {
    fn forward(&self, pair: [Tensor<4>; 2]) -> [Tensor<4>; 2] {
        let [real, fake] = pair.map(|x| self.conv.forward(x));
        let own_weight = 1.0 / (real.dims()[0] + 1) as f64;
        let moments =
            |x: &Tensor<4>| [x.clone(), x.clone().square()].map(|x| x.mean_dim(3).mean_dim(0));
        let (reference, own) = (moments(&real), moments(&fake));
        let blended = [0, 1]
            .map(|nth| own[nth].clone() * own_weight + reference[nth].clone() * (1.0 - own_weight));
        [(real, reference), (fake, blended)].map(|(x, [mean, mean_square])| {
            let variance = (mean_square - mean.clone().square()).clamp_min(0.0);
            let gain = self.gain.val().reshape(mean.dims()) / (variance + 1e-5).sqrt();
            let shift = self.shift.val().reshape(mean.dims()) - mean * gain.clone();
            leaky_relu(x * gain + shift, 0.3)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segmental_snr_is_clamped_for_each_segment() {
        let clean = [[1.0; 480], [1.0; 480], [0.0; 480]].concat();
        let estimate = [[0.9; 480], [1.0; 480], [0.5; 480]].concat();
        let snrs: Vec<f64> = segment_snrs(&clean, &estimate).map(f64::round).collect();
        assert_eq!(snrs, [20.0, 35.0, -10.0]);
    }

    #[test]
    fn an_untrained_generator_returns_its_input() {
        let _rng = crate::lock_rng();
        let device = Device::flex();
        let x = Tensor::<4>::random([2, 1, 1, STRIDE], Distribution::Uniform(-0.5, 0.5), &device);
        for width in [2, 3] {
            let y = Generator::new(&LEVELS.map(|level| level * width), &device).forward(x.clone());
            assert!((y - x.clone().tanh()).abs().max().into_scalar::<f32>() < 1e-6);
        }
    }

    #[test]
    fn deemphasis_restarts_in_each_row() {
        let x = Tensor::<2>::from_floats([[1.0, 0.5], [2.0, -1.0]], &Device::flex());
        assert_eq!(deemphasize(x.reshape([2, 1, 1, 2]), 0.5), [[1.0, 1.0], [2.0, 0.0]]);
    }
}
