//! The files through which the driver sends shards to workers and receives their results.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take_arrays;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::Serializeable;
use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use wavefeed_files as files;
use wavefeed_pipeline::plan::{AudioFile, AudioFiles, CellColumn, CellPlan, Content, FileIdentity};
use wavefeed_pipeline::run::{ShardStats, Work};
use wavefeed_pipeline::{BuildError, Result};
use wavefeed_sql::SqlError;
use wavefeed_store::{At, CellKey, Store, StoreError, ipc};
use wavefeed_udfs::{Context, FunctionRecord, Functions, Program};

use crate::ClusterError;

/// The program, with an empty table of its inputs.
const PROGRAM: &str = "program.arrow";

/// The input rows of each unfinished shard, with a [`ShardNote`].
const SHARDS: &str = "shards";

/// The [`Hashes`] of each shard whose worker waits to hear which cells exist, and then the answer.
/// Both sides list this folder, since a network file system remembers that a name was missing.
const QUESTIONS: &str = "questions";

/// A [`ShardResult`] for each finished shard that the driver has not read yet.
const DONE: &str = "done";

/// The folder of one build's shards.
#[derive(Debug)]
pub(crate) struct WorkDir {
    pub(crate) store: Store,
    pub(crate) folder: PathBuf,
}

/// What all the shards of a work directory have in common.
#[derive(Debug)]
pub(crate) struct ShardSpec {
    program: Arc<Program>,
    columns: Vec<CellColumn>,
}

/// What the driver knows of a shard's rows.
#[derive(Serialize, Deserialize)]
struct ShardNote {
    files: Vec<FileIdentity>,
    /// The keys of the cells that exist, or `None` if the worker must hash files and then ask.
    keys: Option<Vec<[u8; 16]>>,
}

/// A shard as a worker gets it.
pub(crate) struct SentShard {
    pub(crate) cell_plan: CellPlan,
    /// As in its [`ShardNote`].
    pub(crate) keys: Option<HashSet<CellKey>>,
}

#[derive(Serialize, Deserialize)]
struct SentProgram {
    /// Each column's expression, and the hash of its formula as the driver printed it.
    columns: Vec<(Vec<u8>, u128)>,
    functions: Vec<FunctionRecord>,
    pack_folders: Vec<PathBuf>,
    bases: Vec<PathBuf>,
}

/// A worker's result for a finished shard. Row numbers are relative to the shard.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShardResult {
    pub(crate) stats: ShardStats,
    pub(crate) checkpoints: Vec<String>,
    pub(crate) hashes: Hashes,
    pub(crate) audio_seconds: f64,
}

/// What a worker has found in a shard's audio files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hashes {
    /// The content hash of each.
    pub(crate) contents: Vec<Option<Content>>,
    /// If one of those files needs ffmpeg, the worker's ffmpeg as [`describe_ffmpeg`] names it.
    pub(crate) ffmpeg: Option<String>,
}

impl Hashes {
    pub(crate) fn of(files: &AudioFiles) -> Result<Self> {
        let contents = files.iter().map(AudioFile::known_content).collect();
        Ok(Self { contents, ffmpeg: files.ffmpeg_in_use()?.map(describe_ffmpeg) })
    }
}

/// Names an ffmpeg, or its absence, for a comparison and for a message.
pub(crate) fn describe_ffmpeg(version: Option<&str>) -> String {
    version.map_or("no ffmpeg".into(), |version| format!("ffmpeg {version}"))
}

