//! A query gives the same rows whether or not they fit in memory.

use serde_json::{Value, json};

use super::source;
use crate::support::{Corpus, Run, Scratch};

/// Four batches and 3 MB, with many ties, and with keys that first appear in every batch. The join
/// keeps the columns from being computed only after a sort.
const ROWS: &str = "(SELECT 1 AS one) CROSS JOIN (
    SELECT value AS n, value * 7919 % 20011 AS k, value % 7 AS tie, nullif(value % 5, 0) AS sparse,
           1 / (value + 0.7) AS x, repeat('word ', value % 30) AS text FROM range(25000))";

/// With parts of four rows, everything spills that can.
fn in_small_parts(scratch: &Scratch, args: &[&str], temporary: &str) -> Run {
    let mut command = scratch.command(args);
    command.env("WAVEFEED_PART_ROWS", "4").env("TMPDIR", scratch.path(temporary));
    command.output().unwrap().into()
}

#[track_caller]
fn spills_and_gives_the_same(query: &str) -> Vec<Value> {
    let (scratch, query) = (source(), query.replace("{}", ROWS));
    let args = ["sql", "m.jsonl", &query, "--format", "jsonl"];
    in_small_parts(&scratch, &args, "missing").fails_with(&["temporary file", "set TMPDIR"]);
    let in_memory = scratch.command(&args).env("TMPDIR", scratch.path("missing")).output();
    let in_memory = Run::from(in_memory.unwrap()).ok();
    assert!(in_small_parts(&scratch, &args, "").ok() == in_memory, "{query}");
    in_memory.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_sort_keeps_the_order_of_its_ties() {
    for order in ["tie", "sparse DESC NULLS LAST, text", "upper(text)"] {
        let rows = spills_and_gives_the_same(&format!("SELECT n, text FROM {{}} ORDER BY {order}"));
        assert_eq!(rows.len(), 25_000);
    }
}

#[test]
fn a_sort_carries_values_of_every_kind() {
    spills_and_gives_the_same(
        "SELECT * FROM (SELECT 2 AS two) CROSS JOIN (
             SELECT n, tie, text, NULL AS nothing, [] AS empty, [x, NULL] AS list,
                    named_struct('a', sparse, 'b', [CAST(k AS VARCHAR)]) AS record,
                    arrow_cast(text, 'Dictionary(Int32, Utf8)') AS coded FROM {} WHERE n < 9000)
         ORDER BY tie",
    );
}

#[test]
fn groups_come_in_the_order_of_their_first_rows_with_the_same_sums() {
    let rows = spills_and_gives_the_same(
        "SELECT k, count(*) AS rows, sum(x) AS sum, avg(x) FILTER (WHERE tie > 2), median(x),
                array_agg(n), min(text) FROM {} GROUP BY k",
    );
    assert_eq!(rows.len(), 20_011);
    for (first, row) in rows.iter().enumerate() {
        let members = Vec::from_iter((first..25_000).step_by(20_011));
        let sum: f64 = members.iter().map(|&n| 1.0 / (n as f64 + 0.7)).sum();
        let expected = [json!(first * 7919 % 20_011), json!(members.len()), json!(sum)];
        assert_eq!(["k", "rows", "sum"].map(|name| row[name].clone()), expected);
    }
}

#[test]
fn other_groupings_and_the_steps_after_them_are_unchanged() {
    for query in [
        "SELECT DISTINCT k, sparse FROM {}",
        "SELECT k / 2 AS half, tie, last_value(n ORDER BY x) FROM {} GROUP BY 1, 2",
        "SELECT k, sum(x) FROM (SELECT * FROM {} UNION ALL SELECT * FROM {}) GROUP BY k",
        "SELECT sum(total) FROM (SELECT sum(x) AS total FROM {} GROUP BY k)",
        "SELECT k, array_agg(n ORDER BY x), first_value(n ORDER BY x DESC) FROM {} GROUP BY k",
        "SELECT count(DISTINCT k) FROM {}",
    ] {
        spills_and_gives_the_same(query);
    }
}

#[test]
fn a_window_sees_whole_partitions() {
    let rows = spills_and_gives_the_same(
        "SELECT n, text, count(*) OVER (PARTITION BY tie) AS size, max(n) OVER () AS last,
                count(*) FILTER (WHERE sparse IS NULL) OVER (PARTITION BY n % 2) AS fifths,
                sum(x) OVER (PARTITION BY k / 100), row_number() OVER (PARTITION BY sparse) FROM {}",
    );
    assert_eq!(rows.len(), 25_000);
    for row in rows {
        let size = (25_000 - row["n"].as_u64().unwrap() % 7).div_ceil(7);
        let found = ["size", "last", "fifths"].map(|name| row[name].clone());
        assert_eq!(found, [json!(size), json!(24_999), json!(2500)]);
    }
}

#[test]
fn a_sum_and_the_statistics_do_not_depend_on_where_parts_end() {
    let Corpus { scratch, mut rows } = Corpus::new(3);
    // Three batches, of which each has wordy rows and copies of a segment.
    rows = Vec::from_iter((0..17_000).map(|n| {
        json!({
            "id": format!("r{n}"), "audio_filepath": rows[n % 16_000 % 3]["audio_filepath"],
            "offset": (n % 16_000 / 3) as f64 * 1e-5, "duration": 0.01 + (n % 16_000 % 7) as f64 * 1e-3,
            "text": "a".repeat(n * 7919 % 17_000 / 1000), "speaker": n % 11,
            "split": if n % 5 == 0 { "test" } else { "train" },
        })
    }));
    scratch.write_jsonl("corpus/many.jsonl", rows);
    let same = |command: &str, rest: &[&str]| {
        let args = [&[command, "corpus/many.jsonl", "--json"], rest].concat();
        let mut small = scratch.command(&args);
        let small = Run::from(small.env("WAVEFEED_PART_ROWS", "1000").output().unwrap()).json();
        assert_eq!(small, scratch.run(&args).json(), "{command}");
        small
    };
    same("sql", &["SELECT sum(sqrt(duration)) FROM manifest"]);
    assert_eq!(same("stats", &["--by", "split"])["clips"], 17_000);
    let figures = &same("report", &["--inspect", "0", "--samples", "2", "--overwrite"])["figures"];
    // The texts of ten letters or more, and the last thousand rows with the first thousand.
    assert_eq!(figures["wordy"]["count"], 7000);
    assert_eq!(figures["wordy"]["first"].as_array().unwrap().len(), 10);
    assert_eq!(figures["duplicates"]["clips"], 2000);
}
