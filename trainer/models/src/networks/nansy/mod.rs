//! NANSY (Choi and others, 2021): rebuilds a log-mel from its content, pitch, energy and speaker.
//! Activations are `[rows, channels, 1, frames]`.

mod discriminator;
mod generator;
mod speaker;

use std::sync::Arc;

use burn::module::Module;
use burn::nn::Initializer;
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use self::discriminator::Discriminator;
use self::generator::Generator;
use self::speaker::Ecapa;
use crate::geometry::Geometry;
use crate::layers::{Conv, Pass, checked_width, l1};
use crate::learner::Network;
use crate::optimizer::Update;
use crate::{Batch, Error, Layout, Result, Scores, Wav2Vec2};

/// PyTorch's default slope of a leaky ReLU.
const LEAK: f64 = 0.01;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    width: usize,
    /// The encoder's hidden state that the filter generator takes.
    content_layer: usize,
    /// The encoder's hidden state that the speaker network takes.
    speaker_layer: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { width: 128, content_layer: 12, speaker_layer: 1 }
    }
}

impl Settings {
    /// How many of the encoder's layers are needed.
    pub(super) fn depth(&self) -> usize {
        self.content_layer.max(self.speaker_layer)
    }

    pub(super) fn init(
        &self,
        layout: &Layout,
        encoder: Wav2Vec2,
        device: &Device,
    ) -> Result<Nansy> {
        let (mel, [frames, bins]) = layout.features("gt_mel_22k")?;
        let (yingram, [pitch_frames, notes]) = layout.features("yingram")?;
        if pitch_frames != frames || frames < 2 {
            return Err(Error::Layout(format!(
                "`gt_mel_22k` has {frames} frames and `yingram` has {pitch_frames}; they must have \
                 one length, of at least 2"
            )));
        }
        let samples = layout.signal("gt_audio_16k")?.1.shape[0];
        let waveform = |name| match layout.signal(name)? {
            (index, signal) if signal.shape == [samples, 1, 1] => Ok(index),
            (_, signal) => Err(Error::Layout(format!(
                "{signal} must be a mono waveform with the length of `gt_audio_16k`"
            ))),
        };
        let inputs = Inputs {
            mel,
            yingram,
            voices: [waveform("gt_audio_16k")?, waveform("gt_audio_16k_negative")?],
            perturbed: waveform("gt_audio_16k_f")?,
        };
        if encoder.frames(samples).is_none() {
            return Err(Error::Layout(format!(
                "`gt_audio_16k` has {samples} samples, too few for one frame of the encoder"
            )));
        }
        let width = checked_width(self.width)?;
        let speaker = Ecapa::new(encoder.size(), width, device);
        let embedding = Ecapa::embedding_size(width);
        Ok(Nansy {
            speaker,
            filter: Generator::new([encoder.size(), bins], width, embedding, device),
            source: Generator::new([notes, bins], width, embedding, device),
            discriminator: Discriminator::new(bins, width, embedding, device),
            encoder: Arc::new(encoder),
            inputs,
            content_layer: self.content_layer,
            speaker_layer: self.speaker_layer,
        })
    }
}

/// Where a batch has each signal.
#[derive(Clone, Debug)]
struct Inputs {
    mel: usize,
    yingram: usize,
    /// The clip, and a clip of another speaker.
    voices: [usize; 2],
    perturbed: usize,
}

#[derive(Module, Debug)]
pub(super) struct Nansy {
    speaker: Ecapa,
    filter: Generator,
    source: Generator,
    discriminator: Discriminator,
    #[module(skip)]
    encoder: Arc<Wav2Vec2>,
    #[module(skip)]
    inputs: Inputs,
    content_layer: usize,
    speaker_layer: usize,
}

impl Nansy {
    fn hidden_state(&self, batch: &Batch, signals: &[usize], layer: usize) -> Tensor<4> {
        let rows = signals.iter().map(|&index| batch.signals[index].clone().flatten::<2>(1, 3));
        let waveforms = Tensor::cat(rows.collect(), 0);
        let is_training = waveforms.is_autodiff();
        let state = self.encoder.hidden_state(waveforms, layer).swap_dims(1, 2).unsqueeze_dim(2);
        // Dropout and batch norm train only on tensors with autodiff.
        if is_training { state.autodiff() } else { state }
    }

    /// The speaker embeddings of the rows of `signals`, one signal after the other.
    fn speakers(&self, batch: &Batch, signals: &[usize], pass: Pass) -> Tensor<2> {
        self.speaker.forward(self.hidden_state(batch, signals, self.speaker_layer), pass)
    }

    fn synthesize(&self, batch: &Batch, speaker: &Tensor<2>) -> Tensor<4> {
        let content = self.hidden_state(batch, &[self.inputs.perturbed], self.content_layer);
        let energy = features(batch, self.inputs.mel).mean_dim(1);
        self.filter.forward(content, energy.clone(), speaker)
            + self.source.forward(features(batch, self.inputs.yingram), energy, speaker)
    }
}

impl Network for Nansy {
    /// Steps the generators with the speaker network, and then the discriminator. Returns the
    /// generators' loss.
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1> {
        let (rows, mel) = (batch.rows(), features(batch, self.inputs.mel));
        // With the negatives in the same pass, batch norm sees two speakers even in a batch of one.
        let speakers = self.speakers(batch, &self.inputs.voices, update.pass);
        let [own, other] = [0, rows].map(|start| speakers.clone().narrow(0, start, rows));
        let generated = self.synthesize(batch, &own);
        let contrast = own - other;

        let frozen = self.discriminator.clone().no_grad();
        let of_fake = frozen.forward(generated.clone(), contrast.clone());
        let loss = l1(generated.clone(), mel.clone()) + (of_fake - 1.0).square().mean();
        let loss = update.descend(self, loss);

        let [of_real, of_fake] = [mel, generated.detach()]
            .map(|mel| self.discriminator.forward(mel, contrast.clone().detach()));
        let mistakes = (of_real - 1.0).square().mean() + of_fake.square().mean();
        update.descend(&mut self.discriminator, mistakes);
        loss
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        let mel = features(batch, self.inputs.mel);
        let speaker = self.speakers(batch, &self.inputs.voices[..1], Pass::default());
        scores.add("mel_l1", l1(self.synthesize(batch, &speaker), mel.clone()), batch.rows());
        scores.add("energy_l1", l1(mel.clone().mean_dim(1), mel), batch.rows());
    }
}

/// A feature column as `[rows, bins, 1, frames]`.
fn features(batch: &Batch, index: usize) -> Tensor<4> {
    batch.signals[index].clone().permute([0, 2, 3, 1])
}

/// A convolution over time that keeps the length, with PyTorch's initial weights.
fn conv(channels: [usize; 2], taps: usize, dilation: usize, device: &Device) -> Conv {
    let geometry =
        Geometry { kernel: [1, taps], stride: [1; 2], dilation: [1, dilation], transposed: false };
    let uniform = Initializer::KaimingUniform { gain: 3f64.sqrt().recip(), fan_out_only: false };
    Conv::new(channels, geometry, &uniform, device)
}

fn pointwise(channels: [usize; 2], device: &Device) -> Conv {
    conv(channels, 1, 1, device)
}

/// `[rows, channels]` as activations that are the same in every frame.
fn for_all_frames(x: Tensor<2>) -> Tensor<4> {
    let [rows, channels] = x.dims();
    x.reshape([rows, channels, 1, 1])
}
