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
fn ids_with_slashes_and_past_255_bytes_are_opaque_and_a_repeat_is_reported() {
    let (scratch, key) = (Scratch::new(), format!("a/b/{}", "long_".repeat(80)));
    let name = format!("{key}.wav");
    scratch.write("one.tar", tar(&[(&name, clip(1, 80))]));
    assert_eq!(build(&scratch, &["one.tar"]).0, json!([[key, 80]]));
    let twice = tar(&[(&name, clip(1, 80)), ("b.wav", clip(2, 80)), (&name, clip(3, 80))]);
    try_reading(&scratch, "two.tar", twice).fails_with(&["used twice", &name]);
    try_reading(&scratch, "two.tar", tar(&[("a.wav", clip(1, 80)), ("a.WAV", clip(2, 80))]))
        .fails_with(&["a.wav", "two files"]);
}

#[test]
fn an_archive_that_cannot_be_read_in_place_is_refused() {
    let (scratch, whole) =
        (Scratch::new(), tar(&[("a.wav", clip(1, 800)), ("b.wav", clip(2, 800))]));
    try_reading(&scratch, "cut.tar", &whole[..3500]).fails_with(&["cut short", "a.wav"]);
    try_reading(&scratch, "all.tar.gz", gzip(&whole)).fails_with(&["gunzip"]);
    try_reading(&scratch, "all.zip", "PK\x03\x04").fails_with(&["unpack"]);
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
