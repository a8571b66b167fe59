//! Parquet files, whose audio is named by a path column or embedded as Hugging Face does it.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchReader, StringArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use serde_json::Value;
use wavefeed_files::File;
use wavefeed_tensor::{AudioRef, AudioRefBuilder};

use super::memory::add_column;
use crate::error::{ManifestError, Result};
use crate::table::{Positions, Table, roles};
use crate::{ReadContext, paths};

/// Small, because one row may hold a long recording.
const AUDIO_BATCH_ROWS: usize = 16;

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    guarded(path, |file| read_with_audio(file, context))
}

fn read_with_audio(file: &Parquet<'_>, context: &mut ReadContext) -> Result<Table> {
    let (mut table, embedded_columns) = file.table()?;
    let mut names = Vec::new();
    for embedded in &embedded_columns {
        names.push((embedded.column.clone(), file.attach(&mut table, embedded, context)?));
    }
    roles::prepare(&mut table, context)?;
    let (main, candidates) = (roles::audio_column(&table), context.candidates(&table.base));
    let made = names.iter().map(|(name, _)| name.clone()).filter(|name| table.has(name)).collect();
    roles::attach_audio_beside(&mut table, made, candidates, context)?;
    if let Some((_, names)) =
        names.into_iter().find(|(name, _)| main.as_ref() == Some(name) && !table.has("path"))
    {
        table.set_text("path", names);
    }
    Ok(table)
}

/// The columns of a file, without looking for audio.
pub(super) fn read_columns(path: &Path) -> Result<Table> {
    guarded(path, |file| Ok(file.table()?.0))
}

/// Runs `read`, catching panics and outages: Arrow's readers panic on some damaged schemas, and
/// report an outage as a damaged file.
fn guarded(path: &Path, read: impl FnOnce(&Parquet<'_>) -> Result<Table>) -> Result<Table> {
    let file = File::open(path).map_err(ManifestError::io(path))?;
    let watch = file.watch();
    let table = catch_unwind(AssertUnwindSafe(|| read(&Parquet::new(path, file)?)));
    watch.check()?;
    table.unwrap_or_else(|_| Err(unreadable(path)("the reader crashed")))
}

/// A column of embedded recordings, and the index of the Parquet leaf column with their bytes.
struct EmbeddedAudio {
    column: String,
    leaf: usize,
}

struct Parquet<'a> {
    path: &'a Path,
    file: File,
    metadata: ArrowReaderMetadata,
}

fn unreadable<E: Display>(path: &Path) -> impl Fn(E) -> ManifestError {
    move |error| {
        ManifestError::in_file(
            path,
            format_args!("cannot be read as Parquet ({error}); is the file whole?"),
        )
    }
}

