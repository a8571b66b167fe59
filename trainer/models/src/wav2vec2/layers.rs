//! The layers of wav2vec 2.0. They hold plain tensors, which no optimiser or checkpoint sees.

use burn::tensor::Tensor;
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::{conv1d, layer_norm};
use burn::tensor::ops::ConvOptions;

use super::config::{Config, ConvNorm};
use super::weights::Weights;
use crate::Result;

/// Gives the last axis a mean of 0 and a variance of 1.
pub(super) fn standardize(x: Tensor<3>, epsilon: f64) -> Tensor<3> {
    let centred = x.clone() - x.mean_dim(2);
    centred.clone() / (centred.square().mean_dim(2) + epsilon).sqrt()
}

pub(super) struct Norm {
    gain: Tensor<1>,
    shift: Tensor<1>,
    epsilon: f64,
}

impl Norm {
    pub(super) fn read(from: &mut Weights, name: &str, size: usize, epsilon: f64) -> Result<Self> {
        let gain = from.read(&format!("{name}.weight"), [size])?;
        Ok(Self { gain, shift: from.read(&format!("{name}.bias"), [size])?, epsilon })
    }

    /// Normalises each frame of `[rows, frames, channels]`.
    pub(super) fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        layer_norm(x, self.gain.clone(), Some(self.shift.clone()), self.epsilon)
    }

    /// Normalises each channel of `[rows, channels, frames]`.
    fn over_time(&self, x: Tensor<3>) -> Tensor<3> {
        let [gain, shift] = [&self.gain, &self.shift].map(|x| x.clone().reshape([1, -1, 1]));
        standardize(x, self.epsilon) * gain + shift
    }
}

pub(super) struct Dense {
    /// `[outputs, inputs]`, as PyTorch stores it.
    weight: Tensor<2>,
    bias: Tensor<1>,
}

impl Dense {
    pub(super) fn read(from: &mut Weights, name: &str, sizes: [usize; 2]) -> Result<Self> {
        let [inputs, outputs] = sizes;
        let weight = from.read(&format!("{name}.weight"), [outputs, inputs])?;
        Ok(Self { weight, bias: from.read(&format!("{name}.bias"), [outputs])? })
    }

    pub(super) fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let ([rows, frames, inputs], [outputs]) = (x.dims(), self.bias.dims());
        // One product for all rows passes over the weights once.
        let y = x.reshape([rows * frames, inputs]).matmul(self.weight.clone().transpose());
        (y + self.bias.clone().unsqueeze()).reshape([rows, frames, outputs])
    }
}

/// One of the strided convolutions that turn a waveform into frames.
pub(super) struct Downsample {
    weight: Tensor<3>,
    bias: Option<Tensor<1>>,
    stride: usize,
    norm: Option<(ConvNorm, Norm)>,
}

impl Downsample {
    pub(super) fn read(from: &mut Weights, config: &Config, nth: usize) -> Result<Self> {
        let name = |part| format!("feature_extractor.conv_layers.{nth}.{part}");
        let inputs = nth.checked_sub(1).map_or(1, |before| config.conv_dim[before].get());
        let (outputs, kind) = (config.conv_dim[nth].get(), config.feat_extract_norm);
        let shape = [outputs, inputs, config.conv_kernel[nth].get()];
        let weight = from.read(&name("conv.weight"), shape)?;
        let bias =
            config.conv_bias.then(|| from.read(&name("conv.bias"), [outputs])).transpose()?;
        // `layer_norm_eps` does not apply here: these norms have PyTorch's default.
        let norm = (nth == 0 || kind == ConvNorm::Layer)
            .then(|| Norm::read(from, &name("layer_norm"), outputs, 1e-5))
            .transpose()?;
        let stride = config.conv_stride[nth].get();
        Ok(Self { weight, bias, stride, norm: norm.map(|norm| (kind, norm)) })
    }

    /// The length of the output, if an input of `length` gives any.
    pub(super) fn output_length(&self, length: usize) -> Option<usize> {
        Some(length.checked_sub(self.weight.dims()[2])? / self.stride + 1)
    }

    /// Takes and gives `[rows, channels, frames]`.
    pub(super) fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let options = ConvOptions::new([self.stride], [0], [1], 1);
        let x = conv1d(x, self.weight.clone(), self.bias.clone(), options);
        gelu(match &self.norm {
            Some((ConvNorm::Group, norm)) => norm.over_time(x),
            Some((ConvNorm::Layer, norm)) => norm.forward(x.swap_dims(1, 2)).swap_dims(1, 2),
            None => x,
        })
    }
}

