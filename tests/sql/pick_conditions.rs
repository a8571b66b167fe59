//! A pick takes any column and a condition, and picks that share a draw give the same row.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use serde_json::{Value, json};
use wavefeed::{Column, Dataset, FeedOptions};

use crate::support::{Scratch, wav};

const CLIPS: i64 = 36;

fn split(n: i64) -> &'static str {
    if n % 4 == 0 { "test" } else { "train" }
}

/// Clip `n` has `n` samples and the speaker `s(n % 3)`. Only even clips have a `note`.
fn corpus(clips: i64) -> Scratch {
    let scratch = Scratch::new();
    write(&scratch, clips);
    let recipe = "SELECT id, n, split, speaker, note, decode_audio(audio) AS wave FROM manifest";
    scratch.build(&["m.jsonl", "d.lance", "--sql", recipe]);
    scratch
}

fn write(scratch: &Scratch, clips: i64) {
    let row = |n: i64| {
        scratch.write(&format!("{n}.wav"), wav(8, 1, &vec![0.5; n as usize]));
        let (speaker, note) = (format!("s{}", n % 3), (n % 2 == 0).then(|| format!("note {n}")));
        json!({ "id": format!("c{n}"), "path": format!("{n}.wav"), "n": n, "split": split(n), "speaker": speaker, "note": note })
    };
    scratch.write_jsonl("m.jsonl", (1..=clips).map(row));
}

fn integer(row: &Value, name: &str) -> i64 {
    row[name].as_i64().unwrap()
}

#[test]
fn picks_that_share_a_draw_give_one_row_with_or_without_a_condition() {
    let scratch = corpus(CLIPS);
    for (table, condition) in
        [("manifest", ""), ("others", ""), ("manifest", ", where => picked.speaker <> speaker")]
    {
        let query = format!(
            "SELECT id, n, pick('{table}', 'speaker', draw => 'a') AS who, pick('{table}', 'note', draw => 'a') AS note, x
             FROM (SELECT *, frames(pick('{table}', draw => 'a'{condition})) AS x FROM manifest) ORDER BY n"
        );
        let others = ["--table", "others=m.jsonl"];
        let rows = scratch.sql_with("m.jsonl", &query, &others);
        for row in &rows {
            let (n, x) = (integer(row, "n"), integer(row, "x"));
            assert_eq!(row["who"], format!("s{}", x % 3), "{query}");
            assert_eq!(row["note"], json!((x % 2 == 0).then(|| format!("note {x}"))), "{query}");
            assert!(table == "others" || x != n && split(x) == split(n), "{query}");
            assert!(condition.is_empty() || x % 3 != n % 3, "{query}");
        }
        assert!(rows.iter().any(|row| row["note"].is_null()), "{query}");
        scratch.build(&[&["m.jsonl", "built.lance", "--sql", &query], &others[..]].concat());
        assert_eq!(scratch.sql("built.lance", "FROM clips"), rows, "{query}");
    }
    let notes = scratch.sql("m.jsonl", "SELECT pick('manifest', 'note') AS note FROM manifest");
    assert!(notes.iter().all(|row| row["note"].is_string()));
}

#[test]
fn a_feed_draws_afresh_and_evenly_among_exactly_the_rows_that_meet_the_condition() {
    let scratch = corpus(CLIPS);
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    let options = FeedOptions { batch_size: Some(60), ..FeedOptions::default() };
    type Expected = fn(i64) -> bool;
    let cases: [(&str, Expected); 8] = [
        ("picked.speaker <> speaker", |x| x % 3 != 1),
        ("speaker = picked.speaker", |x| x % 3 == 1),
        ("picked.speaker <> speaker AND picked.n % 2 = n % 2 AND picked.n > 5", |x| {
            x % 3 != 1 && x % 2 == 0 && x > 5
        }),
        ("picked.n BETWEEN n - 1 AND n + 1.5", |x| (9..=11).contains(&x)),
        ("seconds(wave) * 3 < seconds(picked.wave) AND picked.n <> n + 23", |x| x > 30 && x != 33),
        ("abs(picked.n - n) = 3 OR picked.note = 'note 2'", |x| [2, 7, 13].contains(&x)),
        ("picked.note <> note", |x| x % 2 == 0),
        ("picked.n = n + uniform_int(3, 5)", |x| (13..=15).contains(&x)),
    ];
    for (condition, meets) in cases {
        let query = format!(
            "SELECT frames(pick('clips', 'wave', where => {condition})) AS x FROM clips, range(60) WHERE n = 10"
        );
        let mut feed = dataset.feed(&query, &options).unwrap();
        let mut epoch = || {
            let batch = feed.epoch().map(Result::unwrap).last().unwrap();
            let Some(Column::Plain(x)) = batch.column("x") else { panic!("no column x") };
            x.as_primitive::<Int64Type>().values().to_vec()
        };
        let mut counts = BTreeMap::<i64, f64>::new();
        (0..30).flat_map(|_| epoch()).for_each(|x| *counts.entry(x).or_default() += 1.0);
        let expected = (1..=CLIPS).filter(|&x| x != 10 && split(x) == "train" && meets(x));
        assert_eq!(Vec::from_iter(counts.keys().copied()), Vec::from_iter(expected), "{condition}");
        // A pick that is the same in every epoch would give only multiples of 30.
        assert!(counts.values().any(|count| count % 30.0 != 0.0), "{condition}");
        let mean = 1800.0 / counts.len() as f64;
        assert!(
            counts.values().all(|count| (count - mean).abs() < 4.0 * mean.sqrt()),
            "{counts:?}"
        );
    }
}