impl WorkDir {
    /// Creates a work directory with the plan's program and the input rows of each shard.
    pub(crate) fn create(work: &Work<'_>, shards: &[Vec<u32>]) -> Result<Self> {
        let Work { store, cell_plan, .. } = *work;
        let folder = store.work_folder().join(Uuid::new_v4().to_string());
        let (work_dir, context) =
            (Self { store: store.clone(), folder }, cell_plan.program.context());
        let column = |(index, column): (usize, &CellColumn)| {
            let expression =
                cell_plan.output(index).definition.to_bytes().map_err(SqlError::from)?;
            Ok((expression.into(), column.formula))
        };
        let program = SentProgram {
            columns: cell_plan.columns.iter().enumerate().map(column).collect::<Result<_>>()?,
            functions: cell_plan.program.user_functions(),
            pack_folders: context.packs().folders(),
            bases: context.bases(),
        };
        let inputs = cell_plan.inputs.project(&cell_plan.used)?;
        work_dir
            .write(PROGRAM, &ipc::encode(&RecordBatch::new_empty(inputs.schema()), &program)?)?;

        // Makes the folder before anyone looks for it.
        work_dir.write(&format!("{QUESTIONS}/open"), &[])?;

        let write_shard = |&(number, rows): &(usize, &Vec<u32>)| {
            let columns = take_arrays(inputs.columns(), &UInt32Array::from(rows.clone()), None)?;
            let columns = columns.iter().map(wavefeed_spool::compact).collect();
            let count = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            let table = RecordBatch::try_new_with_options(inputs.schema(), columns, &count)?;
            let note = ShardNote {
                files: cell_plan.audio_files.of_rows(rows).map(|file| file.known()).collect(),
                keys: (!work.may_have_more_keys(rows))
                    .then(|| work.existing_keys(rows).into_iter().map(|key| key.0).collect()),
            };
            work_dir.write(&format!("{SHARDS}/{number}"), &ipc::encode(&table, &note)?)
        };
        let numbered: Vec<_> = shards.iter().enumerate().collect();
        files::concurrently(&numbered, store.is_remote(), write_shard)
            .into_iter()
            .collect::<Result<()>>()?;
        Ok(work_dir)
    }

