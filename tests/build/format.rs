//! What a release stored opens whole, and resumes, in every later one.
//!
//! `scripts/freeze.py` wrote `fixtures/release-0.1.0`, which never changes. Version 1 of its
//! dataset, tagged `first`, has 18 clips and the reject `gone`. Version 2 adds two clips and edits
//! the text of `c0`. Clip `n` is [`saw`] at 8 kHz, and `c1` has its negative as a second channel.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;
use wavefeed::arrow::array::AsArray;
use wavefeed::arrow::datatypes::Int64Type;
use wavefeed::{Batch, Column, Dataset, FeedOptions, Recipe, Values};

use crate::support::{Scratch, numbers};

const DATASET: &str = "clips.lance";

/// The endless sawtooth of which clip `n` is the start.
pub(super) fn saw(n: i32) -> impl Iterator<Item = f64> {
    (0..).map(move |at| f64::from(at * (n + 3) * 128 % 25_600 - 12_800) / 32768.0)
}

pub(super) fn copy_fixture(name: &str, to: &Scratch) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    let entries = WalkDir::new(&fixture).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let name = file.path().strip_prefix(&fixture).unwrap().to_str().unwrap();
        to.write(name, fs::read(file.path()).unwrap());
    }
}

fn copy_of_release() -> Scratch {
    let scratch = Scratch::new();
    copy_fixture("release-0.1.0", &scratch);
    scratch
}

