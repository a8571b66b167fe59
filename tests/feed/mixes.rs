//! Feeds, queries and statistics of several datasets together.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use wavefeed::{Batch, Dataset, FeedOptions, Mix, ShareOf, Shares};

use super::{epoch, numbers, of_size, padded, sorted_numbers};
use crate::support::{Corpus, MANIFEST};

const QUERY: &str = "SELECT n, wave FROM clips";

/// The `n` of the first call.
const CALLS: i64 = 1000;

/// 40 books of 50 to 300 ms, and 300 calls of 10 to 40 ms. Only the books have a `speaker`.
pub(super) fn books_and_calls() -> Corpus {
    let mut rng = StdRng::seed_from_u64(3);
    let corpus = Corpus::of_lengths((0..40).map(|_| rng.random_range(800..4800)));
    let wave = "decode_audio(audio) AS wave FROM manifest";
    let books = format!("SELECT id, n, speaker, text AS label, {wave}");
    corpus.scratch.build(&[MANIFEST, "books.lance", "--sql", &books]);
    let segments = super::large_reads::segments(30);
    let manifest = segments.scratch.path(MANIFEST);
    let calls = format!("SELECT id, n + {CALLS} AS n, n AS label, {wave}");
    corpus.scratch.build(&[manifest.to_str().unwrap(), "calls.lance", "--sql", &calls]);
    corpus
}

pub(super) fn mix(corpus: &Corpus, shares: Shares) -> Mix {
    let open = |name| Dataset::open(corpus.scratch.path(&format!("{name}.lance")), None).unwrap();
    Mix::new(["books", "calls"].map(|name| (name, open(name))), shares).unwrap()
}

pub(super) fn weights(books: f64, calls: f64) -> Shares {
    let weights = [("books".to_owned(), books), ("calls".to_owned(), calls)];
    Shares { weights: Some(weights.into()), ..Shares::default() }
}

/// The books' fraction of the samples, and of the rows, in 30 epochs.
fn share_of_books(mix: &Mix, query: &str) -> (f64, f64) {
    let mut feed = mix.feed(query, &of_size(64)).unwrap();
    let batches = Vec::from_iter((0..30).flat_map(|_| epoch(&mut feed)));
    let lengths = |batch: &Batch| padded(batch, "wave").lengths.clone();
    let all =
        Vec::from_iter(batches.iter().flat_map(|it| numbers(it).into_iter().zip(lengths(it))));
    let books = Vec::from_iter(all.iter().copied().filter(|&(n, _)| n < CALLS));
    let samples = |rows: &[(i64, i64)]| rows.iter().map(|row| row.1).sum::<i64>() as f64;
    (samples(&books) / samples(&all), books.len() as f64 / all.len() as f64)
}

#[test]
fn shares_are_of_the_seconds_delivered_or_of_rows_or_follow_from_the_sizes() {
    let corpus = books_and_calls();
    let is_near = |found: f64, due: f64| (found - due).abs() < 0.01;
    let weighted = mix(&corpus, weights(0.7, 0.3));
    for query in [
        QUERY,
        "SELECT n, crop(wave, 400) AS wave FROM clips",
        "SELECT n, pad(wave, 4800) AS wave FROM clips WHERE n % 3 > 0",
    ] {
        assert!(is_near(share_of_books(&weighted, query).0, 0.7), "{query}");
    }
    let [with_audio, without] = [QUERY, "SELECT dataset, n FROM clips"]
        .map(|query| sorted_numbers(&epoch(&mut weighted.feed(query, &of_size(64)).unwrap())));
    assert_eq!(with_audio, without);

    let by_rows = Shares { by: ShareOf::Rows, ..weights(7.0, 3.0) };
    assert!(is_near(share_of_books(&mix(&corpus, by_rows), QUERY).1, 0.7));

    let plain = mix(&corpus, Shares::default());
    let every_row = Vec::from_iter((0..40).chain(CALLS..CALLS + 300));
    assert_eq!(sorted_numbers(&epoch(&mut plain.feed(QUERY, &of_size(64)).unwrap())), every_row);
    let warm = Shares { temperature: Some(2.0), by: ShareOf::Rows, ..Shares::default() };
    let due = 40_f64.sqrt() / (40_f64.sqrt() + 300_f64.sqrt());
    assert!(is_near(share_of_books(&mix(&corpus, warm), QUERY).1, due));
}

