//! A feed that would fail later fails at the start, and says why.

use wavefeed::{FeedOptions, Input, Source, Tail};

use super::{built, epoch, of_size};
use crate::support::{Corpus, MANIFEST, noise, wav};

#[track_caller]
fn assert_refused(corpus: &Corpus, query: &str, options: FeedOptions, phrases: &[&str]) {
    let message = corpus.open().feed(query, &options).expect_err(query).to_string();
    assert!(
        phrases.iter().all(|phrase| message.contains(phrase)),
        "{phrases:?} are not all in: {message}"
    );
}

#[test]
fn wrong_queries_and_options_are_refused() {
    let corpus = built(Corpus::new(9));
    let seconds = FeedOptions { batch_seconds: Some(0.175), ..FeedOptions::default() };
    let groups = |per_group, size| FeedOptions {
        group_by: Some("speaker".into()),
        per_group: Some(per_group),
        ..of_size(size)
    };
    let wave = "SELECT wave FROM clips";
    let cases: [(&str, FeedOptions, &[&str]); 17] = [
        ("SELECT wave FROM clips WHERE n > 99", of_size(2), &["selects no rows"]),
        (
            "SELECT wave FROM clips WHERE chance(0.5)",
            of_size(2),
            &["chance cannot choose", "holdout"],
        ),
        (
            "SELECT crop(wave, 1700, short => 'error') AS x FROM clips ORDER BY n DESC",
            of_size(2),
            &["row c0", "1600 samples"],
        ),
        ("SELECT quantize(mel, 'u8') AS x FROM clips", of_size(2), &["would lose its scale"]),
        (wave, seconds, &["row c8", "0.18 s", "batch_seconds=0.175"]),
        (wave, groups(3, 6), &["the group s1 has 2 rows", "per_group=3"]),
        (wave, groups(2, 10), &["needs 5 groups", "there are 4"]),
        (wave, groups(2, 5), &["a multiple of per_group"]),
        (wave, FeedOptions::default(), &["batch_size or batch_seconds"]),
        (wave, of_size(0), &["batch_size must be"]),
        (
            wave,
            FeedOptions { weight: Some("n - 1".into()), ..of_size(2) },
            &["row c0", "weight is -1"],
        ),
        (
            wave,
            FeedOptions { weight: Some("1 FROM clips --".into()), ..of_size(2) },
            &["weight must be one SQL expression"],
        ),
        (
            wave,
            FeedOptions { rank: Some(2), world_size: Some(2), ..of_size(2) },
            &["below world_size"],
        ),
        (wave, FeedOptions { tail: Some(Tail::Drop), ..of_size(10) }, &["leaves no step"]),
        (
            wave,
            FeedOptions { rank: Some(0), world_size: Some(2), ..of_size(1) },
            &["9 rows", "10 batches", "tail='keep'"],
        ),
        (
            wave,
            FeedOptions { rank: Some(0), world_size: Some(10), ..of_size(4) },
            &["9 rows", "fewer ranks"],
        ),
        (wave, FeedOptions { threads: Some(1025), ..of_size(2) }, &["at most 1,024"]),
    ];
    for (query, options, phrases) in cases {
        assert_refused(&corpus, query, options, phrases);
    }
}

#[test]
fn the_remedy_for_small_groups_works() {
    let corpus = built(Corpus::new(9));
    let options =
        FeedOptions { group_by: Some("speaker".into()), per_group: Some(3), ..of_size(3) };
    assert_eq!(corpus.feed("SELECT crop(wave, 9) AS x FROM clips QUALIFY count(*) OVER (PARTITION BY speaker) >= 3", options).rows(), 3);
}

