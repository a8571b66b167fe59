//! When a build computes a run's results, and when it reuses them.

use wavefeed::arrow::array::AsArray;
use wavefeed::arrow::datatypes::Float64Type;
use wavefeed::trainer::Model;
use wavefeed::{Column, Dataset, FeedOptions};

use super::*;

const SCORE: &str = "f(wave).scores['300'] AS score";

#[test]
fn cells_are_keyed_by_the_weights_and_the_front_end() {
    let scratch = tones(8);
    let feed = |n_mels: &str| format!("SELECT id, label, log_mel(wave, {n_mels}) AS x FROM clips");
    write_recipe(&scratch, "network = 'marblenet'\nwidth = 2", 1e-2, &feed("n_mels => 8"));
    figures(&scratch, &[]);
    let computed =
        |options: &[&str]| scratch.build(&[&["data"], options].concat())["computed"].take();
    let scores = || scratch.sql("data", "SELECT score FROM clips ORDER BY id");

    assert_eq!(computed(&["--model", "f=run", "--add", SCORE]), 8);
    let first = scores();
    assert_eq!(computed(&[]), 0);
    fs::rename(scratch.path("run"), scratch.path("moved")).unwrap();
    assert_eq!(computed(&["--model", "f=moved"]), 0);

    // A feed gives what the build stored.
    let model = Model::open("f", scratch.path("moved")).unwrap();
    let dataset = Dataset::open(scratch.path("data"), None).unwrap().with_function(model).unwrap();
    let options = FeedOptions { batch_size: Some(8), shuffle: false, ..FeedOptions::default() };
    let mut fed =
        dataset.feed(&format!("SELECT {SCORE} FROM clips ORDER BY id"), &options).unwrap();
    let Some(Column::Plain(column)) = fed.epoch().next().unwrap().unwrap().take("score") else {
        panic!("a score is a plain column")
    };
    let stored = Vec::from_iter(first.iter().map(|row| number(&row["score"])));
    assert_eq!(column.as_primitive::<Float64Type>().values(), &stored[..]);

    // Further training.
    scratch.run(&train(&["-o", "moved", "--resume", "--steps", "3"])).ok();
    assert_eq!(computed(&["--model", "f=moved"]), 8);
    assert!(scores().iter().zip(&first).all(|(new, old)| new != old));

    // The tasks of a job array leave its last build nothing to compute.
    let sql = "SELECT id, f(decode_audio(audio)).label AS heard FROM manifest";
    let array = |options: &[&str]| {
        let build = ["tones.jsonl", "array", "--model", "f=moved", "--sql", sql];
        number(&scratch.build(&[&build, options].concat())["computed"])
    };
    assert_eq!(array(&["--shard", "0/2"]) + array(&["--shard", "1/2"]), 8.0);
    assert_eq!(array(&[]), 0.0);

    // A new clip needs the run.
    scratch.write("clip0.wav", wav(8000, 1, &noise(0, 4000)));
    scratch.run(&["build", "data"]).fails_with(&["--model f=RUN"]);
    assert_eq!(computed(&["--model", "f=moved"]), 1);

    // The same weights behind another front end.
    let weights = fs::read(scratch.path("moved/model.safetensors")).unwrap();
    let (old, mut edited) = (br#"\"rate\":16000"#, weights.clone());
    let at = weights.windows(old.len()).position(|bytes| bytes == old).unwrap();
    edited[at + old.len() - 4] = b'2';
    scratch.write("edited.safetensors", edited);
    assert_eq!(computed(&["--model", "f=edited.safetensors"]), 8);
}

#[test]
fn a_recording_gives_the_same_in_chunks_as_whole() {
    let scratch = tones(8);
    let feed = "SELECT id, label, log_mel(wave, n_mels => 8, hop => 1024) AS x FROM clips";
    write_recipe(&scratch, "network = 'marblenet'\nwidth = 2", 1e-2, feed);
    figures(&scratch, &[]);
    // Only the first of these rates has a ratio to 16 kHz that is simple.
    for rate in [48_000, 47_999] {
        scratch.write(&format!("long/{rate}.wav"), wav(rate, 2, &noise(0, 1_300_000)));
    }
    let sql = "SELECT id, f(decode_audio(audio)).scores['300'] AS score,
                      f(resample(mono(decode_audio(audio)), 16000)).scores['300'] AS converted FROM manifest";
    scratch.build(&["long", "chunked", "--model", "f=run", "--sql", sql]);
    let stored = scratch.sql("chunked", "SELECT id, score, converted FROM clips ORDER BY id");
    assert_eq!(stored, query(&scratch, "long", &format!("{sql} ORDER BY id")));
    assert_close(number(&stored[0]["score"]), number(&stored[0]["converted"]), 1e-6);
    assert_eq!(stored[1]["score"], stored[1]["converted"]);
}
