//! A build does exactly the work that is missing.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{MEL, WAVE};
use crate::support::{Corpus, MANIFEST};

const TWO: &str = "SELECT id, text, log_mel(decode_audio(audio), n_mels => 20, hop => 80) AS mel,
                          white_noise(decode_audio(audio), -40) AS noisy FROM manifest";

#[track_caller]
fn assert_nothing_to_do(report: &Value) {
    assert_eq!((&report["computed"], &report["version"]), (&json!(0), &json!(1)), "{report}");
}

#[test]
fn no_change_computes_nothing_and_makes_no_version() {
    let corpus = Corpus::new(5);
    corpus.build(TWO);
    assert_nothing_to_do(&corpus.build(TWO));
    assert_nothing_to_do(&corpus.scratch.build(&["data.lance"]));
    let elsewhere = corpus
        .scratch
        .command(&["build", "../data.lance", "--json"])
        .current_dir(corpus.scratch.path("corpus"))
        .output();
    assert_nothing_to_do(&crate::support::Run::from(elsewhere.unwrap()).json());
}

#[test]
fn touching_moving_and_reordering_compute_nothing() {
    let mut corpus = Corpus::new(5);
    corpus.build(TWO);
    let file =
        File::options().append(true).open(corpus.scratch.path("corpus/audio/c1.wav")).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(999)).unwrap();
    assert_nothing_to_do(&corpus.build(TWO));

    corpus.rows.reverse();
    corpus.save();
    assert_eq!(corpus.build(TWO)["computed"], 0);

    let scratch = &corpus.scratch;
    fs::create_dir(scratch.path("moved")).unwrap();
    for name in ["data.lance", "corpus"] {
        fs::rename(scratch.path(name), scratch.path("moved").join(name)).unwrap();
        assert_eq!(scratch.build(&["moved/data.lance"])["computed"], 0, "{name}");
    }
    fs::rename(scratch.path("moved/corpus"), scratch.path("renamed")).unwrap();
    assert_eq!(scratch.build(&["renamed/clips.jsonl", "moved/data.lance"])["computed"], 0);
}

#[test]
fn respelling_a_recipe_computes_nothing() {
    let corpus = Corpus::new(3);
    corpus.build(TWO);
    let same = [
        "select id,text,LOG_MEL( decode_audio(audio),hop=>80,n_mels=>20 ) mel, -- a comment
         white_noise(decode_audio(audio), level_db => -40.0) noisy from manifest;",
        "SELECT id, text, log_mel(decode_audio(audio), n_mels => 10 * 2, hop => 80, n_fft => 400, window_length => 400, power => 2, center => true) AS mel,
                white_noise(decode_audio(audio), -40) AS noisy FROM manifest",
        "WITH sound AS (SELECT m.id, text, decode_audio(m.audio) AS x FROM manifest m)
         SELECT id, text, white_noise(x, -40) AS noisy, log_mel(x, n_mels => 20, hop => 80) AS renamed FROM sound",
    ];
    for recipe in same {
        assert_eq!(corpus.build(recipe)["computed"], 0, "{recipe}");
    }
}

#[test]
fn editing_transcripts_writes_no_payload() {
    let mut corpus = Corpus::new(3);
    corpus.build(MEL);
    let packs = corpus.packs();
    corpus.rows[1]["text"] = json!("corrected");
    corpus.save();
    assert_eq!(corpus.build(MEL)["computed"], 0);
    assert_eq!(corpus.packs(), packs);
    assert_eq!(
        corpus.scratch.sql("data.lance", "SELECT text FROM clips WHERE id = 'c1'"),
        [json!({ "text": "corrected" })]
    );
}

#[test]
fn a_file_replaced_added_or_removed_costs_its_row_alone() {
    let mut corpus = Corpus::new(6);
    corpus.build(TWO);
    corpus.record("c1", 99, 1760);
    corpus.add(6, 2000);
    corpus.rows.remove(3);
    corpus.save();

    let files_before = corpus.packs();
    let forecast = corpus.scratch.build(&["data.lance", "--dry-run"]);
    assert_eq!(forecast["dry_run"]["reasons"]["mel"], json!({ "audio changed": 1, "new": 1 }));
    assert_eq!((corpus.packs(), corpus.open().version()), (files_before, 1));

    let report = corpus.build(TWO);
    for (key, rows) in [("computed", 2), ("reused", 4), ("removed", 1), ("rows", 6)] {
        assert!(report[key] == rows && forecast[key] == rows, "{key}: {report} {forecast}");
    }
    assert!(
        forecast["dry_run"]["bytes_to_write"]
            .as_u64()
            .unwrap()
            .abs_diff(report["bytes_written"].as_u64().unwrap())
            <= 2
    );
}

#[test]
fn a_replacement_with_the_same_size_and_time_is_noticed() {
    let corpus = Corpus::new(2);
    let recipe = "SELECT id, decode_audio(path) AS wave FROM manifest";
    // Only a file that has settled gets into the cache of hashes.
    std::thread::sleep(Duration::from_millis(2100));
    corpus.build(recipe);
    let cache = fs::read_dir(corpus.scratch.path("data.lance/_wavefeed/hashes")).unwrap();
    assert_eq!(cache.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>(), 2 * 32);
    let path = corpus.scratch.path("corpus/audio/c0.wav");
    let modified = path.metadata().unwrap().modified().unwrap();
    corpus.record("c0", 99, 1600);
    File::options().append(true).open(path).unwrap().set_modified(modified).unwrap();
    assert_eq!(corpus.build(recipe)["computed"], 1);
}

