//! Where paths start, and how several sources become one table.

use serde_json::json;

use super::{clip, select, sounds, values, with_clips};
use crate::support::{Scratch, noise};

#[test]
fn paths_start_at_the_root_else_beside_the_manifest_else_in_the_working_directory() {
    let scratch = with_clips(&["a.wav", "lists/a.wav", "elsewhere/a.wav", "only/b.wav"]);
    scratch.write("lists/a.csv", "path\na.wav\n");
    scratch.write("lists/b.csv", "path\nonly\\b.wav\n");
    assert_eq!(sounds(&scratch, "lists/a.csv", "audio"), [noise(1, 800)]);
    assert_eq!(sounds(&scratch, "lists/b.csv", "audio"), [noise(3, 800)]);
    assert_eq!(
        select(&scratch, "lists/b.csv", "id, folder, source"),
        json!([["only/b.wav", "only", "lists/b.csv"]])
    );
    let rooted =
        scratch.sql_with("lists/a.csv", "SELECT folder FROM manifest", &["--root", "elsewhere"]);
    assert_eq!(values(rooted), json!([["elsewhere"]]));
}

#[test]
fn a_warning_names_the_root_when_the_audio_is_further_up() {
    let scratch = with_clips(&["corpus/audio/a.wav"]);
    scratch.write("corpus/lists/a.csv", "path\naudio/a.wav\n");
    let run = scratch.run(&["sql", "corpus/lists/a.csv", "SELECT id FROM manifest"]);
    assert!(
        run.stderr.contains(&format!("--root {}", scratch.path("corpus").display())),
        "{}",
        run.stderr
    );
}

#[test]
fn a_tilde_is_the_home_folder() {
    let scratch = with_clips(&["home/a.wav"]);
    scratch.write("a.csv", "path\n~/a.wav\n");
    let mut command =
        scratch.command(&["sql", "a.csv", "SELECT duration FROM manifest", "--format", "csv"]);
    assert_eq!(
        command.env("HOME", scratch.path("home")).output().unwrap().stdout,
        b"duration\n0.1\n"
    );
}

#[test]
fn sources_are_matched_by_column_name_and_keep_their_own_splits() {
    let scratch = with_clips(&["one/a.wav", "two/a.wav", "x=y/a.wav"]);
    scratch.write("one/m.csv", "path,n,tag,split\na.wav,1,7,test\n");
    scratch.write_jsonl(
        "two/m.json",
        [json!({ "audio_filepath": "a.wav", "n": 2.5, "tag": { "k": 1 } })],
    );
    let recipe = "SELECT id, split, n, tag, folder FROM manifest";
    scratch.build(&["train=one/m.csv", "valid=two/m.json", "x=y", "data.lance", "--sql", recipe]);
    assert_eq!(
        values(scratch.sql("data.lance", "SELECT id, split, n, tag, folder FROM clips")),
        json!([
            ["a.wav", "test", 1.0, "7", "one"],
            ["a.wav#2", "valid", 2.5, "{\"k\":1}", "two"],
            ["a.wav#3", null, null, null, "x=y"]
        ])
    );
}

#[test]
fn an_id_repeated_in_another_source_is_numbered_and_a_warning_names_both_places() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("one.csv", "id,path\nx,a.wav\n");
    scratch.write("two.csv", "id,path\ny,a.wav\nx,a.wav\n");
    let run = scratch.run(&[
        "build",
        "one.csv",
        "two.csv",
        "data.lance",
        "--sql",
        "SELECT id FROM manifest",
    ]);
    let places = ["one.csv, line 2", "two.csv, line 3"];
    assert!(places.iter().all(|place| run.stderr.contains(place)), "{run:?}");
    assert_eq!(
        values(scratch.sql("data.lance", "SELECT id FROM clips")),
        json!([["x"], ["y"], ["x#2"]])
    );
}

#[test]
fn a_folder_is_listed_in_order_without_hidden_files_and_through_links() {
    let names = [
        "c/train/dog/2.wav",
        "c/train/cat/1.WAV",
        "c/test/dog/1.wav",
        "c/train/dog/._2.wav",
        "c/.cache/3.wav",
        "far.wav",
    ];
    let scratch = with_clips(&names);
    scratch.write("c/README.txt", "not sound");
    std::os::unix::fs::symlink(scratch.path("far.wav"), scratch.path("c/test/dog/link.wav"))
        .unwrap();
    std::os::unix::fs::symlink(scratch.path("c"), scratch.path("c/train/loop")).unwrap();
    assert_eq!(
        select(&scratch, "c/", "id, folder, label, split, duration"),
        json!([
            ["test/dog/1.wav", "dog", "dog", "test", 0.1],
            ["test/dog/link.wav", "dog", "dog", "test", 0.1],
            ["train/cat/1.WAV", "cat", "cat", "train", 0.1],
            ["train/dog/2.wav", "dog", "dog", "train", 0.1]
        ])
    );
}

#[test]
fn a_folder_without_audio_suggests_its_manifest() {
    let scratch = Scratch::new();
    scratch.write("c/train.json", "{}");
    scratch.run(&["sql", "c", "SELECT 1"]).fails_with(&["no audio", "train.json"]);
}

#[test]
fn one_recording_and_a_list_of_them_are_sources() {
    let scratch = with_clips(&["my take.wav"]);
    scratch.write("b.flac", clip(9, 80));
    scratch.write("all.txt", "my take.wav\r\n\r\n\"b.flac\"\r\n");
    assert_eq!(sounds(&scratch, "my take.wav", "audio"), [noise(0, 800)]);
    assert_eq!(sounds(&scratch, "all.txt", "audio"), [noise(0, 800), noise(9, 80)]);
}

#[test]
fn the_format_can_be_named_and_a_wrong_name_lists_the_right_ones() {
    let scratch = with_clips(&["c/a/1.wav", "c/_background_noise_/hum.wav"]);
    scratch.write("c/testing_list.txt", "");
    let count =
        |options: &[&str]| values(scratch.sql_with("c", "SELECT count(*) FROM manifest", options));
    assert_eq!((count(&[]), count(&["--manifest-format", "folder"])), (json!([[1]]), json!([[2]])));
    let run = scratch.run(&["sql", "c", "SELECT 1", "--manifest-format", "nimo"]);
    assert!(run.code == Some(2) && run.stderr.contains("nemo"), "{}", run.stderr);
}
