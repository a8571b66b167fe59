//! Translates between the columns that queries see and those that Lance holds.
//!
//! A tensor column `x` is a blob column `x` of payloads and a struct column `_format_x`. A column
//! that was computed from payloads also has `_key_x`.
//!
//! `_format_x` duplicates each blob's location, since Lance reads a struct column ten times as fast
//! as the blob's own descriptor.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, Float32Array, RecordBatch, StringArray,
    StructArray, UInt32Array, UInt64Array,
};
use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, Float32Type, Schema, UInt32Type, UInt64Type,
};
use arrow::error::ArrowError;
use bytemuck::Zeroable;
use lance::blob::{BlobDescriptor, BlobDescriptorArrayBuilder};
use wavefeed_tensor::{
    Encoding, Format, Location, PackId, Scale, TENSOR, Tensor, TensorBuilder, nests_tensor, tensors,
};

use crate::error::{Result, StoreError};
use crate::layout::PACKS;

const FORMAT_PREFIX: &str = "_format_";
pub(crate) const KEY_PREFIX: &str = "_key_";

/// The hidden column with which a build detects that audio has moved. Its 16 bytes are a hash of
/// the clip's audio, or zero if that is unknown, and a hash of its path and its id.
pub const LOCATION: &str = "_row_location";

/// Lets blob columns point into packs that several versions share.
const MANAGED_BLOBS: (&str, &str) = ("lance.blob.managed", "true");

pub(crate) fn format_column(column: &str) -> String {
    format!("{FORMAT_PREFIX}{column}")
}

/// The hidden column that holds the keys of a column's cells.
pub fn key_column(column: &str) -> String {
    format!("{KEY_PREFIX}{column}")
}

pub(crate) fn is_key(name: &str) -> bool {
    name.starts_with(KEY_PREFIX)
}

/// Whether queries do not see a column.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(FORMAT_PREFIX) || is_key(name) || name == LOCATION
}

/// Refuses a column that a dataset cannot hold.
pub fn check_column(name: &str, data_type: &DataType) -> Result<()> {
    let why = match name {
        _ if name.contains(['.', '`']) || name.is_empty() => {
            "Lance takes no dot or backquote in a name; give it a plain one with AS"
        }
        _ if is_hidden(name) || name.starts_with("_row") => {
            "names that begin with _format_, _key_ or _row are taken; give it another with AS"
        }
        _ if nests_tensor(data_type) => {
            "a waveform or features must be a column of its own, not part of a list or struct"
        }
        _ => return Ok(()),
    };
    Err(StoreError::Column { name: name.to_owned(), why })
}

/// The type in which a dataset stores and returns values of `data_type`.
pub fn storable(data_type: &DataType) -> DataType {
    let field = |name: &str, field: &FieldRef| {
        Arc::new(Field::new(name, storable(field.data_type()), true))
    };
    match data_type {
        DataType::Utf8View | DataType::Null => DataType::Utf8,
        DataType::Dictionary(_, values) => storable(values),
        DataType::List(item) => DataType::List(field("item", item)),
        DataType::LargeList(item) => DataType::LargeList(field("item", item)),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|each| field(each.name(), each)).collect())
        }
        other => other.clone(),
    }
}

/// The columns that queries see, and the hidden ones that are not part of a tensor.
pub(crate) fn whole_schema(stored: &Schema) -> Schema {
    let whole = |field: &FieldRef| {
        let is_tensor = stored.column_with_name(&format_column(field.name())).is_some();
        Field::new(field.name(), if is_tensor { TENSOR } else { storable(field.data_type()) }, true)
    };
    let fields = stored.fields().iter().filter(|field| !field.name().starts_with(FORMAT_PREFIX));
    Schema::new(fields.map(whole).collect::<Fields>())
}

