//! Runs an export: encodes rows on all cores, and writes them in order.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};

use arrow::array::RecordBatch;
use wavefeed_manifest::ExportIndex;
use wavefeed_sql::Session;
use wavefeed_store::Progress;
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::Context;

use crate::clip::Clip;
use crate::columns::Columns;
use crate::error::{ExportError, Result, refuse};
use crate::formats::{Kaldi, Lhotse, Nemo, Parquet, Splits, Webdataset, Writer};
use crate::output::Output;
use crate::rows::{self, check_cancelled};
use crate::staging::Staging;
use crate::{Codec, ExportFormat, ExportReport, ExportRequest, FileNames};

/// Rows in progress for each core. It bounds memory, and keeps cores busy behind a long row.
const ROWS_AHEAD: usize = 4;

/// Writes the rows of a query over a dataset or a source into a new folder.
///
/// The folder gets its files only once all are written. A failure, a kill or [`Progress::cancel`]
/// leaves it as it was. Warnings are queued in `progress`.
pub fn export(
    session: &mut Session,
    request: &ExportRequest,
    progress: &Progress,
) -> Result<ExportReport, ExportError> {
    let destination = destination(&request.out)?;
    let table = session.main_table();
    let query = request.sql.clone().unwrap_or_else(|| format!("SELECT * FROM {table}"));
    let mut result = session.sql(&query)?;
    let staging = Staging::begin(Path::new(&destination))?;
    let (schema, context) = (result.schema_with(&TENSOR), Arc::clone(result.context()));
    progress.begin_computing(session.count_if_cheap(&query)?.unwrap_or(0));

    let mut rest = rows::each(&mut result, progress);
    let Some(first) = rest.next().transpose()? else {
        return refuse("the query has no rows, so nothing was exported");
    };
    let columns = columns(session, &query, &first, progress)?;
    let (folder, shard_bytes) = (staging.folder(), request.shard_bytes);
    let output =
        Output { folder, destination: &destination, schema, columns, shard_bytes, progress };
    let job = Job { output: &output, codec: request.codec, context: &context };
    let all = [Ok(first)].into_iter().chain(rest);
    let report = match request.format {
        ExportFormat::Nemo => job.run::<Nemo>(all),
        ExportFormat::Lhotse => job.run::<Lhotse>(all),
        ExportFormat::Kaldi => job.run::<Kaldi>(all),
        ExportFormat::Webdataset => job.run::<Webdataset>(all),
        ExportFormat::Parquet => job.run::<Parquet>(all),
    }?;
    staging.sync()?;
    check_cancelled(progress)?;
    staging.publish()?;

    let warnings = session.take_warnings().into_iter().chain(result.warning());
    warnings.chain(warnings_of(&report)).for_each(|warning| progress.warn(warning));
    Ok(report)
}

/// The folder's absolute path, as text that a line of a manifest can hold.
fn destination(out: &Path) -> Result<String> {
    if wavefeed_files::is_remote(out) || wavefeed_files::check_url(out).is_err() {
        return refuse(
            "an export must go to a local disk, where it can appear whole at once; \
             copy it to a bucket afterwards",
        );
    }
    match wavefeed_files::resolved(out).to_str() {
        Some(path) if path.starts_with('/') && !path.contains(char::is_control) => Ok(path.into()),
        _ => refuse(format!("{out:?} cannot be written in a manifest; name another folder")),
    }
}

/// If a tensor is null in the first row, the query runs once more, as far as that column's first
/// value. Holding the rows before that value instead would take memory without bound.
fn columns(
    session: &mut Session,
    query: &str,
    first: &RecordBatch,
    progress: &Progress,
) -> Result<Columns> {
    let mut all = first.columns().iter();
    match all.any(|column| *column.data_type() == TENSOR && column.is_null(0)) {
        true => Columns::of(first.schema_ref(), rows::each(&mut session.sql(query)?, progress)),
        false => Columns::of(first.schema_ref(), [Ok(first.clone())].into_iter()),
    }
}

struct Job<'a> {
    output: &'a Output<'a>,
    codec: Codec,
    context: &'a Context,
}

/// A row that is ready to be added to its split.
struct Prepared<Entry> {
    split: Option<String>,
    entry: Entry,
    seconds: f64,
    rounded: u64,
    as_wav: u64,
}

impl Job<'_> {
    fn run<W: Writer>(
        &self,
        rows: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<ExportReport> {
        let Output { progress, .. } = self.output;
        let (mut splits, mut names) = (Splits::<W>::default(), FileNames::default());
        let (mut report, total) = (ExportReport::default(), progress.snapshot().rows);
        let mut add = |pending: mpsc::Receiver<Result<Prepared<W::Entry>>>| {
            // Only a panic sends nothing, and the scope passes that panic on.
            let row = pending.recv().map_err(io::Error::other)??;
            splits.writer(self.output, row.split)?.add(self.output, row.entry)?;
            report.rows += 1;
            report.seconds += row.seconds;
            report.rounded += row.rounded;
            report.as_wav += row.as_wav;
            progress.advance(1, 0, if total > 0 { 1.0 / total as f64 } else { 0.0 }, row.seconds);
            Ok::<_, ExportError>(())
        };
        // The pool is the export's own, because the caller may be one of the global pool's threads.
        let pool = rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?;
        pool.in_place_scope_fifo(|scope| {
            let mut queue = VecDeque::new();
            for (number, row) in rows.enumerate() {
                let clip = Clip::new(number, row?, |id| W::name(&mut names, id))?;
                let (sender, pending) = mpsc::channel();
                scope.spawn_fifo(move |_| drop(sender.send(self.prepare::<W>(clip))));
                queue.push_back(pending);
                if queue.len() >= ROWS_AHEAD * pool.current_num_threads() {
                    queue.pop_front().map_or(Ok(()), &mut add)?;
                }
            }
            queue.into_iter().try_for_each(&mut add)
        })?;

        let index =
            ExportIndex { format: W::FORMAT.to_string(), files: splits.finish(self.output)? };
        self.output.write(ExportIndex::FILE, &serde_json::to_vec_pretty(&index)?)?;
        report.files = index.files.into_iter().map(|file| file.path).collect();
        Ok(report)
    }

    fn prepare<W: Writer>(&self, mut clip: Clip) -> Result<Prepared<W::Entry>> {
        check_cancelled(self.output.progress)?;
        clip.load(&self.output.columns, self.codec, self.context)?;
        let sounds = || clip.sounds.iter().flatten();
        Ok(Prepared {
            split: clip.text("split")?.filter(|split| !split.is_empty()),
            seconds: clip.seconds().unwrap_or(0.0),
            rounded: sounds().filter(|sound| sound.is_rounded).count() as u64,
            as_wav: sounds().filter(|sound| sound.codec != self.codec).count() as u64,
            entry: W::prepare(self.output, clip)?,
        })
    }
}

fn warnings_of(report: &ExportReport) -> impl Iterator<Item = String> {
    let ExportReport { rounded, as_wav, .. } = *report;
    let of_rounding = format!(
        "floating-point samples were rounded to FLAC's 24 bits (sounds: {rounded}); \
         the codec wav keeps them exactly, and quantize(x, 'i16') makes smaller files"
    );
    let of_wav = format!(
        "sounds past full scale, or with too many channels or too high a rate for the codec, \
         were written exactly as WAV (sounds: {as_wav}); normalize, mono or resample makes them fit"
    );
    [(rounded, of_rounding), (as_wav, of_wav)].into_iter().filter(|it| it.0 > 0).map(|it| it.1)
}
