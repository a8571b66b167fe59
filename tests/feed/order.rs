//! Which rows share a batch, and in what order they come.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wavefeed::{Batch, FeedOptions};

use super::{built, epoch, numbers, of_size, padded, rows, sorted_numbers};
use crate::support::Corpus;

fn sets(batches: &[Batch]) -> BTreeSet<Vec<i64>> {
    batches.iter().map(|batch| sorted_numbers([batch])).collect()
}

#[test]
fn each_epoch_has_every_row_once_in_an_order_of_its_own() {
    let corpus = built(Corpus::new(23));
    let mut feed = corpus.feed("SELECT n FROM clips", of_size(5));
    let (first, second) = (epoch(&mut feed), epoch(&mut feed));
    assert_eq!(
        (feed.len(), Vec::from_iter(first.iter().map(|batch| batch.rows))),
        (5, vec![5, 5, 5, 5, 3])
    );
    assert!(
        sorted_numbers(&first) == Vec::from_iter(0..23)
            && sorted_numbers(&second) == Vec::from_iter(0..23)
    );
    assert_ne!(sets(&first), sets(&second));
    feed.set_epoch(0);
    assert_eq!(epoch(&mut feed), first);

    let mut in_order = corpus
        .feed("SELECT n FROM clips ORDER BY n DESC", FeedOptions { shuffle: false, ..of_size(5) });
    assert!(epoch(&mut in_order).iter().flat_map(numbers).eq((0..23).rev()));
}

#[test]
fn a_loop_left_early_keeps_its_position_and_the_next_takes_the_next_epoch() {
    let corpus = built(Corpus::new(12));
    let mut whole = corpus.feed("SELECT n FROM clips", of_size(2));
    let (_, second) = (epoch(&mut whole), epoch(&mut whole));
    let mut feed = corpus.feed("SELECT n FROM clips", of_size(2));
    assert_eq!(feed.epoch().take(2).count(), 2);
    assert_eq!((feed.state().epoch, feed.state().position), (0, 2));
    assert_eq!(epoch(&mut feed), second);
}

#[test]
fn batch_seconds_keeps_the_budget_with_little_padding_and_regroups() {
    let mut rng = StdRng::seed_from_u64(0);
    let corpus = built(Corpus::of_lengths((0..400).map(|_| rng.random_range(400..2400))));
    let options = FeedOptions { batch_seconds: Some(0.8), ..FeedOptions::default() };
    let mut feed = corpus.feed("SELECT n, wave FROM clips", options.clone());
    let (announced, first, second) = (feed.len(), epoch(&mut feed), epoch(&mut feed));
    for batches in [&first, &second] {
        assert_eq!((batches.len(), sorted_numbers(batches)), (announced, Vec::from_iter(0..400)));
        let cells = Vec::from_iter(
            batches.iter().map(|batch| padded(batch, "wave").shape.iter().product::<usize>()),
        );
        let sound: i64 = batches.iter().flat_map(|batch| &padded(batch, "wave").lengths).sum();
        assert!(cells.iter().all(|&cells| cells <= 12_800));
        assert!(sound as f64 > 0.95 * cells.iter().sum::<usize>() as f64);
    }
    assert!(sets(&first).intersection(&sets(&second)).count() < announced / 4);

    let refined = FeedOptions { length: Some("0.01".into()), max_batch_size: Some(50), ..options };
    assert!(
        epoch(&mut corpus.feed("SELECT crop(wave, 160) AS x FROM clips", refined))
            .iter()
            .map(|batch| batch.rows)
            .eq([50; 8])
    );
}

#[test]
fn weights_balance_classes_and_each_repeat_draws_afresh() {
    let corpus = built(Corpus::new(20));
    let weight =
        "CASE WHEN n = 19 THEN 0 ELSE 1.0 / count(*) OVER (PARTITION BY n < 2, n = 19) END";
    let options = FeedOptions { weight: Some(weight.into()), epoch_size: Some(68), ..of_size(10) };
    let mut feed =
        corpus.feed("SELECT n, white_noise(crop(wave, 8), -20) AS x FROM clips", options);
    assert_eq!(feed.len(), 7);
    let batches = epoch(&mut feed);
    let expected = (0..19).flat_map(|n| std::iter::repeat_n(n, if n < 2 { 17 } else { 2 }));
    assert!(sorted_numbers(&batches).into_iter().eq(expected));
    let distinct: BTreeSet<_> =
        batches.iter().flat_map(|batch| rows(batch, "x")).map(|x| format!("{x:?}")).collect();
    assert_eq!(distinct.len(), 68);
}

#[test]
fn a_short_epoch_takes_other_rows_each_time() {
    let corpus = built(Corpus::new(20));
    let mut feed =
        corpus.feed("SELECT n FROM clips", FeedOptions { epoch_size: Some(6), ..of_size(6) });
    let (first, second) = (sorted_numbers(&epoch(&mut feed)), sorted_numbers(&epoch(&mut feed)));
    assert!(BTreeSet::from_iter(&first).len() == 6 && first != second);
}

