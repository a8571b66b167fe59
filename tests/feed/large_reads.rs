//! Epochs that are laid out in extents, lanes and windows, and fetched ahead.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use wavefeed::{Batch, FeedOptions};

use super::{epoch, numbers, of_size, padded, rows, sorted_numbers};
use crate::support::{Corpus, MANIFEST};

const RECIPE: &str = "SELECT id, n, quantize(decode_audio(audio), 'i16') AS wave FROM manifest";
const QUERY: &str = "SELECT n, wave FROM clips";

/// `count` segments of each of ten recordings, 10 to 40 ms long. `n` counts them in that order.
pub(super) fn segments(count: usize) -> Corpus {
    let (mut corpus, mut rng) = (Corpus::new(0), StdRng::seed_from_u64(count as u64));
    for file in 0..10 {
        corpus.record(&format!("r{file}"), file as u64, 16 * count + 640);
        corpus.rows.extend((0..count).map(|start| {
            let (n, milliseconds) = (file * count + start, rng.random_range(10..=40));
            json!({
                "id": format!("c{n}"), "n": n, "audio_filepath": format!("audio/r{file}.wav"),
                "offset": start as f64 / 1000.0, "duration": f64::from(milliseconds) / 1000.0,
            })
        }));
    }
    corpus.save();
    corpus
}

fn built(count: usize) -> Corpus {
    let corpus = segments(count);
    corpus.build(RECIPE);
    corpus
}

fn large(options: FeedOptions) -> FeedOptions {
    FeedOptions { large_reads: Some(true), threads: Some(2), ..options }
}

fn seconds(budget: f64) -> FeedOptions {
    FeedOptions { batch_seconds: Some(budget), ..FeedOptions::default() }
}

/// Each row's samples, without padding.
fn sounds(batches: &[Batch]) -> BTreeMap<i64, Vec<f32>> {
    let each = batches.iter().flat_map(|batch| {
        let rows = rows(batch, "wave").into_iter().zip(&padded(batch, "wave").lengths);
        numbers(batch).into_iter().zip(rows.map(|(row, &length)| row[..length as usize].to_vec()))
    });
    each.collect()
}

/// The runs of consecutive rows that some batches hold.
fn runs(batches: &[Batch]) -> usize {
    sorted_numbers(batches).chunk_by(|a, b| a + 1 == *b).count()
}

#[test]
fn any_feed_keeps_its_length_its_budget_and_its_rows_in_every_epoch() {
    let (corpus, mut rng) = (built(100), StdRng::seed_from_u64(2));
    let expected = sounds(&epoch(&mut corpus.feed(QUERY, of_size(500))));
    for case in 0..24 {
        let batching = match case % 2 {
            0 => of_size(rng.random_range(1..90)),
            _ => seconds(rng.random_range(0.05..0.6)),
        };
        let options = large(FeedOptions {
            seed: rng.random(),
            shuffle: case % 12 < 10,
            lanes: Some(rng.random_range(1..10)),
            window_bytes: Some(1 << rng.random_range(10..21)),
            weight: (case % 3 == 2).then(|| "n % 4".into()),
            ..batching
        });
        let mut feed = corpus.feed(QUERY, options.clone());
        let announced = feed.len();
        for _ in 0..3 {
            let batches = epoch(&mut feed);
            assert_eq!((batches.len(), feed.len()), (announced, announced), "{options:?}");
            assert!(sounds(&batches).iter().all(|(n, sound)| expected[n] == *sound));
            let counts = sorted_numbers(&batches).into_iter().counts();
            assert_eq!(counts.values().sum::<usize>(), 1000);
            for n in 0..1000 {
                let due = if options.weight.is_some() { (n % 4) as f64 / 1.5 } else { 1.0 };
                assert!((*counts.get(&n).unwrap_or(&0) as f64 - due).abs() < 1.0, "{options:?}");
            }
            let fits = |batch: &Batch| match (options.batch_size, options.batch_seconds) {
                (Some(size), _) => batch.rows == size || batch == batches.last().unwrap(),
                (_, budget) => {
                    (batch.rows * padded(batch, "wave").shape[1]) as f64 <= budget.unwrap() * 16e3
                }
            };
            assert!(batches.iter().all(fits), "{options:?}");
        }
    }
}

#[test]
fn each_rank_has_extents_of_its_own_from_all_over_a_sorted_manifest() {
    let corpus = built(400);
    let short = FeedOptions { epoch_size: Some(2400), ..of_size(50) };
    for (options, world_size) in
        [(of_size(50), 8), (seconds(1.0), 4), (short, 8), (of_size(25), 10)]
    {
        for rank in [0, world_size - 1] {
            let (rank, world_size) = (Some(rank), Some(world_size));
            let options = large(FeedOptions { rank, world_size, ..options.clone() });
            let mut feed = corpus.feed(QUERY, options.clone());
            let (first, second) = (epoch(&mut feed), epoch(&mut feed));
            // A full shuffle would leave nearly every row by itself.
            let count = sorted_numbers(&first).len();
            assert!(runs(&first) < count / 4, "{} runs with {options:?}", runs(&first));
            assert_ne!(sorted_numbers(&first), sorted_numbers(&second));
            // An even spread has a tenth from each recording.
            let of_files = sorted_numbers(&first).into_iter().counts_by(|n| n / 400);
            assert!(of_files.len() == 10 && of_files.values().all(|&own| own < count / 5));
            let files = |batch: &Batch| BTreeSet::from_iter(numbers(batch).iter().map(|n| n / 400));
            assert!(first.iter().all(|batch| batch.rows < 25 || files(batch).len() >= 5));
        }
    }
}

