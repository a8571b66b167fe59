//! The splits that the built-in recipes make where a source has none.

use std::collections::BTreeMap;

use super::*;

/// Writes recordings that all have one name and one size, and builds them from absolute paths.
fn splits(scratch: &Scratch, recipe: &str, mount: &str, clips: &[u64]) -> BTreeMap<String, String> {
    let row = |&n: &u64| {
        let path = scratch.write(&format!("{mount}/{n}/mix.wav"), wav(44_100, 1, &noise(n, 4096)));
        let mut row = json!({ "id": path, "label": n % 3, "speaker": n % 4 });
        let columns: &[_] = if recipe == "segan" { &["clean", "noisy"] } else { &["mix"] };
        columns.iter().for_each(|name| row[format!("{name}_path")] = json!(path));
        row
    };
    scratch.write_jsonl("m.jsonl", clips.iter().map(row));
    let dataset = format!("{recipe}.lance");
    scratch.build(&["m.jsonl", &dataset, "--recipe", recipe, "--table", "noisy=m.jsonl"]);
    let rows = scratch.sql(&dataset, "SELECT split_part(id, '/', -2) AS n, split FROM clips");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    rows.iter().map(|row| (text(&row["n"]), text(&row["split"]))).collect()
}

#[test]
fn a_clip_keeps_its_split_as_the_corpus_grows_and_moves() {
    let all = Vec::from_iter(10..70);
    for recipe in ["deep-speaker", "marblenet", "nansy", "segan", "segan-folders", "spleeter"] {
        let scratch = Scratch::new();
        let before = [2, 30].map(|count| splits(&scratch, recipe, "here", &all[15..][..count]));
        let after = splits(&scratch, recipe, "mnt/there", &all);
        assert!(before.iter().flatten().all(|(n, split)| after[n] == *split), "{recipe}");
        let held_out = after.values().filter(|split| *split == "valid").count();
        assert!((2..20).contains(&held_out), "{recipe} holds out {held_out} of 60");
    }
}

#[test]
fn a_key_is_a_relative_path_and_an_unreadable_file_is_rejected() {
    let scratch = Scratch::new();
    let (here, gone) =
        (scratch.write("a.wav", wav(8000, 1, &noise(0, 800))), scratch.path("b.wav"));
    let row = |path| json!({ "path": path, "label": "x" });
    scratch.write_jsonl("m.jsonl", ["a.wav".into(), here, gone].map(row));
    let keys =
        scratch.sql("m.jsonl", "SELECT left(split_key(path, audio), 6) AS key FROM manifest");
    assert_eq!(
        keys,
        [json!("a.wav"), json!("a.wav#"), json!(null)].map(|key| json!({ "key": key }))
    );
    let report = scratch.build(&["m.jsonl", "data", "--recipe", "marblenet"]);
    assert_eq!((&report["rows"], &report["rejected"]), (&json!(2), &json!(1)));
}
