//! Shows the progress of a build or an export on stderr.

use std::io::{IsTerminal, stderr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::SIGINT;
use wavefeed_store::{Phase, Progress, Status};

use super::{humanize, terminal, warn};

const STEPS: u64 = 1000;

/// Without a terminal, a line is logged this often at first, and later ten times less often.
const LINE_EVERY: Duration = Duration::from_secs(2);

const TICK: Duration = Duration::from_millis(80);

/// What follows Ctrl-C: the work is cancelled, has some time to end, and the message is printed.
pub(super) struct Stop {
    pub(super) grace: Duration,
    pub(super) message: &'static str,
}

/// It allows a moment to cancel a cluster's tasks and to release an S3 lock.
const STOP_AT_ONCE: Stop = Stop {
    grace: Duration::from_millis(300),
    message: "Stopped. The dataset is intact and finished work is kept: run the same command again to resume.",
};

/// A progress bar on a terminal, and plain lines elsewhere. Public only for the Python package.
#[doc(hidden)]
#[derive(Debug)]
pub struct ProgressDisplay {
    bar: Option<ProgressBar>,
    /// The phase and the time of the last logged line.
    last_line: (Phase, Instant),
}

impl Default for ProgressDisplay {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = stderr().is_terminal().then(|| ProgressBar::new(STEPS).with_style(style));
        Self { bar, last_line: (Phase::Planning, Instant::now()) }
    }
}

impl ProgressDisplay {
    /// Shows the build's status and new warnings. Call it several times a second, and at the end.
    pub fn update(&mut self, progress: &Progress) {
        let status = progress.snapshot();
        let warn_all = || {
            terminal::print_detected(&progress.take_notes());
            progress.take_warnings().into_iter().for_each(warn);
        };
        let Some(bar) = &self.bar else {
            warn_all();
            return self.log(&status, progress);
        };
        bar.suspend(warn_all);
        bar.set_position((status.fraction_done * STEPS as f64) as u64);
        bar.set_message(describe(&status, progress));
    }

    fn log(&mut self, status: &Status, progress: &Progress) {
        let (phase, at) = self.last_line;
        let pause = if status.elapsed < 10 * LINE_EVERY { LINE_EVERY } else { 10 * LINE_EVERY };
        let is_due = match status.phase {
            Phase::Planning => false,
            Phase::Waiting => phase != Phase::Waiting,
            Phase::Computing => at.elapsed() >= pause,
            Phase::Committing => phase != Phase::Committing && status.rows > 0,
        };
        if is_due {
            eprintln!("{}", describe(status, progress));
            self.last_line = (status.phase, Instant::now());
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn describe(status: &Status, progress: &Progress) -> String {
    match status.phase {
        Phase::Planning => return "planning".into(),
        Phase::Waiting => {
            return "waiting for another wavefeed that is changing this dataset".into();
        }
        Phase::Computing | Phase::Committing => {}
    }
    let stage = status.stage.map(|(number, all)| format!("stage {number} of {all}: "));
    let stage = stage.unwrap_or_default();
    let (done, total) = (HumanCount(status.rows_done as u64), HumanCount(status.rows as u64));
    // An export cannot always count its rows beforehand.
    let mut parts = match status.rows_done > status.rows {
        true => vec![format!("{stage}{done} clips")],
        false => vec![format!("{stage}{done}/{total} clips")],
    };
    if status.audio_seconds > 0.0 {
        let speed = status.audio_seconds / status.elapsed.as_secs_f64();
        parts.push(format!(
            "{:.2} h of audio, {}× real time",
            status.audio_seconds / 3600.0,
            HumanCount(speed as u64)
        ));
    }
    if status.rows_rejected > 0 {
        parts.push(humanize::count(status.rows_rejected as u64, "failure"));
    }
    parts.extend(status.time_left().map(|left| format!("{:#} left", HumanDuration(left))));
    let times = progress.function_times().into_iter();
    let times = times.map(|(function, time)| format!("{function} {:.1} s", time.as_secs_f64()));
    match times.collect::<Vec<_>>().as_slice() {
        [] => parts.join(", "),
        times => format!("{}; {}", parts.join(", "), times.join(", ")),
    }
}

/// Runs `work` and shows its progress. Ctrl-C ends the process at once, which is always safe: a
/// commit is atomic, and finished shards are checkpointed.
pub(super) fn watch<T: Send, E: std::error::Error + Send + Sync + 'static>(
    work: impl FnOnce(&Progress) -> Result<T, E> + Send,
) -> Result<T> {
    watch_until(&STOP_AT_ONCE, work)
}

/// Runs `work` and shows its progress, until it ends or Ctrl-C ends the process.
pub(super) fn watch_until<T: Send, E: std::error::Error + Send + Sync + 'static>(
    stop: &Stop,
    work: impl FnOnce(&Progress) -> Result<T, E> + Send,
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
                    progress.cancel();
                    let _ = finished.recv_timeout(stop.grace);
                    eprintln!("{}", stop.message);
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