#[test]
fn mixed_rates_are_refused_until_the_query_resamples() {
    let corpus = Corpus::new(30);
    corpus.scratch.write("corpus/audio/c17.wav", wav(8000, 1, &noise(0, 4000)));
    corpus.scratch.build(&[
        MANIFEST,
        "data.lance",
        "--sql",
        "SELECT id, audio, decode_audio(audio) AS wave FROM manifest",
    ]);
    for sound in ["wave", "decode_audio(audio)"] {
        assert_refused(
            &corpus,
            &format!("SELECT {sound} AS x FROM clips"),
            of_size(1),
            &["16000 Hz", "row c17", "8000 Hz", "resample"],
        );
        assert_eq!(
            epoch(
                &mut corpus
                    .feed(&format!("SELECT resample({sound}, 16000) AS x FROM clips"), of_size(30))
            )
            .len(),
            1
        );
    }
}

#[test]
fn a_state_from_another_feed_is_refused() {
    let corpus = built(Corpus::new(4));
    let state = corpus.feed("SELECT wave FROM clips", of_size(2)).state();
    let refusal =
        |query, options| corpus.feed(query, options).load_state(&state).unwrap_err().to_string();
    assert!(refusal("SELECT mel FROM clips", of_size(2)).contains("its query was"));
    assert!(
        refusal("SELECT wave FROM clips", of_size(3)).contains("batch_size was 2, and is now 3")
    );
    assert!(
        refusal("SELECT wave FROM clips", FeedOptions { seed: 1, ..of_size(2) })
            .contains("its seed")
    );
    let padded = FeedOptions { pad_value: Some(f32::NEG_INFINITY), ..of_size(2) };
    assert!(refusal("SELECT wave FROM clips", padded).contains("its pad_value was null"));
    corpus.feed("select wave\n  from clips", of_size(2)).load_state(&state).unwrap();
    corpus.build("SELECT id, decode_audio(audio) AS wave FROM manifest");
    assert!(refusal("SELECT wave FROM clips", of_size(2)).contains("version was 1, and is now 2"));
}

#[test]
fn a_state_is_refused_when_a_joined_table_changes_but_not_when_its_files_move() {
    let corpus = built(Corpus::new(4));
    let query = "SELECT n, word, [t.audio] AS sounds, decode_audio(t.audio) AS x FROM clips JOIN t USING (id)";
    let options = FeedOptions { weight: Some("often".into()), ..of_size(2) };
    let feed = |folder: &str, second_row: &str| {
        for name in ["a", "b"] {
            corpus.scratch.write(&format!("{folder}/{name}.wav"), wav(16_000, 1, &noise(0, 99)));
        }
        let rows = format!("id,path,word,often\nc0,a.wav,yes,1\n{second_row}\n");
        let path = corpus.scratch.write(&format!("{folder}/t.csv"), rows);
        let table = Input::Path(Source { path, split: None });
        corpus.open().with_table("t", table).feed(query, &options).unwrap()
    };
    let state = feed("first", "c1,b.wav,no,1").state();
    feed("moved", "c1,b.wav,no,1").load_state(&state).unwrap();
    for row in ["c2,b.wav,no,1", "c1,a.wav,no,1", "c1,b.wav,yes,1", "c1,b.wav,no,2"] {
        let error = feed("edited", row).load_state(&state).unwrap_err().to_string();
        assert!(error.contains("other rows or values"), "{row}: {error}");
    }
}

#[test]
fn a_state_is_refused_when_the_table_to_pick_from_has_grown() {
    let corpus = built(Corpus::new(4));
    let feed = |files: u64| {
        for n in 0..files {
            corpus.scratch.write(&format!("noise/{n}.wav"), wav(16_000, 1, &noise(n, 99)));
        }
        let table = Input::Path(Source { path: corpus.scratch.path("noise"), split: None });
        let query = "SELECT add_noise(wave, pick('noise')) AS x FROM clips";
        corpus.open().with_table("noise", table).feed(query, &of_size(2)).unwrap()
    };
    let state = feed(2).state();
    feed(2).load_state(&state).unwrap();
    assert!(feed(3).load_state(&state).unwrap_err().to_string().contains("other rows or values"));
}
