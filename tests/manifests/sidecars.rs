//! Transcripts beside the audio, and corpora whose folders name speakers.

use serde_json::{Value, json};

use super::{clip, select, tar, with_clips};
use crate::support::Scratch;

fn has_label(scratch: &Scratch, source: &str) -> bool {
    scratch.sql(source, "SELECT * FROM manifest")[0].get("label").is_some()
}

#[test]
fn a_transcript_beside_a_recording_is_its_text() {
    let scratch =
        with_clips(&["c/a.wav", "c/b.wav", "c/c.v2.wav", "c/d.wav", "c/e.WAV", "c/f.wav"]);
    scratch.write("c/a.txt", "\u{feff} one\r\ntwo \r\n\r\n");
    scratch.write("c/b.lab", "1 2 3");
    scratch.write("c/c.v2.wav.TXT", "007");
    scratch.write("c/d.lab", "0 2500000 sil\n2500000 4100000 a\n");
    scratch.write("c/e.TXT", "0 800 As in TIMIT.\n");
    scratch.write("c/e.PHN", "0 800 h#\n");
    let texts = json!([["one two"], ["1 2 3"], ["007"], [null], ["As in TIMIT."], [null]]);
    assert_eq!(select(&scratch, "c", "text"), texts);
    let warnings = scratch.run(&["sql", "c", "SELECT id FROM manifest"]).stderr;
    assert!(warnings.contains("d.lab") && warnings.contains("without one: 2"), "{warnings}");

    scratch.write("c/f.txt", b"caf\xe9");
    let count = ["sql", "c", "SELECT count(*) FROM manifest"];
    scratch.run(&count).fails_with(&["f.txt, line 1", "UTF-8", "--manifest-format folder"]);
    scratch.run(&[&count[..], &["--manifest-format", "folder"]].concat()).ok();
}

#[test]
fn json_beside_a_recording_gives_columns_and_cuts_nothing() {
    let scratch = with_clips(&["c/B0/a.wav", "c/B1/b.wav"]);
    for (name, speaker) in [("c/B0/a.json", "S0"), ("c/B1/b.json", "S1")] {
        let fields = json!({ "id": "x", "wav": "old/a.mp3", "text": "hi", "start": 70.5, "duration": 0.05, "speaker": speaker });
        scratch.write(name, format!("{fields:#}"));
    }
    assert_eq!(
        select(&scratch, "c", "id, text, speaker, json_start, frames(decode_audio(audio))"),
        json!([["B0/a.wav", "hi", "S0", 70.5, 800], ["B1/b.wav", "hi", "S1", 70.5, 800]])
    );
    assert!(!has_label(&scratch, "c"));
}

#[test]
fn libritts_and_mls_give_the_speaker_and_not_the_chapter() {
    let scratch = with_clips(&[
        "tts/dev-clean/84/121123/84_121123_000007_000001.wav",
        "tts/dev-clean/174/50561/174_50561_000001_000000.wav",
        "mls/test/audio/2422/8452/2422_8452_000000.wav",
        "mls/train/audio/10/20/10_20_000001.wav",
    ]);
    for stem in ["84/121123/84_121123_000007_000001", "174/50561/174_50561_000001_000000"] {
        scratch.write(&format!("tts/dev-clean/{stem}.normalized.txt"), "Mister Two");
        scratch.write(&format!("tts/dev-clean/{stem}.original.txt"), "Mr. 2");
    }
    assert_eq!(
        select(&scratch, "tts", "speaker, chapter, text, original_text"),
        json!([["174", "50561", "Mister Two", "Mr. 2"], ["84", "121123", "Mister Two", "Mr. 2"]])
    );
    scratch.write("mls/test/transcripts.txt", "2422_8452_000000\tzwei \"drei\n");
    scratch.write("mls/train/transcripts.txt", "10_20_000001\teins\n");
    assert_eq!(
        select(&scratch, "mls", "speaker, text, split"),
        json!([["2422", "zwei \"drei", "test"], ["10", "eins", "train"]])
    );
    assert_eq!(select(&scratch, "mls/train/audio", "speaker, text"), json!([["10", "eins"]]));
    assert!(!has_label(&scratch, "tts") && !has_label(&scratch, "mls"));
}

