//! Choosing a device, and saying why CUDA is out of reach when it is.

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
    /// The first CUDA card if it works, and otherwise [`Cpu`](Self::Cpu).
    Auto,
    /// The CPU: through libtorch where the build has it, and otherwise through burn's own back end.
    Cpu,
    /// The CPU through burn's own back end.
    Flex,
    /// The CPU through libtorch.
    LibtorchCpu,
    /// This CUDA card, or an error.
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
    /// The index of the CUDA card.
    pub(crate) card: Option<usize>,
    warning: Option<String>,
}

impl Device {
    /// Opens the device. Only [`DeviceChoice::Auto`] ever falls back.
    pub fn open(choice: DeviceChoice) -> Result<Self> {
        let on = |burn, backend, card| Self { burn, backend, card, warning: None };
        match choice {
            DeviceChoice::Flex => Ok(on(burn::tensor::Device::flex(), "flex", None)),
            DeviceChoice::LibtorchCpu => match libtorch::cpu() {
                Ok(burn) => Ok(on(burn, "libtorch", None)),
                Err(reason) => Err(Error::Device { device: "libtorch-cpu".into(), reason }),
            },
            DeviceChoice::Cpu => {
                Self::open(DeviceChoice::LibtorchCpu).or_else(|_| Self::open(DeviceChoice::Flex))
            }
            DeviceChoice::Cuda(card) => match libtorch::cuda(card) {
                Ok(burn) => Ok(on(burn, "libtorch", Some(card))),
                Err(_) => {
                    let faults = cuda_checks(card).into_iter().filter(|check| !check.passed);
                    let reason =
                        faults.map(|check| format!("\n  {}: {}", check.name, check.detail));
                    let reason = format!("CUDA is out of reach.{}", reason.collect::<String>());
                    Err(Error::Device { device: format!("cuda:{card}"), reason })
                }
            },
            DeviceChoice::Auto => Self::open(DeviceChoice::Cuda(0)).or_else(|error| {
                let warning = nvidia::is_installed().then(|| {
                    format!("TRAINING ON THE CPU, THOUGH THIS MACHINE HAS AN NVIDIA CARD\n{error}")
                });
                Ok(Self { warning, ..Self::open(DeviceChoice::Cpu)? })
            }),
        }
    }

    /// `cpu` or `cuda:N`.
    pub fn name(&self) -> String {
        self.card.map_or("cpu".into(), |card| format!("cuda:{card}"))
    }

    /// Why `auto` passed over an NVIDIA card.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Starts copying `values` to the device, without waiting for the work that it has in hand.
    pub(crate) fn upload<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        #[cfg(feature = "tch")]
        if let Some(card) = self.card {
            return libtorch::upload(&values, shape, card);
        }
        Tensor::from_data(TensorData::new(values, shape), &self.burn)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.backend)
    }
}

/// One link of the chain from this program to a CUDA card.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// `build`, `libtorch`, `driver` or `card`.
    pub name: &'static str,
    /// Whether the link holds.
    pub passed: bool,
    /// What was found, or what is missing and how to get it.
    pub detail: String,
}

/// Checks everything that training on CUDA card number `card` needs.
pub fn cuda_checks(card: usize) -> Vec<Check> {
    let cards = nvidia::cards();
    let usable = libtorch::cuda(card);
    let driver = match &cards {
        Ok(cards) => Ok(format!("version {}", cards[0].driver)),
        // A container may have the driver without its tools.
        Err(_) if usable.is_ok() => Ok("loaded".into()),
        Err(reason) => {
            Err(format!("{reason}; install NVIDIA's driver (in Docker, pass --gpus all)"))
        }
    };
    let names =
        (cards.iter().flatten()).map(|card| card.name.as_str()).collect::<Vec<_>>().join(", ");
    let library = libtorch::cuda_library();
    let card = match usable {
        Ok(_) => Ok(format!("cuda:{card} computes; the machine has {names}")),
        Err(reason) if library.is_ok() && driver.is_ok() => Err(reason),
        Err(_) if driver.is_ok() => Ok(format!("the machine has {names}")),
        Err(_) if nvidia::is_installed() => Ok("an NVIDIA card is plugged in".into()),
        Err(_) => Err("this machine shows no NVIDIA card; use --device cpu".into()),
    };
    let build = libtorch::cpu().map(|_| "has the feature `tch`".to_owned());
    [("build", build), ("libtorch", library), ("driver", driver), ("card", card)]
        .map(|(name, found)| Check {
            name,
            passed: found.is_ok(),
            detail: found.unwrap_or_else(|why| why),
        })
        .into()
}
