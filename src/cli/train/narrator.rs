//! What a run says on stderr as it goes.

use std::time::{Duration, Instant};

use indicatif::HumanCount;
use wavefeed_trainer::{Bottleneck, EpochReport, Event, Outline};

use super::result::{figures, speed, steps};
use crate::cli::warn;

pub(super) struct Narrator {
    outline: Option<Outline>,
    spoke_at: Instant,
    advised: bool,
}

impl Narrator {
    /// A long epoch shows a sign of life this often.
    const SILENCE: Duration = Duration::from_secs(30);

    pub(super) fn new() -> Self {
        Self { outline: None, spoke_at: Instant::now(), advised: false }
    }

    pub(super) fn tell(&mut self, event: Event) {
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
    pub(super) fn advise(&mut self, bottleneck: Option<&Bottleneck>) {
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
