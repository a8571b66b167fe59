//! The layouts of well-known corpora and toolkits.

use serde_json::json;

use super::{clip, select, sounds, try_reading, with_clips};
use crate::support::noise;

#[test]
fn common_voice_has_its_splits_and_stated_durations_that_cut_nothing() {
    let scratch = with_clips(&["cv/clips/a.mp3", "cv/clips/b.mp3"]);
    let header = "client_id\tpath\tsentence\tup_votes\tage\n";
    scratch.write("cv/train.tsv", format!("{header}007\ta.mp3\t\"Yes, sir\"\t2\t\n"));
    scratch
        .write("cv/dev.tsv", format!("{header}008\tb.mp3\t\"An old \"\"release\"\"\"\t3\tteens\n"));
    scratch.write("cv/validated.tsv", format!("{header}007\ta.mp3\tAgain\t2\t\n"));
    scratch.write("cv/clip_durations.tsv", "clip\tduration[ms]\na.mp3\t160\nb.mp3\t40\n");
    assert_eq!(
        select(
            &scratch,
            "cv",
            "id, split, speaker, text, up_votes, age, duration, frames(decode_audio(audio))"
        ),
        json!([
            ["a.mp3", "train", "007", "\"Yes, sir\"", 2, null, 0.16, 800],
            ["b.mp3", "dev", "008", "An old \"release\"", 3, "teens", 0.04, 800]
        ])
    );
}

#[test]
fn librispeech_joins_transcripts_and_keeps_a_row_whose_audio_is_missing() {
    let scratch = with_clips(&["L/dev-clean/19/198/19-198-0000.flac"]);
    scratch.write(
        "L/dev-clean/19/198/19-198.trans.txt",
        "19-198-0000 NORTHANGER ABBEY\n19-198-0001 NULL\n",
    );
    scratch.write("L/dev-clean/19/198/19-198.alignment.txt", "19-198-0000 \",A\" \"0.1\"\n");
    for source in ["L", "L/dev-clean"] {
        assert_eq!(
            select(&scratch, source, "id, speaker, chapter, split, text, duration"),
            json!([
                ["19-198-0000", "19", "198", "dev-clean", "NORTHANGER ABBEY", 0.1],
                ["19-198-0001", "19", "198", "dev-clean", "NULL", null]
            ])
        );
    }
}

#[test]
fn ljspeech_has_no_quoting_and_finds_its_audio_by_id() {
    let scratch = with_clips(&["lj/wavs/001.flac", "lj/wavs/002.flac"]);
    scratch.write("lj/metadata.csv", "001|\"Open, 1|\"Open, one\n002|closed\"|closed\"\n");
    for source in ["lj", "lj/metadata.csv"] {
        assert_eq!(
            select(&scratch, source, "id, path, text, normalized_text, duration"),
            json!([
                ["001", "wavs/001.flac", "\"Open, 1", "\"Open, one", 0.1],
                ["002", "wavs/002.flac", "closed\"", "closed\"", 0.1]
            ])
        );
    }
    try_reading(&scratch, "lj/bad.csv", "001|a|a\n002|b|or|b\n")
        .fails_with(&["line 2", "4 fields"]);
}

#[test]
fn other_pipe_lists_are_told_by_what_their_columns_hold() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    for (list, columns, expected) in [
        (
            "a.wav|The kettle.|s01\nb.wav|Rain.|s01",
            "text, speaker",
            json!([["The kettle.", "s01"], ["Rain.", "s01"]]),
        ),
        ("a.wav|007|one\nb.wav|12|two\n", "text, speaker", json!([["one", "007"], ["two", "12"]])),
        (
            "a.wav|Dr X|Doctor X|0.09\n",
            "normalized_text, duration, frames(audio)",
            json!([["Doctor X", 0.09, 800]]),
        ),
        (
            "a|ann|Good day\nb|ann|Bye\n",
            "text, speaker",
            json!([["Good day", "ann"], ["Bye", "ann"]]),
        ),
        (
            "audio_file|text|speaker_name\na.wav|\"Hi\"|x\n",
            "text, speaker_name",
            json!([["\"Hi\"", "x"]]),
        ),
        ("id|words\na|Good day\n", "path, words", json!([["a.wav", "Good day"]])),
    ] {
        scratch.write("list.txt", list);
        assert_eq!(select(&scratch, "list.txt", columns), expected, "{list}");
    }
}

#[test]
fn speech_commands_has_labels_speakers_and_splits_and_no_noise_class() {
    let scratch = with_clips(&[
        "sc/go/1e5_nohash_0.wav",
        "sc/no/1e5_nohash_0.wav",
        "sc/up/b_nohash_1.wav",
        "sc/_background_noise_/hum.wav",
    ]);
    scratch.write("sc/validation_list.txt", "no/1e5_nohash_0.wav\r\n");
    scratch.write("sc/testing_list.txt", "up/b_nohash_1.wav\n");
    assert_eq!(
        select(&scratch, "sc", "id, label, speaker, split"),
        json!([
            ["go/1e5_nohash_0.wav", "go", "1e5", "train"],
            ["no/1e5_nohash_0.wav", "no", "1e5", "valid"],
            ["up/b_nohash_1.wav", "up", "b", "test"]
        ])
    );
}

