//! The front end is that of the user's own recipe and feeds, or the run is refused.

use super::segan::{SEGAN, pairs};
use super::*;

const MARBLENET: &str = "network = 'marblenet'\nwidth = 2";

#[test]
fn a_front_end_is_followed_through_added_columns_and_subqueries() {
    let scratch = Scratch::new();
    let rows = (0..12).map(|nth: usize| {
        let channels =
            [noise(nth as u64, 3000), hum(400.0 + 900.0 * (nth % 2) as f64, 12_000, 3000, 0)];
        scratch.write(&format!("{nth}.wav"), wav(12_000, 2, &interleave(&channels)));
        let split = if nth < 8 { "train" } else { "valid" };
        json!({ "path": format!("{nth}.wav"), "label": nth % 2, "split": split })
    });
    scratch.write_jsonl("clips.jsonl", rows);
    let build = "SELECT id, label, split, decode_audio(audio) AS decoy,
                        gain(channel(decode_audio(audio), 1), -9) AS wave FROM manifest";
    let add =
        "quantize(log_mel(preemphasis(wave, 0.5), n_mels => 9, center => false), 'u8') AS mel";
    scratch.build(&["clips.jsonl", "data", "--sql", build, "--add", add]);
    let feed = "SELECT id, label, cmvn(crop(decoy, seconds => 0.2, at => 'end')) AS x
                FROM (SELECT id, label, mel AS decoy FROM clips WHERE {} ORDER BY id LIMIT 99)";
    write_recipe(&scratch, MARBLENET, 1e-2, feed);
    let figures = figures(&scratch, &[]);

    // The weights need neither their dataset nor the rest of their folder.
    fs::remove_dir_all(scratch.path("data")).unwrap();
    fs::remove_dir_all(scratch.path("run/checkpoints")).unwrap();
    for wave in ["decode_audio(audio)", "channel(decode_audio(audio), 1)"] {
        let from = "manifest WHERE split = 'valid'";
        assert_classifies_as_validated(&scratch, "clips.jsonl", [wave, from], &figures);
    }

    let refused = |sql: &str, model: &str, phrase: &str| {
        scratch.run(&["sql", "clips.jsonl", sql, "--model", model]).fails_with(&[phrase]);
    };
    let features = "SELECT f(log_mel(mono(decode_audio(audio)))) FROM manifest";
    refused(features, "f=run/model.safetensors", "it takes a waveform");
    refused("SELECT f(decode_audio(audio), threshold => 2) FROM manifest", "f=run", "from 0 to 1");
    refused("SELECT 1", "mono=run", "has this name already");
    refused("SELECT 1", "f=nowhere", "nowhere: there is no model.safetensors");
    refused("SELECT 1", "f=0.wav", "not a safetensors file");
}

#[test]
fn noise_that_a_feed_adds_is_no_part_of_the_front_end() {
    let scratch = pairs();
    let clean = "crop(clean, 2048, at => 'start')";
    let feed = format!(
        "SELECT id, {clean} AS clean, white_noise({clean}, 0) AS noisy FROM clips WHERE {{}}"
    );
    write_recipe(&scratch, SEGAN, 0.0, &feed);
    figures(&scratch, &[]);
    let sql = "SELECT to_list(f(noisy), 1) AS enhanced FROM clips ORDER BY id";
    let with_noise = query(&scratch, "data", sql);

    // At a learning rate of 0, both runs have the same weights.
    fs::remove_dir_all(scratch.path("run")).unwrap();
    write_recipe(&scratch, SEGAN, 0.0, &feed.replace("white_noise", "gain"));
    scratch.run(&train(&["-o", "unlike"])).ok();
    write_recipe(
        &scratch,
        SEGAN,
        0.0,
        &format!("SELECT id, {clean} AS clean, {clean} AS noisy FROM clips WHERE {{}}"),
    );
    figures(&scratch, &[]);
    assert!(query(&scratch, "data", sql) == with_noise);
    let unlike = scratch.run(&["sql", "data", sql, "--model", "f=unlike"]);
    unlike.fails_with(&["`noisy` and `clean` have different front ends"]);
}

#[test]
fn a_front_end_that_new_audio_cannot_take_is_refused_and_training_warns_of_it() {
    let scratch = pairs();
    for (run, call, cause) in [
        ("a", "normalize($)", "calls normalize, which cannot be undone"),
        (
            "b",
            "CASE WHEN peak($) > 2 THEN gain($, 1) ELSE $ END",
            "comes through `CASE` or `UNION`",
        ),
        ("c", "preemphasis($, length(id) / 100.0)", "`coefficient` that is not one plain number"),
    ] {
        let [clean, noisy] = ["clean", "noisy"]
            .map(|name| format!("crop({}, 2048) AS {name}", call.replace('$', name)));
        write_recipe(
            &scratch,
            SEGAN,
            1e-3,
            &format!("SELECT id, {clean}, {noisy} FROM clips WHERE {{}}"),
        );
        let trained = scratch.run(&train(&["-o", run, "--steps", "1"]));
        assert!(trained.stderr.contains(cause), "{}", trained.stderr);
        trained.ok();
        let used = scratch.run(&["sql", "data", "SELECT 1", "--model", &format!("f={run}")]);
        used.fails_with(&["cannot be a function", cause]);
    }
}
