//! Tar archives: WebDataset's and NeMo's.

use serde_json::json;

use super::{build, clip, gzip, select, sounds, tar, try_reading, values};
use crate::support::{Scratch, noise};

#[test]
fn a_key_ends_at_the_first_dot_of_the_name_and_audio_is_found_by_the_last_suffix() {
    let scratch = Scratch::new();
    scratch.write(
        "shard.tar",
        tar(&[
            ("__meta__/x.wav", clip(9, 80)),
            ("v1.0/a.seg.1.WAV", clip(1, 80)),
            ("v1.0/a.txt", "null\n".into()),
            ("v1.0/a.json", r#"{"speaker": "007", "start": 93.5, "duration": 0.005}"#.into()),
            ("v1.0/b.cls", "3".into()),
            ("v1.0/b.flac", clip(2, 40)),
        ]),
    );
    assert_eq!(
        select(
            &scratch,
            "shard.tar",
            "id, folder, text, speaker, label, start, json_start, duration"
        ),
        json!([
            ["v1.0/a", "v1.0", "null", "007", null, null, 93.5, 0.005],
            ["v1.0/b", "v1.0", null, null, 3, null, null, 0.005]
        ])
    );
    assert_eq!(sounds(&scratch, "shard.tar", "audio"), [noise(1, 80), noise(2, 40)]);
}

#[test]
fn several_recordings_of_a_sample_are_columns_unless_the_archive_is_read_as_a_folder() {
    let scratch = Scratch::new();
    scratch.write("a.tar", tar(&[("s.noisy.wav", clip(1, 80)), ("s.clean.wav", clip(2, 80))]));
    assert_eq!(sounds(&scratch, "a.tar", "audio"), [noise(1, 80)]);
    assert_eq!(sounds(&scratch, "a.tar", "clean"), [noise(2, 80)]);
    let files =
        scratch.sql_with("a.tar", "SELECT id FROM manifest", &["--manifest-format", "folder"]);
    assert_eq!(values(files), json!([["s.noisy.wav"], ["s.clean.wav"]]));
}

#[test]
fn shards_are_named_by_their_folder_or_by_a_range() {
    let scratch = Scratch::new();
    for shard in 8..=10 {
        scratch.write(
            &format!("d/train-{shard:02}.tar"),
            tar(&[(&format!("{shard}.wav"), clip(shard, 80))]),
        );
    }
    assert_eq!(
        select(&scratch, "d", "id, split"),
        json!([["8", "train"], ["9", "train"], ["10", "train"]])
    );
    assert_eq!(build(&scratch, &["d/train-{09..10}.tar"]).0, json!([["9", 80], ["10", 80]]));
}

#[test]
fn ids_with_slashes_and_past_255_bytes_are_opaque() {
    let (scratch, key) = (Scratch::new(), format!("a/b/{}", "long_".repeat(80)));
    let name = format!("{key}.wav");
    scratch.write("one.tar", tar(&[(&name, clip(1, 80))]));
    assert_eq!(build(&scratch, &["one.tar"]).0, json!([[key, 80]]));
}

#[test]
fn members_may_come_in_any_order() {
    let scratch = Scratch::new();
    let members = [
        ("b.json", r#"{"text": "raw"}"#.into()),
        ("a.noisy.wav", clip(1, 80)),
        ("b.clean.wav", clip(4, 80)),
        ("b.txt", "two".into()),
        ("a.clean.wav", clip(2, 80)),
        ("b.noisy.wav", clip(3, 80)),
        ("a.txt", "one".into()),
    ];
    scratch.write("a.tar", tar(&members));
    assert_eq!(select(&scratch, "a.tar", "id, text"), json!([["b", "two"], ["a", "one"]]));
    assert_eq!(sounds(&scratch, "a.tar", "audio"), [noise(3, 80), noise(1, 80)]);
}

#[test]
fn repeated_keys_are_numbered_and_keep_their_own_text() {
    let scratch = Scratch::new();
    let sample = |seed, text: &str| [("0.wav", clip(seed, 80)), ("0.txt", text.into())];
    scratch.write("d/test-0.tar", tar(&sample(1, "one")));
    scratch.write("d/train-0.tar", tar(&[sample(2, "two"), sample(3, "three")].concat()));
    scratch.build(&["d", "d.lance", "--recipe", "waveform"]);
    assert_eq!(
        values(scratch.sql("d.lance", "SELECT id, original_id, text FROM clips")),
        json!([["0", "0", "one"], ["0#2", "0", "two"], ["0#3", "0", "three"]])
    );
    let ([wav, text], [other_wav, other_text]) = (sample(1, "one"), sample(2, "two"));
    try_reading(&scratch, "mixed.tar", tar(&[wav, other_wav, text, other_text]))
        .fails_with(&["0.wav", "two files"]);
}

#[test]
fn a_tarred_nemo_manifest_finds_members_that_were_converted_to_another_codec() {
    let scratch = Scratch::new();
    scratch.write("audio_0.tar", tar(&[("v1.2.flac", clip(1, 800)), ("v1.3.flac", clip(2, 80))]));
    let rows = [
        json!({ "audio_filepath": "v1.3.wav", "shard_id": 0 }),
        json!({ "audio_filepath": "v1.2-sub1.wav", "offset": 0.05, "shard_id": 0 }),
    ];
    scratch.write_jsonl("m.json", rows);
    assert_eq!(sounds(&scratch, "m.json", "audio"), [&noise(2, 80), &noise(1, 800)[400..]]);
}

#[test]
fn an_archive_that_cannot_be_read_in_place_is_refused() {
    let (scratch, whole) =
        (Scratch::new(), tar(&[("a.wav", clip(1, 800)), ("b.wav", clip(2, 800))]));
    try_reading(&scratch, "cut.tar", &whole[..3500]).fails_with(&["cut short", "a.wav"]);
    try_reading(&scratch, "all.tar.gz", gzip(&whole)).fails_with(&["gunzip"]);
}

#[test]
fn a_tarred_nemo_manifest_reads_members_and_their_segments_in_place() {
    let scratch = Scratch::new();
    scratch.write("t/audio_0.tar", tar(&[("_x_a.wav", clip(1, 800))]));
    scratch.write("t/audio_1.tar", tar(&[("_x_b.wav", clip(2, 80))]));
    let rows = [
        json!({ "audio_filepath": "_x_a.wav", "offset": 0, "duration": 0.01, "shard_id": 0 }),
        json!({ "audio_filepath": "_x_a-sub1.wav", "offset": 0.05, "duration": 0.02, "shard_id": 0 }),
        json!({ "audio_filepath": "_x_b.wav", "duration": 0.01, "shard_id": 1 }),
    ];
    scratch.write_jsonl("t/tarred_audio_manifest.json", rows.clone());
    scratch.write_jsonl("t/sharded_manifests/manifest_0.json", rows[..2].to_vec());
    scratch.write_jsonl("t/sharded_manifests/manifest_1.json", rows[2..].to_vec());
    for source in
        ["t", "t/tarred_audio_manifest.json", "t/sharded_manifests/manifest__OP_0..1_CL_.json"]
    {
        assert_eq!(
            sounds(&scratch, source, "audio"),
            [&noise(1, 800)[..80], &noise(1, 800)[400..560], &noise(2, 80)]
        );
    }

    std::fs::remove_file(scratch.path("t/audio_1.tar")).unwrap();
    let (clips, rejects) = build(&scratch, &["t"]);
    assert_eq!(clips, json!([["_x_a.wav@0", 80], ["_x_a-sub1.wav@0.05", 160]]));
    assert!(rejects.len() == 1 && rejects[0].1.contains("audio_1.tar/_x_b.wav"), "{rejects:?}");
}
