//! What is in a batch.

use wavefeed::{FeedOptions, Values};

use super::{built, epoch, numbers, of_size, padded, rows};
use crate::support::{Corpus, noise};

fn position(part: &[f32], whole: &[f32]) -> usize {
    whole
        .windows(part.len())
        .position(|window| window == part)
        .expect("a crop is a slice of the whole")
}

#[test]
fn rows_are_padded_with_their_own_silence_and_come_with_lengths() {
    let corpus = built(Corpus::new(3));
    let options = FeedOptions { shuffle: false, ..of_size(3) };
    let batch = &epoch(&mut corpus.feed("SELECT wave, mel FROM clips", options.clone()))[0];
    assert_eq!(
        (&padded(batch, "wave").shape[..], &padded(batch, "wave").lengths[..]),
        (&[3, 1920][..], &[1600, 1760, 1920][..])
    );
    assert_eq!(
        (&padded(batch, "mel").shape[..], &padded(batch, "mel").lengths[..]),
        (&[3, 13, 8][..], &[11, 12, 13][..])
    );
    assert!(rows(batch, "wave")[0] == [noise(0, 1600), vec![0.0; 320]].concat());
    assert!(
        rows(batch, "mel")[0][11 * 8..].iter().all(|value| (value - 1e-6f32.ln()).abs() < 1e-4)
    );

    let batch = &epoch(
        &mut corpus.feed("SELECT mel FROM clips", FeedOptions { pad_value: Some(-1.0), ..options }),
    )[0];
    assert_eq!(rows(batch, "mel")[1][12 * 8..], [-1.0; 8]);
}

#[test]
fn quantize_chooses_the_type_of_a_batch() {
    let corpus = built(Corpus::new(1));
    let batch = &epoch(&mut corpus.feed(
        "SELECT quantize(wave, 'i16') AS pcm, quantize(mel, 'f16') AS half FROM clips",
        of_size(1),
    ))[0];
    assert_eq!(
        padded(batch, "pcm").values,
        Values::I16(noise(0, 1600).iter().map(|sample| (sample * 32768.0) as i16).collect())
    );
    assert!(matches!(&padded(batch, "half").values, Values::F16(values) if values.len() == 11 * 8));
}

