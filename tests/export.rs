//! Exports from Rust. `tests/python/test_export.py` reads each format back with its own library.

use std::fs;

use serde_json::json;
use wavefeed::{Codec, Dataset, ExportError, ExportFormat, ExportRequest, Progress};

use crate::support::{Scratch, tone, wav};

fn dataset(scratch: &Scratch) -> Dataset {
    scratch.write("a.wav", wav(16_000, 1, &tone(440.0, 16_000, 8000)));
    let row = |id| json!({"id": id, "audio_filepath": "a.wav", "text": id});
    scratch.write_jsonl("m.jsonl", ["a", "b", "c"].map(row));
    scratch.build(&["m.jsonl", "waves.lance", "--recipe", "waveform"]);
    Dataset::open(scratch.path("waves.lance"), None).unwrap()
}

#[test]
fn a_program_exports_a_query_and_sees_its_progress() {
    let (scratch, progress) = (Scratch::new(), Progress::default());
    let request = ExportRequest {
        sql: Some("SELECT id, text, wave FROM clips WHERE id > 'a'".into()),
        codec: Codec::Wav,
        ..ExportRequest::new(scratch.path("out"), ExportFormat::Nemo)
    };
    let mut session = dataset(&scratch).session().unwrap();
    let report = wavefeed::export(&mut session, &request, &progress).unwrap();

    assert_eq!((report.rows, report.seconds), (2, 1.0));
    let status = progress.snapshot();
    assert_eq!((status.rows, status.rows_done, status.fraction_done), (2, 2, 1.0));
    let line = |id| {
        let path = format!("audio/0000/{id}.wav");
        format!("{}\n", json!({"audio_filepath": path, "duration": 0.5, "id": id, "text": id}))
    };
    let manifest = fs::read_to_string(scratch.path("out").join(&report.files[0])).unwrap();
    assert_eq!(manifest, line("b") + &line("c"));
}

#[test]
fn a_cancelled_export_leaves_nothing() {
    let (scratch, progress) = (Scratch::new(), Progress::default());
    let request = ExportRequest::new(scratch.path("new/out"), ExportFormat::Parquet);
    progress.cancel();
    let result = wavefeed::export(&mut dataset(&scratch).session().unwrap(), &request, &progress);
    assert!(matches!(result, Err(ExportError::Cancelled)), "{result:?}");
    assert_eq!(fs::read_dir(scratch.path("new")).unwrap().count(), 0);
}
