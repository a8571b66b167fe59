//! The files through which the driver sends shards to workers and receives their results.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
use wavefeed_pipeline::plan::{CellColumn, CellPlan, Content, FileIdentity};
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
    pub(crate) purpose: Purpose,
}

/// What workers do with a job's shards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// They hash the audio files, so that the driver can tell which rows have only moved.
    Hash,
    Compute,
}

/// What the driver knows of a shard's rows.
#[derive(Serialize, Deserialize)]
struct ShardNote {
    files: Vec<FileIdentity>,
    /// The keys of the cells that exist.
    keys: Vec<[u8; 16]>,
}

#[derive(Serialize, Deserialize)]
struct SentProgram {
    /// Each column's expression, and the hash of its formula as the driver printed it.
    columns: Vec<(Vec<u8>, u128)>,
    functions: Vec<FunctionRecord>,
    pack_folders: Vec<PathBuf>,
    bases: Vec<PathBuf>,
    purpose: Purpose,
}

/// A worker's result for a finished shard. Row numbers are relative to the shard.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShardResult {
    pub(crate) stats: ShardStats,
    pub(crate) checkpoints: Vec<String>,
    /// The content hash of each of the shard's audio files.
    pub(crate) contents: Vec<Option<Content>>,
    /// If one of those files needs ffmpeg, the worker's ffmpeg as [`describe_ffmpeg`] names it.
    pub(crate) ffmpeg: Option<String>,
    pub(crate) audio_seconds: f64,
}

/// Names an ffmpeg, or its absence, for a comparison and for a message.
pub(crate) fn describe_ffmpeg(version: Option<&str>) -> String {
    version.map_or("no ffmpeg".into(), |version| format!("ffmpeg {version}"))
}

impl WorkDir {
    /// Creates a work directory with the plan's program and the input rows of each shard.
    pub(crate) fn create(work: &Work<'_>, shards: &[Vec<u32>], purpose: Purpose) -> Result<Self> {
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
            purpose,
        };
        let inputs = cell_plan.inputs.project(&cell_plan.used)?;
        work_dir
            .write(PROGRAM, &ipc::encode(&RecordBatch::new_empty(inputs.schema()), &program)?)?;

        let write_shard = |&(number, rows): &(usize, &Vec<u32>)| {
            let columns = take_arrays(inputs.columns(), &UInt32Array::from(rows.clone()), None)?;
            let columns = columns.iter().map(wavefeed_spool::compact).collect();
            let count = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            let table = RecordBatch::try_new_with_options(inputs.schema(), columns, &count)?;
            let note = ShardNote {
                files: cell_plan.audio_files.of_rows(rows).map(|file| file.known()).collect(),
                keys: work.existing_keys(rows).into_iter().map(|key| key.0).collect(),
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
        Ok(ShardSpec {
            program: Arc::new(program.map_err(SqlError::from)?),
            columns,
            purpose: sent.purpose,
        })
    }

    /// The plan for one shard's rows and the keys of their existing cells, or `None` if another
    /// worker has already delivered that shard.
    pub(crate) fn shard(
        &self,
        number: usize,
        spec: &ShardSpec,
    ) -> Result<Option<(CellPlan, HashSet<CellKey>)>> {
        let name = format!("{SHARDS}/{number}");
        let (inputs, note): (_, ShardNote) = match self.read_table(&name) {
            Err(BuildError::Store(StoreError::Io { cause, .. }))
                if cause.kind() == io::ErrorKind::NotFound && self.has(PROGRAM) =>
            {
                return Ok(None);
            }
            read => read?,
        };
        let mut cell_plan = CellPlan::new(Arc::clone(&spec.program), spec.columns.clone(), inputs)?;
        cell_plan.audio_files.assume(&note.files);
        Ok(Some((cell_plan, note.keys.into_iter().map(CellKey).collect())))
    }

    pub(crate) fn write_result(&self, number: usize, result: &ShardResult) -> Result<()> {
        let bytes = serde_json::to_vec(result).map_err(io::Error::from).at(&self.folder)?;
        if self.awaits(number) { self.write(&format!("{DONE}/{number}"), &bytes) } else { Ok(()) }
    }

    /// Whether the driver still needs a shard: no worker has delivered it, and the build goes on.
    pub(crate) fn awaits(&self, number: usize) -> bool {
        self.has(&format!("{SHARDS}/{number}"))
    }

    /// Reads and deletes the results written since the last call. A shard may appear in two calls.
    pub(crate) fn take_results(&self) -> Result<Vec<(usize, ShardResult)>> {
        let results = files::list(&self.folder.join(DONE)).at(&self.folder)?;
        let numbers: Vec<usize> =
            results.iter().filter_map(|file| file.name().parse().ok()).collect();
        let take = |&number: &usize| {
            let bytes = self.read(&format!("{DONE}/{number}"))?;
            for folder in [SHARDS, DONE] {
                files::remove(&self.folder.join(format!("{folder}/{number}"))).at(&self.folder)?;
            }
            Ok((number, serde_json::from_slice(&bytes).map_err(io::Error::from).at(&self.folder)?))
        };
        files::concurrently(&numbers, self.store.is_remote(), take).into_iter().collect()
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