fn read_jsonl(scratch: &Scratch, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(scratch.path(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_released_dataset_opens_whole() {
    let scratch = copy_of_release();
    let rows = |query: &str| scratch.sql(DATASET, query);
    assert_eq!(scratch.run(&["verify", DATASET, "--json"]).json()["payloads"], 120);
    assert_eq!(
        rows(
            "SELECT id, text, region, audio['path'] LIKE '%/audio/' || id || '.wav' AS named, level,
                    channels(exact) AS channels, sample_rate(exact) AS rate FROM clips WHERE n < 2 ORDER BY n"
        ),
        [
            json!({ "id": "c0", "text": "edited", "region": "north", "named": true, "level": 0.390_625, "channels": 1, "rate": 8000 }),
            json!({ "id": "c1", "text": "clip 1", "region": "south", "named": true, "level": 0.390_625, "channels": 2, "rate": 8000 }),
        ]
    );
    assert_eq!(
        scratch.sql_with(DATASET, "SELECT text FROM clips WHERE n = 0", &["--at", "first"]),
        [json!({ "text": "clip 0" })]
    );
    assert_eq!(rows("SELECT id FROM rejects"), [json!({ "id": "gone" })]);
    assert_eq!(rows("SELECT count(*) AS speakers FROM speakers"), [json!({ "speakers": 4 })]);
    assert_eq!(
        rows("SELECT version, rows, tags FROM versions"),
        [
            json!({ "version": 1, "rows": 18, "tags": "first" }),
            json!({ "version": 2, "rows": 20, "tags": "" })
        ]
    );

    for (column, tolerance) in [("exact", 1e-7), ("pcm", 1e-7), ("half", 2e-4), ("byte", 2e-3)] {
        let stored = rows(&format!("SELECT to_list({column}, 2) AS x FROM clips ORDER BY n"));
        assert_eq!(stored.len(), 20);
        for (n, row) in (0..).zip(stored) {
            let samples = saw(n).take(80 + 12 * n as usize);
            let expected: Vec<_> = match n == 1 && column != "pcm" {
                true => samples.flat_map(|sample| [sample, -sample]).collect(),
                false => samples.collect(),
            };
            let found = numbers(&row["x"]);
            assert_eq!(found.len(), expected.len(), "{column} of c{n}");
            assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < tolerance), "{column}");
        }
    }

    let both = &rows(
        "SELECT to_list(spectrum) AS stored, to_list(spectrogram(pcm, n_fft => 32, hop => 16, power => 1)) AS fresh FROM clips WHERE n = 4",
    )[0];
    let (stored, fresh) = (numbers(&both["stored"]), numbers(&both["fresh"]));
    assert_eq!(stored.len(), 9 * 17);
    assert!(stored.iter().zip(fresh).all(|(a, b)| (a - b).abs() < 0.025 * b + 2e-4));
}

#[test]
fn an_update_of_a_released_dataset_recomputes_no_cell() {
    let scratch = copy_of_release();
    let report = scratch.build(&[DATASET]);
    for (key, count) in [("reused", 20), ("computed", 0), ("rejected", 1), ("bytes_written", 0)] {
        assert_eq!(report[key], count, "{key} of {report}");
    }
    assert_eq!(scratch.run(&["verify", DATASET, "--json"]).json()["payloads"], 120);
}

#[test]
fn a_released_dataset_notices_audio_that_moves_to_another_split() {
    let scratch = copy_of_release();
    let mut rows = read_jsonl(&scratch, "clips.jsonl");
    rows[0]["id"] = json!("moved");
    rows[0]["split"] = json!("test");
    scratch.write_jsonl("clips.jsonl", rows);
    scratch.run(&["build", DATASET]).fails_with(&["1 of the clips", "moved from", "to test"]);
}

fn integers(batch: &Batch, name: &str) -> Vec<i64> {
    let Some(Column::Plain(values)) = batch.column(name) else { panic!("no column {name}") };
    values.as_primitive::<Int64Type>().values().to_vec()
}

/// The rest of the epoch on each rank, from a saved state.
fn resume(scratch: &Scratch, saved: &Value, options: &FeedOptions) -> Vec<Vec<Batch>> {
    let version = saved["version"].to_string();
    let dataset = Dataset::open(scratch.path(DATASET), Some(&version)).unwrap();
    let ranks = options.world_size.unwrap_or(1);
    let of_rank = |rank| {
        let options = FeedOptions { rank: Some(rank), world_size: Some(ranks), ..options.clone() };
        let mut feed = dataset.feed(saved["sql"].as_str().unwrap(), &options).unwrap();
        feed.load_state(&serde_json::from_value(saved["state"].clone()).unwrap()).unwrap();
        feed.epoch().map(Result::unwrap).collect()
    };
    (0..ranks).map(of_rank).collect()
}

#[test]
fn a_released_feed_state_resumes_with_the_batches_that_were_due() {
    let scratch = copy_of_release();
    let states = read_jsonl(&scratch, "states.jsonl");
    assert_eq!(states.len(), 16);
    for saved in states {
        let name = &saved["name"];
        let options = serde_json::from_value(saved["options"].clone()).unwrap();
        for (rank, batches) in resume(&scratch, &saved, &options).iter().enumerate() {
            let due = saved["after"][rank].as_array().unwrap();
            assert_eq!(batches.len(), due.len(), "batches of {name} on rank {rank}");
            for (batch, due) in batches.iter().zip(due) {
                let Some(Column::Padded(x)) = batch.column("x") else { panic!("no tensor x") };
                let Values::F32(values) = &x.values else { panic!("x is not f32") };
                assert_eq!(
                    json!([integers(batch, "n"), integers(batch, "draw"), x.shape]),
                    json!([due["n"], due["draw"], due["shape"]]),
                    "{name} on rank {rank}"
                );
                let energy: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
                assert!((energy / due["energy"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{name}");
            }
        }
    }
}

#[test]
fn a_released_feed_state_loses_no_row_on_other_ranks_with_the_default_tail() {
    let scratch = copy_of_release();
    for saved in read_jsonl(&scratch, "states.jsonl") {
        let options: FeedOptions = serde_json::from_value(saved["options"].clone()).unwrap();
        if saved["options"]["tail"] == "repeat" {
            continue;
        }
        let options = FeedOptions { world_size: Some(2), tail: None, ..options };
        let ranks = resume(&scratch, &saved, &options);
        let found: BTreeSet<_> =
            ranks.iter().flatten().flat_map(|batch| integers(batch, "n")).collect();
        let batches = saved["after"].as_array().unwrap().iter().flat_map(Value::as_array).flatten();
        let due = batches.flat_map(|batch| numbers(&batch["n"])).map(|n| n as i64).collect();
        assert!(found.is_superset(&due), "{}: {found:?} lacks some of {due:?}", saved["name"]);
    }
}

#[test]
fn a_released_checkpoint_resumes_with_the_same_losses() {
    let scratch = copy_of_release();
    let marblenet = Recipe::find("marblenet").unwrap();
    scratch
        .write("built-in.toml", marblenet.train_toml().unwrap().replace("width = 64", "width = 2"));
    for run in ["own", "built-in"] {
        let recipe = format!("{run}.toml");
        let train = ["train", DATASET, "--recipe", &recipe, "--device", "flex", "-o", run];
        let resumed = scratch.run(&[&train[..], &["--resume", "--steps", "6"]].concat());
        assert!(resumed.stderr.contains("Resuming after step 2"), "{}", resumed.stderr);
        resumed.ok();

        let metrics = read_jsonl(&scratch, &format!("{run}/metrics.jsonl"));
        let losses: Vec<_> = metrics.iter().filter_map(|line| line["loss"].as_f64()).collect();
        let due = numbers(&read_jsonl(&scratch, &format!("{run}.losses.json"))[0]);
        assert!(
            losses.len() == 6 && losses.iter().zip(&due).all(|(a, b)| (a - b).abs() < 1e-3),
            "{run}: {losses:?}, not {due:?}"
        );
    }
}

#[test]
fn a_released_run_is_a_function_while_its_dataset_is_at_hand() {
    let scratch = copy_of_release();
    let loss = "SELECT avg(-ln(CASE label WHEN 'odd' THEN s.odd ELSE s.even END)) AS loss
                FROM (SELECT label, f(wave).scores AS s FROM clips WHERE split = 'valid')";
    let run =
        |run: &str| scratch.run(&["sql", DATASET, loss, "--json", "--model", &format!("f={run}")]);
    let state = |run: &str| scratch.path(run).join("checkpoints/step-2/state.json");
    let check = |name: &str, warns: bool| {
        let reported: Value = serde_json::from_slice(&fs::read(state(name)).unwrap()).unwrap();
        let done = run(name);
        assert_eq!(done.stderr.contains("that of its training feed"), warns, "{}", done.stderr);
        let [found, reported] = [&done.json()["rows"][0], &reported["metrics"]]
            .map(|figures| figures["loss"].as_f64().unwrap());
        assert!((found - reported).abs() < 1e-4, "{name}: {found} is not {reported}");
    };
    run("own").fails_with(&["no record of its front end", "/corpus/clips.lance", "--resume"]);
    scratch.run(&["train", DATASET, "--recipe", "own.toml", "-o", "own", "--resume"]).ok();
    check("own", false);

    let text = fs::read_to_string(state("built-in")).unwrap();
    let here = scratch.path(DATASET).display().to_string();
    fs::write(state("built-in"), text.replace("/corpus/clips.lance", &here)).unwrap();
    check("built-in", true);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let scratch = copy_of_release();
    let manifests = fs::read_dir(scratch.path(DATASET).join("_versions")).unwrap();
    for manifest in manifests.map(|entry| entry.unwrap().path()) {
        let (mut bytes, entry) = (fs::read(&manifest).unwrap(), b"wavefeed.format\x12\x011");
        while let Some(at) = bytes.windows(entry.len()).position(|window| window == entry) {
            bytes[at + entry.len() - 1] = b'9';
        }
        fs::write(manifest, bytes).unwrap();
    }
    for command in [&["sql", DATASET, "SELECT 1"][..], &["build", DATASET], &["gc", DATASET]] {
        scratch.run(command).fails_with(&["format 9", "upgrade wavefeed"]);
    }
}
