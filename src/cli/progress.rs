//! Shows a build's progress on stderr.

use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::SIGINT;
use wavefeed_pipeline::{BuildError, Progress, Stage, Status};

use super::{warn, words};

const STEPS: u64 = 1000;

/// A log gets a line this often at first, and then ten times less often.
const LINE_EVERY: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(80);

const STOPPED: &str =
    "Stopped. The dataset is whole and finished work is kept: run the same command again to go on.";

/// A bar on a terminal, and plain lines anywhere else. It is public for the Python package alone.
#[doc(hidden)]
#[derive(Debug)]
pub struct ProgressDisplay {
    bar: Option<ProgressBar>,
    /// The last line of a log, with its time.
    said: (Stage, Instant),
}

impl Default for ProgressDisplay {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = stderr().is_terminal().then(|| ProgressBar::new(STEPS).with_style(style));
        Self { bar, said: (Stage::Planning, Instant::now()) }
    }
}

impl ProgressDisplay {
    /// Shows where the build stands, and its new warnings. Call it several times a second, and
    /// once more at the end.
    pub fn update(&mut self, progress: &Progress) {
        let status = progress.snapshot();
        let warn_all = || progress.take_warnings().into_iter().for_each(warn);
        let Some(bar) = &self.bar else {
            warn_all();
            return self.log(&status);
        };
        bar.suspend(warn_all);
        bar.set_position((status.fraction_done * STEPS as f64) as u64);
        bar.set_message(describe(&status));
    }

    fn log(&mut self, status: &Status) {
        let (stage, at) = self.said;
        let pause = if status.elapsed < 10 * LINE_EVERY { LINE_EVERY } else { 10 * LINE_EVERY };
        let is_due = match status.stage {
            Stage::Planning => false,
            Stage::Waiting => stage != Stage::Waiting,
            Stage::Computing => at.elapsed() >= pause,
            Stage::Committing => stage != Stage::Committing && status.rows > 0,
        };
        if is_due {
            eprintln!("{}", describe(status));
            self.said = (status.stage, Instant::now());
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn describe(status: &Status) -> String {
    match status.stage {
        Stage::Planning => return "planning".into(),
        Stage::Waiting => {
            return "waiting for another wavefeed that is changing this dataset".into();
        }
        Stage::Computing | Stage::Committing => {}
    }
    let mut parts = vec![format!(
        "{}/{} clips",
        HumanCount(status.rows_done as u64),
        HumanCount(status.rows as u64)
    )];
    if status.audio_seconds > 0.0 {
        let speed = status.audio_seconds / status.elapsed.as_secs_f64();
        parts.push(format!(
            "{:.2} h of audio, {}× real time",
            status.audio_seconds / 3600.0,
            HumanCount(speed as u64)
        ));
    }
    if status.rows_rejected > 0 {
        parts.push(words::count(status.rows_rejected as u64, "failure"));
    }
    parts.extend(status.time_left().map(|left| format!("{:#} left", HumanDuration(left))));
    parts.join(", ")
}

/// Runs work on a dataset under a display. Ctrl-C ends the process at once, which is safe at any
/// moment: versions are committed whole, and finished shards have receipts.
pub(super) fn watch<T: Send>(
    work: impl FnOnce(&Progress) -> Result<T, BuildError> + Send,
) -> Result<T> {
    let (progress, interrupted) = (Progress::default(), Arc::new(AtomicBool::new(false)));
    signal_hook::flag::register(SIGINT, Arc::clone(&interrupted))?;
    let (done, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let (progress, interrupted) = (&progress, &interrupted);
        scope.spawn(move || {
            let mut display = ProgressDisplay::default();
            while finished.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                if interrupted.load(Relaxed) {
                    drop(display);
                    // A moment to call a cluster's workers off, and to give a bucket's lock back.
                    progress.cancel();
                    let _ = finished.recv_timeout(Duration::from_millis(300));
                    eprintln!("{STOPPED}");
                    signal_hook::low_level::exit(128 + SIGINT);
                }
                display.update(progress);
            }
            display.update(progress);
        });
        let _done = done;
        Ok(work(progress)?)
    })
}