/// Converts rows to the stored columns. Every tensor must already be in a pack.
pub(crate) fn to_stored(rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (mut visible, mut formats, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        if *field.data_type() == TENSOR {
            let tensors: Vec<_> = tensors(column).collect();
            let blobs = blobs(field.name(), &tensors);
            visible.push(blobs.map_err(|error| ArrowError::ExternalError(error.into()))?);
            let format = format_array(&tensors)?;
            let name = format_column(field.name());
            formats.push((Field::new(name, format.data_type().clone(), true), format));
        } else {
            let group = if is_hidden(field.name()) { &mut hidden } else { &mut visible };
            group.push((field.as_ref().clone(), Arc::clone(column)));
        }
    }
    let (fields, columns): (Vec<_>, _) = visible.into_iter().chain(formats).chain(hidden).unzip();
    let metadata = [(MANAGED_BLOBS.0.into(), MANAGED_BLOBS.1.into())].into();
    RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, metadata)), columns)
}

fn blobs(name: &str, tensors: &[Option<Tensor<'_>>]) -> lance::Result<(Field, ArrayRef)> {
    let mut blobs = BlobDescriptorArrayBuilder::new(name);
    for tensor in tensors {
        blobs.push(match tensor.as_ref().and_then(Tensor::location) {
            Some(location) => BlobDescriptor::Managed {
                base_id: None,
                uri: format!("{PACKS}/{}", location.pack.file_name()),
                offset: location.offset,
                size: location.size.into(),
            },
            None => BlobDescriptor::Null,
        })?;
    }
    Ok(blobs.finish()?.into_parts())
}

pub(crate) fn format_array(tensors: &[Option<Tensor<'_>>]) -> Result<ArrayRef, ArrowError> {
    let formats = || tensors.iter().map(|tensor| tensor.as_ref().map(Tensor::format));
    let text = |get: fn(&Format) -> &'static str| {
        Arc::new(formats().map(|f| f.map(get)).collect::<StringArray>()) as ArrayRef
    };
    let integer = |get: fn(&Format) -> u32| {
        Arc::new(formats().map(|f| f.map(get)).collect::<UInt32Array>()) as ArrayRef
    };
    let float = |get: fn(&Format) -> f32| {
        Arc::new(formats().map(|f| f.map(get)).collect::<Float32Array>()) as ArrayRef
    };
    let locations = || tensors.iter().map(|tensor| tensor.as_ref()?.location());
    let bytes = |get: fn(&Location) -> [u8; 16]| {
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(locations().map(|l| l.map(get)), 16)
    };
    let size = |get: fn(&Location) -> u32| {
        Arc::new(locations().map(|l| l.map(get)).collect::<UInt32Array>()) as ArrayRef
    };
    let columns = [
        ("scale", text(|format| format.scale.name())),
        ("encoding", text(|format| format.encoding.name())),
        ("frames", integer(|format| format.frames as u32)),
        ("bins", integer(|format| format.bins as u32)),
        ("channels", integer(|format| format.channels as u32)),
        ("rate", integer(|format| format.rate)),
        ("hop", integer(|format| format.hop)),
        ("silence", float(|format| format.silence)),
        ("low", float(|format| format.low)),
        ("step", float(|format| format.step)),
        ("checksum", Arc::new(bytes(|location| location.checksum)?)),
        ("pack", Arc::new(bytes(|location| location.pack.to_bytes())?)),
        ("offset", Arc::new(locations().map(|l| Some(l?.offset)).collect::<UInt64Array>())),
        ("size", size(|location| location.size)),
        ("index_size", size(|location| location.index_size)),
    ];
    let fields = columns
        .iter()
        .map(|(name, array)| Field::new(*name, array.data_type().clone(), true))
        .collect();
    Ok(Arc::new(StructArray::try_new(
        fields,
        columns.into_iter().map(|(_, array)| array).collect(),
        None,
    )?))
}

/// The stored column that a visible one is read from.
pub(crate) fn source_of(field: &FieldRef) -> String {
    if *field.data_type() == TENSOR { format_column(field.name()) } else { field.name().clone() }
}

/// Reads a tensor column from its stored columns; `None` if those are malformed.
pub(crate) fn to_tensors(stored: &RecordBatch, name: &str) -> Option<ArrayRef> {
    let formats = stored.column_by_name(&format_column(name))?.as_struct_opt()?;
    let text = |name| formats.column_by_name(name)?.as_string_opt::<i32>();
    let integer = |name| formats.column_by_name(name)?.as_primitive_opt::<UInt32Type>();
    let float = |name| formats.column_by_name(name)?.as_primitive_opt::<Float32Type>();
    let (scale, encoding) = (text("scale")?, text("encoding")?);
    let (frames, bins, channels) = (integer("frames")?, integer("bins")?, integer("channels")?);
    let (rate, hop) = (integer("rate")?, integer("hop")?);
    let (silence, low, step) = (float("silence")?, float("low")?, float("step")?);
    let checksum = formats.column_by_name("checksum")?.as_fixed_size_binary_opt()?;
    let packs = formats.column_by_name("pack")?.as_fixed_size_binary_opt()?;
    let offsets = formats.column_by_name("offset")?.as_primitive_opt::<UInt64Type>()?;
    // Format 1 has no sizes: its payloads are raw, and have no index.
    let sizes = integer("size").zip(integer("index_size"));

    let mut tensors = TensorBuilder::with_capacity(stored.num_rows());
    for row in 0..stored.num_rows() {
        if frames.is_null(row) {
            tensors.push_null();
            continue;
        }
        let pack =
            PackId::from_bytes(packs.is_valid(row).then(|| packs.value(row))?.try_into().ok()?);
        let format = Format {
            scale: Scale::from_name(scale.value(row))?,
            encoding: Encoding::from_name(encoding.value(row))?,
            frames: frames.value(row) as usize,
            bins: bins.value(row) as usize,
            channels: channels.value(row) as usize,
            rate: rate.value(row),
            hop: hop.value(row),
            silence: silence.value(row),
            low: low.value(row),
            step: step.value(row),
        };
        let checksum = checksum.value(row).try_into().ok()?;
        let (size, index_size) = match sizes {
            Some((size, index_size)) => (size.value(row), index_size.value(row)),
            None => (format.bytes() as u32, 0),
        };
        let offset = offsets.value(row);
        tensors.push_stored(&format, &Location { pack, offset, checksum, size, index_size });
    }
    Some(tensors.finish())
}

/// The fields of a tensor column's formats that [`to_outlines`] needs, as Lance names them.
pub(crate) fn outline_sources(name: &str) -> [String; 7] {
    ["scale", "encoding", "frames", "bins", "channels", "rate", "hop"]
        .map(|field| format!("{}.{field}", format_column(name)))
}

/// Makes tensors that point nowhere from the [`outline_sources`]; `None` if those are malformed.
pub(crate) fn to_outlines(stored: &RecordBatch, name: &str) -> Option<ArrayRef> {
    let [scale, encoding, integers @ ..] =
        outline_sources(name).map(|source| stored.column_by_name(&source));
    let (scale, encoding) = (scale?.as_string_opt::<i32>()?, encoding?.as_string_opt::<i32>()?);
    let [frames, bins, channels, rate, hop] =
        integers.map(|column| column?.as_primitive_opt::<UInt32Type>());
    let (frames, bins, channels, rate, hop) = (frames?, bins?, channels?, rate?, hop?);

    let mut tensors = TensorBuilder::with_capacity(stored.num_rows());
    for row in 0..stored.num_rows() {
        if frames.is_null(row) {
            tensors.push_null();
            continue;
        }
        let format = Format {
            scale: Scale::from_name(scale.value(row))?,
            encoding: Encoding::from_name(encoding.value(row))?,
            frames: frames.value(row) as usize,
            bins: bins.value(row) as usize,
            channels: channels.value(row) as usize,
            rate: rate.value(row),
            hop: hop.value(row),
            silence: 0.0,
            low: 0.0,
            step: 0.0,
        };
        tensors.push_stored(&format, &Location::zeroed());
    }
    Some(tensors.finish())
}
