//! `wavefeed train`.

mod log;
mod result;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, bail};
use signal_hook::consts::{SIGINT, SIGTERM};
use wavefeed_sql::Recipe;
use wavefeed_trainer::{Device, DeviceChoice, Event, RunOptions, TrainRequest};

use self::log::Logger;
use self::result::{Json, describe};
use super::{print_json, warn};

/// Train a recipe's network on a dataset
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The dataset's folder
    dataset: PathBuf,
    /// A built-in recipe, or a folder or train.toml of your own
    #[arg(long, value_name = "NAME|PATH")]
    recipe: PathBuf,
    /// The folder for checkpoints, weights and metrics
    #[arg(short, long, value_name = "RUN", required_unless_present_any = ["dry_run", "resident"], value_parser = super::args::local_path())]
    output: Option<PathBuf>,
    /// auto, cpu, cuda, cuda:N, flex or libtorch-cpu. Only auto ever falls back
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Stop after this many epochs, overriding the recipe's length
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroU64>,
    /// Stop after this many training steps, overriding the recipe's length
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroU64>,
    /// Rows in a batch, overriding the recipe's batch size
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// The version or tag of the dataset [default: the newest, or the resumed run's]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    /// Start from the model.safetensors of another run
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// The folder of a pretrained wav2vec 2.0, for nansy [default: the resumed run's]
    #[arg(long, value_name = "FOLDER")]
    encoder: Option<PathBuf>,
    /// Resume from the run's checkpoint, if it has one
    #[arg(long)]
    resume: bool,
    /// The time between checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    checkpoint_seconds: u64,
    /// Take a few steps to estimate the run's time and memory, and write nothing
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// Time the network on one batch that stays on the device, and write nothing
    #[arg(long, conflicts_with_all = ["output", "resume", "dry_run"])]
    resident: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed train words.lance --recipe marblenet -o run --epochs 15
  wavefeed train songs.lance --recipe spleeter --device cuda --dry-run
  wavefeed train songs.lance --recipe spleeter --device cuda -o run --resume
  wavefeed train voices.lance --recipe nansy --encoder xlsr-53 -o run";

pub(super) fn run(args: Args) -> Result<()> {
    let recipe = Recipe::find(&args.recipe)?;
    let device = Device::open(args.device)?;
    eprintln!(
        "Device: {device}{}",
        if args.device == DeviceChoice::Auto { ", chosen by --device auto" } else { "" }
    );
    if let Some(warning) = device.warning() {
        warning.lines().for_each(warn);
    }
    let Args { dataset, at, epochs, steps, batch_size, weights, encoder, .. } = args;
    let request =
        TrainRequest { dataset, at, recipe, device, epochs, steps, batch_size, weights, encoder };
    let mut log = Logger::new();
    let on_event = |event: Event| log.on_event(event);

    let (summary, estimate) = match args.output {
        _ if args.dry_run => {
            request.dry_run(on_event).map(|(summary, estimate)| (summary, Some(estimate)))?
        }
        None => (request.train_resident(on_event)?, None),
        Some(folder) => {
            let checkpoint_every = Duration::from_secs(args.checkpoint_seconds);
            let options = RunOptions {
                folder,
                resume: args.resume,
                checkpoint_every,
                stop: stop_on_signals()?,
            };
            let summary = request.train(&options, on_event)?;
            if summary.steps < summary.outline.total_steps {
                bail!("stopped and saved after step {}; add --resume to continue", summary.steps);
            }
            eprintln!("Weights: {}", options.folder.join("model.safetensors").display());
            (summary, None)
        }
    };
    log.warn_of(summary.bottleneck.as_ref());
    if args.json {
        print_json(&Json::new(&summary, estimate))?;
    } else {
        println!("{}", describe(&summary, estimate));
    }
    Ok(())
}

/// The first Ctrl-C or SIGTERM asks for a checkpoint, and the second ends the process at once.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))?;
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}