#[test]
fn crops_of_features_and_sound_cover_the_same_instant() {
    let corpus = built(Corpus::of_lengths([8000; 6]));
    let query = "SELECT n, mel, crop(mel, 10) AS frames, crop(wave, 1600) AS samples, crop(wave, 1600, draw => 'other') AS other FROM clips";
    let mut feed = corpus.feed(query, of_size(6));
    let (mut starts, mut independent) = (Vec::new(), 0);
    for batch in (0..10).flat_map(|_| epoch(&mut feed)) {
        for (row, n) in numbers(&batch).into_iter().enumerate() {
            let (sound, cell) = (noise(n as u64, 8000), |name| rows(&batch, name)[row]);
            let frame = position(cell("frames"), cell("mel")) / 8;
            assert_eq!(position(cell("samples"), &sound), frame * 160);
            independent += usize::from(position(cell("other"), &sound) != frame * 160);
            starts.push(frame);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    assert!(starts.len() > 20 && independent > 50, "{starts:?}, {independent}");
}

#[test]
fn a_crop_reads_only_its_own_blocks() {
    let corpus = Corpus::of_lengths([8000]);
    corpus.build("SELECT id, decode_audio(audio) AS wave FROM manifest");
    let pack = corpus.scratch.path("data.lance/_blobs").join(corpus.packs().pop_first().unwrap().0);
    let mut bytes = std::fs::read(&pack).unwrap();
    bytes[4096..4 * 8000].fill(0xff);
    std::fs::write(pack, bytes).unwrap();
    let batch =
        &epoch(&mut corpus.feed("SELECT crop(wave, 200, at => 100) AS x FROM clips", of_size(1)))
            [0];
    assert!(rows(batch, "x")[0] == &noise(0, 8000)[100..300]);
}

#[test]
fn draws_follow_from_seed_row_and_epoch_alone() {
    let corpus = built(Corpus::new(9));
    let draws = |query: &str, options: FeedOptions, number| {
        let mut feed = corpus.feed(query, options);
        feed.set_epoch(number);
        let by_row = |batch: wavefeed::Batch| {
            numbers(&batch)
                .into_iter()
                .zip(rows(&batch, "x"))
                .map(|(n, x)| (n, x.to_vec()))
                .collect::<Vec<_>>()
        };
        epoch(&mut feed).into_iter().flat_map(by_row).collect::<std::collections::BTreeMap<_, _>>()
    };
    let query = "SELECT n, white_noise(crop(wave, 99), uniform(-40, -20)) AS x FROM clips";
    let reference = draws(query, of_size(4), 3);
    let wider = query.replace("SELECT n,", "SELECT id, uniform(0, 1) AS u, n,");
    assert!(
        draws(&wider, FeedOptions { shuffle: false, threads: Some(7), ..of_size(2) }, 3)
            == reference
    );
    assert!(draws(&format!("{query} WHERE n = 5"), of_size(4), 3)[&5] == reference[&5]);
    for other in
        [draws(query, of_size(4), 4), draws(query, FeedOptions { seed: 1, ..of_size(4) }, 3)]
    {
        assert!(other.iter().all(|(n, x)| *x != reference[n]));
    }
}

#[test]
fn batches_are_the_same_on_any_number_of_threads() {
    let corpus = built(Corpus::new(50));
    let on = |threads| {
        let mut feed = corpus.feed(
            "SELECT id, spec_augment(crop(mel, 9)) AS x FROM clips",
            FeedOptions { threads: Some(threads), ..of_size(7) },
        );
        [epoch(&mut feed), epoch(&mut feed)]
    };
    assert!(on(1) == on(2) && on(1) == on(9));
}

#[test]
fn a_feed_decodes_stored_references_and_picks_from_the_tables_of_its_build() {
    let corpus = Corpus::new(2);
    corpus.scratch.write("hum/one.wav", crate::support::wav(16_000, 1, &noise(77, 50)));
    corpus.scratch.build(&[
        crate::support::MANIFEST,
        "data.lance",
        "--sql",
        "SELECT id, audio FROM manifest",
        "--table",
        "hum=hum",
    ]);
    let batch = &epoch(&mut corpus.feed(
        "SELECT decode_audio(audio) AS x, pick('hum') AS y FROM clips WHERE id = 'c1'",
        of_size(1),
    ))[0];
    assert!(rows(batch, "x")[0] == noise(1, 1760) && rows(batch, "y")[0] == noise(77, 50));
}

#[test]
fn long_rows_give_the_same_batches_once_a_feed_takes_them_a_few_at_a_time() {
    let corpus = built(Corpus::of_lengths((0..7).map(|n| 50_000 + 1000 * n)));
    let query = "SELECT n, loud, speaker, peak(loud) AS top, mel, rms_db(wave) AS level, shift(loud, 5) AS late \
                 FROM (SELECT *, gain(wave, uniform(-6, 6)) AS loud FROM clips)";
    let [mut running, mut fresh] = [(); 2].map(|()| corpus.feed(query, of_size(7)));
    (0..30).for_each(|_| drop(epoch(&mut running)));
    fresh.set_epoch(30);
    assert!(epoch(&mut running) == epoch(&mut fresh));
}

#[test]
fn bench_says_where_the_time_goes() {
    let corpus = built(Corpus::new(8));
    let query = "SELECT spec_augment(mel) AS x, wave FROM clips";
    let result = corpus
        .scratch
        .run(&[
            "bench",
            "data.lance",
            "--sql",
            query,
            "--batch-size",
            "4",
            "--seconds",
            "0.1",
            "--json",
        ])
        .json();
    let figures = [
        &result["items_per_second"],
        &result["waited"],
        &result["reading"],
        &result["collating"],
        &result["functions"]["spec_augment"],
    ];
    assert!(
        figures.iter().all(|figure| figure.as_f64().is_some_and(|figure| figure > 0.0)),
        "{result}"
    );
}