/// The wide convolution that stands in for a position embedding.
pub(super) struct Position {
    weight: Tensor<3>,
    bias: Tensor<1>,
    groups: usize,
}

impl Position {
    pub(super) fn read(from: &mut Weights, config: &Config) -> Result<Self> {
        let name = |part| format!("encoder.pos_conv_embed.conv.{part}");
        // PyTorch 2.1 renamed the two parts of a normalised weight.
        let [length, direction] = if from.has(&name("weight_g")) {
            ["weight_g", "weight_v"]
        } else {
            ["parametrizations.weight.original0", "parametrizations.weight.original1"]
        };
        let (size, taps) = (config.hidden_size.get(), config.num_conv_pos_embeddings.get());
        let groups = config.num_conv_pos_embedding_groups.get();
        let length = from.read(&name(length), [1, 1, taps])?;
        let direction = from.read(&name(direction), [size, size / groups, taps])?;
        let norm = direction.clone().square().sum_dim(0).sum_dim(1).sqrt();
        let bias = from.read(&name("bias"), [size])?;
        Ok(Self { weight: direction * (length / norm), bias, groups })
    }

    /// Adds the positions to `[rows, frames, channels]`.
    pub(super) fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let ([_, frames, _], [.., taps]) = (x.dims(), self.weight.dims());
        let options = ConvOptions::new([1], [taps / 2], [1], self.groups);
        let (weight, bias) = (self.weight.clone(), Some(self.bias.clone()));
        let y = conv1d(x.clone().swap_dims(1, 2), weight, bias, options);
        // An even kernel gives one frame too many.
        x + gelu(y.narrow(2, 0, frames)).swap_dims(1, 2)
    }
}

/// A transformer layer over `[rows, frames, channels]`.
pub(super) struct Layer {
    query: Dense,
    key: Dense,
    value: Dense,
    merge: Dense,
    attention_norm: Norm,
    widen: Dense,
    narrow: Dense,
    feed_forward_norm: Norm,
    heads: usize,
    /// Whether each norm comes before its branch, as in XLSR, and not after the sum.
    norm_first: bool,
}

impl Layer {
    pub(super) fn read(from: &mut Weights, config: &Config, nth: usize) -> Result<Self> {
        let name = |part| format!("encoder.layers.{nth}.{part}");
        let (size, wide) = (config.hidden_size.get(), config.intermediate_size.get());
        let epsilon = config.layer_norm_eps;
        Ok(Self {
            query: Dense::read(from, &name("attention.q_proj"), [size; 2])?,
            key: Dense::read(from, &name("attention.k_proj"), [size; 2])?,
            value: Dense::read(from, &name("attention.v_proj"), [size; 2])?,
            merge: Dense::read(from, &name("attention.out_proj"), [size; 2])?,
            attention_norm: Norm::read(from, &name("layer_norm"), size, epsilon)?,
            widen: Dense::read(from, &name("feed_forward.intermediate_dense"), [size, wide])?,
            narrow: Dense::read(from, &name("feed_forward.output_dense"), [wide, size])?,
            feed_forward_norm: Norm::read(from, &name("final_layer_norm"), size, epsilon)?,
            heads: config.num_attention_heads.get(),
            norm_first: config.do_stable_layer_norm,
        })
    }

    pub(super) fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let x = self.residual(x, &self.attention_norm, |x| self.attend(x));
        let feed_forward = |x| self.narrow.forward(gelu(self.widen.forward(x)));
        self.residual(x, &self.feed_forward_norm, feed_forward)
    }

    fn residual(
        &self,
        x: Tensor<3>,
        norm: &Norm,
        branch: impl Fn(Tensor<3>) -> Tensor<3>,
    ) -> Tensor<3> {
        if self.norm_first {
            branch(norm.forward(x.clone())) + x
        } else {
            norm.forward(branch(x.clone()) + x)
        }
    }

    fn attend(&self, x: Tensor<3>) -> Tensor<3> {
        let [rows, frames, size] = x.dims();
        let head = size / self.heads;
        let [query, key, value] = [&self.query, &self.key, &self.value].map(|dense| {
            dense.forward(x.clone()).reshape([rows, frames, self.heads, head]).swap_dims(1, 2)
        });
        let attention = softmax(query.matmul(key.swap_dims(2, 3)) / (head as f64).sqrt(), 3);
        self.merge.forward(attention.matmul(value).swap_dims(1, 2).reshape([rows, frames, size]))
    }
}
