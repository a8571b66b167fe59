//! Sources of every format, on files that the tests make.

mod archives;
mod corpora;
mod duplicates;
mod headers;
mod kaldi;
mod lhotse;
mod nemo;
mod odd_keys;
mod parquet;
mod parts;
mod paths;
mod properties;
mod segments;
mod sidecars;
mod splits;
mod tables;
mod times;
mod zips;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::support::{Run, Scratch, noise, wav};

const RATE: u32 = 8000;

/// A mono recording of `noise(seed, samples)`.
fn clip(seed: u64, samples: usize) -> Vec<u8> {
    wav(RATE, 1, &noise(seed, samples))
}

/// A stereo recording of `noise(1, samples)` and `noise(2, samples)`.
fn stereo(samples: usize) -> Vec<u8> {
    let frames = noise(1, samples).into_iter().zip(noise(2, samples));
    wav(RATE, 2, &frames.flat_map(<[f32; 2]>::from).collect::<Vec<_>>())
}

/// A folder in which file `n` of those named is `clip(n, 800)`.
fn with_clips(names: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for (seed, name) in (0..).zip(names) {
        scratch.write(name, clip(seed, 800));
    }
    scratch
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn tar(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes.as_slice()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Some columns of a source, as a list of rows that are lists of values.
#[track_caller]
fn select(scratch: &Scratch, source: &str, columns: &str) -> Value {
    values(scratch.sql(source, &format!("SELECT {columns} FROM manifest")))
}

fn values(rows: Vec<Value>) -> Value {
    rows.iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
}

/// The samples of a column of mono references.
#[track_caller]
fn sounds(scratch: &Scratch, source: &str, column: &str) -> Vec<Vec<f32>> {
    let rows =
        scratch.sql(source, &format!("SELECT to_list(decode_audio({column})) AS x FROM manifest"));
    rows.iter().map(|row| serde_json::from_value(row["x"].clone()).unwrap()).collect()
}

/// Writes a manifest and tries to read it.
fn try_reading(scratch: &Scratch, name: &str, contents: impl AsRef<[u8]>) -> Run {
    scratch.write(name, contents);
    scratch.run(&["sql", name, "SELECT id FROM manifest"])
}

/// Builds sources into `data.lance`, and gives each clip's id and length, then each reject's id and reason.
#[track_caller]
fn build(scratch: &Scratch, sources: &[&str]) -> (Value, Vec<(String, String)>) {
    let recipe = "SELECT id, decode_audio(audio) AS x FROM manifest";
    scratch.build(&[sources, &["data.lance", "--sql", recipe]].concat());
    let clips = values(scratch.sql("data.lance", "SELECT id, frames(x) FROM clips"));
    let rejects = values(scratch.sql("data.lance", "SELECT id, reason FROM rejects ORDER BY id"));
    (clips, serde_json::from_value(rejects).unwrap())
}
