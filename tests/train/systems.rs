//! Each system's own manifest builds and trains, however small or uneven it is.

use serde_json::json;

use super::*;

#[test]
fn marblenet_learns_numeric_labels_without_a_split() {
    let scratch = tones(24);
    // The masks hide too much from so narrow a network.
    let unmasked = [("_masks => 2", "_masks => 0"), ("rectangles => 5", "rectangles => 0")];
    edit(&scratch, "marblenet", &[("width = 64", "width = 8"), unmasked[0], unmasked[1]]);
    let result = scratch.run(&train(&["-o", "run", "--epochs", "15", "--batch-size", "8"])).json();

    let (train, valid) =
        (result["train_rows"].as_u64().unwrap(), result["valid_rows"].as_u64().unwrap());
    assert!(train + valid == 24 && (2..8).contains(&valid), "{result}");
    assert_eq!(result["train_steps_per_epoch"], train.div_ceil(8));
    assert_eq!(result["metrics"]["accuracy"], 1.0);
    let losses = logged(&scratch, "run", "train/loss");
    assert!(losses.len() == 15 && losses[14] < losses[0] / 3.0, "{losses:?}");
    assert_eq!(weights(&scratch, "run").0["__metadata__"]["classes"], r#"["300","2000"]"#);
}

#[test]
fn marblenet_takes_segments_and_prefers_a_command_to_a_label() {
    let scratch = Scratch::new();
    scratch.write("long.wav", wav(16_000, 1, &noise(0, 32_000)));
    let row = |(nth, command)| json!({ "audio_filepath": "long.wav", "offset": 0.15 * f64::from(nth), "duration": 0.63, "label": "_", "command": command });
    scratch.write_jsonl("vad.json", (0..).zip(["speech", "background", "speech"]).map(row));
    scratch.build(&["vad.json", "data", "--recipe", "marblenet"]);

    let run = scratch.run(&[
        "train",
        "data",
        "--recipe",
        "marblenet",
        "-o",
        "run",
        "--steps",
        "1",
        "--json",
    ]);
    assert!(run.stderr.contains("nothing is validated"), "{}", run.stderr);
    assert_eq!(run.json()["parameters"], 89_154);
    assert_eq!(weights(&scratch, "run").0["__metadata__"]["classes"], r#"["background","speech"]"#);
}

#[test]
fn a_manifest_without_labels_is_told_so() {
    let scratch = Scratch::new();
    scratch.write("audio/a.wav", wav(16_000, 1, &noise(0, 100)));
    scratch
        .run(&["build", "audio", "data", "--recipe", "marblenet"])
        .fails_with(&["'label'", "manifest has only"]);

    scratch.write_jsonl(
        "some.jsonl",
        [json!({ "path": "audio/a.wav", "label": "x" }), json!({ "path": "audio/a.wav" })],
    );
    scratch.build(&["some.jsonl", "data", "--recipe", "marblenet"]);
    scratch
        .run(&["train", "data", "--recipe", "marblenet", "-o", "run"])
        .fails_with(&["1 of the clips have no label"]);
}

#[test]
fn spleeter_follows_the_columns_with_short_and_unequal_stems() {
    let scratch = Scratch::new();
    let mut manifest = "mix_path,vocals_path,drums_path,bass_path,split,duration\n".to_owned();
    for song in 0..2 {
        for (stem, samples) in
            [("mix", 90_000), ("vocals", 80_000), ("drums", 20_000), ("bass", 90_500)]
        {
            scratch.write(
                &format!("{song}/{stem}.wav"),
                wav(44_100, 2, &noise(samples as u64 + song, 2 * samples)),
            );
            manifest += &format!("{song}/{stem}.wav,");
        }
        manifest += ["train,2.0\n", "valid,2.0\n"][song as usize];
    }
    scratch.write("songs.csv", manifest);
    scratch.build(&["songs.csv", "data", "--recipe", "spleeter"]);

    edit(&scratch, "spleeter", &[("width = 16", "width = 1"), ("512", "64")]);
    let result = scratch.run(&train(&["-o", "run", "--steps", "2"])).json();
    assert_eq!((&result["train_rows"], &result["valid_rows"]), (&json!(2), &json!(1)));
    assert!(
        ["l1", "passthrough_l1"].iter().all(|name| result["metrics"][name].as_f64().unwrap() > 0.0)
    );
    let (header, _) = weights(&scratch, "run");
    assert_eq!(header["__metadata__"]["signals"], r#"["mix","vocals","drums","bass"]"#);
    assert_eq!(header["stems.2.head.weight"]["shape"], json!([2, 1, 4, 4]));
}

/// Builds `data` from a LibriSpeech folder of clips that are shorter than the crop.
fn speakers(count: u64) -> Scratch {
    let scratch = Scratch::new();
    for (speaker, clip) in (0..count).flat_map(|speaker| (0..6).map(move |clip| (speaker, clip))) {
        let samples = hum(500.0 * (speaker + 1) as f64, 16_000, 8000, 10 * speaker + clip);
        let split = if clip < 4 { "train" } else { "dev" };
        scratch.write(
            &format!("corpus/{split}/{speaker}/7/{speaker}-7-000{clip}.wav"),
            wav(16_000, 1, &samples),
        );
    }
    scratch.build(&["corpus", "data", "--recipe", "deep-speaker"]);
    scratch
}

#[test]
fn deep_speaker_goes_from_softmax_to_triplets_on_few_speakers() {
    let scratch = speakers(3);
    let narrow = [("width = 64", "width = 1"), ("160", "64")];
    edit(
        &scratch,
        "deep-speaker",
        &[narrow[0], narrow[1], ("\nloss = \"triplet\"", "\nloss = \"softmax\"")],
    );
    let run = scratch.run(&train(&["-o", "softmax", "--steps", "2"]));
    assert!(run.stderr.contains("a batch has 6 clips"), "{}", run.stderr);
    let result = run.json();
    assert_eq!((&result["train_rows"], &result["valid_rows"]), (&json!(12), &json!(6)));
    assert!(result["metrics"]["accuracy"].is_f64());

    edit(&scratch, "deep-speaker", &narrow);
    let result = scratch.run(&train(&["-o", "fresh", "--steps", "1"])).json();
    assert!(result["metrics"]["equal_error_rate"].is_f64());
    scratch
        .run(&train(&["-o", "triplet", "--steps", "1", "--weights", "softmax/model.safetensors"]))
        .ok();
    assert!(weights(&scratch, "triplet").1 != weights(&scratch, "fresh").1);
}

#[test]
fn deep_speaker_refuses_one_speaker() {
    let scratch = speakers(1);
    scratch
        .run(&["train", "data", "--recipe", "deep-speaker", "-o", "run"])
        .fails_with(&["second class or speaker"]);
    assert!(!scratch.path("run").exists());
}

#[test]
fn segan_takes_pairs_from_rows_or_from_two_folders() {
    let scratch = Scratch::new();
    let mut manifest = "clean_path,noisy_path,split\n".to_owned();
    // Three windows and a tail; and less than one window.
    for (name, samples) in [("train/a", 40_000), ("valid/b", 3000)] {
        scratch.write(&format!("clean/{name}.wav"), wav(16_000, 1, &tone(440.0, 16_000, samples)));
        scratch
            .write(&format!("noisy/{name}.wav"), wav(16_000, 1, &hum(440.0, 16_000, samples, 0)));
        manifest += &format!("clean/{name}.wav,noisy/{name}.wav,{}\n", &name[..5]);
    }
    scratch.write("pairs.csv", manifest);
    scratch.build(&["pairs.csv", "data", "--recipe", "segan"]);
    let from_folders =
        ["build", "clean", "joined", "--table", "noisy=noisy", "--recipe", "segan-folders"];
    scratch.run(&from_folders).ok();
    let levels =
        "SELECT split, rms_db(clean) AS clean, rms_db(noisy) AS noisy FROM clips ORDER BY id";
    assert_eq!(scratch.sql("joined", levels), scratch.sql("data", levels));

    edit(&scratch, "segan", &[("width = 16", "width = 1")]);
    let result = scratch.run(&train(&["-o", "run", "--steps", "1"])).json();
    assert_eq!((&result["train_rows"], &result["valid_rows"]), (&json!(3), &json!(1)));
    assert!(result["metrics"]["segmental_snr"].is_f64());

    scratch.write("clean/c.wav", wav(16_000, 1, &noise(0, 100)));
    scratch.run(&from_folders).fails_with(&["the noisy folder has no c.wav"]);
}

#[test]
fn nansy_builds_from_its_list_and_needs_an_encoder() {
    let scratch = Scratch::new();
    scratch.write("wavs/a.wav", wav(22_050, 1, &noise(0, 3000)));
    scratch.write("wavs/b.wav", wav(22_050, 1, &noise(1, 50_000)));
    scratch.write("list.txt", "wavs/a.wav|The kettle is on.|s01\nwavs/b.wav|Rain again.|s02");
    scratch.build(&["train=list.txt", "data", "--recipe", "nansy"]);
    assert_eq!(
        scratch.sql("data", "SELECT speaker, frames(mel_22k) AS frames FROM clips ORDER BY id"),
        [json!({ "speaker": "s01", "frames": 136 }), json!({ "speaker": "s02", "frames": 195 })]
    );
    scratch
        .run(&["train", "data", "--recipe", "nansy", "-o", "run"])
        .fails_with(&["needs a pretrained wav2vec 2.0", "--encoder"]);
    scratch
        .run(&["train", "data", "--recipe", "hifigan", "-o", "run"])
        .fails_with(&["no network to train"]);
}

#[test]
fn columns_repeats_an_item_and_makes_a_column_optional() {
    let scratch = Scratch::new();
    scratch.write("a.wav", wav(8000, 1, &noise(0, 10)));
    scratch.write_jsonl("m.jsonl", [json!({ "path": "a.wav", "x_low": 1, "Y_low": 2, "x_high": 5, "Y_high": 9, "x_lower": 0 })]);
    let query = r#"SELECT COLUMNS('(.)_low', '\1_high') * 10 AS "\1", COLUMNS('._low'), coalesce(COLUMNS('absent'), 7) AS other FROM manifest"#;
    assert_eq!(
        scratch.sql("m.jsonl", query),
        [json!({ "x": 50, "Y": 90, "x_low": 1, "Y_low": 2, "other": 7 })]
    );

    for (query, phrase) in [
        ("SELECT COLUMNS('absent') FROM manifest", "named like 'absent'"),
        ("SELECT COLUMNS('(') FROM manifest", "regular expression"),
        ("SELECT COLUMNS(path) FROM manifest", "literal texts"),
        ("SELECT id FROM manifest WHERE COLUMNS('x_low') > 0", "only in a selected item"),
    ] {
        scratch.run(&["sql", "m.jsonl", query]).fails_with(&[phrase]);
    }
}