#[test]
fn a_new_column_or_argument_costs_that_column_alone() {
    let corpus = Corpus::new(3);
    corpus.build(TWO);
    let wider = TWO.replace(
        "SELECT id,",
        "SELECT id, uniform(0, 1) AS u, rms_db(decode_audio(audio)) AS level,",
    );
    assert_eq!(corpus.build(&wider)["columns"], json!({ "level": 3, "mel": 0, "noisy": 0 }));
    let changed = wider.replace("n_mels => 20", "n_mels => 21");
    let forecast =
        corpus.scratch.run(&["build", "data.lance", "--sql", &changed, "--dry-run"]).ok();
    assert!(forecast.contains("mel: 3 cells (3 expression changed)"), "{forecast}");
    assert_eq!(corpus.build(&changed)["columns"], json!({ "level": 0, "mel": 3, "noisy": 0 }));
}

#[test]
fn a_changed_input_value_costs_its_cell_alone() {
    let mut corpus = Corpus::new(3);
    let recipe = "SELECT id, pad(decode_audio(audio), 2000 + n) AS padded, decode_audio(audio) AS wave FROM manifest";
    corpus.build(recipe);
    corpus.rows[2]["n"] = json!(50);
    corpus.save();
    assert_eq!(
        corpus.scratch.build(&["data.lance", "--dry-run"])["dry_run"]["reasons"]["padded"],
        json!({ "values changed": 1 })
    );
    assert_eq!(corpus.build(recipe)["columns"], json!({ "padded": 1, "wave": 0 }));
}

#[test]
fn widening_the_filter_costs_the_new_rows_alone() {
    let corpus = Corpus::new(5);
    corpus.build(&format!("{WAVE} WHERE n < 3"));
    let report = corpus.build(WAVE);
    assert_eq!((&report["computed"], &report["reused"]), (&json!(2), &json!(3)));
}

#[test]
fn a_new_seed_costs_the_columns_that_draw_alone() {
    let corpus = Corpus::new(3);
    corpus.build(&TWO.replace(
        "SELECT id,",
        "SELECT id, crop(decode_audio(audio), 99, at => 'center') AS middle,",
    ));
    assert_eq!(
        corpus.scratch.build(&["data.lance", "--seed", "7"])["columns"],
        json!({ "middle": 0, "mel": 0, "noisy": 3 })
    );
    assert_eq!(corpus.scratch.build(&["data.lance"])["computed"], 0);
}

#[test]
fn replacing_a_noise_costs_the_rows_that_picked_it() {
    let corpus = Corpus::new(12);
    let noise_file = |name: &str, seed| {
        corpus.scratch.write(
            name,
            crate::support::wav(16_000, 1, &crate::support::noise(seed, 100 + name.len())),
        )
    };
    noise_file("noise/a.wav", 1);
    noise_file("noise/bb.wav", 2);
    let recipe = "SELECT id, pick('noise', 'audio') AS picked FROM manifest";
    corpus.scratch.build(&[MANIFEST, "data.lance", "--sql", recipe, "--table", "noise=noise"]);
    let picked_a = corpus
        .scratch
        .sql("data.lance", "SELECT count(*) AS n FROM clips WHERE frames(picked) = 111")[0]["n"]
        .clone();
    assert!((1..12).contains(&picked_a.as_u64().unwrap()));
    noise_file("noise/a.wav", 3);
    assert_eq!(corpus.scratch.build(&["data.lance"])["computed"], picked_a);
}

#[test]
fn an_update_says_when_the_recipe_file_has_been_edited() {
    let corpus = Corpus::new(1);
    corpus.scratch.write("mine.sql", format!("\u{feff}{WAVE}\r\n"));
    corpus.scratch.build(&[MANIFEST, "data.lance", "--recipe", "mine.sql"]);
    let commented = format!("-- Waveforms.\n{}", WAVE.replace(" FROM", " /* all */\n  FROM"));
    for (text, warns) in [(commented.as_str(), false), (MEL, true), ("SELECT (", true)] {
        corpus.scratch.write("mine.sql", text);
        let run = corpus.scratch.run(&["build", "data.lance", "--json"]);
        assert_eq!(run.stderr.contains("mine.sql has changed"), warns, "{text}: {}", run.stderr);
        assert_nothing_to_do(&run.json());
    }
}

#[test]
fn an_update_calls_its_sources_as_they_were_typed() {
    let corpus = Corpus::new(2);
    corpus.build("SELECT id FROM manifest");
    corpus.scratch.build(&["./data.lance", "copy.lance", "--sql", "SELECT id FROM manifest"]);
    for (dataset, typed) in [("data.lance", MANIFEST), ("copy.lance", "./data.lance")] {
        corpus.scratch.build(&[dataset, "--sql", "SELECT id, source AS was FROM manifest"]);
        assert_eq!(corpus.scratch.build(&[dataset])["committed"], false);
        assert_eq!(
            corpus.scratch.sql(dataset, "SELECT DISTINCT was FROM clips"),
            [json!({ "was": typed })]
        );
    }
}
