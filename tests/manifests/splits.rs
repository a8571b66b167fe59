//! Splits from the names of sources, folders and shards.

use itertools::Itertools;
use serde_json::json;
use wavefeed::arrow::array::AsArray;
use wavefeed::{Column, Dataset, Recipe, Source};
use wavefeed_manifest::{Input, ReadOptions, read};

use super::parquet::{embedded, parquet};
use super::*;

/// Writes a file of one clip, of the kind that its name says.
fn write(scratch: &Scratch, name: &str) {
    let id = name.replace(['/', '.'], "_");
    let row = json!({ "audio_filepath": "a.wav", "id": id }).to_string();
    let bytes = match name.rsplit('.').next().unwrap().to_lowercase().as_str() {
        "wav" => clip(0, 800),
        "tar" => tar(&[(&format!("{id}.wav"), clip(0, 800))]),
        "parquet" => {
            parquet(vec![("audio", embedded(vec![Some(clip(0, 800))], vec![Some(name)]))], "")
        }
        "scp" => format!("{id} a.wav\n").into(),
        "gz" => gzip(row),
        _ => row.into(),
    };
    scratch.write(name, bytes);
}

/// Reads sources, and compares the split of each file's row; `-` stands for null.
#[track_caller]
fn check(sources: &str, files_and_splits: &str) {
    let scratch = Scratch::new();
    let cases = files_and_splits.split_whitespace().map(|case| case.rsplit_once(':').unwrap());
    let (files, expected): (Vec<_>, Vec<_>) = cases.unzip();
    files.iter().for_each(|file| write(&scratch, file));
    assert_eq!(splits(&scratch, sources), expected, "{sources} with {files:?}");
}

fn splits(scratch: &Scratch, sources: &str) -> Vec<String> {
    let inputs = sources.split(' ').map(|source| Input::Path(Source::parse(source.as_ref())));
    let options = ReadOptions { working_directory: Some(scratch.path("")), ..Default::default() };
    let rows = read(inputs.collect(), &options).unwrap().rows.to_batch().unwrap();
    rows["split"].as_string::<i32>().iter().map(|split| split.unwrap_or("-").into()).collect()
}

#[test]
fn folders_below_a_source_give_each_row_its_split() {
    check("c", "c/TEST/DR1/a.WAV:test c/TRAIN/DR1/a.WAV:train");
    check("c", "c/dev-other/1/a.wav:dev c/train-clean-100/1/a.wav:train");
    check("c", "c/clean_testset_wav/a.wav:test c/clean_trainset_wav/a.wav:train");
    check("c", "c/de/Test2/a.wav:test c/de/Train/a.wav:train c/en/val/a.wav:val");
    check("c", "c/train_dev/a.wav:dev c/train_nodev/a.wav:train");
    check("c", "c/dev_data/test/a.wav:test c/dev_data/train/a.wav:train");
    check("my_test", "my_test/test/a.wav:test my_test/train/a.wav:train");
    // With nothing named for training, what is not held out is trained on.
    check("c", "c/a.wav:- c/s1/a.wav:- c/s2/a.wav:- c/test/a.wav:test");
    check(
        "c",
        "c/a.wav:unassigned c/secret/a.wav:unassigned c/test/a.wav:test c/train/a.wav:train",
    );
}

#[test]
fn a_sources_name_gives_its_split() {
    check("train.jsonl dev_clean.jsonl", "train.jsonl:train dev_clean.jsonl:dev");
    check("all.jsonl cuts_DEV.jsonl.gz", "all.jsonl:- cuts_DEV.jsonl.gz:dev");
    check("train.jsonl more.jsonl", "train.jsonl:train more.jsonl:unassigned");
    check("data/test data/TRAIN/", "data/test/wav.scp:test data/TRAIN/wav.scp:train");
    check("eval92/wav.scp train/wav.scp", "eval92/wav.scp:eval train/wav.scp:train");
    check("train/a.jsonl test/b.jsonl", "train/a.jsonl:train test/b.jsonl:test");
    check(
        "dev/train/x/m.jsonl dev/test/x/m.jsonl",
        "dev/train/x/m.jsonl:train dev/test/x/m.jsonl:test",
    );
    check(
        "trainManifest.json testManifest.json",
        "trainManifest.json:train testManifest.json:test",
    );
    let (clean, unseen) = ("clean-00000-of-00001.parquet", "unseen-00000-of-00001.parquet");
    check(&format!("{clean} {unseen}"), &format!("{clean}:clean {unseen}:unseen"));
    check("test-{0..1}.tar", "test-0.tar:test test-1.tar:test");
    check("test-clean", "test-clean/dog/a.wav:test test-clean/train/a.wav:test");
    check("a_test_set b", "a_test_set/a.wav:test b/a.wav:-");
}

#[test]
fn other_names_say_nothing() {
    check(
        "contest.jsonl device",
        "contest.jsonl:- device/trainers/a.wav:- device/validity/a.wav:-",
    );
    check("test/c", "test/c/a.wav:- test/c/test.wav:-");
    check("test/m.jsonl train.wav", "test/m.jsonl:- train.wav:-");
    check("vox1_dev_wav", "vox1_dev_wav/id1/a.wav:-");
    check("c", "c/Ann/a.wav:- c/Bo/a.wav:- c/Cy/a.wav:- c/Dev_Patel/a.wav:- c/Train_horn/a.wav:-");
}

