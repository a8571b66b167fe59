//! Builds from audio that needs ffmpeg, or that a mix-down silences.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

use crate::support::{Run, Scratch, noise, tone, wav};

const WAVE: &str = "SELECT id, decode_audio(audio) AS wave FROM manifest";
const REAL: &str = r#"ffmpeg "$@""#;

/// The folder `clips` with 4 s of audio as `plain.wav` and as `call.wav`, which holds GSM.
fn with_clips() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("clips/plain.wav", wav(8000, 1, &tone(440.0, 8000, 32_000)));
    scratch.ffmpeg("-i clips/plain.wav -c:a libgsm_ms clips/call.wav");
    scratch
}

fn build_with(scratch: &Scratch, path: &Path, source: &str, recipe: &str) -> Run {
    let args = ["build", source, "data.lance", "--json", "--max-rejects", "1", "--sql", recipe];
    scratch.command(&args).env("PATH", path).output().unwrap().into()
}

fn counts(run: Run) -> [Value; 3] {
    let report = run.json();
    ["computed", "reused", "rejected"].map(|key| report[key].clone())
}

#[test]
fn only_the_cells_that_ffmpeg_decoded_are_keyed_by_its_version() {
    let scratch = with_clips();
    let (old, new) = (scratch.wrap_ffmpeg("1", REAL), scratch.wrap_ffmpeg("2", REAL));
    assert_eq!(counts(build_with(&scratch, &old, "clips", WAVE)), [2, 0, 0]);
    assert_eq!(counts(build_with(&scratch, &old, "clips", WAVE)), [0, 2, 0]);
    assert_eq!(scratch.ffmpeg_runs(), 1);
    assert_eq!(counts(build_with(&scratch, &new, "clips", WAVE)), [1, 1, 0]);

    assert_eq!(counts(build_with(&scratch, &scratch.path("nothing"), "clips", WAVE)), [0, 1, 1]);
    let rejects = scratch.sql("data.lance", "SELECT reason FROM rejects");
    let reason = rejects[0]["reason"].as_str().unwrap();
    assert!(reason.contains("GSM 6.10") && reason.contains("install ffmpeg"), "{reason}");
}

#[test]
fn a_recording_is_decoded_once_for_its_header_and_all_its_segments() {
    let scratch = with_clips();
    let row = |n| json!({ "path": "clips/call.wav", "start": f64::from(n) / 20.0, "duration": 1 });
    scratch.write_jsonl("m.jsonl", (0..50).map(row));
    let recipe = format!("{WAVE} WHERE sample_rate(audio) = 8000");
    let path = scratch.wrap_ffmpeg("1", REAL);
    assert_eq!(counts(build_with(&scratch, &path, "m.jsonl", &recipe)), [50, 0, 0]);
    assert_eq!(scratch.ffmpeg_runs(), 1);
}

#[test]
fn archive_members_and_embedded_bytes_reach_ffmpeg() {
    let scratch = with_clips();
    scratch.ffmpeg("-i clips/call.wav -c:a pcm_f32le expected.wav");
    let call = fs::read(scratch.path("clips/call.wav")).unwrap();
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(call.len() as u64);
    tar.append_data(&mut header, "call.wav", call.as_slice()).unwrap();
    scratch.write("a.tar", tar.into_inner().unwrap());
    let audio: ArrayRef = Arc::new(BinaryArray::from_iter_values([call]));
    let rows = RecordBatch::try_from_iter([("audio", audio)]).unwrap();
    let mut table = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    table.write(&rows).unwrap();
    scratch.write("a.parquet", table.into_inner().unwrap());

    let expected =
        scratch.sql("expected.wav", "SELECT to_list(decode_audio(audio)) x FROM manifest");
    for source in ["a.tar", "a.parquet"] {
        for version in ["1", "2"] {
            let path = scratch.wrap_ffmpeg(version, REAL);
            assert_eq!(counts(build_with(&scratch, &path, source, WAVE)), [1, 0, 0], "{source}");
        }
        assert!(scratch.sql("data.lance", "SELECT to_list(wave) x FROM clips") == expected);
    }
}

#[test]
fn an_ffmpeg_that_hangs_costs_one_row() {
    let scratch = with_clips();
    let path = scratch.wrap_ffmpeg("1", "sleep 600");
    assert_eq!(counts(build_with(&scratch, &path, "clips", WAVE)), [1, 0, 1]);
    let rejects = scratch.sql("data.lance", "SELECT reason FROM rejects");
    assert!(rejects[0]["reason"].as_str().unwrap().contains("time limit of 30 s"));
}

#[test]
fn an_unusable_temporary_folder_stops_the_build_and_rejects_nothing() {
    let scratch = with_clips();
    let mut build = scratch.command(&["build", "clips", "data.lance", "--sql", WAVE]);
    let run = Run::from(build.env("TMPDIR", scratch.path("missing")).output().unwrap());
    run.fails_with(&["temporary file", "TMPDIR"]);
}

#[test]
fn rows_that_a_mix_down_silences_are_counted() {
    let scratch = Scratch::new();
    let stereo = |left: Vec<f32>, gain: f32| -> Vec<f32> {
        left.into_iter().flat_map(|sample| [sample, gain * sample]).collect()
    };
    scratch.write("clips/same.wav", wav(8000, 2, &stereo(noise(1, 8000), 1.0)));
    scratch.write("clips/left.wav", wav(8000, 2, &stereo(noise(2, 8000), 0.0)));
    scratch.write("clips/silent.wav", wav(8000, 2, &[0.0; 8000]));
    scratch.write("clips/short.wav", wav(8000, 2, &stereo(noise(3, 8000), -0.95)));
    // This recording is streamed in several chunks.
    scratch.write("clips/long.wav", wav(8000, 2, &stereo(noise(4, 900_000), -1.0)));
    let run = scratch.run(&["build", "clips", "data.lance", "--recipe", "waveform"]);
    assert!(run.stderr.contains("silenced 2 of the clips"), "{}", run.stderr);
    let run = scratch.run(&["build", "clips", "stereo.lance", "--sql", WAVE]);
    assert!(!run.stderr.contains("silenced"), "{}", run.stderr);
}
