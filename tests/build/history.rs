//! Versions, tags, diffs and going back.

use serde_json::json;

use super::MEL;
use crate::support::Corpus;

/// Version 1 has c0 to c3. Version 2 edits the text of c0 and the sound of c1, drops c3 and adds c9.
fn two_versions() -> Corpus {
    let mut corpus = Corpus::new(4);
    corpus.build(MEL);
    corpus.rows[0]["text"] = json!("edited");
    corpus.record("c1", 99, 1760);
    corpus.rows.pop();
    corpus.add(9, 16_000);
    corpus.save();
    corpus.build(MEL);
    corpus
}

#[test]
fn versions_count_the_rows_and_hours_added_and_removed() {
    let scratch = two_versions().scratch;
    let query = "SELECT version, rows, rows_added, rows_removed, round(hours_added * 3600, 2) AS added, round(hours_removed * 3600, 2) AS removed FROM versions";
    let second = json!({ "version": 2, "rows": 4, "rows_added": 1, "rows_removed": 1, "added": 1.01, "removed": 0.14 });
    assert_eq!(scratch.sql("data.lance", query)[1], second);
    assert_eq!(
        scratch.run(&["versions", "data.lance", "--json"]).json()["versions"][0]["sql"],
        MEL
    );
    assert!(scratch.run(&["versions", "data.lance"]).ok().contains("+1 -1"));
}

#[test]
fn diff_names_rows_and_columns() {
    let diff = two_versions().scratch.run(&["diff", "data.lance", "--json"]).json();
    assert_eq!((&diff["added"], &diff["removed"]), (&json!(["c9"]), &json!(["c3"])));
    assert_eq!(
        diff["changed"],
        json!([{ "id": "c0", "columns": ["text"] }, { "id": "c1", "columns": ["mel"] }])
    );
}

/// A branch's tag stands in for one in another letter case, whose file only some disks share.
#[test]
fn a_tag_never_replaces_the_file_of_another() {
    let scratch = two_versions().scratch;
    let other = json!({ "branch": "trial", "version": 1, "manifestSize": 1 }).to_string();
    let file = scratch.write("data.lance/_refs/tags/best.json", &other);
    scratch.run(&["tag", "data.lance", "best"]).fails_with(&["choose another name"]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), other);
}

#[test]
fn a_tag_names_a_version_until_it_is_deleted() {
    let scratch = two_versions().scratch;
    scratch.run(&["tag", "data.lance", "v1", "--at", "1"]).ok();
    let first_text = |at| {
        scratch.sql_with("data.lance", "SELECT text FROM clips LIMIT 1", &["--at", at])[0]["text"]
            .clone()
    };
    assert_eq!(
        [first_text("v1"), first_text("1"), first_text("2")],
        ["clip 0", "clip 0", "edited"]
    );
    scratch.run(&["tag", "data.lance", "v1"]).fails_with(&["names version 1", "--delete"]);
    scratch.run(&["tag", "data.lance", "7"]).fails_with(&["a version's number"]);
    scratch.run(&["tag", "data.lance", "v1", "--delete"]).ok();
    for absent in ["v1", "0", "3"] {
        scratch
            .run(&["sql", "data.lance", "SELECT 1", "--at", absent])
            .fails_with(&["no version or tag", "wavefeed versions"]);
    }
}

#[test]
fn restore_makes_a_new_version_without_copying_and_its_cells_are_reused() {
    let corpus = two_versions();
    let packs = corpus.packs();
    assert_eq!(corpus.scratch.run(&["restore", "data.lance", "1", "--json"]).json()["version"], 3);
    assert!(corpus.scratch.dump("data.lance", None) == corpus.scratch.dump("data.lance", Some(1)));
    assert_eq!(corpus.packs(), packs);
    assert_eq!(corpus.build(MEL)["reused"], 2);
}
