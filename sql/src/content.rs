//! The column `content` of `facts`: a hash that is equal for rows with the same audio.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, PartitionEvaluator, Volatility, create_udf, create_udwf,
};
use wavefeed_tensor::{AudioColumn, AudioRef, Extension, Fault, TENSOR, tensors};
use wavefeed_udfs::{Context, identify_recordings};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// A hash that is equal for equal stored tensors, and for references to the same span of one file.
/// It reads no payload and no file.
pub(crate) fn without_reading(audio: Expr, data_type: DataType) -> Expr {
    let hash = |args: &[ColumnarValue]| {
        let column = &ColumnarValue::values_to_arrays(args)?[0];
        let hashes: UInt64Array = match AudioColumn::new(column) {
            Some(references) => (0..column.len())
                .map(|row| references.get(row))
                .map(|audio| audio.map(|audio| of_part(&audio, of_name(&audio), audio.duration)))
                .collect(),
            None if *column.data_type() == TENSOR => {
                tensors(column).map(|tensor| Some(tensor?.content_hash() as u64)).collect()
            }
            None => UInt64Array::new_null(column.len()),
        };
        Ok(ColumnarValue::Array(Arc::new(hashes)))
    };
    create_udf("content", vec![data_type], DataType::UInt64, Volatility::Immutable, Arc::new(hash))
        .call(vec![audio])
}

/// A hash that is equal for references to the same span of files with the same bytes. It is a
/// window function over all rows, so that only files that resemble another are read whole.
pub(crate) fn by_bytes(references: Expr, data_type: DataType, context: Arc<Context>) -> Expr {
    let evaluator = move || Ok(Box::new(ByBytes(Arc::clone(&context))) as _);
    let hashes = Arc::new(DataType::UInt64);
    create_udwf("content", data_type, hashes, Volatility::Immutable, Arc::new(evaluator))
        .call(vec![references])
}

#[derive(Debug)]
struct ByBytes(Arc<Context>);

impl PartitionEvaluator for ByBytes {
    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let Some(references) = AudioColumn::new(&values[0]) else {
            return Ok(Arc::new(UInt64Array::new_null(rows)));
        };
        let (mut recordings, mut positions) = (Vec::new(), HashMap::new());
        for audio in (0..rows).filter_map(|row| references.get(row)) {
            positions.entry(of_name(&audio)).or_insert_with(|| {
                recordings.push(audio);
                recordings.len() - 1
            });
        }
        let digests = identify_recordings(&recordings)
            .map_err(|outage| DataFusionError::External(outage.into()))?;
        let mut copies = HashMap::new();
        digests.iter().flatten().for_each(|&digest| *copies.entry(digest).or_insert(0usize) += 1);

        let hash = |audio: AudioRef<'_>| {
            let name = of_name(&audio);
            Ok(match digests[positions[&name]].filter(|digest| copies[digest] > 1) {
                // Two manifests may round the duration of one file differently, or not state it.
                Some(digest) => {
                    let seconds = self.0.format_of(&audio)?.map(|format| format.seconds());
                    of_part(&audio, digest, seconds.or(audio.duration))
                }
                None => of_part(&audio, name, audio.duration),
            })
        };
        let hashes = (0..rows).map(|row| references.get(row).map(hash).transpose());
        let hashes = hashes.collect::<Result<Vec<_>, Fault>>();
        Ok(Arc::new(UInt64Array::from(
            hashes.map_err(|fault| DataFusionError::External(fault.into()))?,
        )))
    }
}

fn to_bytes<const N: usize>(numbers: [Option<u64>; N]) -> [[u8; 8]; N] {
    numbers.map(|number| number.unwrap_or(u64::MAX).to_le_bytes())
}

/// A hash of a recording's location.
fn of_name(audio: &AudioRef<'_>) -> u128 {
    let member = audio.member.map(|member| xxh3_64(member.as_bytes()));
    xxh3_128(to_bytes([member, audio.offset, audio.row]).as_flattened())
        ^ xxh3_128(audio.path.as_bytes())
}

/// A hash of a recording and of the span, channels, stream and transforms that a reference selects.
fn of_part(audio: &AudioRef<'_>, recording: u128, seconds: Option<f64>) -> u64 {
    let (start, length) = (audio.start.unwrap_or(0.0).to_bits(), seconds.map(f64::to_bits));
    let (channel, stream) = (audio.channel.map(u64::from), audio.stream.map(u64::from));
    let part = xxh3_64(to_bytes([Some(start), length, channel, stream]).as_flattened());
    let Extension { more_channels, transforms, .. } = &audio.extension;
    let composite =
        audio.extension.is_composite().then(|| format!("{more_channels:?}{transforms:?}"));
    part ^ recording as u64 ^ composite.map_or(0, |text| xxh3_64(text.as_bytes()))
}
