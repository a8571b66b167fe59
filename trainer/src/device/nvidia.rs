//! Detects NVIDIA GPUs through `nvidia-smi` and sysfs, whether or not this build can use them.

use std::fs;
use std::process::Command;

pub(super) struct Gpu {
    pub(super) name: String,
    pub(super) driver: String,
    used_mebibytes: Option<u64>,
}

/// The GPUs that the driver lists. An empty list is an error.
pub(super) fn gpus() -> Result<Vec<Gpu>, String> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=name,driver_version,memory.used", "--format=csv,noheader,nounits"])
        .output()
        .map_err(|_| "nvidia-smi is not installed")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let gpu = |line: &str| {
        let [name, driver, used] = line.split(", ").collect::<Vec<_>>().try_into().ok()?;
        Some(Gpu { name: name.into(), driver: driver.into(), used_mebibytes: used.parse().ok() })
    };
    let gpus: Vec<Gpu> = text.lines().filter_map(gpu).collect();
    if output.status.success() && !gpus.is_empty() {
        Ok(gpus)
    } else {
        Err(format!("nvidia-smi lists no GPU ({})", text.lines().next().unwrap_or("no output")))
    }
}

/// Whether the machine has a GPU, with or without a driver.
pub(super) fn is_installed() -> bool {
    const NVIDIA: &str = "0x10de";
    const DISPLAY_CONTROLLER: &str = "0x03";
    let mut slots = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    gpus().is_ok()
        || slots.any(|slot| {
            let is = |file, value| {
                fs::read_to_string(slot.path().join(file)).is_ok_and(|text| text.starts_with(value))
            };
            is("vendor", NVIDIA) && is("class", DISPLAY_CONTROLLER)
        })
}

/// The bytes in use on all GPUs together.
pub(crate) fn memory_in_use() -> Option<u64> {
    gpus().ok()?.iter().map(|gpu| gpu.used_mebibytes.map(|used| used << 20)).sum()
}
