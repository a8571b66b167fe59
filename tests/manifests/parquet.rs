//! Parquet files and tables in memory.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BinaryViewArray, DictionaryArray, Float32Array, Int64Array,
    LargeStringArray, RecordBatch, StringArray, StructArray,
};
use arrow::datatypes::{DataType, Int8Type};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::json;
use wavefeed_manifest::{Input, ReadOptions, Source, read};

use super::{build, clip, select, sounds, try_reading, with_clips};
use crate::support::{Scratch, noise};

/// A file with three rows to a group.
pub(super) fn parquet(columns: Vec<(&str, ArrayRef)>, features: &str) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let metadata = HashMap::from([(
        "huggingface".to_owned(),
        format!(r#"{{"info": {{"features": {{{features}}}}}}}"#),
    )]);
    let schema = Arc::new(rows.schema().as_ref().clone().with_metadata(metadata));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(3)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

pub(super) fn embedded(bytes: Vec<Option<Vec<u8>>>, paths: Vec<Option<&str>>) -> ArrayRef {
    let (bytes, paths): (ArrayRef, ArrayRef) =
        (Arc::new(BinaryArray::from_iter(bytes)), Arc::new(StringArray::from(paths)));
    Arc::new(StructArray::try_from(vec![("bytes", bytes), ("path", paths)]).unwrap())
}

#[test]
fn embedded_audio_is_read_in_any_order_across_row_groups() {
    let scratch = Scratch::new();
    let audio =
        embedded((0..8).map(|seed| Some(clip(seed, 80))).collect(), vec![Some("same.mp3"); 8]);
    let columns =
        vec![("audio", audio), ("n", Arc::new(Int64Array::from_iter_values(0..8)) as ArrayRef)];
    scratch.write(
        "hf/data/train-00000-of-00001.parquet",
        parquet(columns, r#""n": {"names": ["zero", "one"], "_type": "ClassLabel"}"#),
    );
    assert_eq!(
        sounds(&scratch, "hf", "audio"),
        (0..8).map(|seed| noise(seed, 80)).collect::<Vec<_>>()
    );
    let query = "SELECT to_list(decode_audio(audio)) AS x FROM (SELECT audio FROM manifest WHERE n % 2 = 0 ORDER BY n DESC LIMIT 4)";
    for (row, seed) in scratch.sql("hf", query).into_iter().zip([6, 4, 2, 0]) {
        assert_eq!(serde_json::from_value::<Vec<f32>>(row["x"].clone()).unwrap(), noise(seed, 80));
    }
    let rows = select(&scratch, "hf", "id, n_name, split, duration");
    assert_eq!(
        (&rows[1], &rows[2]),
        (&json!(["same.mp3#2", "one", "train", 0.01]), &json!(["same.mp3#3", null, "train", 0.01]))
    );
}

#[test]
fn either_part_of_an_embedded_recording_may_be_null() {
    let scratch = with_clips(&["w/a.wav"]);
    let audio = embedded(vec![Some(clip(1, 80)), None, None], vec![None, Some("w/a.wav"), None]);
    scratch.write("m.parquet", parquet(vec![("speech", audio)], ""));
    let (clips, rejects) = build(&scratch, &["m.parquet"]);
    assert_eq!(clips, json!([["m.parquet/0", 80], ["w/a.wav", 800]]));
    assert!(rejects.len() == 1 && rejects[0].1.contains("no audio"), "{rejects:?}");
}

#[test]
fn a_binary_column_of_audio_is_embedded_too() {
    let scratch = Scratch::new();
    scratch.write(
        "m.parquet",
        parquet(vec![("audio_bytes", Arc::new(BinaryArray::from_iter_values([clip(1, 80)])))], ""),
    );
    assert_eq!(sounds(&scratch, "m.parquet", "audio"), [noise(1, 80)]);
}

fn with_paths() -> Vec<(&'static str, ArrayRef)> {
    vec![
        ("ID", Arc::new(Int64Array::from(vec![7]))),
        ("Path", Arc::new(LargeStringArray::from(vec!["a.wav"]))),
        ("start", Arc::new(Float32Array::from(vec![0.0625]))),
        ("speaker", Arc::new(DictionaryArray::<Int8Type>::from_iter(["007"]))),
        ("blob", Arc::new(BinaryViewArray::from_iter_values([b"x"]))),
    ]
}

#[test]
fn a_path_column_works_in_parquet_and_a_damaged_file_says_so() {
    let (scratch, file) = (with_clips(&["a.wav"]), parquet(with_paths(), ""));
    scratch.write("m.parquet", &file);
    assert_eq!(
        select(&scratch, "m.parquet", "id, speaker, frames(decode_audio(audio))"),
        json!([["7", "007", 300]])
    );
    try_reading(&scratch, "m.parquet", &file[..file.len() / 2]).fails_with(&["m.parquet", "whole"]);
}

#[test]
fn a_damaged_arrow_schema_is_an_error_and_no_panic() {
    let (scratch, file) = (with_clips(&["a.wav"]), parquet(with_paths(), ""));
    let schema = file.windows(12).position(|bytes| bytes == b"ARROW:schema").unwrap();
    // The schema is in base64, where `A` is zero.
    let errors = (schema..file.len()).filter(|&at| file[at] != b'A').filter_map(|at| {
        let path = scratch.write("m.parquet", [&file[..at], b"A", &file[at + 1..]].concat());
        read(vec![Input::Path(Source { path, split: None })], &ReadOptions::default()).err()
    });
    let errors: Vec<_> = errors.map(|error| error.to_string()).collect();
    assert!(!errors.is_empty() && errors.iter().all(|error| error.contains("m.parquet")));
}

#[test]
fn a_users_bytes_never_pass_for_a_tensor_and_a_datasets_tensors_stay() {
    let mut columns = with_paths();
    columns[0].0 = "id";
    let (name, rows) = ("rows".to_owned(), RecordBatch::try_from_iter(columns).unwrap());
    let types = |input| {
        let rows = read(vec![input], &ReadOptions::default()).unwrap().rows.to_batch().unwrap();
        ["id", "speaker", "blob"].map(|name| rows[name].data_type().clone())
    };
    assert_eq!(
        types(Input::Table { name: name.clone(), rows: rows.clone() }),
        [DataType::Utf8, DataType::Utf8, DataType::LargeBinary]
    );
    assert_eq!(
        types(Input::Clips { name, split: None, rows: rows.into() }),
        [DataType::Utf8, DataType::Utf8, DataType::BinaryView]
    );
}
