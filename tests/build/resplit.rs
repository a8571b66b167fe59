//! Audio does not change its split because it has moved.

use std::fs;

use serde_json::json;

use crate::support::{Corpus, MANIFEST, Scratch, noise, wav};

fn recipe(key: &str, audio: &str) -> String {
    format!(
        "SELECT id, CASE WHEN holdout({key}, 0.5) THEN 'valid' ELSE 'train' END AS split, {audio} AS x FROM manifest"
    )
}

/// Moves the audio to this folder, and names it by absolute paths.
fn mount(corpus: &mut Corpus, from: &str, to: &str) {
    fs::rename(corpus.scratch.path(from), corpus.scratch.path(to)).unwrap();
    for row in &mut corpus.rows {
        let path = corpus.scratch.path(&format!("{to}/c{}.wav", row["n"]));
        row["audio_filepath"] = json!(path);
    }
    corpus.save();
}

#[test]
fn a_build_stops_if_a_move_would_change_splits() {
    let cases = [
        ("path", "decode_audio(audio)"),
        ("path", "audio"),
        ("id", "white_noise(decode_audio(audio), -40)"),
    ];
    for (key, audio) in cases {
        let (mut corpus, sql) = (Corpus::new(40), recipe(key, audio));
        if key == "id" {
            corpus.rows.iter_mut().for_each(|row| drop(row.as_object_mut().unwrap().remove("id")));
        }
        mount(&mut corpus, "corpus/audio", "here");
        corpus.build(&sql);
        mount(&mut corpus, "here", "there");
        let run = corpus.scratch.run(&["build", "data.lance"]);
        run.fails_with(&["would change their split", "--allow-resplit"]);
        assert_eq!(corpus.open().version(), 1);
        assert_eq!(corpus.scratch.build(&["data.lance", "--allow-resplit"])["version"], 2);
    }
}

#[test]
fn a_move_that_keeps_splits_and_a_new_split_without_a_move_are_built() {
    let mut corpus = Corpus::new(20);
    corpus.build(&recipe("id", "decode_audio(audio)"));
    mount(&mut corpus, "corpus/audio", "there");
    assert_eq!(corpus.scratch.build(&[MANIFEST, "data.lance"])["computed"], 0);
    corpus.build(&recipe("speaker", "decode_audio(audio)"));
    corpus.rows.iter_mut().for_each(|row| row["speaker"] = row["text"].clone());
    corpus.save();
    assert_eq!(corpus.scratch.build(&["data.lance"])["committed"], true);
}

#[test]
fn a_file_that_leaves_the_test_folder_is_noticed_and_a_copy_is_not() {
    let scratch = Scratch::new();
    for (seed, name) in (0..).zip(["train/a", "train/b", "test/c", "test/d"]) {
        scratch.write(&format!("audio/{name}.wav"), wav(16_000, 1, &noise(seed, 400)));
    }
    scratch.build(&["audio", "data.lance", "--recipe", "waveform"]);
    fs::copy(scratch.path("audio/test/d.wav"), scratch.path("audio/train/d.wav")).unwrap();
    scratch.build(&["data.lance"]);
    fs::rename(scratch.path("audio/test/c.wav"), scratch.path("audio/train/c.wav")).unwrap();
    scratch
        .run(&["build", "data.lance"])
        .fails_with(&["1 of the clips", "train/c.wav from test to train"]);
}

#[test]
fn a_held_out_clip_does_not_lose_its_split() {
    let scratch = Scratch::new();
    let record =
        |seed, name| scratch.write(&format!("audio/{name}.wav"), wav(16_000, 1, &noise(seed, 400)));
    record(0, "a/1");
    record(1, "test-other/1");
    scratch.build(&["audio", "data.lance", "--recipe", "waveform"]);
    // Among more folders, `test-other` looks like one more speaker or class.
    record(2, "b/1");
    scratch.run(&["build", "data.lance"]).fails_with(&["test-other/1.wav from test to no split"]);
}
