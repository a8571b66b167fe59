//! Sharing an epoch among ranks, and resuming it.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wavefeed::{Batch, Feed, FeedOptions, State, Tail};

use super::{built, epoch, of_size, sorted_numbers};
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
        (None, [3; 7], 62),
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
        FeedOptions { batch_seconds: Some(1.1), ..FeedOptions::default() },
        FeedOptions { weight: Some("n + 1".into()), epoch_size: Some(33), ..of_size(5) },
        FeedOptions { group_by: Some("speaker".into()), per_group: Some(2), ..of_size(4) },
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
