//! A pick from the query's own table stays within the row's split, and is never the row itself.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use serde_json::{Value, json};
use wavefeed::{Column, Dataset, FeedOptions};

use crate::support::{Scratch, wav};

const CLIPS: u64 = 24;

/// Clip `n` has `n` samples, so that a pick's length says which it is.
fn corpus(split: impl Fn(u64) -> Option<&'static str>) -> Scratch {
    let scratch = Scratch::new();
    let row = |n: u64| {
        scratch.write(&format!("{n}.wav"), wav(8, 1, &vec![0.5; n as usize]));
        json!({ "id": format!("c{n}"), "path": format!("{n}.wav"), "n": n, "split": split(n) })
    };
    scratch.write_jsonl("m.jsonl", (1..=CLIPS).map(row));
    scratch.build(&[
        "m.jsonl",
        "d.lance",
        "--sql",
        "SELECT id, n, split, decode_audio(audio) AS wave FROM manifest",
    ]);
    scratch
}

fn thirds(n: u64) -> Option<&'static str> {
    [Some("train"), Some("test"), None][n as usize % 3]
}

fn pairs(rows: &[Value]) -> Vec<(u64, u64)> {
    rows.iter().map(|row| (row["n"].as_u64().unwrap(), row["picked"].as_u64().unwrap())).collect()
}

#[track_caller]
fn assert_apart<T: PartialEq>(pairs: &[(u64, u64)], split: impl Fn(u64) -> T, query: &str) {
    assert!(pairs.len() > 3, "{query}");
    for &(n, picked) in pairs {
        assert!(n != picked && split(n) == split(picked), "{n} picked {picked} in {query}");
    }
}

#[test]
fn whatever_the_query_does_to_its_rows() {
    let scratch = corpus(thirds);
    for rows in [
        "{table}",
        "(SELECT 'x' || n AS id, n FROM {table})",
        "(SELECT id || unnest([1, 2]) AS id, n FROM {table})",
        "(SELECT id || k AS id, n FROM (VALUES (1), (2)) v (k) CROSS JOIN {table})",
        "(SELECT a.id, a.n FROM {table} a JOIN {table} b USING (id))",
        "(SELECT id, n FROM {table} JOIN (SELECT n % 2 AS odd, count(*) FROM {table} GROUP BY 1) ON n % 2 = odd)",
        "(SELECT id, n FROM {table} WHERE n < 9 UNION SELECT id, n FROM {table} WHERE n > 5)",
        "(SELECT id || 'a' AS id, n FROM {table} UNION ALL SELECT id || 'b', n FROM {table})",
        "(SELECT id, max(n) AS n FROM {table} GROUP BY id)",
        "(SELECT DISTINCT ON (n % 12) n AS id, n FROM {table})",
        "(SELECT *, row_number() OVER (ORDER BY n) AS place FROM {table} LIMIT 9)",
        "{table} a WHERE EXISTS (SELECT 1 FROM {table} b WHERE b.n = a.n + 1)",
    ] {
        let query = |table, column| {
            let rows = rows.replace("{table}", table);
            format!(
                "SELECT CAST(id AS VARCHAR) AS id, n, frames(pick('{table}', '{column}')) AS picked FROM {rows}"
            )
        };
        assert_apart(&pairs(&scratch.sql("d.lance", &query("clips", "wave"))), thirds, rows);
        let built = scratch.path("built.lance");
        scratch.build(&["m.jsonl", "built.lance", "--sql", &query("manifest", "audio")]);
        assert_apart(&pairs(&scratch.sql("built.lance", "FROM clips")), thirds, rows);
        std::fs::remove_dir_all(built).unwrap();
    }
}

/// The picks of a feed over many epochs.
fn fed(scratch: &Scratch, rows: &str) -> Vec<(u64, u64)> {
    let query = format!("SELECT id, n, frames(pick('clips', 'wave')) AS picked FROM {rows}");
    let options = FeedOptions { batch_size: Some(100), ..FeedOptions::default() };
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    let mut feed = dataset.feed(&query, &options).unwrap();
    let mut pairs = Vec::new();
    for _ in 0..150 {
        for batch in feed.epoch() {
            let batch = batch.unwrap();
            let numbers = |name| match batch.column(name) {
                Some(Column::Plain(numbers)) => numbers.as_primitive::<Int64Type>().clone(),
                _ => panic!("no column {name}"),
            };
            let (own, picked) = (numbers("n"), numbers("picked"));
            pairs.extend(
                own.values()
                    .iter()
                    .zip(picked.values())
                    .map(|(&n, &picked)| (n as u64, picked as u64)),
            );
        }
    }
    pairs
}

#[test]
fn a_feed_picks_every_other_clip_of_the_split() {
    let picked = fed(&corpus(thirds), "clips WHERE id = 'c3'").into_iter().map(|pair| pair.1);
    assert_eq!(BTreeSet::from_iter(picked), (6..=CLIPS).step_by(3).collect());
}

