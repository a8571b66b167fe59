//! A dry run: what a build would compute, why, and the room that would take. Nothing is written.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use rayon::prelude::*;
use wavefeed_datasets::store::{Contents, Snapshot, Store, tensors};

use crate::cells::Cells;
use crate::error::Result;
use crate::job::Job;
use crate::keys::Key;
use crate::request::Order;
use crate::shard::{self, Task};
use crate::{BuildReport, BuildRequest, Forecast, Progress};

/// Rows of each column that are computed in memory to learn their size.
const SAMPLE: usize = 32;

/// Says what [`build`](crate::build) would do. It reads new and touched files to know their content.
pub fn preview(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    let store = Store::find(&request.dataset)?;
    let latest = store.as_ref().map(Store::latest).transpose()?.flatten();
    let job =
        Job::plan(&Order::new(request, latest.as_ref(), progress)?, store.as_ref(), progress)?;
    let cells =
        store.map(|store| Cells::load(&store, latest.as_ref())).transpose()?.unwrap_or_default();

    let missing = |row| progress.check_cancelled().map(|()| (row, job.missing(row, &cells)));
    let mut needs: Vec<_> =
        job.rows_in_doubt(&cells).into_par_iter().map(missing).collect::<Result<_>>()?;
    needs.retain(|(_, columns)| !columns.is_empty());
    let is_gone = |row: u32| {
        job.used
            .iter()
            .filter_map(|&input| job.keys.recordings.at(input, row as usize))
            .any(|(_, file)| file.size.is_none())
    };
    let (gone, needs): (Vec<_>, Vec<_>) = needs.into_iter().partition(|(row, _)| is_gone(*row));

    let contents = latest.as_ref().map(Snapshot::contents).transpose()?;
    let before = latest
        .as_ref()
        .zip(contents.as_ref())
        .map(|(version, contents)| Before::new(version, contents));
    let mut forecast = Forecast::default();
    let mut audio_seconds = 0f64;
    for &column in &job.columns {
        let rows: Vec<_> = needs
            .iter()
            .filter(|(_, columns)| columns.contains(&column))
            .map(|(row, _)| *row)
            .collect();
        let reasons = forecast.reasons.entry(job.output(column).name.clone()).or_default();
        for &row in &rows {
            *reasons
                .entry(before.as_ref().map_or("new", |before| before.reason(&job, column, row)))
                .or_default() += 1;
        }
        let (bytes, seconds) = estimate(&job, column, &shard::tasks(&job, rows));
        forecast.bytes_to_write += bytes as u64;
        audio_seconds = audio_seconds.max(seconds);
    }

    let was_there = |row: &u32| {
        before.as_ref().is_some_and(|before| before.rows.contains_key(job.ids.value(*row as usize)))
    };
    let staying = job.rows.iter().filter(|row| was_there(row)).count()
        - gone.iter().filter(|(row, _)| was_there(row)).count();
    let summary = latest.as_ref().map(|latest| latest.record().summary.clone()).unwrap_or_default();
    let mut report = BuildReport {
        version: latest.as_ref().map_or(0, Snapshot::version),
        rows: (job.rows.len() - gone.len()) as u64,
        removed: summary.rows - staying as u64,
        rejected: (job.unreadable.len() + gone.len()) as u64,
        ..BuildReport::default()
    };
    report.count_cells(&job, needs.iter().map(|(_, columns)| (columns.as_slice(), 1)));
    // Cells that are there are taken to be of the newest version's usual size.
    let kept_share = report.reused as f64 / summary.rows.max(1) as f64;
    report.audio_seconds = audio_seconds + summary.seconds * kept_share;
    report.bytes = forecast.bytes_to_write + (summary.bytes as f64 * kept_share) as u64;
    Ok(BuildReport { dry_run: Some(forecast), ..report })
}

/// The bytes and the seconds of sound that a column's cells should have, from a sample of them.
fn estimate(job: &Job, column: usize, tasks: &[Task]) -> (f64, f64) {
    let measure = |task: &Task| {
        let values = job.compute(&[task.row], &[column]).ok()?;
        let format = tensors(&values[0]).next().flatten().map(|tensor| *tensor.format());
        Some([
            f64::from(task.cost),
            format.map_or(0.0, |format| format.bytes() as f64),
            format.map_or(0.0, |format| format.seconds()),
        ])
    };
    let sample = tasks.par_iter().step_by(tasks.len().div_ceil(SAMPLE).max(1)).filter_map(measure);
    let [cost, bytes, seconds] =
        sample.reduce(|| [0.0; 3], |a, b| [a[0] + b[0], a[1] + b[1], a[2] + b[2]]);
    let scale = if cost > 0.0 { shard::total_cost(tasks) / cost } else { 0.0 };
    (bytes * scale, seconds * scale)
}

/// The newest version, to explain a missing cell by.
struct Before<'a> {
    version: &'a Snapshot,
    contents: &'a Contents,
    rows: HashMap<&'a str, usize>,
}

impl<'a> Before<'a> {
    fn new(version: &'a Snapshot, contents: &'a Contents) -> Self {
        Self { version, contents, rows: contents.ids().zip(0..).collect() }
    }

    fn reason(&self, job: &Job, column: usize, row: u32) -> &'static str {
        let (output, key) = (job.output(column), job.key(column, row));
        let keys = self
            .contents
            .keys
            .iter()
            .find(|(name, _)| *name == output.name)
            .and_then(|(_, keys)| keys.as_fixed_size_binary_opt());
        let old_row = self.rows.get(job.ids.value(row as usize));
        let Some(old) = keys
            .zip(old_row)
            .filter(|(keys, row)| keys.is_valid(**row))
            .and_then(|(keys, &row)| Key::from_bytes(keys.value(row)))
        else {
            return "new";
        };
        match self.version.record().origin.formulas.get(&output.name) {
            formula if formula != Some(&output.formula) => "expression changed",
            _ if old == key => "damaged",
            _ if old.has_same_sound(key) => "values changed",
            _ => "audio changed",
        }
    }
}
