//! Chooses a device, and diagnoses why CUDA is unavailable.

#[cfg_attr(not(feature = "tch"), path = "no_libtorch.rs")]
mod libtorch;
pub(crate) mod nvidia;

use std::fmt;
use std::str::FromStr;

use burn::tensor::{Tensor, TensorData};
use serde::Serialize;

use crate::{Error, Result};

/// The value of `--device`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first CUDA GPU if it works, and otherwise [`Cpu`](Self::Cpu).
    Auto,
    /// The CPU: through libtorch where the build has it, and otherwise through burn's own back end.
    Cpu,
    /// The CPU through burn's own back end.
    Flex,
    /// The CPU through libtorch.
    LibtorchCpu,
    /// This CUDA GPU, or an error.
    Cuda(usize),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "flex" => Self::Flex,
            "libtorch-cpu" => Self::LibtorchCpu,
            "cuda" => Self::Cuda(0),
            other => Self::Cuda(
                (other.strip_prefix("cuda:").and_then(|index| index.parse().ok()))
                    .ok_or("expected auto, cpu, cuda, cuda:N, flex or libtorch-cpu")?,
            ),
        })
    }
}

/// A device that is known to work.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) burn: burn::tensor::Device,
    pub(crate) backend: &'static str,
    /// The index of the CUDA GPU.
    pub(crate) gpu: Option<usize>,
    warning: Option<String>,
}

impl Device {
    /// Opens the device. Only [`DeviceChoice::Auto`] ever falls back.
    pub fn open(choice: DeviceChoice) -> Result<Self> {
        let on = |burn, backend, gpu| Self { burn, backend, gpu, warning: None };
        match choice {
            DeviceChoice::Flex => Ok(on(burn::tensor::Device::flex(), "flex", None)),
            DeviceChoice::LibtorchCpu => match libtorch::cpu() {
                Ok(burn) => Ok(on(burn, "libtorch", None)),
                Err(reason) => Err(Error::Device { device: "libtorch-cpu".into(), reason }),
            },
            DeviceChoice::Cpu => {
                Self::open(DeviceChoice::LibtorchCpu).or_else(|_| Self::open(DeviceChoice::Flex))
            }
            DeviceChoice::Cuda(gpu) => match libtorch::cuda(gpu) {
                Ok(burn) => Ok(on(burn, "libtorch", Some(gpu))),
                Err(_) => {
                    let failed = cuda_checks(gpu).into_iter().filter(|check| !check.passed);
                    let reason =
                        failed.map(|check| format!("\n  {}: {}", check.name, check.detail));
                    let reason = format!("CUDA is unavailable.{}", reason.collect::<String>());
                    Err(Error::Device { device: format!("cuda:{gpu}"), reason })
                }
            },
            DeviceChoice::Auto => Self::open(DeviceChoice::Cuda(0)).or_else(|error| {
                let warning = nvidia::is_installed().then(|| {
                    format!("TRAINING ON THE CPU, THOUGH THIS MACHINE HAS AN NVIDIA GPU\n{error}")
                });
                Ok(Self { warning, ..Self::open(DeviceChoice::Cpu)? })
            }),
        }
    }

    /// `cpu` or `cuda:N`.
    pub fn name(&self) -> String {
        self.gpu.map_or("cpu".into(), |gpu| format!("cuda:{gpu}"))
    }

    /// Why `auto` fell back to the CPU although there is an NVIDIA GPU.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Starts copying `values` to the device, without waiting for the device's queued work.
    pub(crate) fn upload<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        #[cfg(feature = "tch")]
        if let Some(gpu) = self.gpu {
            return libtorch::upload(&values, shape, gpu);
        }
        Tensor::from_data(TensorData::new(values, shape), &self.burn)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.backend)
    }
}

/// The check of one requirement for training on CUDA.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// `build`, `libtorch`, `driver` or `card`.
    pub name: &'static str,
    /// Whether the requirement is met.
    pub passed: bool,
    /// What was found, or what is missing and how to get it.
    pub detail: String,
}

/// Checks everything that training on CUDA device `gpu` needs.
pub fn cuda_checks(gpu: usize) -> Vec<Check> {
    let gpus = nvidia::gpus();
    let usable = libtorch::cuda(gpu);
    let driver = match &gpus {
        Ok(gpus) => Ok(format!("version {}", gpus[0].driver)),
        // A container may have the driver without its tools.
        Err(_) if usable.is_ok() => Ok("loaded".into()),
        Err(reason) => {
            Err(format!("{reason}; install NVIDIA's driver (in Docker, pass --gpus all)"))
        }
    };
    let names = (gpus.iter().flatten()).map(|gpu| gpu.name.as_str()).collect::<Vec<_>>().join(", ");
    let library = libtorch::cuda_library();
    let gpu = match usable {
        Ok(_) => Ok(format!("cuda:{gpu} computes; the machine has {names}")),
        Err(reason) if library.is_ok() && driver.is_ok() => Err(reason),
        Err(_) if driver.is_ok() => Ok(format!("the machine has {names}")),
        Err(_) if nvidia::is_installed() => Ok("an NVIDIA GPU is plugged in".into()),
        Err(_) => Err("this machine shows no NVIDIA GPU; use --device cpu".into()),
    };
    let build = libtorch::cpu().map(|_| "has the feature `tch`".to_owned());
    [("build", build), ("libtorch", library), ("driver", driver), ("card", gpu)]
        .map(|(name, found)| Check {
            name,
            passed: found.is_ok(),
            detail: found.unwrap_or_else(|why| why),
        })
        .into()
}
