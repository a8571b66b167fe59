//! Sharing an epoch among ranks, and resuming it.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wavefeed::{Batch, Feed, FeedOptions, State, Tail};

use super::mixes::{books_and_calls, mix, weights};
use super::{built, epoch, numbers, of_size, sorted_numbers};
use crate::support::Corpus;

const QUERY: &str = "SELECT n, crop(mel, 4) AS x FROM clips";

fn ranks(corpus: &Corpus, world_size: usize, options: &FeedOptions) -> Vec<Feed> {
    let data = corpus.open();
    let feed = |rank| {
        data.feed(
            QUERY,
            &FeedOptions { rank: Some(rank), world_size: Some(world_size), ..options.clone() },
        )
    };
    (0..world_size).map(|rank| feed(rank).unwrap()).collect()
}

fn through_json(state: &State) -> State {
    serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap()
}

#[test]
fn seven_ranks_take_equal_steps_and_cover_every_row() {
    let corpus = built(Corpus::new(47));
    // 16 batches, the last of two rows.
    for (tail, steps, rows) in [
        (None, [3; 7], 47),
        (Some(Tail::Repeat), [3; 7], 62),
        (Some(Tail::Drop), [2; 7], 42),
        (Some(Tail::Keep), [3, 3, 2, 2, 2, 2, 2], 47),
    ] {
        let mut feeds = ranks(&corpus, 7, &FeedOptions { tail, ..of_size(3) });
        assert!(feeds.iter().map(Feed::len).eq(steps));
        let batches: Vec<_> = feeds.iter_mut().map(epoch).collect();
        assert!(batches.iter().map(Vec::len).eq(steps));
        let mut seen = sorted_numbers(batches.iter().flatten());
        assert_eq!(seen.len(), rows);
        seen.dedup();
        assert_eq!(seen.len(), rows.min(47));
    }
}

#[test]
fn a_run_on_four_ranks_resumes_on_three_with_no_row_lost_or_repeated() {
    let corpus = built(Corpus::new(50));
    let options = FeedOptions { tail: Some(Tail::Keep), ..of_size(3) };
    let mut four = ranks(&corpus, 4, &options);
    let mut batches: Vec<_> = four
        .iter_mut()
        .flat_map(|feed| Vec::from_iter(feed.epoch().take(2).map(Result::unwrap)))
        .collect();
    assert!(four.iter().all(|feed| feed.state() == four[0].state()));
    for feed in &mut ranks(&corpus, 3, &options) {
        feed.load_state(&through_json(&four[0].state())).unwrap();
        // Training loops say this at the top of every epoch.
        feed.set_epoch(0);
        batches.extend(epoch(feed));
    }
    assert_eq!(sorted_numbers(&batches), Vec::from_iter(0..50));
}

#[test]
fn any_feed_resumes_at_every_step_on_any_number_of_ranks() {
    let (corpus, mut rng) = (built(Corpus::new(26)), StdRng::seed_from_u64(5));
    let layouts = [
        of_size(4),
        FeedOptions { batch_seconds: Some(0.2), ..FeedOptions::default() },
        FeedOptions { weight: Some("n + 1".into()), epoch_size: Some(33), ..of_size(5) },
        FeedOptions { group_by: Some("speaker".into()), per_group: Some(2), ..of_size(4) },
        FeedOptions { window_bytes: Some(4000), ..of_size(3) },
        FeedOptions { lanes: Some(2), batch_seconds: Some(0.08), ..FeedOptions::default() },
    ];
    for layout in layouts {
        let options = FeedOptions { seed: rng.random(), tail: Some(Tail::Keep), ..layout };
        let mut feed = corpus.feed(QUERY, options.clone());
        let (mut states, mut batches) = (vec![feed.state()], Vec::new());
        let mut first = feed.epoch();
        while let Some(batch) = first.next() {
            batches.push(batch.unwrap());
            states.push(first.feed().state());
        }
        drop(first);
        let next_epoch = epoch(&mut feed);

        let world_size = rng.random_range(1..5);
        let mut feeds = ranks(&corpus, world_size, &options);
        for (step, state) in states.iter().enumerate() {
            for (rank, feed) in feeds.iter_mut().enumerate() {
                let share = |batches: &[Batch]| {
                    Vec::from_iter(batches.iter().skip(rank).step_by(world_size).cloned())
                };
                feed.load_state(&through_json(state)).unwrap();
                assert!(epoch(feed) == share(&batches[step..]), "{options:?} at step {step}");
                assert!(epoch(feed) == share(&next_epoch), "{options:?} after step {step}");
            }
        }
    }
}

/// The rest of the epoch, step by step and rank by rank, with the state after each step.
fn rest(feeds: &mut [Feed]) -> Vec<(Vec<Vec<i64>>, State)> {
    let steps = feeds[0].remaining();
    let mut loops = Vec::from_iter(feeds.iter_mut().map(Feed::epoch));
    let step = |_| {
        let batches = loops.iter_mut().map(|own| numbers(&own.next().unwrap().unwrap())).collect();
        let state = loops[0].feed().state();
        assert!(loops.iter().all(|own| own.feed().state() == state));
        (batches, through_json(&state))
    };
    let rest = (0..steps).map(step).collect();
    assert!(loops.iter_mut().all(|own| own.next().is_none()));
    rest
}

