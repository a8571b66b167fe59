//! What a build from nothing stores.

use serde_json::{Value, json};

use super::{MEL, WAVE};
use crate::support::{Corpus, MANIFEST, Scratch, noise, wav};

fn samples(list: &Value) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn the_report_counts_rows_seconds_and_bytes() {
    let corpus = Corpus::new(3);
    let report = corpus.build(WAVE);
    let samples = 1600 + 1760 + 1920;
    // Each clip has two blocks, and each block a checksum.
    let bytes = 4 * samples + 3 * 2 * 4;
    for (key, value) in [
        ("version", 1),
        ("rows", 3),
        ("computed", 3),
        ("reused", 0),
        ("removed", 0),
        ("rejected", 0),
        ("bytes", bytes),
    ] {
        assert_eq!(report[key], value, "{key}");
    }
    assert_eq!(report["columns"], json!({ "wave": 3 }));
    assert!(
        (report["audio_seconds"].as_f64().unwrap() - f64::from(samples) / 16_000.0).abs() < 1e-9
    );
    assert_eq!(corpus.packs().values().sum::<u64>(), bytes as u64);
}

#[test]
fn quick_shards_share_a_pack() {
    let corpus = Corpus::of_lengths([32_000; 40]);
    let report = corpus.scratch.build(&[MANIFEST, "data.lance", "--sql", WAVE, "--threads", "1"]);
    assert_eq!(report["shards"], 40);
    assert!(corpus.packs().len() < 40);
}

#[test]
fn progress_is_plain_lines_away_from_a_terminal() {
    let run = Corpus::new(3).scratch.run(&["build", MANIFEST, "data.lance", "--sql", MEL]);
    for phrase in ["3/3 clips", "h of audio", "× real time", "left"] {
        assert!(run.stderr.contains(phrase), "{}", run.stderr);
    }
    assert!(!run.stderr.contains(['\r', '\x1b']));
    assert!(run.ok().contains("version 1: 3 rows"));
}

#[test]
fn segments_are_their_slices_with_seconds_rounded_to_nearest() {
    let (scratch, sound) = (Scratch::new(), noise(1, 48_000));
    scratch.write("long.wav", wav(16_000, 1, &sound));
    let spans = [(1.001, 0.5), (0.0, 1.001), (1.2, 0.63)];
    scratch.write_jsonl("m.jsonl", spans.map(|(offset, duration)| json!({ "audio_filepath": "long.wav", "offset": offset, "duration": duration })));
    scratch.build(&[
        "m.jsonl",
        "data.lance",
        "--sql",
        "SELECT id, quantize(decode_audio(audio), 'i16') AS wave FROM manifest",
    ]);
    let rows = scratch.sql("data.lance", "SELECT to_list(wave) AS wave FROM clips");
    for (row, range) in rows.iter().zip([16_016..24_016, 0..16_016, 19_200..29_280]) {
        assert!(samples(&row["wave"]) == sound[range]);
    }
}

#[test]
fn results_do_not_depend_on_threads() {
    let corpus = Corpus::new(40);
    let recipe = "SELECT id, spec_augment(log_mel(white_noise(crop(decode_audio(audio), 1500), uniform(-60, -30)))) AS x FROM manifest";
    corpus.scratch.build(&[MANIFEST, "one.lance", "--sql", recipe, "--threads", "1"]);
    corpus.scratch.build(&[MANIFEST, "five.lance", "--sql", recipe, "--threads", "5"]);
    assert!(corpus.scratch.dump("one.lance", None) == corpus.scratch.dump("five.lance", None));
}

#[test]
fn a_query_over_the_source_shows_the_draws_that_a_build_makes() {
    let corpus = Corpus::new(4);
    let recipe = "SELECT id, uniform(0, 1) AS u, to_list(crop(decode_audio(audio), 3)) AS part FROM manifest";
    corpus.build(recipe);
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT * FROM clips"),
        corpus.scratch.sql(MANIFEST, recipe)
    );
}

#[test]
fn a_shared_decode_runs_once_and_a_branch_not_taken_not_at_all() {
    let corpus = Corpus::new(4);
    let recipe = "WITH sound AS (SELECT id, n, decode_audio(audio) AS x FROM manifest)
                  SELECT id, peak(x) AS peak, CASE WHEN n < 0 THEN decode_audio('absent.wav') WHEN n < 2 THEN log_mel(x) ELSE mfcc(x) END AS y
                  FROM sound WHERE n >= 0 ORDER BY id LIMIT 10";
    let progress = wavefeed::Progress::default();
    let request = wavefeed::BuildRequest {
        dataset: corpus.scratch.path("data.lance"),
        sources: vec![wavefeed::Input::Path(wavefeed::Source {
            path: corpus.scratch.path(MANIFEST),
            split: None,
        })],
        recipe: Some(wavefeed::Recipe::from_sql(recipe)),
        threads: Some(1),
        ..Default::default()
    };
    assert_eq!(wavefeed::build(&request, &progress).unwrap().rejected, 0);
    assert!((progress.snapshot().audio_seconds - (0.1 + 0.11 + 0.12 + 0.13)).abs() < 1e-4);
}