#[test]
fn windows_of_a_few_dozen_batches_need_little_padding() {
    let corpus = built(400);
    let (mut windowed, mut full) =
        (corpus.feed(QUERY, large(seconds(0.5))), corpus.feed(QUERY, seconds(0.5)));
    assert!(windowed.len() as f64 <= 1.1 * full.len() as f64);
    let tiny = corpus.feed(QUERY, FeedOptions { window_bytes: Some(1), ..seconds(0.5) });
    assert!(tiny.len() as f64 <= 1.25 * full.len() as f64);
    let cells = |batches: Vec<Batch>| -> usize {
        batches.iter().map(|batch| padded(batch, "wave").shape.iter().product::<usize>()).sum()
    };
    assert!(cells(epoch(&mut windowed)) as f64 <= 1.05 * cells(epoch(&mut full)) as f64);
}

#[test]
fn a_saved_epoch_ends_in_the_order_that_it_began_with() {
    let corpus = built(30);
    let sixteen = FeedOptions { lanes: Some(16), window_bytes: Some(5000), ..of_size(4) };
    let orders = [of_size(4), large(of_size(4)), sixteen, large(seconds(0.1)), seconds(0.1)];
    let pairs = orders.iter().cartesian_product(&orders);
    for (before, after) in pairs.filter(|(a, b)| a.batch_size == b.batch_size) {
        let (mut saving, mut loading) =
            (corpus.feed(QUERY, before.clone()), corpus.feed(QUERY, after.clone()));
        let (whole, _, next) = (epoch(&mut saving), epoch(&mut loading), epoch(&mut loading));
        saving.set_epoch(0);
        saving.epoch().nth(20);
        loading.load_state(&saving.state()).unwrap();
        assert_eq!(loading.state(), saving.state());
        assert!(epoch(&mut loading) == whole[21..] && epoch(&mut loading) == next);
    }
}

#[test]
fn extents_follow_the_packs_of_a_shuffled_manifest_and_a_repack_changes_no_epoch() {
    let mut corpus = segments(200);
    let all = std::mem::take(&mut corpus.rows);
    for recording in all.chunks(200) {
        corpus.rows.extend_from_slice(recording);
        corpus.rows.shuffle(&mut StdRng::seed_from_u64(0));
        corpus.save();
        corpus.build(RECIPE);
    }
    let options = large(FeedOptions { rank: Some(3), world_size: Some(8), ..of_size(10) });
    let (whole, state) = {
        let mut feed = corpus.feed(QUERY, options.clone());
        let whole = epoch(&mut feed);
        feed.set_epoch(0);
        feed.epoch().nth(4);
        (whole, feed.state())
    };
    // A build stores each recording's segments in order.
    assert!(runs(&whole) < 60, "{}", runs(&whole));

    let before = corpus.scratch.dump("data.lance", None);
    corpus.scratch.run(&["gc", "data.lance", "--keep", "1"]).ok();
    assert!(corpus.packs().len() == 1 && corpus.scratch.dump("data.lance", None) == before);
    let mut feed = corpus.feed(QUERY, options);
    feed.load_state(&state).unwrap();
    assert!(epoch(&mut feed) == whole[5..]);
    assert_eq!(corpus.scratch.build(&[MANIFEST, "data.lance"])["computed"], 0);
}

#[test]
fn damage_in_an_extent_names_its_row() {
    let corpus = built(3);
    let (name, size) = corpus.packs().into_iter().next().unwrap();
    let path = corpus.scratch.path("data.lance/_blobs").join(name);
    let intact = std::fs::read(&path).unwrap();
    let mut flipped = intact.clone();
    flipped[100] ^= 1;
    for bytes in [&flipped[..], &intact[..size as usize - 200]] {
        let mut feed = corpus.feed(QUERY, large(of_size(4)));
        std::fs::write(&path, bytes).unwrap();
        let error = feed.epoch().find_map(Result::err).unwrap().to_string();
        assert!(error.starts_with("row c") && error.contains(".blob"), "{error}");
        std::fs::write(&path, &intact).unwrap();
    }
}

#[test]
fn options_that_large_reads_would_ignore_are_refused() {
    let data = built(1).open();
    let grouped = FeedOptions { group_by: Some("n % 2".into()), per_group: Some(2), ..of_size(4) };
    for (options, phrase) in [
        (large(grouped), "cannot be combined with group_by"),
        (FeedOptions { large_reads: Some(false), lanes: Some(2), ..of_size(4) }, "which is off"),
        (FeedOptions { lanes: Some(0), ..of_size(4) }, "lanes must be from 1"),
        (FeedOptions { window_bytes: Some(0), ..of_size(4) }, "above 0"),
    ] {
        let error = data.feed(QUERY, &options).unwrap_err().to_string();
        assert!(error.contains(phrase), "{error}");
    }
}