#[test]
fn a_split_that_the_query_makes_binds_a_condition_too() {
    let scratch = corpus(CLIPS);
    let query = "SELECT n, pick('clips', 'n', where => picked.n <> n) AS x,
                        CASE WHEN n < 18 THEN 'a' ELSE 'b' END AS split FROM clips";
    for row in scratch.sql("d.lance", query) {
        let (n, x) = (integer(&row, "n"), integer(&row, "x"));
        assert!((n < 18) == (x < 18) && split(n) == split(x), "{n} picked {x}");
    }
}

/// Testing every pair of these rows would take many minutes.
#[test]
fn rare_candidates_are_found_in_a_large_table() {
    let (scratch, rows) = (corpus(2), 20_000);
    let row = |n: i64| json!({ "id": format!("r{n}"), "n": n, "who": i64::from(n < 3) });
    scratch.write_jsonl("many.jsonl", (0..rows).map(row));
    let query = "SELECT n, pick('many', 'n', where => picked.id <> id AND picked.who <> who) AS other,
                           pick('many', 'n', where => picked.n / 2 = n / 2 AND picked.n <> n) AS twin
                 FROM many WHERE n % 7 = 3";
    let found = scratch.sql_with("m.jsonl", query, &["--table", "many=many.jsonl"]);
    let others = BTreeSet::from_iter(found.iter().map(|row| integer(row, "other")));
    assert_eq!(others, BTreeSet::from([0, 1, 2]));
    assert!(found.iter().all(|row| integer(row, "twin") == integer(row, "n") ^ 1));
}

#[test]
fn a_new_clip_changes_few_picks() {
    let scratch = corpus(200);
    let recipe = "SELECT id, mix(audio, pick('manifest', where => picked.speaker <> speaker)) AS x FROM manifest";
    let build =
        || integer(&scratch.build(&["m.jsonl", "mixed.lance", "--sql", recipe]), "computed");
    assert_eq!(build(), 200);
    write(&scratch, 201);
    let computed = build();
    assert!((1..=12).contains(&computed), "{computed}");
}

#[test]
fn a_mistaken_condition_stops_the_query_at_its_start() {
    let scratch = corpus(CLIPS);
    let dataset = Dataset::open(scratch.path("d.lance"), None).unwrap();
    let options = FeedOptions { batch_size: Some(4), ..FeedOptions::default() };
    let feed = |rest: &str| {
        let query = format!("SELECT id, pick('clips', 'wave', {rest}) AS x FROM clips");
        dataset.feed(&query, &options)
    };
    for (rest, cause) in [
        (
            "where => picked.n > n",
            "in the split of c35 has a value to pick and meets the condition for (35)",
        ),
        ("where => picked.split <> split", "no other row of clips"),
        ("where => picked.note = note", "for (NULL)"),
        ("where => speaker = 's1'", "must test the picked row"),
        ("where => picked.voice = speaker", "voice"),
        ("where => picked.n", "`where` must be a condition"),
        ("picked.n <> n", "as `where => …`"),
        ("where => peak(picked.wave) > 0", "cannot call peak"),
        ("where => picked.n > peak(wave)", "cannot depend on peak"),
        (
            "where => picked.n > 1, draw => 'a') AS y, pick('clips', 'n', where => picked.n > 2, draw => 'a'",
            "different conditions",
        ),
    ] {
        let error = feed(rest).unwrap_err().to_string();
        assert!(error.contains(cause), "{rest}: {error}");
    }
    let guarded = "SELECT id, CASE WHEN n < 35 THEN pick('manifest', 'n', where => picked.n > n) END AS x FROM manifest";
    scratch.build(&["m.jsonl", "guarded.lance", "--sql", guarded]);
    assert_eq!(scratch.sql("guarded.lance", "SELECT id FROM clips WHERE x IS NULL").len(), 2);
}
