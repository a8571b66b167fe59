//! A frozen wav2vec 2.0 (Baevski and others, 2020), from a folder that `transformers` saved.

mod config;
mod layers;
mod weights;

use std::fmt::{self, Display};
use std::path::Path;

use burn::tensor::{Device, Tensor};

use self::config::Config;
use self::layers::{Dense, Downsample, Layer, Norm, Position, standardize};
use self::weights::Weights;
use crate::{Error, Result};

/// The first layers of a pretrained wav2vec 2.0, of the base or the large layout.
pub struct Wav2Vec2 {
    normalizes: bool,
    convs: Vec<Downsample>,
    projection_norm: Norm,
    projection: Dense,
    position: Position,
    /// The base layout's norm before the first layer. The large layout has it after the last
    /// hidden state.
    norm: Option<Norm>,
    layers: Vec<Layer>,
    size: usize,
    fingerprint: String,
}

impl Wav2Vec2 {
    /// Reads the model in `folder` as far as hidden state `depth`.
    pub fn open(folder: &Path, depth: usize, device: &Device) -> Result<Self> {
        let (config, normalizes) = (Config::read(folder)?, config::normalizes(folder)?);
        let all = config.num_hidden_layers;
        if depth > all {
            return refuse(
                folder,
                format!(
                    "it has {all} layers, and the recipe asks for layer {depth}; lower \
                     `content_layer` or `speaker_layer` in [model]"
                ),
            );
        }
        let from = &mut Weights::open(folder, device)?;
        let (size, epsilon) = (config.hidden_size.get(), config.layer_norm_eps);
        let channels = config.conv_dim[config.conv_dim.len() - 1].get();
        let is_large = config.do_stable_layer_norm;
        // The weights show every setting but these. Checkpoints hold the hash, so keep this text.
        let (strides, heads) = (&config.conv_stride, config.num_attention_heads);
        let strides = Vec::from_iter(strides.iter().map(ToString::to_string)).join(",");
        let settings = format!("{normalizes} {strides} {heads} {is_large} {epsilon}");
        Ok(Self {
            normalizes,
            convs: (0..config.conv_dim.len())
                .map(|nth| Downsample::read(from, &config, nth))
                .collect::<Result<_>>()?,
            projection_norm: Norm::read(from, "feature_projection.layer_norm", channels, epsilon)?,
            projection: Dense::read(from, "feature_projection.projection", [channels, size])?,
            position: Position::read(from, &config)?,
            norm: (!is_large)
                .then(|| Norm::read(from, "encoder.layer_norm", size, epsilon))
                .transpose()?,
            layers: (0..depth).map(|nth| Layer::read(from, &config, nth)).collect::<Result<_>>()?,
            size,
            fingerprint: from.fingerprint(&settings),
        })
    }

    /// Identifies what the encoder computes, wherever its folder is and however its tensors are named.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// What `transformers` gives as `hidden_states[layer]`, from `[rows, samples]` at 16 kHz, as
    /// `[rows, frames, size]`. Later layers are not run, and no gradient is tracked.
    ///
    /// # Panics
    ///
    /// If `layer` is beyond the depth that was read, or the waveforms are shorter than one frame.
    pub fn hidden_state(&self, waveforms: Tensor<2>, layer: usize) -> Tensor<3> {
        let mut x = waveforms.without_autodiff().unsqueeze_dim(1);
        if self.normalizes {
            x = standardize(x, 1e-7);
        }
        x = self.convs.iter().fold(x, |x, conv| conv.forward(x)).swap_dims(1, 2);
        x = self.position.forward(self.projection.forward(self.projection_norm.forward(x)));
        if let Some(norm) = &self.norm {
            x = norm.forward(x);
        }
        self.layers[..layer].iter().fold(x, |x, layer| layer.forward(x))
    }

    /// The channels of a hidden state.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// The frames of a hidden state, if `samples` are enough for one.
    pub(crate) fn frames(&self, samples: usize) -> Option<usize> {
        self.convs.iter().try_fold(samples, |length, conv| conv.output_length(length))
    }
}

impl fmt::Debug for Wav2Vec2 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wav2Vec2").field("fingerprint", &self.fingerprint).finish_non_exhaustive()
    }
}

fn refuse<T>(path: &Path, problem: impl Display) -> Result<T> {
    Err(Error::Encoder { path: path.into(), problem: problem.to_string() })
}
