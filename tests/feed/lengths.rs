//! The budget of `batch_seconds` holds for what is delivered, and lengths leave padding out.

use wavefeed::{Batch, FeedOptions};
use wavefeed_udfs::{FUNCTIONS, Group};

use super::{built, epoch, of_size, padded, sorted_numbers};
use crate::support::Corpus;

fn within(seconds: f64) -> FeedOptions {
    FeedOptions { batch_seconds: Some(seconds), ..FeedOptions::default() }
}

/// Rows × longest row, for a column with this many frames in a second.
fn seconds(batch: &Batch, frame_rate: f64) -> f64 {
    (batch.rows * padded(batch, "x").shape[1]) as f64 / frame_rate
}

#[test]
fn batches_fill_the_budget_and_stay_within_it_after_any_call() {
    let corpus = built(Corpus::of_lengths((0..40).map(|n| 1600 + 20 * n)));
    for (call, frame_rate) in [
        ("speed(wave, 0.9)", 16e3),
        ("speed(wave, choice(0.5, 1.0, 1.1))", 16e3),
        ("speed(wave, 1 / uniform(1, 2))", 16e3),
        ("speed(wave, power(2, uniform_int(-12, 12) / 12.0))", 16e3),
        ("speed(wave, 0.5 + n / 80.0)", 16e3),
        ("time_stretch(gain(wave, 3), least(uniform(0.6, 1.4), 1))", 16e3),
        ("pad(wave, seconds => 0.3)", 16e3),
        ("pad(mel, 25)", 100.0),
        ("pad(speed(wave, 0.9), frames(speed(wave, 0.9)) + 999)", 16e3),
        ("crop(wave, uniform_int(600, 800))", 16e3),
        ("crop(speed(wave, 1 + peak(wave) / 9), 4000)", 16e3),
        ("resample(resample(wave, choice(8000, 11025)), 22050)", 22050.0),
        ("CASE WHEN chance(0.5) THEN speed(wave, 0.5) ELSE wave END", 16e3),
        ("CASE WHEN n < 99 THEN wave ELSE pad(wave, seconds => 9) END", 16e3),
        ("CASE speaker WHEN 'none' THEN pad(wave, seconds => 9) ELSE wave END", 16e3),
        ("choice(wave, pad(wave, 3000), trim_silence(wave))", 16e3),
        ("log_mel(speed(wave, 0.8), hop => 400)", 40.0),
        ("mfcc(wave, preset => 'kaldi')", 100.0),
        ("pitch(wave, hop => 800)", 20.0),
        ("yingram(pad(wave, 4000))", 62.5),
        ("concatenate(wave, speed(wave, 0.5), gap => 0.05)", 16e3),
        ("concatenate([wave, wave], crop(wave, 800), rate => 8000)", 8e3),
        ("mix(wave, pick('clips', 'wave'), offsets => [0, uniform(0.1, 0.11)])", 16e3),
        ("mix([wave, wave], offsets => [n / 200.0, 0])", 16e3),
        ("speed(pick('clips', 'wave'), 0.5)", 16e3),
    ] {
        let mut feed = corpus.feed(&format!("SELECT n, {call} AS x FROM clips"), within(1.0));
        let batches = epoch(&mut feed);
        let fullest = batches.iter().map(|batch| seconds(batch, frame_rate)).fold(0.0, f64::max);
        assert!((0.75..=1.0).contains(&fullest), "{call} gave {fullest} s");
        assert_eq!(sorted_numbers(&batches), Vec::from_iter(0..40));
    }
}