#[test]
fn a_given_split_replaces_a_name_but_does_not_merge_splits() {
    check("train=dev.jsonl valid=test", "dev.jsonl:train test/a.wav:valid");
    check("train=c", "c/dev/a.wav:train");
    check("train=c", "c/a.wav:train c/test/a.wav:test c/train/a.wav:train");
    check("train=c", "c/0.tar:train c/test-0.tar:test");
}

#[test]
fn shards_bear_their_splits() {
    let hub = |names: &str| {
        let shard =
            |case: &str| format!("c/data/{}", case.replace(':', "-00000-of-00001.parquet:"));
        check("c", &names.split(' ').map(shard).join(" "));
    };
    hub("Test2:test2 en_train:train other:other test.clean:test.clean validated:validated");
    hub("sample:-");
    check("c", "c/ood/0000.parquet:unassigned c/train/0000.parquet:train");
    check("c", "c/0.tar:unassigned c/DEV/0.tar:dev c/x-train-0.tar:train");
    check("c", "c/test/train-00000-of-00001.parquet:test c/train/0.parquet:train");
    check("c", "c/eval/train-0.tar:eval c/main/train-0.tar:train");
}

#[test]
fn a_manifests_folders_count_only_where_they_divide_a_list_that_has_no_split() {
    let scratch = Scratch::new();
    scratch.write("all.csv", "path\n/dev/c/TRAIN/a.wav\n/dev/c/TEST/a.wav\n");
    scratch.write("train.csv", "path\ntrain/a.wav\ntest/a.wav\n");
    scratch.write("some.csv", "path\n/test/dev-clean/a.wav\n/test/dev-other/a.wav\n");
    scratch.write("test.jsonl", r#"{"audio_filepath": "a.wav", "split": ""}"#);
    assert_eq!(splits(&scratch, "test.jsonl"), ["test"]);
    assert_eq!(splits(&scratch, "all.csv"), ["train", "test"]);
    assert_eq!(splits(&scratch, "train.csv"), ["train", "train"]);
    assert_eq!(splits(&scratch, "some.csv"), ["-", "-"]);
}

#[test]
fn a_class_named_train_is_a_label() {
    let scratch = with_clips(&[
        "flat/dog/1.wav",
        "flat/train/1.wav",
        "c/stray.wav",
        "c/test/train/1.wav",
        "c/train/dog/1.wav",
        "c/train/train/1.wav",
    ]);
    assert_eq!(select(&scratch, "flat", "label, split"), json!([["dog", null], ["train", null]]));
    assert_eq!(
        select(&scratch, "c", "label, split"),
        json!([[null, "unassigned"], ["train", "test"], ["dog", "train"], ["train", "train"]])
    );
}

#[test]
fn built_in_feeds_take_only_their_own_splits() {
    let scratch = with_clips(&["stray.wav"]);
    for split in ["train", "validation", "validated", "invalidated", "test2", "evaluation"] {
        write(&scratch, &format!("c/{split}-00000-of-00001.parquet"));
    }
    let run = scratch.run(&["build", "c", "stray.wav", "data", "--recipe", "waveform"]);
    assert!(run.stderr.contains("(rows: 1); to train on them, give the source as train=stray.wav"));
    let dataset = Dataset::open(scratch.path("data"), None).unwrap();
    let ids = |feed| {
        let spec = Recipe::find("waveform").unwrap().feed(feed).unwrap();
        let mut feed = dataset.feed(&spec.sql, &spec.options).unwrap();
        let batch = feed.epoch().exactly_one().ok().unwrap().unwrap();
        let Some(Column::Plain(ids)) = batch.column("id") else { panic!("no column id") };
        ids.as_string::<i32>().iter().flatten().join(" ")
    };
    assert_eq!(ids("train"), "c/train-00000-of-00001.parquet");
    assert_eq!(ids("valid"), "c/validation-00000-of-00001.parquet");
}

#[test]
fn rows_with_skipme_are_left_out_and_counted() {
    let scratch = with_clips(&["a.wav"]);
    let marks = json!([false, "", 0, null, true, 1, "low character rate"]);
    let row = |(id, mark)| json!({ "id": id, "audio_filepath": "a.wav", "_skipme": mark });
    let mut rows = Vec::from_iter((0..).zip(marks.as_array().unwrap()).map(row));
    rows.push(json!({ "id": "no path", "_skipme": true }));
    scratch.write_jsonl("m.json", rows.clone());
    let run = scratch.run(&["sql", "m.json", "SELECT id FROM manifest", "--format", "csv"]);
    assert!(run.stderr.contains("line 5: rows with `_skipme` are left out (rows: 4)"), "{run:?}");
    assert_eq!(run.ok(), "id\n0\n1\n2\n3\n");

    scratch.write("m.csv", "path,_skipme\na.wav,1\nb.wav,0\n");
    assert_eq!(select(&scratch, "m.csv", "id"), json!([["b.wav"]]));
    scratch.write_jsonl("all.json", rows[4..].to_vec());
    scratch.run(&["stats", "all.json"]).fails_with(&["every row has `_skipme`"]);
    rows.push(json!({ "id": "late" }));
    scratch.write_jsonl("m.json", rows);
    scratch.run(&["stats", "m.json"]).fails_with(&["line 9"]);
}