#[test]
fn splits_that_the_query_makes_count_too() {
    let scratch = corpus(|_| None);
    let held = scratch.sql("d.lance", "SELECT holdout(id, 0.4) AS held FROM clips ORDER BY n");
    let is_held = |n: u64| held[n as usize - 1]["held"] == true;
    for rows in [
        "clips WHERE NOT holdout(id, 0.4)",
        "(SELECT *, holdout(id, 0.4) AS held FROM clips) WHERE held",
        "clips WHERE id IN (SELECT 'c' || value FROM range(99) WHERE holdout('c' || value, 0.4))",
        "clips JOIN (SELECT value AS n, holdout('c' || value, 0.4) AS held FROM range(99)) h USING (n) WHERE held",
    ] {
        assert_apart(&fed(&scratch, rows), is_held, rows);
    }
    let split = |test| format!("CASE WHEN {test} THEN 'valid' ELSE 'train' END AS split");
    let picked = "frames(pick('manifest')) AS picked";
    for (number, recipe) in [
        format!("SELECT id, n, {}, {picked} FROM manifest", split("holdout(id, 0.4)")),
        format!("SELECT id, n, {}, {picked} FROM manifest", split("n > avg(n) OVER ()")),
        format!("SELECT id || '!' AS id, n, split, picked FROM (SELECT id, n, {}, {picked} FROM manifest)", split("chance(0.5)")),
        format!("SELECT *, {} FROM (SELECT id, n, {picked} FROM manifest)", split("n % 2 = 0")),
        format!("SELECT id, n, s.split, {picked} FROM manifest JOIN (SELECT value AS n, {} FROM range(99)) s USING (n)", split("value % 2 = 0")),
        format!("SELECT id, n, split, {picked} FROM (SELECT id, n, split FROM manifest WHERE n < 9 UNION ALL SELECT id, n, 'valid' FROM manifest WHERE n >= 9)"),
    ].iter().enumerate() {
        let name = format!("{number}.lance");
        scratch.build(&["m.jsonl", &name, "--sql", recipe]);
        let rows = scratch.sql(&name, "SELECT * FROM clips ORDER BY n");
        assert_apart(&pairs(&rows), |n| rows[n as usize - 1]["split"].clone(), recipe);
    }
}

#[test]
fn where_no_pick_is_right_the_query_stops_at_its_start() {
    let scratch = corpus(|n| Some(if n == 7 { "test" } else { "train" }));
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    let options = FeedOptions { batch_size: Some(4), ..FeedOptions::default() };
    let feed =
        |query: &str| dataset.feed(&query.replace("PICK", "pick('clips', 'wave') AS x"), &options);
    for (query, cause) in [
        ("SELECT id, PICK FROM clips", "c7 has no other row"),
        ("SELECT id, PICK FROM (SELECT min(id) AS id FROM clips GROUP BY n % 2)", "after GROUP BY"),
        ("SELECT a.id, PICK FROM clips a JOIN clips b ON a.n = b.n + 1", "in different splits"),
        ("SELECT id, PICK FROM (SELECT value AS id FROM range(3))", "has several splits"),
        (
            "SELECT id, k AS split, PICK FROM clips, (VALUES ('a'), ('b')) v (k)",
            "in both 'a' and 'b'",
        ),
    ] {
        let error = feed(query).unwrap_err().to_string();
        assert!(error.contains(cause), "{query}: {error}");
    }
    let same =
        ["sql", "d.lance", "SELECT id, pick('same', 'wave') FROM clips", "--table", "same=d.lance"];
    scratch.run(&same).fails_with(&["this same dataset", "pick('clips', 'wave')"]);
    let recipe =
        "SELECT id, CASE WHEN split = 'train' THEN pick('manifest') END AS x FROM manifest";
    scratch.build(&["m.jsonl", "guarded.lance", "--sql", recipe]);
    assert_eq!(
        scratch.sql("guarded.lance", "SELECT id FROM clips WHERE x IS NULL"),
        [json!({ "id": "c7" })]
    );
}

#[test]
fn picks_from_a_dataset_take_memory_in_proportion_to_their_number() {
    let scratch = corpus(thirds);
    let mut session = Dataset::open(scratch.path("d.lance"), None).unwrap().session().unwrap();
    let many = session.collect("SELECT wave FROM clips, range(100)").unwrap();
    session.set_table("many", many).unwrap();
    let recipe = "SELECT value AS id, pick('many', 'wave') AS x FROM range(2000)";
    let inputs = session.plan_recipe(recipe, 0).unwrap().inputs().unwrap();
    assert!(inputs.to_batch().unwrap().get_array_memory_size() < 2000 * 1000);
}
