//! A run's results as text and as JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use itertools::Itertools;
use serde::Serialize;
use wavefeed_trainer::{Estimate, Outline, Summary, TimeSplit};

pub(super) fn steps(outline: &Outline) -> String {
    format!(
        "An epoch is {} + {} steps (training + validation); the run is {} training steps",
        HumanCount(outline.train_steps_per_epoch),
        HumanCount(outline.valid_steps_per_epoch),
        HumanCount(outline.total_steps),
    )
}

pub(super) fn figures(metrics: &BTreeMap<String, f64>) -> String {
    let figures = metrics.iter().map(|(name, value)| format!("{name} {value:.4}")).join(", ");
    if figures.is_empty() { figures } else { format!("  valid: {figures}") }
}

pub(super) fn speed(time: &TimeSplit) -> String {
    let [wait, upload, compute] = time.fractions().map(|part| part * 100.0);
    let rate = time.clips_per_second();
    let digits = if rate < 10.0 { 2 } else { 0 };
    format!(
        "{rate:.digits$} clips/s  data wait {wait:.1}%, upload {upload:.1}%, compute {compute:.1}%"
    )
}

pub(super) fn describe(summary: &Summary, estimate: Option<Estimate>) -> String {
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
pub(super) struct Json<'a> {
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
    pub(super) fn new(summary: &'a Summary, estimate: Option<Estimate>) -> Self {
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