#[test]
fn by_default_ranks_take_equal_steps_and_every_row_once_from_any_step_of_any_other_run() {
    let corpus = built(Corpus::new(29));
    let data = corpus.open();
    let seconds = FeedOptions { batch_seconds: Some(0.8), ..FeedOptions::default() };
    let layouts = [
        of_size(2),
        of_size(7),
        FeedOptions { block_size: Some(3), ..of_size(4) },
        FeedOptions { weight: Some("n + 1".into()), epoch_size: Some(33), ..of_size(5) },
        FeedOptions { group_by: Some("speaker".into()), per_group: Some(2), ..of_size(6) },
        FeedOptions { weight: Some("n + 1".into()), batch_seconds: Some(1.5), ..seconds.clone() },
        FeedOptions { large_reads: Some(true), ..of_size(3) },
        FeedOptions { weight: Some("n + 1".into()), window_bytes: Some(9000), ..of_size(5) },
        seconds,
    ];
    check_ranks(layouts, |options| data.feed("SELECT n, wave FROM clips", options).unwrap());
}

#[test]
fn so_do_the_ranks_of_a_mix() {
    let corpus = books_and_calls();
    let both = mix(&corpus, weights(0.8, 0.2));
    let layouts = [
        of_size(6),
        FeedOptions { large_reads: Some(true), ..of_size(7) },
        FeedOptions { batch_seconds: Some(1.0), lanes: Some(1), ..FeedOptions::default() },
    ];
    let query = "SELECT n, wave FROM clips WHERE n % 2 = 0 AND n < 1100";
    check_ranks(layouts, |options| both.feed(query, options).unwrap());
}

fn check_ranks(
    layouts: impl IntoIterator<Item = FeedOptions>,
    open: impl Fn(&FeedOptions) -> Feed,
) {
    let flat = |steps: &[(Vec<Vec<i64>>, State)]| {
        steps.iter().flat_map(|step| step.0.concat()).collect_vec()
    };
    for options in layouts {
        let unit = options.per_group.unwrap_or(1);
        let ranks = |world_size| {
            let feed = |rank| {
                let (rank, world_size) = (Some(rank), Some(world_size));
                let options = FeedOptions { rank, world_size, threads: Some(1), ..options.clone() };
                open(&options)
            };
            Vec::from_iter((0..world_size).map(feed))
        };
        let mut worlds = [1, 3, 4, 7].map(ranks);
        let runs = worlds.each_mut().map(|feeds| rest(feeds));
        for (from, run) in runs.iter().enumerate() {
            assert_eq!((flat(run), run.len()), (flat(&runs[0]), worlds[from][0].len()));
            assert!(run.iter().flat_map(|step| &step.0).all(|batch| batch.len() % unit == 0));
            for (step, (_, state)) in run.iter().enumerate() {
                let due = &run[step + 1..];
                for (to, feeds) in worlds.iter_mut().enumerate() {
                    match feeds.iter_mut().try_for_each(|feed| feed.load_state(state)) {
                        Ok(()) if from == to => assert_eq!(rest(feeds), due, "{options:?}"),
                        Ok(()) => assert_eq!(flat(&rest(feeds)), flat(due), "{options:?}"),
                        Err(error) => {
                            // No cut can help only if some rank would be left without a row.
                            let batches = runs[0].len() - state.position;
                            assert!(flat(due).len() / unit < batches.next_multiple_of(feeds.len()));
                            assert!(
                                error.to_string().contains("left in the saved epoch"),
                                "{error}"
                            );
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn only_the_last_batches_are_cut() {
    let corpus = built(Corpus::new(75));
    let sizes = rest(&mut ranks(&corpus, 4, &of_size(8))).into_iter().flat_map(|step| step.0);
    assert!(sizes.map(|batch| batch.len()).eq([8, 8, 8, 8, 8, 8, 8, 4, 4, 4, 4, 3]));
}

#[test]
fn a_peek_after_a_load_costs_nothing() {
    let corpus = built(Corpus::new(12));
    let mut feed = corpus.feed(QUERY, of_size(2));
    let (whole, next) = (epoch(&mut feed), epoch(&mut feed));
    feed.set_epoch(0);
    feed.epoch().nth(1);
    let state = feed.state();
    for (peeks, sets_epoch, due) in
        [(1, false, &whole[2..]), (1, true, &whole[2..]), (2, false, &whole[3..])]
    {
        feed.load_state(&state).unwrap();
        (0..peeks).for_each(|_| assert!(feed.epoch().next().unwrap().unwrap() == whole[2]));
        if sets_epoch {
            feed.set_epoch(0);
        }
        assert!(epoch(&mut feed) == due);
    }
    feed.load_state(&state).unwrap();
    feed.epoch().nth(1);
    assert!(epoch(&mut feed) == next);
}