#[test]
fn a_grouped_batch_has_distinct_groups_of_distinct_rows_and_an_epoch_has_every_row() {
    let corpus = built(Corpus::new(31));
    let group = |n: i64| if n < 13 { 9 } else { n % 5 };
    let options = FeedOptions {
        group_by: Some("CASE WHEN n < 13 THEN 9 ELSE n % 5 END".into()),
        per_group: Some(3),
        ..of_size(9)
    };
    let mut feed = corpus.feed("SELECT n FROM clips", options);
    for _ in 0..20 {
        let (announced, batches) = (feed.len(), epoch(&mut feed));
        assert_eq!(batches.len(), announced);
        assert_eq!(BTreeSet::from_iter(sorted_numbers(&batches)).len(), 31);
        for batch in batches.iter().map(numbers) {
            assert_eq!(BTreeSet::from_iter(&batch).len(), 9);
            assert!(batch.chunks(3).all(|hand| hand.iter().all(|&n| group(n) == group(hand[0]))));
            assert_eq!(BTreeSet::from_iter(batch.iter().map(|&n| group(n))).len(), 3);
        }
    }
}

#[test]
fn a_block_shuffle_gives_every_row_once_in_runs_of_neighbours() {
    let corpus = built(Corpus::new(60));
    let mut feed =
        corpus.feed("SELECT n FROM clips", FeedOptions { block_size: Some(6), ..of_size(12) });
    let [first, second] = [(); 2].map(|()| epoch(&mut feed));
    for batches in [&first, &second] {
        assert_eq!(sorted_numbers(batches), Vec::from_iter(0..60));
        let order: Vec<_> = batches.iter().flat_map(numbers).collect();
        let runs = order.chunk_by(|a, b| a + 1 == *b).count();
        assert!((2..=11).contains(&runs), "{order:?}");
    }
    assert_ne!(sets(&first), sets(&second));
}

#[test]
fn with_weights_and_batch_seconds_every_epoch_has_as_many_batches_and_rows_come_as_weighted() {
    let mut rng = StdRng::seed_from_u64(1);
    let corpus = built(Corpus::of_lengths((0..30).map(|_| rng.random_range(400..8000))));
    let seconds = FeedOptions { batch_seconds: Some(1.0), ..FeedOptions::default() };
    let weighted =
        FeedOptions { weight: Some("n % 5".into()), epoch_size: Some(42), ..seconds.clone() };
    let short = FeedOptions { epoch_size: Some(9), ..seconds };
    let expectations: [fn(usize) -> f64; 2] = [|n| (n % 5) as f64 * 0.7, |_| 0.3];
    for (options, expected) in [weighted, short].into_iter().zip(expectations) {
        let (mut feed, mut totals) = (corpus.feed("SELECT n, wave FROM clips", options), [0; 30]);
        let announced = feed.len();
        for _ in 0..200 {
            let batches = epoch(&mut feed);
            assert_eq!((batches.len(), feed.len()), (announced, announced));
            assert!(
                batches.iter().all(|batch| batch.rows * padded(batch, "wave").shape[1] <= 16_000)
            );
            let seen = sorted_numbers(&batches);
            for (n, total) in totals.iter_mut().enumerate() {
                let count = seen.iter().filter(|&&own| own == n as i64).count();
                assert!((count as f64 - expected(n)).abs() < 1.0);
                *total += count;
            }
        }
        assert!(
            (0..30).all(|n| (totals[n] as f64 / 200.0 - expected(n)).abs() < 0.13),
            "{totals:?}"
        );
    }
}

#[test]
fn one_large_group_makes_a_long_epoch_that_is_dealt_as_it_goes() {
    let corpus = built(Corpus::new(1));
    let feed = |large: i64, rows: i64, batch_size| {
        let group_by = Some(format!("CASE WHEN value < {large} THEN -1 ELSE value / 4 END"));
        let options = FeedOptions { group_by, per_group: Some(2), ..of_size(batch_size) };
        corpus.feed(&format!("SELECT value AS n FROM range({rows})"), options)
    };
    let batches = Vec::from_iter(epoch(&mut feed(1100, 3100, 500)).iter().map(numbers));
    assert_eq!(batches.len(), 550);
    let mut seen = vec![false; 3100];
    for batch in &batches {
        let group = |n: i64| if n < 1100 { -1 } else { n / 4 };
        assert!(batch.chunks(2).all(|hand| hand[0] != hand[1] && group(hand[0]) == group(hand[1])));
        assert_eq!(BTreeSet::from_iter(batch.iter().map(|&n| group(n))).len(), 250);
        batch.iter().for_each(|&n| seen[n as usize] = true);
    }
    assert!(!seen.contains(&false));

    // A list of this epoch's rows would take 16 GB.
    let mut vast = feed(200_000, 240_000, 20_000);
    assert_eq!((vast.len(), vast.epoch().next().unwrap().unwrap().rows), (100_000, 20_000));
}