#[test]
fn the_example_of_every_function_has_a_true_bound() {
    let corpus = Corpus::of_lengths([7001, 8000, 9973]);
    corpus.build("SELECT id, audio FROM manifest");
    let groups = [Group::Read, Group::Shape, Group::Features, Group::Augment, Group::Store];
    let functions = FUNCTIONS.iter().filter(|function| groups.contains(&function.group));
    let give_lists = ["windows", "split_on_silence", "split_on_spans"];
    for function in functions.filter(|function| !give_lists.contains(&function.name)) {
        let x = function.example.replace("manifest", "clips");
        let query = format!("SELECT {x} AS x FROM clips WHERE id = 'c2'");
        let measured = format!("SELECT seconds({x}) AS s FROM clips WHERE id = 'c2'");
        let length = corpus.scratch.sql("data.lance", &measured)[0]["s"].as_f64().unwrap();
        // Only a bound that is too low would let the row into this budget.
        let error = corpus.open().feed(&query, &within(length - 1e-6)).expect_err(&x).to_string();
        assert!(error.contains("over batch_seconds"), "{x}: {error}");
        assert_eq!(epoch(&mut corpus.feed(&query, within(2.0))).len(), 1, "{x}");
    }
}

#[test]
fn length_is_asked_for_where_there_is_no_bound_and_may_not_understate() {
    let corpus = built(Corpus::of_lengths([1600; 20]));
    let with = |length: &str| FeedOptions { length: Some(length.into()), ..within(1.0) };
    for call in [
        "speed(wave, 0.5 + peak(wave) / 9)",
        "resample(resample(wave, uniform_int(8000, 9000)), 8000)",
    ] {
        let query = format!("SELECT {call} AS x FROM clips");
        let error = corpus.open().feed(&query, &within(1.0)).unwrap_err().to_string();
        assert!(error.contains("cannot tell how long") && error.contains("`length`"), "{error}");
        assert_eq!(epoch(&mut corpus.feed(&query, with("0.2"))).len(), 4);
    }

    let mut feed = corpus.feed("SELECT pad(wave, 8000) AS x FROM clips", with("seconds(wave)"));
    let error = feed.epoch().next().unwrap().unwrap_err().to_string();
    assert!(error.contains("0.5 s long") && error.contains("over batch_seconds=1"), "{error}");

    // Eleven frames cover 0.1 s of sound, which nobody should have to write into `length`.
    let batches =
        epoch(&mut corpus.feed("SELECT log_mel(wave) AS x FROM clips", with("seconds(wave)")));
    assert_eq!(batches.iter().map(|batch| batch.rows).max(), Some(9));
}

#[test]
fn lengths_leave_out_what_crop_and_pad_add_through_later_calls() {
    let corpus = built(Corpus::of_lengths([2500, 3111, 4000]));
    let lengths = |x: &str| {
        let options = FeedOptions { shuffle: false, ..of_size(3) };
        let batch = &epoch(&mut corpus.feed(&format!("SELECT {x} AS x FROM clips"), options))[0];
        padded(batch, "x").lengths.clone()
    };
    for call in [
        "$",
        "quantize($, 'i16')",
        "quantize(log_mel($), 'f16')",
        "spec_augment(cmvn(mfcc($, preset => 'nemo')))",
        "spectrogram($, preset => 'kaldi')",
        "pitch($)",
        "yingram($)",
        "resample(mono(channel($, 0)), 22050)",
        "time_stretch(speed($, 0.9), 1.3)",
        "add_noise(white_noise(reverb($, crop(wave, 9)), -40), wave)",
        "normalize(preemphasis(equalize(gain(decode_audio($), 3))))",
        "formant_shift(pitch_shift($, 2), 1.1)",
        "pad(crop($, 5000, at => 'start'), 9000)",
        "CASE WHEN n = 1 THEN gain($, 1) ELSE $ END",
    ] {
        let of = |x: &str| lengths(&call.replace('$', x));
        assert_eq!(of("crop(wave, 6000)"), of("wave"), "{call}");
        assert_eq!(of("pad(wave, 6000, 0.5)"), of("wave"), "{call}");
    }
    assert_eq!(lengths("crop(wave, 3000)"), [2500, 3000, 3000]);
    assert_eq!(lengths("crop(wave, 3000, short => 'repeat')"), [3000; 3]);
    assert_eq!(lengths("crop(pad(wave, 9000), 500, at => 3000)"), [0, 111, 500]);
    assert_eq!(lengths("shift(crop(wave, 4000), 1000)"), [3500, 4000, 4000]);
    assert_eq!(lengths("pad(mel, 20)"), [16, 20, 26]);
}