#[test]
fn any_mix_goes_through_each_dataset_before_it_repeats_a_row_and_keeps_its_length() {
    let (corpus, mut rng) = (books_and_calls(), StdRng::seed_from_u64(4));
    for case in 0..16 {
        let books = rng.random_range(0.05..0.95);
        let mix = mix(&corpus, weights(books, 1.0 - books));
        let options = FeedOptions {
            seed: rng.random(),
            batch_size: (case % 2 == 0).then(|| rng.random_range(1..40)),
            batch_seconds: (case % 2 == 1).then(|| rng.random_range(0.3..0.6)),
            lanes: (case % 4 >= 2).then(|| rng.random_range(1..4)),
            epoch_size: (case % 3 == 0).then(|| rng.random_range(200..900)),
            shuffle: case < 14,
            threads: Some(2),
            ..FeedOptions::default()
        };
        let mut feed = mix.feed(QUERY, &options).unwrap();
        let (announced, mut seen) = (feed.len(), Vec::new());
        for _ in 0..8 {
            let batches = epoch(&mut feed);
            assert_eq!((batches.len(), feed.len()), (announced, announced), "{options:?}");
            let count = sorted_numbers(&batches).len();
            assert_eq!(count, options.epoch_size.unwrap_or(count));
            seen.extend(batches.iter().flat_map(numbers));
            let counts = seen.iter().counts();
            for dataset in [0..40, CALLS..CALLS + 300] {
                let own = dataset.map(|n| counts.get(&n).copied().unwrap_or(0));
                let (least, most) = own.minmax().into_option().unwrap();
                assert!(most - least <= 1, "{options:?}");
            }
        }
        // Buckets and windows move rows within an epoch. Without them, each round is whole.
        if case % 4 == 0 {
            let (books, calls): (Vec<i64>, Vec<i64>) = seen.iter().partition(|&&n| n < CALLS);
            let mut rounds = books.chunks(40).chain(calls.chunks(300));
            assert!(rounds.all(|round| round.iter().all_unique()), "{options:?}");
            assert_ne!(books[..40], books[40..80]);
        }
        feed.set_epoch(7);
        let last = Vec::from_iter(epoch(&mut feed).iter().flat_map(numbers));
        assert!(seen.ends_with(&last));
    }
}

#[test]
fn a_weight_of_zero_leaves_a_dataset_out_and_each_repeat_draws_afresh() {
    let corpus = books_and_calls();
    let mix = mix(&corpus, weights(1.0, 0.0));
    assert_eq!(mix.feed(QUERY, &of_size(1)).unwrap().len(), 40);
    let options = FeedOptions { epoch_size: Some(120), ..of_size(120) };
    let query = "SELECT CAST(uniform(0, 1e15) AS BIGINT) AS n, wave FROM clips";
    let drawn = sorted_numbers(&epoch(&mut mix.feed(query, &options).unwrap()));
    assert_eq!(BTreeSet::from_iter(drawn).len(), 120);
}

#[test]
fn a_state_holds_the_shares_and_each_version_and_keeps_its_cycles_on_other_storage() {
    let corpus = books_and_calls();
    let pinned = mix(&corpus, weights(0.9, 0.1));
    let large = FeedOptions { large_reads: Some(true), ..of_size(8) };
    let mut feed = pinned.feed(QUERY, &large).unwrap();
    feed.set_epoch(2);
    let (whole, next) = (epoch(&mut feed), epoch(&mut feed));
    feed.set_epoch(2);
    feed.epoch().nth(1);
    let state = feed.state();
    let refusal = |mix: Mix| mix.feed(QUERY, &large).unwrap().load_state(&state).unwrap_err();
    assert!(refusal(mix(&corpus, weights(0.8, 0.2))).to_string().contains("its shares was"));

    corpus.scratch.build(&["books.lance", "--add", "n + 1 AS m"]);
    let error = refusal(mix(&corpus, weights(0.9, 0.1))).to_string();
    assert!(error.contains("version of books") && error.contains("saved version"), "{error}");
    let mut resumed = pinned.feed(QUERY, &of_size(8)).unwrap();
    resumed.load_state(&state).unwrap();
    assert!(epoch(&mut resumed) == whole[2..] && epoch(&mut resumed) == next);
}

