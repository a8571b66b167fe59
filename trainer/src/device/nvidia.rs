//! What the system says of its NVIDIA cards, whatever this build can do with them.

use std::fs;
use std::process::Command;

pub(super) struct Card {
    pub(super) name: String,
    pub(super) driver: String,
    used_mebibytes: Option<u64>,
}

/// The cards that the driver lists: one at least.
pub(super) fn cards() -> Result<Vec<Card>, String> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=name,driver_version,memory.used", "--format=csv,noheader,nounits"])
        .output()
        .map_err(|_| "nvidia-smi is not installed")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let card = |line: &str| {
        let [name, driver, used] = line.split(", ").collect::<Vec<_>>().try_into().ok()?;
        Some(Card { name: name.into(), driver: driver.into(), used_mebibytes: used.parse().ok() })
    };
    let cards: Vec<Card> = text.lines().filter_map(card).collect();
    if output.status.success() && !cards.is_empty() {
        Ok(cards)
    } else {
        Err(format!("nvidia-smi lists no card ({})", text.lines().next().unwrap_or("no output")))
    }
}

/// Whether the machine has a card, with or without a driver.
pub(super) fn is_installed() -> bool {
    const NVIDIA: &str = "0x10de";
    const DISPLAY_CONTROLLER: &str = "0x03";
    let mut slots = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    cards().is_ok()
        || slots.any(|slot| {
            let is = |file, value| {
                fs::read_to_string(slot.path().join(file)).is_ok_and(|text| text.starts_with(value))
            };
            is("vendor", NVIDIA) && is("class", DISPLAY_CONTROLLER)
        })
}

/// The bytes in use on all cards together.
pub(crate) fn memory_in_use() -> Option<u64> {
    cards().ok()?.iter().map(|card| card.used_mebibytes.map(|used| used << 20)).sum()
}
