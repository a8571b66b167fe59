//! Logs a run's events on stderr.

use std::time::{Duration, Instant};

use indicatif::HumanCount;
use wavefeed_trainer::{Bottleneck, EpochReport, Event, Outline};

use super::result::{figures, speed, steps};
use crate::cli::warn;

pub(super) struct Logger {
    outline: Option<Outline>,
    logged_at: Instant,
    warned: bool,
}

impl Logger {
    /// During a long epoch, a progress line is logged this often.
    const INTERVAL: Duration = Duration::from_secs(30);

    pub(super) fn new() -> Self {
        Self { outline: None, logged_at: Instant::now(), warned: false }
    }

    pub(super) fn on_event(&mut self, event: Event) {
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
                if self.logged_at.elapsed() >= Self::INTERVAL =>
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
                self.warn_of(
                    bottleneck.as_ref().filter(|_| *epoch > 1 || time.total() > Self::INTERVAL),
                );
            }
            _ => return,
        }
        self.logged_at = Instant::now();
    }

    /// Warns, at most once in a run, that the feed is a bottleneck.
    pub(super) fn warn_of(&mut self, bottleneck: Option<&Bottleneck>) {
        let Some(Bottleneck { function, fraction }) = bottleneck.filter(|_| !self.warned) else {
            return;
        };
        let percent = fraction * 100.0;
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
            "training waits for data, and {part} is {percent:.0}% of the feed's work; {remedy}"
        ));
        self.warned = true;
    }
}
