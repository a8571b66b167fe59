//! Parquet shards with embedded sounds, named and described as Hugging Face's `datasets` does it.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use serde_json::{Map, json};
use wavefeed_manifest::{ExportedFile, ManifestFormat};

use super::{Split, Writer};
use crate::array::Array;
use crate::clip::Clip;
use crate::columns::Column;
use crate::error::Result;
use crate::output::Output;

/// The writer holds a row group in memory, and so does a reader.
const MAX_ROW_GROUP_BYTES: usize = 32 << 20;

/// A value lies in one page, whose size Parquet counts in 31 bits.
const MAX_VALUE_BYTES: usize = 1 << 30;

pub(crate) struct Parquet {
    label: String,
    schema: SchemaRef,
    shards: usize,
    shard: Option<ArrowWriter<BufWriter<File>>>,
}

impl Writer for Parquet {
    const FORMAT: ManifestFormat = ManifestFormat::Parquet;

    /// `datasets` has no rows without a split.
    const DEFAULT_SPLIT: Option<&str> = Some("train");

    /// A row's value in each column.
    type Entry = Vec<ArrayRef>;

    fn prepare(output: &Output<'_>, mut clip: Clip) -> Result<Self::Entry> {
        let (sounds, arrays) = (std::mem::take(&mut clip.sounds), std::mem::take(&mut clip.arrays));
        let check_size = |column: &Column, bytes| {
            match bytes > MAX_VALUE_BYTES {
            true => Err(clip.refusal(format_args!(
                "`{}` is over the limit of 1 GiB for a value in Parquet; crop it, or export another format",
                column.name
            ))),
            false => Ok(()),
        }
        };
        let mut values = clip.row.columns().to_vec();
        for Column { position, .. } in &output.columns.plain {
            let value = &mut values[*position];
            *value = cast(value, &plain_type(value.data_type()))?;
        }
        for (column, sound) in output.columns.sounds.iter().zip(sounds) {
            values[column.position] = match sound {
                Some(sound) => {
                    check_size(column, sound.bytes.len())?;
                    let path = format!("{}.{}", clip.name, output.sound_suffix(column, &sound));
                    let bytes = Arc::new(BinaryArray::from_vec(vec![&sound.bytes]));
                    let parts: Vec<ArrayRef> = vec![bytes, Arc::new(StringArray::from(vec![path]))];
                    Arc::new(StructArray::try_new(sound_fields(), parts, None)?)
                }
                None => new_null_array(&DataType::Struct(sound_fields()), 1),
            };
        }
        for (column, array) in output.columns.arrays.iter().zip(arrays) {
            values[column.position] = match array {
                Some(array) if Array::list_type(&array.format) != array_type(column) => {
                    return Err(clip.refusal(format_args!(
                        "`{}` has other axes or another type than in earlier rows, and a column of \
                         Parquet has one type; if the channels differ, compute it from mono(x)",
                        column.name
                    )));
                }
                Some(array) => {
                    check_size(column, array.format.bytes())?;
                    array.into_lists()?
                }
                None => new_null_array(&array_type(column), 1),
            };
        }
        Ok(values)
    }

    fn open(output: &Output<'_>, split: Option<Split>) -> Result<Self> {
        let label = split.map(|split| split.label).unwrap_or_default();
        Ok(Self { label, schema: schema(output), shards: 0, shard: None })
    }

    fn add(&mut self, output: &Output<'_>, values: Self::Entry) -> Result<()> {
        let writer = match &mut self.shard {
            Some(open) => open,
            none => {
                let file = output.create(&unnumbered(&self.label, self.shards))?;
                let properties = Some(properties(output, &self.schema));
                self.shards += 1;
                none.insert(ArrowWriter::try_new(file, Arc::clone(&self.schema), properties)?)
            }
        };
        writer.write(&RecordBatch::try_new(Arc::clone(&self.schema), values)?)?;
        if writer.memory_size() > MAX_ROW_GROUP_BYTES {
            writer.flush()?;
        }
        let size = writer.bytes_written() + writer.in_progress_size();
        if size as u64 >= output.shard_bytes { self.close_shard() } else { Ok(()) }
    }

    fn finish(mut self, output: &Output<'_>) -> Result<Vec<ExportedFile>> {
        self.close_shard()?;
        let Self { label, shards, .. } = self;
        let number = |shard| {
            let path = format!("data/{label}-{shard:05}-of-{shards:05}.parquet");
            fs::rename(output.folder.join(unnumbered(&label, shard)), output.folder.join(&path))?;
            Ok(ExportedFile { path, ..ExportedFile::default() })
        };
        (0..shards).map(number).collect()
    }
}

impl Parquet {
    fn close_shard(&mut self) -> Result<()> {
        self.shard.take().map_or(Ok(()), |writer| Ok(writer.into_inner()?.flush()?))
    }
}

/// A shard's path until the number of shards is known.
fn unnumbered(label: &str, shard: usize) -> String {
    format!("data/{label}-{shard}")
}

fn schema(output: &Output<'_>) -> SchemaRef {
    let (columns, mut features) = (&output.columns, Map::new());
    let plain = |field: &Arc<Field>| Field::new(field.name(), plain_type(field.data_type()), true);
    let mut fields: Vec<_> = output.schema.fields().iter().map(plain).collect();
    // Other tools, and recipes, look for a row's one sound under this name.
    let is_audio = columns.sounds.len() == 1 && output.schema.index_of("audio").is_err();
    for column in &columns.sounds {
        let name = if is_audio { "audio" } else { &column.name };
        fields[column.position] = Field::new_struct(name, sound_fields(), true);
        features.insert(name.into(), json!({"_type": "Audio"}));
    }
    for column in &columns.arrays {
        fields[column.position] = Field::new(&column.name, array_type(column), true);
    }
    let description = json!({"info": {"features": features}}).to_string();
    Arc::new(Schema::new_with_metadata(fields, [("huggingface".into(), description)].into()))
}

fn properties(output: &Output<'_>, schema: &Schema) -> WriterProperties {
    // One thread writes the shards. A dictionary of sounds or floats would slow it and save nothing.
    let mut properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_compression(Compression::SNAPPY);
    for column in &output.columns.sounds {
        let bytes =
            ColumnPath::new(vec![schema.field(column.position).name().clone(), "bytes".into()]);
        properties = properties.set_column_compression(bytes, Compression::UNCOMPRESSED);
    }
    properties.build()
}

fn sound_fields() -> Fields {
    let parts = [("bytes", DataType::Binary), ("path", DataType::Utf8)];
    parts.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

fn array_type(column: &Column) -> DataType {
    column.format.as_ref().map_or(DataType::Null, Array::list_type)
}

/// The type without the layouts that the engine chooses, which not every reader knows.
fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::Dictionary(_, values) => plain_type(values),
        other => other.clone(),
    }
}
