//! Format 2 opens whole, and takes over what was begun in format 1.
//!
//! `scripts/freeze_format.py` wrote `fixtures/format-2`, which never changes. Clip `n` is the start
//! of [`saw`], and `c1` has its negative as a second channel. `fixtures/format-1-unfinished` holds
//! the checkpoints of the recipe `waveform` over the release's `noise` folder. `fixtures/format-1-located`
//! has its locations in an attachment, and a recipe whose split depends on the folder that it was built in.

use std::fs;

use serde_json::json;
use wavefeed::Recipe;

use super::format::{copy_fixture, saw};
use crate::support::{Scratch, noise, numbers, wav};

const DATASET: &str = "clips.lance";
const LENGTHS: [usize; 3] = [100, 4200, 9000];

fn copy_of(fixtures: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    fixtures.iter().for_each(|fixture| copy_fixture(fixture, &scratch));
    scratch
}

/// Changes a bit in every fiftieth byte of every pack.
fn damage(scratch: &Scratch) {
    for pack in fs::read_dir(scratch.path(DATASET).join("_blobs")).unwrap() {
        let path = pack.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        bytes.iter_mut().step_by(50).for_each(|byte| *byte ^= 1);
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_frozen_dataset_opens_whole() {
    let scratch = copy_of(&["format-2"]);
    assert_eq!(scratch.run(&["verify", DATASET, "--json"]).json()["payloads"], 9);
    assert_eq!(
        scratch.sql(DATASET, "SELECT id, level, score FROM clips WHERE n = 2"),
        [json!({ "id": "c2", "level": 0.390_625, "score": 20 })]
    );
    for column in ["pcm", "flac"] {
        let query = format!(
            "SELECT to_list({column}, 2) AS whole, to_list(crop({column}, 60, at => 'end'), 2) AS tail
             FROM clips ORDER BY n"
        );
        let rows = scratch.sql(DATASET, &query);
        assert_eq!(rows.len(), LENGTHS.len());
        for ((n, row), length) in (0..).zip(rows).zip(LENGTHS) {
            let channels = if n == 1 { 2 } else { 1 };
            let samples = saw(n).take(length).flat_map(|it| [it, -it].into_iter().take(channels));
            let expected: Vec<_> = samples.collect();
            for (name, frames) in [("whole", length), ("tail", 60)] {
                let (found, expected) =
                    (numbers(&row[name]), &expected[(length - frames) * channels..]);
                assert_eq!(found.len(), expected.len(), "{name} {column} of c{n}");
                assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-7), "{column}");
            }
        }
    }
}

#[test]
fn an_update_of_a_frozen_dataset_recomputes_no_cell() {
    let scratch = copy_of(&["format-2"]);
    let report = scratch.build(&[DATASET]);
    for (key, count) in [("reused", 3), ("computed", 0), ("bytes_written", 0)] {
        assert_eq!(report[key], count, "{key} of {report}");
    }
    assert_eq!(scratch.sql(DATASET, "SELECT sum(score) AS sum FROM clips"), [json!({ "sum": 30 })]);
}

#[test]
fn a_frozen_dataset_s_blocks_are_checked() {
    let scratch = copy_of(&["format-2"]);
    damage(&scratch);
    for column in ["pcm", "flac"] {
        let query = format!("SELECT peak(crop({column}, 9, at => 5000)) FROM clips WHERE n = 2");
        scratch.run(&["sql", DATASET, &query]).fails_with(&["checksum"]);
    }
}

#[test]
fn a_released_dataset_grows_in_format_2_and_keeps_its_history() {
    let scratch = copy_of(&["release-0.1.0"]);
    let query = "SELECT id, to_list(crop(pcm, 30, at => 40)) AS x, to_list(half, 2) AS y FROM clips
                 WHERE n < 20 ORDER BY n";
    let read = |version: &str| scratch.sql_with(DATASET, query, &["--at", version]);
    let (first, second) = (read("first"), read("2"));

    scratch.write("audio/c20.wav", wav(8000, 1, &noise(0, 5000)));
    let new = json!({ "id": "c20", "audio_filepath": "audio/c20.wav", "n": 20, "speaker": "s0" });
    let rows = fs::read_to_string(scratch.path("clips.jsonl")).unwrap();
    scratch.write("clips.jsonl", format!("{rows}{new}\n"));
    let report = scratch.build(&[DATASET]);
    assert_eq!((&report["computed"], &report["reused"]), (&json!(1), &json!(20)));
    assert!(read("first") == first && read("2") == second && read("3") == second);

    // The copy has moved the audio, and nothing else differs.
    let diff = scratch.run(&["diff", DATASET, "--json"]).json();
    assert_eq!(diff["columns_changed"], json!({ "audio": 20 }));
    scratch.run(&["gc", DATASET, "--keep", "1"]).ok();
    scratch.run(&["restore", DATASET, "first"]).ok();
    for version in ["first", "3", "4"] {
        scratch.run(&["verify", DATASET, "--at", version]).ok();
    }
    assert_eq!(read("4"), first);
}

#[test]
fn a_build_checks_all_of_a_released_payload_before_it_crops() {
    let scratch = copy_of(&["release-0.1.0"]);
    damage(&scratch);
    let sql = "SELECT id, crop(pcm, 9, at => 'start') AS x FROM manifest";
    scratch.run(&["build", DATASET, "crops", "--sql", sql]).fails_with(&["checksum"]);
}

#[test]
fn a_built_in_recipe_resumes_and_updates_what_it_began_as_i16() {
    let scratch = copy_of(&["release-0.1.0", "format-1-unfinished"]);
    let build = |dataset| scratch.build(&["noise", dataset, "--recipe", "waveform"]);
    let encodings = |dataset| {
        let rows = scratch.sql(dataset, "SELECT wave FROM clips");
        let word = |text: &str| text.split([' ', ',']).nth(2).unwrap().to_owned();
        Vec::from_iter(rows.iter().map(|row| word(row["wave"].as_str().unwrap())))
    };
    let resumed = build("waves.lance");
    assert_eq!((&resumed["computed"], &resumed["reused"]), (&json!(0), &json!(2)));

    scratch.write("noise/new.wav", wav(8000, 1, &noise(0, 500)));
    assert_eq!(build("waves.lance")["computed"], 1);
    let update = scratch.run(&["build", "waves.lance"]);
    assert!(!update.stderr.contains("has changed"), "{}", update.stderr);
    build("new.lance");
    assert_eq!([encodings("waves.lance"), encodings("new.lance")], [["i16"; 3], ["flac"; 3]]);
    assert!(scratch.dump("waves.lance", None) == scratch.dump("new.lance", None));

    let text = Recipe::find("waveform").unwrap().build_sql().unwrap().to_owned();
    scratch.build(&["waves.lance", &format!("--sql={text}")]);
    assert_eq!(encodings("waves.lance"), ["flac"; 3]);
}

#[test]
fn the_locations_of_format_1_still_stop_a_change_of_split() {
    let scratch = copy_of(&["format-1-located"]);
    scratch.run(&["build", DATASET]).fails_with(&["3 of the clips", "from test to train"]);
    // A version that is made from the stored one carries them into format 2.
    assert_eq!(scratch.build(&[DATASET, "--add", "1 AS one"])["version"], 2);
    scratch.run(&["build", DATASET]).fails_with(&["3 of the clips", "from test to train"]);
    assert_eq!(scratch.build(&[DATASET, "--allow-resplit"])["computed"], 0);
}
