//! `wavefeed scheduler` and `worker`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use wavefeed_cluster::{WorkerEvent, cluster_version, cluster_worker};

use super::humanize::count;
use super::user_functions::{FunctionFiles, Loader};
use super::warn;

/// Run a scheduler for `build --cluster`. It prints its URL and runs until it is stopped
#[derive(Debug, clap::Args)]
#[command(after_help = SCHEDULER_EXAMPLES)]
pub(super) struct Scheduler {
    /// The port to listen on; 0 for a free one
    #[arg(long, value_name = "N", default_value = "50050")]
    port: u16,
    /// The address to listen on. There is no authentication or encryption: anyone who can reach the
    /// scheduler can make the workers read and write under their --allow folders
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: IpAddr,
}

const SCHEDULER_EXAMPLES: &str = "\
Examples:
  wavefeed scheduler --port 50050
  wavefeed scheduler --host 10.0.0.5    # for other machines on a network that you trust";

pub(super) fn scheduler(args: Scheduler) -> Result<()> {
    let scheduler = wavefeed_cluster::Scheduler::bind(SocketAddr::new(args.host, args.port))?;
    if !args.host.is_loopback() {
        warn(
            "the scheduler is open to the network, with no authentication or encryption: whoever \
             can reach it can stop builds, and have workers read and write under their --allow folders",
        );
    }
    println!("{}", scheduler.url());
    Ok(scheduler.serve(&cluster_version())?)
}

/// Run a worker that computes shards for a scheduler until it is stopped. It listens on no port
#[derive(Debug, clap::Args)]
#[command(after_help = WORKER_EXAMPLES)]
pub(super) struct Worker {
    /// The scheduler's URL
    #[arg(long, value_name = "df://HOST:PORT")]
    scheduler: String,
    /// A folder or S3 prefix where the worker may read and write. Both the audio and the dataset
    /// must be under one of these
    #[arg(long, value_name = "FOLDER", required = true, num_args = 1..)]
    allow: Vec<PathBuf>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    functions: FunctionFiles,
}

const WORKER_EXAMPLES: &str = "\
Examples:
  wavefeed worker --scheduler df://127.0.0.1:50050 --allow /data
  wavefeed worker --scheduler df://10.0.0.5:50050 --allow s3://corpus/audio --allow s3://cache/speech.lance";

pub(super) fn worker(args: Worker, loader: Option<Loader<'_>>) -> Result<()> {
    let functions = args.functions.load(loader)?;
    let threads = args.threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
    let mut log = |event| match event {
        WorkerEvent::Joined => {
            eprintln!("working for {} on {}", args.scheduler, count(threads as u64, "thread"))
        }
        WorkerEvent::Waiting(cause) => warn(format!("{cause}; trying again")),
    };
    Ok(cluster_worker(&args.allow, threads, functions)?.serve(
        &args.scheduler,
        &cluster_version(),
        &mut log,
    )?)
}