#[test]
fn vctk_and_voxceleb_give_speakers_and_no_labels() {
    let scratch = with_clips(&[
        "vctk/wav48/p225/p225_001_mic1.wav",
        "vctk/wav48/p225/p225_001_mic2.wav",
        "vctk/wav48/p315/p315_001_mic1.wav",
        "vox/id10001/1zcIwhmdeo4/00001.wav",
        "vox/id10002/-7gWzIy6yIk/00001.wav",
    ]);
    scratch.write("vctk/txt/p225/p225_001.txt", "Please call Stella.\n");
    let text = "Please call Stella.";
    for source in ["vctk", "vctk/wav48"] {
        assert_eq!(
            select(&scratch, source, "speaker, mic, text"),
            json!([["p225", "mic1", text], ["p225", "mic2", text], ["p315", "mic1", Value::Null]])
        );
    }
    assert_eq!(
        select(&scratch, "vox", "speaker, video"),
        json!([["id10001", "1zcIwhmdeo4"], ["id10002", "-7gWzIy6yIk"]])
    );
    assert!(!has_label(&scratch, "vctk") && !has_label(&scratch, "vox"));
}

#[test]
fn segments_get_the_json_fields_of_their_recording() {
    let scratch = with_clips(&["c/a.wav", "c/b.wav", "d/a.wav"]);
    let cues = "1\n00:00:00,010 --> 00:00:00,030\nhi\n\n2\n00:00:00,040 --> 00:00:00,050\nho\n";
    scratch.write("c/a.srt", cues);
    scratch.write("c/b.txt", "0.01\t0.02\tdog\n");
    let fields = json!({ "speaker": "al", "split": "test", "text": "all", "duration": 9, "segments": [{ "start": 0 }] });
    for name in ["c/a.json", "c/b.json"] {
        scratch.write(name, fields.to_string());
    }
    assert_eq!(
        select(&scratch, "c", "speaker, split, duration"),
        json!([["al", "test", 0.02], ["al", "test", 0.01], ["al", "test", 0.01]])
    );
    let first = &scratch.sql("c", "SELECT * FROM manifest")[0];
    assert_eq!(first["text"], "hi");
    assert!(first.get("segments").or(first.get("json_text")).is_none(), "{first}");

    scratch.write("d/a.json", r#"[{"start": 0, "end": 0.05, "text": "hi"}]"#);
    let said = scratch.run(&["stats", "d"]).stderr;
    assert!(said.contains("passed over as not audio: a.json"), "{said}");
}

#[test]
fn a_tar_gives_transcripts_and_speakers_or_asks_to_be_unpacked() {
    let scratch = Scratch::new();
    let write = |audio: &str, others: &[(&str, &str)]| {
        let mut members = vec![(audio, clip(1, 800))];
        members.extend(others.iter().map(|&(name, text)| (name, text.into())));
        scratch.write("c.tar", tar(&members));
    };
    write(
        "19/198/19_198_0_0.wav",
        &[("19/198/19_198_0_0.original.txt", "2"), ("19/198/19_198_0_0.normalized.txt", "two")],
    );
    assert_eq!(
        select(&scratch, "c.tar", "text, normalized_txt, original_txt, speaker, chapter"),
        json!([["two", "two", "2", "19", "198"]])
    );
    write("a.wav", &[("a.lab", "one")]);
    assert_eq!(select(&scratch, "c.tar", "text, lab"), json!([["one", "one"]]));
    write("a.wav", &[("a.lab", "one"), ("a.json", r#"{"text": "own"}"#)]);
    assert_eq!(select(&scratch, "c.tar", "text"), json!([["own"]]));
    write("wav/id10001/abc/00001.wav", &[]);
    assert_eq!(select(&scratch, "c.tar", "speaker, video"), json!([["id10001", "abc"]]));
    for (audio, other) in [
        ("a.wav", "a.srt"),
        ("wav48/p225/p225_001.wav", "txt/p225/p225_001.txt"),
        ("test/audio/14/20/14_20_0.wav", "test/transcripts.txt"),
    ] {
        write(audio, &[(other, "words")]);
        let said = scratch.run(&["sql", "c.tar", "SELECT id FROM manifest"]).stderr;
        assert!(said.contains(other) && said.contains("unpack the tar"), "{said}");
    }
}
