//! Reads tensors from a model hub's `model.safetensors`, and fingerprints those that were read.

use std::path::{Path, PathBuf};

use burn::store::{ModuleStore, SafetensorsStore, bridge};
use burn::tensor::{DType, Device, Tensor};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::refuse;
use crate::Result;

const SAFETENSORS: &str = "model.safetensors";
const PICKLE: &str = "pytorch_model.bin";
const CONVERT: &str = "python -c \"import torch, safetensors.torch as s; \
    s.save_file({k: v.contiguous() for k, v in torch.load('pytorch_model.bin', 'cpu').items()}, 'model.safetensors')\"";

pub(super) struct Weights {
    path: PathBuf,
    store: SafetensorsStore,
    /// What the names start with: `wav2vec2.` if the model was saved with a head.
    prefix: &'static str,
    device: Device,
    hash: u64,
}

impl Weights {
    pub(super) fn open(folder: &Path, device: &Device) -> Result<Self> {
        let path = folder.join(SAFETENSORS);
        if !path.exists() {
            let advice = if folder.join(PICKLE).exists() {
                format!("to make one from its {PICKLE}, run this in that folder:\n  {CONVERT}")
            } else {
                "download the model's weights into it, as one file".into()
            };
            return refuse(folder, format!("it has no {SAFETENSORS}; {advice}"));
        }
        let mut store = SafetensorsStore::from_file(&path);
        let names = store.keys().or_else(|error| {
            refuse(&path, format!("it is damaged or incomplete, so download it again: {error}"))
        })?;
        let has_head = names.iter().any(|name| name.starts_with("wav2vec2."));
        let prefix = if has_head { "wav2vec2." } else { "" };
        Ok(Self { path, store, prefix, device: device.clone(), hash: 0 })
    }

    pub(super) fn has(&mut self, name: &str) -> bool {
        matches!(self.store.get_tensor(&format!("{}{name}", self.prefix)), Ok(Some(_)))
    }

    /// The tensor `name` on the device, as `f32`.
    pub(super) fn read<const D: usize>(
        &mut self,
        name: &str,
        shape: [usize; D],
    ) -> Result<Tensor<D>> {
        let (path, name) = (&self.path, format!("{}{name}", self.prefix));
        let Some(stored) = self.store.get_tensor(&name).or_else(|error| refuse(path, error))?
        else {
            return refuse(path, format!("it has no `{name}`, which config.json calls for"));
        };
        let data = bridge::to_data(stored).or_else(|error| refuse(path, error))?;
        let (found, dtype) = (data.shape().as_slice(), data.dtype());
        if found != shape {
            return refuse(path, format!("`{name}` is {found:?}, and by config.json {shape:?}"));
        }
        if !matches!(dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16) {
            return refuse(
                path,
                format!("`{name}` is {dtype:?}; use a model that is not quantised"),
            );
        }
        self.hash = xxh3_64_with_seed(&xxh3_64(data.as_bytes()).to_le_bytes(), self.hash);
        Ok(Tensor::<D>::from_data(data, (&self.device, dtype)).cast(DType::F32))
    }

    /// A hash of `settings` and of the values that were read, whatever their names in the file.
    pub(super) fn fingerprint(&self, settings: &str) -> String {
        format!("{:016x}", xxh3_64_with_seed(settings.as_bytes(), self.hash))
    }
}