fn is_embedded_audio(field: &Field) -> bool {
    let is_binary = |field: &Field| {
        matches!(field.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
    };
    match field.data_type() {
        DataType::Struct(parts) => parts.find("bytes").is_some_and(|(_, bytes)| is_binary(bytes)),
        _ => {
            is_binary(field)
                && field
                    .name()
                    .to_lowercase()
                    .split('_')
                    .any(|word| word == "audio" || paths::is_audio(&format!(".{word}")))
        }
    }
}

impl<'a> Parquet<'a> {
    fn new(path: &'a Path, file: File) -> Result<Self> {
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new());
        Ok(Self { path, file, metadata: metadata.map_err(unreadable(path))? })
    }

    fn reader(
        &self,
        leaves: impl IntoIterator<Item = usize>,
    ) -> ParquetRecordBatchReaderBuilder<File> {
        let mask = ProjectionMask::leaves(self.metadata.parquet_schema(), leaves);
        ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
            .with_projection(mask)
    }

    /// Reads everything except the embedded audio bytes, and lists the columns that hold those.
    fn table(&self) -> Result<(Table, Vec<EmbeddedAudio>)> {
        let schema = self.metadata.schema();
        let (mut leaves, mut embedded_columns) = (Vec::new(), Vec::new());
        for (leaf, column) in self.metadata.parquet_schema().columns().iter().enumerate() {
            let is_embedded_audio =
                |name| schema.field_with_name(name).is_ok_and(is_embedded_audio);
            let refuse = |name, what| {
                Err(ManifestError::in_file(
                    self.path,
                    format_args!(
                        "`{name}` holds {what}, which is not supported; store one encoded file a row"
                    ),
                ))
            };
            match column.path().parts() {
                [name] if is_embedded_audio(name) => {
                    embedded_columns.push(EmbeddedAudio { column: name.clone(), leaf })
                }
                [name, part] if part == "bytes" && is_embedded_audio(name) => {
                    embedded_columns.push(EmbeddedAudio { column: name.clone(), leaf })
                }
                [name, .., part] if part == "bytes" && name.contains("audio") => {
                    return refuse(name, "lists of recordings");
                }
                [name, part, ..] if part == "array" && name == "audio" => {
                    return refuse(name, "decoded samples");
                }
                _ => leaves.push(leaf),
            }
        }
        let reader =
            self.reader(leaves).with_batch_size(1 << 16).build().map_err(unreadable(self.path))?;
        let projected = reader.schema();
        let batches: Vec<RecordBatch> = reader.try_collect().map_err(unreadable(self.path))?;
        let rows = concat_batches(&projected, &batches)?;
        let mut table = Table::of_file(self.path, rows.num_rows(), Positions::Rows);
        for (field, column) in projected.fields().iter().zip(rows.columns()) {
            add_column(&mut table, field.name(), column)?;
        }
        name_classes(&mut table, schema)?;
        Ok((table, embedded_columns))
    }

    /// Whether each row has embedded bytes. Reads the column only if its statistics allow nulls.
    fn presence(&self, embedded: &EmbeddedAudio, rows: usize) -> Result<Vec<bool>> {
        let groups = self.metadata.metadata().row_groups();
        if groups.iter().all(|group| {
            group.column(embedded.leaf).statistics().and_then(|known| known.null_count_opt())
                == Some(0)
        }) {
            return Ok(vec![true; rows]);
        }
        let mut present = Vec::new();
        for batch in self
            .reader([embedded.leaf])
            .with_batch_size(AUDIO_BATCH_ROWS)
            .build()
            .map_err(unreadable(self.path))?
        {
            let batch = batch.map_err(unreadable(self.path))?;
            let column = batch.column(0);
            let bytes = column.as_struct_opt().map_or(column, |parts| parts.column(0));
            present.extend(
                (0..batch.num_rows()).map(|row| column.is_valid(row) && bytes.is_valid(row)),
            );
        }
        present.resize(rows, false);
        Ok(present)
    }

    /// Replaces a column of embedded recordings with references, and returns each recording's name.
    fn attach(
        &self,
        table: &mut Table,
        embedded: &EmbeddedAudio,
        context: &mut ReadContext,
    ) -> Result<StringArray> {
        let names = table
            .get(&embedded.column)
            .and_then(|column| column.as_struct_opt()?.column_by_name("path"));
        let names = match names {
            Some(names) => paths::with_slashes(cast(names, &DataType::Utf8)?.as_string()),
            None => StringArray::new_null(table.rows),
        };
        let present = self.presence(embedded, table.rows)?;
        let outside: StringArray =
            names.iter().zip(&present).map(|(name, inside)| name.filter(|_| !inside)).collect();
        let candidates = context.candidates(&table.base);
        context.choose_base(table, &outside, candidates)?;

        let (file, mut audio) = (self.path.to_string_lossy(), AudioRefBuilder::default());
        for (row, outside) in (0..).zip(&paths::resolve(&table.base, &outside)?) {
            // A row with neither bytes nor a path still gets a reference, which a build rejects.
            let inside = AudioRef {
                member: Some(&embedded.column),
                row: Some(row),
                ..AudioRef::file(&*file)
            };
            audio.push(Some(&outside.map_or(inside, AudioRef::file)));
        }
        table.set(&embedded.column, audio.finish());
        table.roles.is_cut |= present.contains(&true);
        let file = self.path.file_name().unwrap_or_default().display();
        let name = |(row, name): (usize, Option<&str>)| {
            name.map_or_else(|| format!("{file}/{row}"), str::to_owned)
        };
        Ok(StringArray::from_iter_values(names.iter().enumerate().map(name)))
    }
}

/// Adds `NAME_name` beside each column of class numbers that Hugging Face's metadata has names for.
fn name_classes(table: &mut Table, schema: &Schema) -> Result<()> {
    let metadata: Option<Value> =
        schema.metadata().get("huggingface").and_then(|text| serde_json::from_str(text).ok());
    let features = metadata.as_ref().and_then(|metadata| metadata["info"]["features"].as_object());
    for (column, feature) in features.into_iter().flatten() {
        let (name, numbers) = (
            format!("{column}_name"),
            table.get(column).filter(|numbers| numbers.data_type().is_integer()),
        );
        if let Some((classes, numbers)) =
            feature["names"].as_array().zip(numbers).filter(|_| !table.has(&name))
        {
            let class = |number: Option<i64>| classes.get(usize::try_from(number?).ok()?)?.as_str();
            let names = cast(numbers, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .iter()
                .map(class)
                .collect();
            table.set_text(&name, names);
        }
    }
    Ok(())
}