#[test]
fn a_wav2vec_list_starts_with_its_root_and_has_labels_line_by_line() {
    let scratch = with_clips(&["audio/x/a.wav", "audio/x/b.wav"]);
    scratch.write(
        "lists/train.tsv",
        format!("{}\nx/a.wav\t800\nx/b.wav\t800\n", scratch.path("audio").display()),
    );
    scratch.write("lists/train.wrd", "\nSECOND\n");
    assert_eq!(
        select(&scratch, "lists/train.tsv", "id, num_samples, duration, text, split"),
        json!([["x/a.wav", 800, 0.1, "", "train"], ["x/b.wav", 800, 0.1, "SECOND", "train"]])
    );
    scratch.write("lists/train.wrd", "ONLY\n");
    scratch
        .run(&["sql", "lists/train.tsv", "SELECT 1"])
        .fails_with(&["train.wrd", "1 lines for 2"]);
}

#[test]
fn a_speech_to_text_table_slices_zips_by_bytes_and_recordings_by_samples() {
    let (scratch, stored) = (with_clips(&["a.wav"]), clip(5, 80));
    scratch.write("all.zip", [b"0123456789", &stored[..], b"\x93NUMPY"].concat());
    let header = "id\taudio\tn_frames\ttgt_text\n";
    scratch.write(
        "m.tsv",
        format!("{header}z\tall.zip:10:{}\t80\t\\\"Ja\nw\ta.wav:100:50\t50\tnein\n", stored.len()),
    );
    assert_eq!(sounds(&scratch, "m.tsv", "audio"), [&noise(5, 80)[..], &noise(0, 800)[100..150]]);
    assert_eq!(select(&scratch, "m.tsv", "tgt_text"), json!([["\"Ja"], ["nein"]]));
    scratch.write("m.tsv", "\"id\"\t\"audio\"\t\"n_frames\"\n\"w\"\t\"a.wav:100:50\"\t\"50\"\n");
    assert_eq!(sounds(&scratch, "m.tsv", "audio"), [&noise(0, 800)[100..150]]);
    try_reading(&scratch, "m.tsv", format!("{header}z\tall.zip:{}:6\t1\tx\n", stored.len() + 10))
        .fails_with(&["line 2", ".npy"]);
}

#[test]
fn an_audiofolder_takes_each_splits_metadata() {
    let scratch = with_clips(&["hf/train/x/1.wav", "hf/test/x/1.wav", "hf/test/x/clean.wav"]);
    scratch.write("hf/train/metadata.csv", "file_name,text\nx\\1.wav,\"two\nlines, quoted\"\n");
    scratch.write_jsonl(
        "hf/test/metadata.jsonl",
        [json!({ "file_name": "x/1.wav", "clean_file_name": "x/clean.wav", "text": "b" })],
    );
    assert_eq!(
        select(&scratch, "hf", "id, split, text, frames(clean)"),
        json!([
            ["test/x/1.wav", "test", "b", 800],
            ["train/x/1.wav", "train", "two\nlines, quoted", null]
        ])
    );
    assert_eq!(sounds(&scratch, "hf", "audio"), [noise(1, 800), noise(0, 800)]);
}

#[test]
fn metadata_that_gives_no_rows_is_not_passed_over_in_silence() {
    let scratch = with_clips(&["hf/1.wav"]);
    let read = |metadata: &str| {
        scratch.write("hf/metadata.csv", metadata);
        scratch.run(&["sql", "hf", "SELECT id FROM manifest"])
    };
    for unread in ["", "path,text\n1.wav,a\n"].map(read) {
        assert!(unread.stderr.contains("metadata.csv has no column `file_name`"), "{unread:?}");
        assert!(unread.ok().contains("1.wav"));
    }
    read("file_name,text\n").fails_with(&["metadata.csv: it lists no clips"]);
}

#[test]
fn speechbrain_paths_lose_their_placeholder_and_spans_count_samples() {
    let (scratch, samples) = (with_clips(&["w/a.wav"]), noise(0, 800));
    scratch.write("m.csv", "ID,duration,wav,start,stop,spk_id\n1e5,0.1,$data_root/w/a.wav,80,240,007\n2,0.1,$data_root/w/a.wav,0,0,8\n");
    let records = json!({
        "1e5": { "wav": { "file": "{data_root}/w/a.wav", "start": 80, "stop": 240 }, "length": 0.02, "spk_id": "007" },
        "2": { "wav": "{data_root}/w/a.wav", "length": 0.1, "spk_id": "8" },
    });
    scratch.write("pretty.json", format!("{records:#}"));
    scratch.write("line.json", records.to_string());
    for source in ["m.csv", "pretty.json", "line.json"] {
        assert_eq!(
            sounds(&scratch, source, "audio"),
            [&samples[80..240], &samples[..]],
            "{source}"
        );
        assert_eq!(
            select(&scratch, source, "id, speaker, start, duration"),
            json!([["1e5", "007", 0.01, 0.02], ["2", "8", null, 0.1]])
        );
    }
}

#[test]
fn one_line_of_json_lines_is_a_record_although_its_values_are_objects() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("stats.jsonl", "{\"stats\": {\"mean\": 3}}\n");
    let rows =
        scratch.sql_with("a.wav", "SELECT stats.mean AS x FROM t", &["--table", "t=stats.jsonl"]);
    assert_eq!(rows, [json!({ "x": 3 })]);
}
