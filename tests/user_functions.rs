//! A Rust program's own functions, in builds and queries.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use wavefeed::arrow::array::AsArray;
use wavefeed::arrow::datatypes::Int64Type;
use wavefeed::function::{
    Arguments, Batching, FunctionError, Parameter, Results, Row, Signature, Type, Value,
};
use wavefeed::{
    BuildError, BuildReport, BuildRequest, Dataset, Function, Functions, Input, Progress, Recipe,
    Source,
};

use crate::support::{Scratch, noise, wav};

const CLIPS: usize = 10;

/// Gives a clip's samples. It rejects a clip of 300, and fails on one of `fails_on`.
#[derive(Clone, Default)]
struct Length {
    version: u32,
    fails_on: usize,
    rows_seen: Arc<AtomicUsize>,
}

impl Function for Length {
    fn signature(&self) -> Signature {
        Signature::new("samples", [Parameter::new("x", Type::Tensor)], Type::Integer)
    }

    fn fingerprint(&self) -> String {
        self.version.to_string()
    }

    fn batching(&self) -> Batching {
        Batching { size: Some(4), ..Batching::default() }
    }

    fn call(&self, rows: Arguments<'_>) -> Result<Results, FunctionError> {
        let length = |row: Row| {
            self.rows_seen.fetch_add(1, Relaxed);
            let [Value::Tensor(x)] = &row.values[..] else { panic!("{row:?}") };
            match x.shape[0] {
                300 => Err(FunctionError::reject("too round")),
                samples if samples == self.fails_on => Err(FunctionError::fatal("out of memory")),
                samples => Ok(Value::Integer(samples as i64)),
            }
        };
        Ok(rows.into_iter().map(length).collect())
    }
}

fn corpus() -> Scratch {
    let scratch = Scratch::new();
    let clip = |n: usize| {
        scratch.write(&format!("{n}.wav"), wav(8000, 1, &noise(n as u64, 100 * n)));
        json!({ "id": format!("clip{n}"), "audio_filepath": format!("{n}.wav") })
    };
    scratch.write_jsonl("clips.jsonl", (1..=CLIPS).map(clip));
    scratch
}

fn build(scratch: &Scratch, function: &Length) -> Result<BuildReport, BuildError> {
    let sql =
        "SELECT id, w, samples(w) AS n FROM (SELECT id, decode_audio(audio) AS w FROM manifest)";
    let request = BuildRequest {
        dataset: scratch.path("d"),
        sources: vec![Input::Path(Source { path: scratch.path("clips.jsonl"), split: None })],
        recipe: Some(Recipe::from_sql(sql)),
        functions: Functions::default().with(function.clone()).unwrap(),
        threads: Some(1),
        ..BuildRequest::default()
    };
    wavefeed::build(&request, &Progress::default())
}

#[test]
fn a_function_is_cached_by_its_fingerprint() {
    let (scratch, function) = (corpus(), Length::default());
    assert_eq!(build(&scratch, &function).unwrap().rejected, 1);
    assert!(!build(&scratch, &function).unwrap().committed);
    assert_eq!(function.rows_seen.load(Relaxed), CLIPS);
    assert_eq!(scratch.build(&["d"])["committed"], false);
    assert_eq!(scratch.sql("d", "SELECT reason FROM rejects")[0]["reason"], "samples: too round");

    let edited = build(&scratch, &Length { version: 1, ..function.clone() }).unwrap();
    assert_eq!((edited.columns["w"], edited.columns["n"]), (0, 9));

    let dataset = Dataset::open(scratch.path("d"), None).unwrap().with_function(function).unwrap();
    let sums = dataset.sql("SELECT sum(n), sum(samples(x => w)) FROM clips").unwrap().collect_all();
    for sum in sums.unwrap().columns() {
        assert_eq!(sum.as_primitive::<Int64Type>().value(0), 5500 - 300);
    }
}

#[test]
fn a_fatal_error_names_its_row_and_keeps_finished_work() {
    let scratch = corpus();
    let error = build(&scratch, &Length { fails_on: 500, ..Length::default() }).unwrap_err();
    assert!(matches!(&error, BuildError::Function { ids, .. } if ids == &["clip5"]), "{error}");
    assert!(error.to_string().ends_with("samples failed: out of memory"), "{error}");
    // The batches run longest first, so only clips 1, 2 and 5 are left.
    assert_eq!(build(&scratch, &Length::default()).unwrap().computed, 3);
}

#[test]
fn the_plain_binary_cannot_load_python() {
    let run = corpus().run(&["sql", "clips.jsonl", "SELECT 1", "--functions", "mine.py"]);
    run.fails_with(&["needs the Python package's command"]);
}