#[test]
fn windows_unnest_into_rows_that_each_draw_for_themselves() {
    let corpus = Corpus::of_lengths([16_000]);
    corpus.build(
        "SELECT id || '/' || w.index AS id, w.start AS start, uniform(0, 1) AS u, decode_audio(w.audio) AS wave
         FROM (SELECT id, unnest(windows(audio, 0.4, hop => 0.3)) AS w FROM manifest)",
    );
    let rows = corpus.scratch.sql("data.lance", "SELECT id, u, to_list(wave) AS wave FROM clips");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["id"].clone())), ["c0/0", "c0/1", "c0/2"]);
    assert!(samples(&rows[2]["wave"]) == noise(0, 16_000)[9600..]);
    assert!(rows[0]["u"] != rows[1]["u"] && rows[1]["u"] != rows[2]["u"]);
}

#[test]
fn a_column_of_any_type_or_name_comes_back_as_it_went_in() {
    let corpus = Corpus::new(2);
    let recipe = r#"SELECT id, audio, n AS "Two Words", [n, 2] AS list, {'a': text} AS record, NULL AS nothing, n > 0 AS flag,
                           CASE WHEN n = 0 THEN decode_audio(audio) END AS "Wave Form", coalesce(CASE WHEN n = 0 THEN peak(decode_audio(audio)) END, -1) AS level
                    FROM manifest"#;
    corpus.build(recipe);
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT * FROM clips"),
        corpus.scratch.sql(MANIFEST, recipe)
    );
    assert_eq!(corpus.build(recipe)["version"], 1);
}

#[test]
fn a_dataset_is_a_source_whose_cells_are_copied_without_the_audio() {
    let corpus = Corpus::new(6);
    corpus.build(WAVE);
    let scratch = &corpus.scratch;
    std::fs::remove_dir_all(scratch.path("corpus")).unwrap();
    let part = |name, condition| {
        scratch.build(&[
            "data.lance",
            name,
            "--sql",
            &format!("SELECT id, n, wave FROM manifest WHERE {condition}"),
        ])
    };
    assert_eq!(part("low.lance", "n < 2")["computed"], 0);
    part("high.lance", "n >= 2");
    let original = scratch.dump("data.lance", None);
    std::fs::remove_dir_all(scratch.path("data.lance")).unwrap();

    scratch.build(&[
        "low.lance",
        "high.lance",
        "merged.lance",
        "--sql",
        "SELECT id, n, wave FROM manifest",
    ]);
    assert!(scratch.dump("merged.lance", None) == original);
    let derived = scratch.build(&[
        "merged.lance",
        "derived.lance",
        "--sql",
        "SELECT id, wave, log_mel(wave) AS mel FROM manifest",
    ]);
    assert_eq!(derived["columns"], json!({ "wave": 0, "mel": 6 }));
    assert_eq!(scratch.build(&["derived.lance"])["bytes_written"], 0);
}

#[test]
fn stats_give_hours_percentiles_and_a_histogram() {
    let corpus = Corpus::new(11);
    corpus.build(WAVE);
    for target in [MANIFEST, "data.lance"] {
        let stats = corpus
            .scratch
            .run(&["stats", target, "--by", "n % 2", "--where", "n <> 10", "--json"])
            .json();
        let near = |value: &Value, expected: f64| (value.as_f64().unwrap() - expected).abs() < 1e-6;
        assert!(
            stats["clips"] == 10
                && near(&stats["seconds"], 1.45)
                && near(&stats["hours"], 1.45 / 3600.0),
            "{stats}"
        );
        assert!(
            near(&stats["min"], 0.1) && near(&stats["median"], 0.145) && near(&stats["max"], 0.19),
            "{stats}"
        );
        assert!(near(&stats["groups"][1]["seconds"], 0.75), "{stats}");
        let bins = stats["histogram"].as_array().unwrap();
        assert_eq!(bins.iter().map(|bin| bin["clips"].as_u64().unwrap()).sum::<u64>(), 10);
        assert!(bins.is_sorted_by_key(|bin| bin["from_seconds"].as_f64()));
    }
}

#[test]
fn clips_that_run_a_little_past_their_recording_are_cut_there_and_counted() {
    let mut corpus = Corpus::of_lengths([16_000; 3]);
    for (row, duration) in corpus.rows.iter_mut().zip([0.5, 0.505, 0.7]) {
        (row["offset"], row["duration"]) = (json!(0.5), json!(duration));
    }
    corpus.save();
    let run = corpus.scratch.run(&["build", MANIFEST, "data.lance", "--sql", WAVE]);
    assert!(run.stderr.contains("1 of the clips ran past the end"), "{run:?}");
    let lengths = corpus.scratch.sql("data.lance", "SELECT DISTINCT frames(wave) AS n FROM clips");
    assert_eq!(lengths, [json!({ "n": 8000 })]);
}

#[test]
fn a_table_that_is_written_in_parts_keeps_its_rows_in_order() {
    let (scratch, rows) = (Scratch::new(), 20_000);
    let ramp: Vec<_> = (0..rows).map(|n| n as f32 / 32768.0).collect();
    scratch.write("ramp.wav", wav(1000, 1, &ramp));
    let row = |n| json!({ "audio_filepath": "ramp.wav", "offset": n as f64 / 1e3, "duration": 1e-3, "n": n });
    scratch.write_jsonl("ramp.jsonl", (0..rows).map(row));
    scratch.build(&["ramp.jsonl", "ramp.lance", "--sql", WAVE]);
    let found =
        scratch.sql("ramp.lance", "SELECT n, CAST(peak(wave) * 32768 AS INT) AS sample FROM clips");
    assert!(found == Vec::from_iter((0..rows).map(|n| json!({ "n": n, "sample": n }))));
}