    /// Opens, on a worker, the work directory that a task names.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let dataset = folder.ancestors().nth(3).unwrap_or(folder);
        files::check_allowed(dataset).map_err(ClusterError::Io)?;
        let store = Store::open(dataset).map_err(|cause| {
            BuildError::Request(format!(
                "every worker must see the dataset at the driver's path: {cause}"
            ))
        })?;
        let folder = store.work_folder().join(folder.file_name().unwrap_or_default());
        Ok(Self { store, folder })
    }

    /// Compiles the program, unless it calls a function that this worker lacks or has other code for.
    pub(crate) fn spec(&self, functions: &Functions) -> Result<ShardSpec> {
        let (inputs, sent): (_, SentProgram) = self.read_table(PROGRAM)?;
        for wanted in &sent.functions {
            let problem = match functions.record(wanted.name()) {
                Some(own) if own == *wanted => continue,
                Some(_) => "has other code, arguments or files for",
                None => "lacks",
            };
            return Err(BuildError::Request(format!(
                "it is refused, because it {problem} the function {}; start every worker with the build's --functions FILE.py and --model NAME=RUN",
                wanted.name()
            )));
        }
        let (engine, context) = (SessionContext::new(), Context::new(functions.clone()));
        wavefeed_udfs::udfs(&context).for_each(|udf| engine.register_udf(udf));
        sent.bases.into_iter().for_each(|base| context.add_base(base));
        for folder in &sent.pack_folders {
            files::check_allowed(folder).map_err(ClusterError::Io)?;
            context.packs().add_folder(folder);
        }
        let (mut outputs, mut columns) = (Vec::new(), Vec::new());
        for (output, (expression, formula)) in sent.columns.into_iter().enumerate() {
            let expression = Expr::from_bytes_with_ctx(&expression, &engine.task_ctx());
            outputs.push((output.to_string(), expression.map_err(SqlError::from)?));
            columns.push(CellColumn { output, formula });
        }
        let program = Program::compile(inputs.schema(), outputs, &engine.state(), context);
        Ok(ShardSpec { program: Arc::new(program.map_err(SqlError::from)?), columns })
    }

    /// One shard, or `None` if another worker has already delivered it.
    pub(crate) fn shard(&self, number: usize, spec: &ShardSpec) -> Result<Option<SentShard>> {
        let name = format!("{SHARDS}/{number}");
        let (inputs, note): (_, ShardNote) = match self.read_table(&name) {
            Err(error) if is_missing(&error) && self.has(PROGRAM) => return Ok(None),
            read => read?,
        };
        let mut cell_plan = CellPlan::new(Arc::clone(&spec.program), spec.columns.clone(), inputs)?;
        cell_plan.audio_files.assume(&note.files);
        let keys = note.keys.map(|keys| keys.into_iter().map(CellKey).collect());
        Ok(Some(SentShard { cell_plan, keys }))
    }

    /// Asks the driver which of a shard's cells exist, given the hashes of its files.
    pub(crate) fn ask(&self, number: usize, hashes: &Hashes) -> Result<()> {
        self.send(QUESTIONS, number, hashes)
    }

    /// Reads and deletes the questions written since the last call.
    pub(crate) fn take_questions(&self) -> Result<Vec<(usize, Hashes)>> {
        self.take(QUESTIONS, &[QUESTIONS])
    }

    pub(crate) fn write_answer(&self, number: usize, keys: &[CellKey]) -> Result<()> {
        self.write(&answer_name(number), &Vec::from_iter(keys.iter().flat_map(|key| key.0)))
    }

    /// Reads and deletes the keys of a shard's existing cells, once the driver has answered.
    pub(crate) fn take_answer(&self, number: usize) -> Result<Option<HashSet<CellKey>>> {
        let path = self.folder.join(answer_name(number));
        let listed = files::list(&self.folder.join(QUESTIONS)).at(&self.folder)?;
        if !listed.iter().any(|file| file.path == path) {
            return Ok(None);
        }
        let bytes = match self.read(&answer_name(number)) {
            // Another worker that was given the same shard has taken it.
            Err(error) if is_missing(&error) => return Ok(None),
            bytes => bytes?,
        };
        files::remove(&path).at(&path)?;
        Ok(Some(bytes.as_chunks().0.iter().copied().map(CellKey).collect()))
    }

    pub(crate) fn write_result(&self, number: usize, result: &ShardResult) -> Result<()> {
        self.send(DONE, number, result)
    }

    /// Writes a message about a shard, unless the driver no longer needs it.
    fn send(&self, folder: &str, number: usize, message: &impl Serialize) -> Result<()> {
        let bytes = serde_json::to_vec(message).map_err(io::Error::from).at(&self.folder)?;
        if self.awaits(number) { self.write(&format!("{folder}/{number}"), &bytes) } else { Ok(()) }
    }

    /// Whether the driver still needs a shard: no worker has delivered it, and the build goes on.
    pub(crate) fn awaits(&self, number: usize) -> bool {
        self.has(&format!("{SHARDS}/{number}"))
    }

    /// Reads and deletes the results written since the last call. A shard may appear in two calls.
    pub(crate) fn take_results(&self) -> Result<Vec<(usize, ShardResult)>> {
        self.take(DONE, &[SHARDS, DONE])
    }

    /// Reads the messages in a folder, and deletes their shards' files in the folders `spent`.
    fn take<T: DeserializeOwned + Send>(
        &self,
        folder: &str,
        spent: &[&str],
    ) -> Result<Vec<(usize, T)>> {
        let results = files::list(&self.folder.join(folder)).at(&self.folder)?;
        let numbers: Vec<usize> =
            results.iter().filter_map(|file| file.name().parse().ok()).collect();
        let take = |&number: &usize| {
            let bytes = self.read(&format!("{folder}/{number}"))?;
            for folder in spent {
                files::remove(&self.folder.join(format!("{folder}/{number}"))).at(&self.folder)?;
            }
            Ok((number, serde_json::from_slice(&bytes).map_err(io::Error::from).at(&self.folder)?))
        };
        files::concurrently(&numbers, self.store.is_remote(), take).into_iter().collect()
    }

    /// How long to wait before looking for new files again.
    pub(crate) fn pause(&self) -> Duration {
        Duration::from_millis(if self.store.is_remote() { 200 } else { 20 })
    }

    fn has(&self, name: &str) -> bool {
        !matches!(files::kind(&self.folder.join(name)), Ok(None))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(name);
        Ok(files::write(&path, bytes).at(&path)?)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        Ok(files::read(&path).at(&path)?)
    }

    fn read_table<T: DeserializeOwned>(&self, name: &str) -> Result<(RecordBatch, T)> {
        Ok(ipc::decode(&self.read(name)?)?)
    }
}

fn answer_name(number: usize) -> String {
    format!("{QUESTIONS}/{number}.answer")
}

fn is_missing(error: &BuildError) -> bool {
    matches!(error, BuildError::Store(StoreError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound)
}
