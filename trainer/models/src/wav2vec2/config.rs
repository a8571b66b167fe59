//! The settings in a model hub's folder: `config.json` and the feature extractor's.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::refuse;
use crate::Result;

const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
/// Newer versions of `transformers` save a processor's feature extractor inside this file.
const PROCESSOR: &str = "processor_config.json";

/// The keys of `config.json` that decide the hidden states.
#[derive(Debug, Deserialize)]
pub(super) struct Config {
    pub(super) conv_dim: Vec<NonZeroUsize>,
    pub(super) conv_kernel: Vec<NonZeroUsize>,
    pub(super) conv_stride: Vec<NonZeroUsize>,
    pub(super) conv_bias: bool,
    pub(super) feat_extract_norm: ConvNorm,
    pub(super) num_conv_pos_embeddings: NonZeroUsize,
    pub(super) num_conv_pos_embedding_groups: NonZeroUsize,
    pub(super) hidden_size: NonZeroUsize,
    pub(super) intermediate_size: NonZeroUsize,
    pub(super) num_attention_heads: NonZeroUsize,
    pub(super) num_hidden_layers: usize,
    pub(super) do_stable_layer_norm: bool,
    pub(super) layer_norm_eps: f64,
    feat_extract_activation: String,
    hidden_act: String,
    adapter_attn_dim: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ConvNorm {
    /// After the first convolution only, each channel over time. The base models have this.
    Group,
    /// After every convolution, each frame over its channels.
    Layer,
}

impl Config {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(CONFIG);
        if !path.exists() {
            return refuse(
                folder,
                format!("it is not a folder with a {CONFIG}; download a wav2vec 2.0 into one"),
            );
        }
        let json = read_json(&path)?;
        if json["model_type"] != "wav2vec2" {
            let found = &json["model_type"];
            return refuse(&path, format!("its `model_type` is {found}, and must be \"wav2vec2\""));
        }
        let config: Self = parse(&path, json)?;
        config.problem().map_or(Ok(config), |problem| refuse(&path, problem))
    }

    fn problem(&self) -> Option<&'static str> {
        let convs = self.conv_dim.len();
        let divides = |parts: NonZeroUsize| self.hidden_size.get().is_multiple_of(parts.get());
        let problems = [
            (
                convs == 0 || [self.conv_kernel.len(), self.conv_stride.len()] != [convs; 2],
                "`conv_dim`, `conv_kernel` and `conv_stride` must have one length, above 0",
            ),
            (
                !divides(self.num_attention_heads) || !divides(self.num_conv_pos_embedding_groups),
                "`num_attention_heads` and `num_conv_pos_embedding_groups` must divide `hidden_size`",
            ),
            (
                [&self.feat_extract_activation, &self.hidden_act] != ["gelu"; 2],
                "`feat_extract_activation` and `hidden_act` must be \"gelu\"",
            ),
            (
                self.adapter_attn_dim.is_some(),
                "adapters (`adapter_attn_dim`) are not supported; use the pretrained model without them",
            ),
        ];
        problems.into_iter().find_map(|(found, problem)| found.then_some(problem))
    }
}

/// Whether the model takes waveforms with a mean of 0 and a variance of 1.
pub(super) fn normalizes(folder: &Path) -> Result<bool> {
    #[derive(Deserialize)]
    struct Extractor {
        do_normalize: Option<bool>,
        sampling_rate: Option<u32>,
    }

    let (nested, own) = (folder.join(PROCESSOR), folder.join(PREPROCESSOR));
    let processor = nested.exists().then(|| read_json(&nested)).transpose()?;
    let (path, json) = match processor.as_ref().and_then(|json| json.get("feature_extractor")) {
        Some(json) => (&nested, json.clone()),
        None if own.exists() => (&own, read_json(&own)?),
        None => {
            return refuse(
                folder,
                format!(
                    "it has no {PREPROCESSOR}, which says whether the model takes normalised audio; \
                     copy that file from the model's repository"
                ),
            );
        }
    };
    let Extractor { do_normalize, sampling_rate } = parse(path, json)?;
    match sampling_rate {
        None | Some(16_000) => Ok(do_normalize.unwrap_or(true)),
        Some(rate) => refuse(path, format!("its `sampling_rate` is {rate}, and must be 16000")),
    }
}

fn read_json(path: &Path) -> Result<Value> {
    let text = fs::read(path).or_else(|error| refuse(path, error))?;
    serde_json::from_slice(&text).or_else(|error| refuse(path, error))
}

fn parse<T: DeserializeOwned>(path: &Path, json: Value) -> Result<T> {
    serde_json::from_value(json).or_else(|error| refuse(path, error))
}
