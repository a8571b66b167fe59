//! Parquet files, whose audio is named by a path column or embedded as Hugging Face does it.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow::array::{
    Array, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatchReader, StringArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use rayon::prelude::*;
use serde_json::Value;
use wavefeed_files::File;
use wavefeed_spool::Shelved;
use wavefeed_tensor::{AudioRef, AudioRefBuilder};

use super::memory::{add_column, canonical_type};
use crate::error::{ManifestError, Result};
use crate::parted::{Column, Parted, Parts, Texts};
use crate::table::{Table, references, roles};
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
    let (main, candidates) = (roles::audio_column(&table)?, context.candidates(&table.base));
    let made = names.iter().map(|(name, _)| name.clone()).filter(|name| table.has(name)).collect();
    roles::attach_audio_beside(&mut table, made, candidates, context)?;
    if let Some((_, names)) =
        names.into_iter().find(|(name, _)| main.as_ref() == Some(name) && !table.has("path"))
    {
        table.set("path", names);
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
        let reader = self.reader(leaves).with_batch_size(Parts::usual_rows());
        let reader = reader.build().map_err(unreadable(self.path))?;
        let fields = reader.schema().fields().clone();
        let (mut sizes, mut columns) = (Vec::new(), Vec::from_iter(fields.iter().map(|_| vec![])));
        for batch in reader {
            let batch = batch.map_err(unreadable(self.path))?;
            sizes.push(batch.num_rows());
            columns.par_iter_mut().zip(batch.columns()).try_for_each(|(parts, part)| {
                let part = cast(part, &canonical_type(part.data_type()))?;
                Shelved::new(part).map(|part| parts.push(part))
            })?;
        }
        let mut table = Table::of_file(self.path, Parts::of_sizes(sizes));
        for (field, parts) in fields.iter().zip(columns) {
            let values = Parted::of_shelved(&table.parts, parts);
            let column = Column::new(canonical_type(field.data_type()), values);
            add_column(&mut table, field.name(), &column)?;
        }
        name_classes(&mut table, schema)?;
        Ok((table, embedded_columns))
    }

    /// Whether each row has embedded bytes. Reads the column only if its statistics allow nulls.
    fn presence(&self, embedded: &EmbeddedAudio, rows: usize) -> Result<BooleanArray> {
        let groups = self.metadata.metadata().row_groups();
        if groups.iter().all(|group| {
            group.column(embedded.leaf).statistics().and_then(|known| known.null_count_opt())
                == Some(0)
        }) {
            return Ok(BooleanBuffer::new_set(rows).into());
        }
        let mut present = BooleanBufferBuilder::new(rows);
        for batch in self
            .reader([embedded.leaf])
            .with_batch_size(AUDIO_BATCH_ROWS)
            .build()
            .map_err(unreadable(self.path))?
        {
            let batch = batch.map_err(unreadable(self.path))?;
            let column = batch.column(0);
            let bytes = column.as_struct_opt().map_or(column, |parts| parts.column(0));
            for row in 0..batch.num_rows() {
                present.append(column.is_valid(row) && bytes.is_valid(row));
            }
        }
        present.resize(rows);
        Ok(present.finish().into())
    }

    /// Replaces a column of embedded recordings with references, and returns each recording's name.
    fn attach(
        &self,
        table: &mut Table,
        embedded: &EmbeddedAudio,
        context: &mut ReadContext,
    ) -> Result<Texts> {
        let names = table.get(&embedded.column).and_then(|column| column.field("path"));
        let names = match names.and_then(|names| names.cast(DataType::Utf8).texts()) {
            Some(names) => names.map(|names| paths::with_slashes(&names)),
            None => Texts::nulls(&table.parts),
        };
        let present = self.presence(embedded, table.rows())?;
        table.roles.is_cut |= present.true_count() > 0;
        let outside = names.zip(&Parted::of_whole(&table.parts, present));
        let outside =
            outside.try_map(|(names, inside)| Ok(nullif(&names, &inside)?.as_string().clone()));
        let candidates = context.candidates(&table.base);
        context.choose_base(table, &outside, candidates)?;

        let (file, column) = (self.path.to_string_lossy().into_owned(), embedded.column.clone());
        let outside = paths::resolve_all(&table.base, &outside)?;
        let audio = outside.with_first_rows().map(move |(first, outside)| {
            let mut audio = AudioRefBuilder::default();
            for (row, outside) in (first as u64..).zip(&outside) {
                // A row with neither bytes nor a path still gets a reference, which a build rejects.
                let inside =
                    AudioRef { member: Some(&column), row: Some(row), ..AudioRef::file(&*file) };
                audio.push(Some(&outside.map_or(inside, AudioRef::file)));
            }
            audio.finish()
        });
        table.set(&embedded.column, references::column(audio));
        let file = self.path.file_name().unwrap_or_default().display().to_string();
        Ok(names.with_first_rows().map(move |(first, names)| {
            let name = |(row, name): (usize, Option<&str>)| {
                Some(name.map_or_else(|| format!("{file}/{row}"), str::to_owned))
            };
            (first..).zip(&names).map(name).collect()
        }))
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
            let names = numbers.cast(DataType::Int64).store(|numbers| {
                Ok(numbers.as_primitive::<Int64Type>().iter().map(class).collect::<StringArray>())
            })?;
            table.set(&name, names);
        }
    }
    Ok(())
}
