//! A trained network that only computes, and can be shared by threads.

use std::f64::consts::TAU;
use std::path::Path;

use burn::module::Module;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::{Device, Tensor, TensorData};

use crate::{Batch, Error, Layout, Result};

/// What a network makes of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// The probability of each class.
    Classify,
    /// A vector of unit length.
    Embed,
    /// The signal `clean`.
    Enhance,
    /// Each signal other than the input, in the layout's order.
    Separate,
}

impl Task {
    /// The name of the signal that the network takes.
    pub fn input(self) -> &'static str {
        match self {
            Self::Classify | Self::Embed => "x",
            Self::Enhance => "noisy",
            Self::Separate => "mix",
        }
    }
}

/// A network's forward pass, as its validation takes it.
pub(crate) trait Predict: Send + Sync {
    /// Each of the [`Task`]'s outputs as `[rows, values]`. A signal's values are in a feed's order.
    fn predict(&self, batch: &Batch) -> Vec<Tensor<2>>;
}

/// A network with a run's weights.
pub struct Predictor {
    network: Box<dyn Predict>,
    device: Device,
    signals: usize,
}

/// The content of a safetensors file, and its path for errors.
pub(crate) type Weights<'a> = (Vec<u8>, &'a Path);

impl Predictor {
    pub(crate) fn load<N: Predict + Module + 'static>(
        mut network: N,
        (bytes, path): Weights<'_>,
        layout: &Layout,
        device: &Device,
    ) -> Result<Self> {
        let mut store =
            SafetensorsStore::from_bytes(Some(bytes)).with_from_adapter(PyTorchToBurnAdapter);
        let loaded = network.load_from(&mut store);
        loaded.map_err(|error| Error::Weights { path: path.into(), reason: error.to_string() })?;
        let network = Box::new(network.valid());
        Ok(Self { network, device: device.clone(), signals: layout.signals.len() })
    }

    /// Takes rows of the input signal, which has this shape, and gives each output for all rows.
    pub fn predict(&self, values: Vec<f32>, [frames, bins, channels]: [usize; 3]) -> Vec<Vec<f32>> {
        let rows = values.len() / (frames * bins * channels);
        let data = TensorData::new(values, [rows, frames, bins, channels]);
        // The network reads only its input, wherever that is among the signals.
        let signals = vec![Tensor::<4>::from_data(data, &self.device); self.signals];
        let batch = Batch { signals, classes: Tensor::zeros([rows], &self.device) };
        let outputs = self.network.predict(&batch).into_iter();
        outputs.map(|output| output.into_data().iter::<f32>().collect()).collect()
    }
}

/// Normally distributed values in the shape of `x`, the same in every row and at every call.
pub(crate) fn fixed_noise(x: &Tensor<4>) -> Tensor<4> {
    let [rows, channels, height, width] = x.dims();
    // Box and Muller's transform, of two sequences that fill the unit square evenly.
    let normal = |index: usize| {
        let [u, v] = [0.754_877_666_246_692_7, 0.569_840_290_998_053_2]
            .map(|step: f64| (step * (index + 1) as f64).fract());
        ((-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos()) as f32
    };
    let row: Vec<f32> = (0..channels * height * width).map(normal).collect();
    Tensor::from_data(TensorData::new(row.repeat(rows), x.dims()), &x.device())
}
