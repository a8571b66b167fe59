//! `wavefeed train`.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{HumanBytes, HumanCount, HumanDuration};
use itertools::Itertools;
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use wavefeed_sql::Recipe;
use wavefeed_trainer::{
    Bottleneck, Device, DeviceChoice, EpochReport, Estimate, Event, Job, Outline, RunOptions,
    Summary, TimeSplit,
};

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
    #[arg(short, long, value_name = "RUN", required_unless_present_any = ["dry_run", "resident"])]
    output: Option<PathBuf>,
    /// auto, cpu, cuda, cuda:N, flex or libtorch-cpu. Only auto ever falls back
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Stop after this many epochs, in place of the recipe's length
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroU64>,
    /// Stop after this many training steps, in place of the recipe's length
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroU64>,
    /// Rows in a batch, in place of the recipe's
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// The version or tag of the dataset [default: the newest, or the resumed run's]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    /// Start from the model.safetensors of another run
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Go on from the run's checkpoint, if it has one
    #[arg(long)]
    resume: bool,
    /// The time between checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    checkpoint_seconds: u64,
    /// Take a few steps, say what the whole run needs, and write nothing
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
  wavefeed train songs.lance --recipe spleeter --device cuda -o run --resume";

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
    let Args { dataset, at, epochs, steps, batch_size, weights, .. } = args;
    let job = Job { dataset, at, recipe, device, epochs, steps, batch_size, weights };
    let mut narrator = Narrator { outline: None, spoke_at: Instant::now(), advised: false };
    let tell = |event: Event| narrator.tell(event);

    let (summary, estimate) = match args.output {
        _ if args.dry_run => {
            job.dry_run(tell).map(|(summary, estimate)| (summary, Some(estimate)))?
        }
        None => (job.train_resident(tell)?, None),
        Some(folder) => {
            let checkpoint_every = Duration::from_secs(args.checkpoint_seconds);
            let options = RunOptions {
                folder,
                resume: args.resume,
                checkpoint_every,
                stop: stop_on_signals()?,
            };
            let summary = job.train(&options, tell)?;
            if summary.steps < summary.outline.total_steps {
                bail!("stopped and saved after step {}; add --resume to go on", summary.steps);
            }
            eprintln!("Weights: {}", options.folder.join("model.safetensors").display());
            (summary, None)
        }
    };
    narrator.advise(summary.bottleneck.as_ref());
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

/// Writes a run's events to stderr.
struct Narrator {
    outline: Option<Outline>,
    spoke_at: Instant,
    advised: bool,
}

impl Narrator {
    /// A long epoch shows a sign of life this often.
    const SILENCE: Duration = Duration::from_secs(30);

    fn tell(&mut self, event: Event) {
        match (event, &self.outline) {
            (Event::Warning(warning), _) => warn(warning),
            (Event::Started { outline, step }, _) => {
                eprintln!(
                    "{} parameters; {} training and {} validation rows of dataset version {}\n{}",
                    HumanCount(outline.parameters as u64),
                    HumanCount(outline.train_rows as u64),
                    HumanCount(outline.valid_rows as u64),
                    outline.dataset_version,
                    steps(outline),
                );
                if step > 0 {
                    eprintln!("Resuming after step {step}");
                }
                self.outline = Some(outline.clone());
            }
            (Event::Progress { step, loss }, Some(outline))
                if self.spoke_at.elapsed() >= Self::SILENCE =>
            {
                eprintln!("step {step}/{}  loss {loss:.4}", outline.total_steps);
            }
            (
                Event::Epoch(EpochReport { epoch, loss, metrics, time, bottleneck }),
                Some(outline),
            ) => {
                eprintln!(
                    "epoch {epoch}/{}  loss {loss:.4}{}  {}",
                    outline.epochs(),
                    figures(metrics),
                    speed(time)
                );
                // In the first epoch the feed is still starting up.
                self.advise(
                    bottleneck.as_ref().filter(|_| *epoch > 1 || time.total() > Self::SILENCE),
                );
            }
            _ => return,
        }
        self.spoke_at = Instant::now();
    }