#[test]
fn mistakes_name_the_columns_and_the_datasets() {
    let corpus = books_and_calls();
    let both = mix(&corpus, weights(0.5, 0.5));
    let weighted = FeedOptions { weight: Some("1".into()), ..of_size(4) };
    let mismatches = "`speaker` is text in books and missing in calls; `label` is text in books and Int64 in calls";
    for (query, options, phrase) in [
        ("SELECT * FROM clips", of_size(4), mismatches),
        ("SELECT n FROM clips WHERE speaker = 's1'", of_size(4), "`speaker` is text in books"),
        ("SELECT wave FROM clips WHERE n < 40", of_size(4), "calls has a weight, but none of"),
        ("SELECT DISTINCT n FROM clips", of_size(4), "DISTINCT in a subquery"),
        ("SELECT wave FROM (SELECT wave FROM clips)", of_size(4), "shares need `dataset` from"),
        (QUERY, weighted, "cannot be combined with a mix's weights"),
        (QUERY, FeedOptions { epoch_size: Some(2), ..of_size(4) }, "no room for a row of books"),
    ] {
        let error = both.feed(query, &options).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
    let of = |pairs: &[(&str, f64)]| {
        let weights = BTreeMap::from_iter(pairs.iter().map(|&(name, it)| (name.to_owned(), it)));
        Shares { weights: Some(weights), ..Shares::default() }
    };
    for (shares, phrase) in [
        (of(&[("books", 1.0)]), "calls has no weight"),
        (of(&[("books", 1.0), ("call", 1.0)]), "call has a weight, but the mix's datasets are"),
        (weights(1.0, -1.0), "the weight of calls is -1"),
        (weights(0.0, 0.0), "every dataset has the weight 0"),
        (Shares { temperature: Some(2.0), ..weights(1.0, 1.0) }, "either weights or temperature"),
        (Shares { temperature: Some(0.0), ..Shares::default() }, "above 0"),
    ] {
        let error = Mix::new(both.datasets().to_vec(), shares).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
}

#[test]
fn the_command_takes_a_mix_from_a_file() {
    let scratch = books_and_calls().scratch;
    let sql = "SELECT id, n, decode_audio(audio) AS wave FROM manifest WHERE n < 39";
    scratch.build(&[MANIFEST, "books.lance", "--sql", sql]);
    let file = "\u{feff}[datasets]\r\nbooks = { path = '../books.lance', at = 1, weight = 7 }\r\n\
                calls = { path = '../calls.lance', weight = 3.0 }\r\n";
    scratch.write("mixes/both.toml", file);
    let query =
        "SELECT dataset, count(*) AS n, sum(seconds(wave)) AS seconds FROM clips GROUP BY 1";
    let sizes = scratch.sql("mixes/both.toml", query);
    assert_eq!((&sizes[0]["n"], &sizes[1]["n"]), (&json!(40), &json!(300)));

    let stats = scratch.run(&["stats", "mixes/both.toml", "--json"]).json();
    let seconds = Vec::from_iter(sizes.iter().map(|it| it["seconds"].as_f64().unwrap()));
    for (index, share) in [0.7, 0.3].into_iter().enumerate() {
        let own = &stats["datasets"][index];
        assert_eq!((&own["dataset"], &own["version"]), (&sizes[index]["dataset"], &json!(1)));
        assert!((own["share"].as_f64().unwrap() - share).abs() < 0.01);
        let repeats = share * (seconds[0] + seconds[1]) / seconds[index];
        assert!((own["repeats"].as_f64().unwrap() - repeats).abs() < 0.02);
    }
    assert!(scratch.run(&["stats", "mixes/both.toml"]).ok().contains("repeats"));
    let one = scratch.run(&["stats", "mixes/both.toml", "--where", "n < 10", "--json"]).json();
    assert_eq!(one["clips"], 10);

    let bench = ["bench", "mixes/both.toml", "--sql", QUERY, "--batch-size", "8", "--json"];
    let measured = scratch.run(&[&bench[..], &["--seconds", "0.1", "--large-reads"]].concat());
    assert_eq!(measured.json()["datasets"][0]["epoch_clips"], stats["datasets"][0]["epoch_clips"]);
    scratch.run(&["report", "mixes/both.toml", "--output", "report.html"]).ok();
    assert!(std::fs::read_to_string(scratch.path("report.html")).unwrap().contains("calls"));

    scratch.write("mixes/both.toml", file.replace("weight = 7", "wieght = 7"));
    scratch.run(&["stats", "mixes/both.toml"]).fails_with(&["both.toml", "line 2", "wieght"]);
}
