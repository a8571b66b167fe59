//! `wavefeed doctor`.

use anyhow::Result;
use serde_json::json;
use wavefeed_trainer::{Device, DeviceChoice, cuda_checks};

use super::print_json;

/// Check which devices can train, and explain what is missing
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  wavefeed doctor\n  wavefeed doctor --json")]
pub(super) struct Args {
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let (cpu, auto) = (Device::open(DeviceChoice::Cpu)?, Device::open(DeviceChoice::Auto)?);
    let checks = cuda_checks(0);
    let cuda = checks.iter().all(|check| check.passed);
    if args.json {
        return print_json(&json!({ "auto": auto.name(), "cuda": cuda, "checks": checks }));
    }
    println!("{cpu}: works");
    println!("cuda: {}", if cuda { "works" } else { "does not work" });
    for check in checks {
        println!(
            "  {:<8} {:<9} {}",
            if check.passed { "ok" } else { "missing" },
            check.name,
            check.detail
        );
    }
    println!("--device auto trains on {auto}");
    Ok(())
}
