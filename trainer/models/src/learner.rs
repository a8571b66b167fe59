//! A network and its optimiser behind one interface.

use std::fmt::Display;
use std::path::Path;

use burn::module::{Module, ModuleVisitor, Param};
use burn::optim::ModuleOptimizer;
use burn::store::{BurnToPyTorchAdapter, ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::{Device, Tensor};

use crate::layers::Pass;
use crate::optimizer::Update;
use crate::{Batch, Error, Result, Scores};

const WEIGHTS: &str = "model.bpk";
const OPTIMIZER: &str = "optimizer.bpk";

/// A network that is being trained.
pub trait Learner {
    /// The number of trainable parameters. A GAN counts both of its networks.
    fn parameters(&self) -> usize;

    /// Takes training step number `step` and returns its loss, which stays on the device.
    ///
    /// Dropout and noise depend on the seed and on `step` alone, so a resumed run repeats them.
    fn learn(&mut self, batch: &Batch, step: u64, learning_rate: f64) -> Tensor<1>;

    /// Adds the network's metrics on a validation batch to `scores`.
    fn evaluate(&self, batch: &Batch, scores: &mut Scores);

    /// Writes the weights and the optimiser's state into `folder`.
    fn save(&self, folder: &Path) -> Result<()>;

    /// Reads what [`save`](Self::save) wrote.
    fn load(&mut self, folder: &Path) -> Result<()>;

    /// Replaces the safetensors file `path`, atomically, with the weights in PyTorch's layout.
    fn export(&self, path: &Path, metadata: &[(&str, String)]) -> Result<()>;

    /// Loads weights from a file that [`export`](Self::export) wrote. Extra tensors are ignored.
    fn import(&mut self, path: &Path) -> Result<()>;
}

/// What the training loop asks of a network.
pub(crate) trait Network: Module + 'static {
    /// Takes one training step and returns its loss.
    fn learn(&mut self, batch: &Batch, update: &mut Update) -> Tensor<1>;

    fn evaluate(&self, batch: &Batch, scores: &mut Scores);
}

/// The [`Learner`] of any [`Network`].
pub(crate) struct Model<N> {
    network: N,
    optimizer: ModuleOptimizer,
    device: Device,
    seed: u64,
    parameters: usize,
}

impl<N: Network> Model<N> {
    pub(crate) fn new(network: N, optimizer: ModuleOptimizer, device: Device, seed: u64) -> Self {
        // Weights are initialised lazily, so counting them also initialises them in a fixed order.
        device.seed(seed);
        let mut count = ParameterCounter(0);
        network.visit(&mut count);
        Self { network, optimizer, device, seed, parameters: count.0 }
    }
}

impl<N: Network> Learner for Model<N> {
    fn parameters(&self) -> usize {
        self.parameters
    }

    fn learn(&mut self, batch: &Batch, step: u64, learning_rate: f64) -> Tensor<1> {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        self.device.seed(self.seed ^ (step + 1).wrapping_mul(GOLDEN_RATIO));
        let mut update =
            Update { optimizer: &mut self.optimizer, learning_rate, pass: Pass { step } };
        self.network.learn(&batch.autodiff(), &mut update)
    }

    fn evaluate(&self, batch: &Batch, scores: &mut Scores) {
        self.device.seed(self.seed);
        self.network.valid().evaluate(batch, scores);
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let (weights, optimizer) = (folder.join(WEIGHTS), folder.join(OPTIMIZER));
        // `valid` syncs the running statistics of batch norm with the last step.
        self.network.valid().save_file(&weights).map_err(at(&weights))?;
        self.optimizer.save(&optimizer).map_err(at(&optimizer))
    }

    fn load(&mut self, folder: &Path) -> Result<()> {
        let (weights, optimizer) = (folder.join(WEIGHTS), folder.join(OPTIMIZER));
        self.network = self.network.clone().try_load_file(&weights).map_err(at(&weights))?;
        self.optimizer = self.optimizer.clone().load(&optimizer).map_err(at(&optimizer))?;
        Ok(())
    }

    fn export(&self, path: &Path, metadata: &[(&str, String)]) -> Result<()> {
        let store = SafetensorsStore::from_file(path).with_to_adapter(BurnToPyTorchAdapter);
        let mut store = (metadata.iter())
            .fold(store.overwrite(true), |store, (key, value)| store.metadata(*key, value));
        self.network.valid().save_into(&mut store).map_err(at(path))
    }

    fn import(&mut self, path: &Path) -> Result<()> {
        let mut store = SafetensorsStore::from_file(path).with_from_adapter(PyTorchToBurnAdapter);
        self.network.load_from(&mut store).map(drop).map_err(at(path))
    }
}

fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::Weights { path: path.into(), reason: error.to_string() }
}

/// Counts parameters, leaving out running statistics.
struct ParameterCounter(usize);

impl ModuleVisitor for ParameterCounter {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let tensor = param.val();
        if tensor.is_require_grad() {
            self.0 += tensor.shape().num_elements();
        }
    }
}