    /// Says once what the trainer waits for.
    fn advise(&mut self, bottleneck: Option<&Bottleneck>) {
        let Some(Bottleneck { function, share }) = bottleneck.filter(|_| !self.advised) else {
            return;
        };
        let share = share * 100.0;
        let (part, remedy) = match function {
            Some(function) => (
                function.as_str(),
                "move it into the recipe's build.sql, where it runs once, or add cores if it must vary by epoch",
            ),
            None => {
                ("reading", "keep the dataset on a local disk, or store fewer bytes with quantize")
            }
        };
        warn(format!(
            "training waits for data, and {part} is {share:.0}% of the feed's work; {remedy}"
        ));
        self.advised = true;
    }
}

fn steps(outline: &Outline) -> String {
    format!(
        "An epoch is {} + {} steps (training + validation); the run is {} training steps",
        HumanCount(outline.train_steps_per_epoch),
        HumanCount(outline.valid_steps_per_epoch),
        HumanCount(outline.total_steps),
    )
}

fn figures(metrics: &BTreeMap<String, f64>) -> String {
    let figures = metrics.iter().map(|(name, value)| format!("{name} {value:.4}")).join(", ");
    if figures.is_empty() { figures } else { format!("  valid: {figures}") }
}

fn speed(time: &TimeSplit) -> String {
    let [wait, upload, compute] = time.fractions().map(|share| share * 100.0);
    let rate = time.clips_per_second();
    let digits = if rate < 10.0 { 2 } else { 0 };
    format!(
        "{rate:.digits$} clips/s  data wait {wait:.1}%, upload {upload:.1}%, compute {compute:.1}%"
    )
}

fn describe(summary: &Summary, estimate: Option<Estimate>) -> String {
    let Summary { outline, time, metrics, .. } = summary;
    let mut lines = match estimate {
        Some(_) => vec![steps(outline)],
        None => vec![format!(
            "{} steps on {}{}",
            HumanCount(summary.steps),
            outline.device,
            figures(metrics)
        )],
    };
    if time.steps > 0 {
        lines.push(format!("{:.4} s a step  {}", time.seconds_per_step(), speed(time)));
    }
    if let Some(estimate) = estimate {
        let about = |seconds| {
            HumanDuration(
                Duration::try_from_secs_f64(seconds)
                    .unwrap_or(Duration::from_secs(u32::MAX.into())),
            )
        };
        lines.push(format!(
            "Time: about {} an epoch, {} in all",
            about(estimate.seconds_per_epoch),
            about(estimate.total_seconds)
        ));
        lines.extend(estimate.memory_bytes.map(|bytes| format!("Memory: {}", HumanBytes(bytes))));
        lines.extend(
            estimate.gpu_memory_bytes.map(|bytes| format!("GPU memory: {}", HumanBytes(bytes))),
        );
    }
    lines.join("\n")
}

/// The object of `--json`. Its times are null when a resumed run had no step left to take.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    outline: &'a Outline,
    steps: u64,
    seconds_per_step: f64,
    clips_per_second: f64,
    data_wait_fraction: f64,
    upload_fraction: f64,
    compute_fraction: f64,
    metrics: &'a BTreeMap<String, f64>,
    #[serde(flatten)]
    estimate: Option<Estimate>,
}

impl<'a> Json<'a> {
    fn new(summary: &'a Summary, estimate: Option<Estimate>) -> Self {
        let Summary { outline, steps, time, metrics, .. } = summary;
        let [data_wait_fraction, upload_fraction, compute_fraction] = time.fractions();
        Self {
            outline,
            steps: *steps,
            seconds_per_step: time.seconds_per_step(),
            clips_per_second: time.clips_per_second(),
            data_wait_fraction,
            upload_fraction,
            compute_fraction,
            metrics,
            estimate,
        }
    }
}
