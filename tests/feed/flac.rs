//! `flac` gives what `i16` gives, from fewer bytes.

use serde_json::json;
use wavefeed::{Dataset, Values};

use super::{epoch, of_size, padded};
use crate::support::{Scratch, noise, tone, wav};

const BOTH: &str = "SELECT id, quantize(wave, 'i16') AS pcm, quantize(wave, 'flac') AS flac FROM";

/// Clips of a tone in faint noise, whose lengths lie around the ends of blocks.
fn clips(rate: u32, channels: u16) -> Scratch {
    let scratch = Scratch::new();
    for frames in [1, 100, 4095, 4096, 4097, 8192, 70_001] {
        let samples = frames * usize::from(channels);
        let parts = tone(220.0, rate, samples).into_iter().zip(noise(frames as u64, samples));
        let sound: Vec<_> = parts.map(|(tone, noise)| tone + noise / 500.0).collect();
        scratch.write(&format!("clips/{frames}.wav"), wav(rate, channels, &sound));
    }
    scratch
}

fn build(scratch: &Scratch, wave: &str) -> Dataset {
    let recipe = format!("{BOTH} (SELECT id, {wave} AS wave FROM manifest)");
    scratch.build(&["clips", "data.lance", "--sql", &recipe]);
    scratch.run(&["verify", "data.lance"]).ok();
    Dataset::open(scratch.path("data.lance"), None).unwrap()
}

#[test]
fn every_read_equals_that_of_sixteen_bits() {
    let (plain, beyond_full_scale) = ("decode_audio(audio)", "gain(decode_audio(audio), 20)");
    for (rate, channels, wave) in
        [(16_000, 1, plain), (44_100, 2, beyond_full_scale), (192_000, 3, plain), (8000, 9, plain)]
    {
        let scratch = clips(rate, channels);
        let dataset = build(&scratch, wave);
        let calls = [
            "$",
            "crop($, 1)",
            "crop($, 4096, at => 'end')",
            "crop($, 5000)",
            "crop(crop($, 9000, at => 'center'), 4100, at => 'end')",
            "crop($, 6000, short => 'repeat')",
            "gain(crop($, 300), -3)",
        ];
        for call in calls {
            let query =
                |column| format!("SELECT id, {} AS x FROM clips", call.replace('$', column));
            let [mut pcm, mut flac] =
                ["pcm", "flac"].map(|column| dataset.feed(&query(column), &of_size(3)).unwrap());
            for _ in 0..3 {
                assert!(epoch(&mut pcm) == epoch(&mut flac), "{call} of {channels} channels");
            }
        }
    }
}

#[test]
fn a_tone_takes_under_half_the_bytes_and_a_dry_run_says_how_many() {
    let scratch = clips(16_000, 1);
    let build = |encoding: &str, options: &[&str]| {
        let sql = format!(
            "SELECT id, quantize(decode_audio(audio), '{encoding}') AS x FROM manifest
                           WHERE id = '70001.wav'"
        );
        scratch.build(&[&["clips", "data.lance", "--sql", &sql], options].concat())
    };
    let (pcm, forecast, flac) =
        (build("i16", &[]), build("flac", &["--dry-run"]), build("flac", &[]));
    assert!(2 * flac["bytes"].as_u64().unwrap() < pcm["bytes"].as_u64().unwrap(), "{flac}");
    assert_eq!(forecast["dry_run"]["bytes_to_write"], flac["bytes_written"]);
    assert_eq!(scratch.run(&["diff", "data.lance", "--json"]).json()["changed"], json!([]));
}

#[test]
fn another_dataset_stores_copies_and_crops_as_flac() {
    let scratch = clips(16_000, 2);
    build(&scratch, "decode_audio(audio)");
    for column in ["pcm", "flac"] {
        let sql = format!(
            "SELECT id, {column} AS copy, crop({column}, 5000, at => 'center') AS part FROM manifest"
        );
        scratch.build(&["data.lance", column, "--sql", &sql]);
        scratch.run(&["verify", column]).ok();
    }
    assert!(scratch.dump("pcm", None) == scratch.dump("flac", None));
    assert_eq!(
        scratch.sql("flac", "SELECT copy, part FROM clips WHERE id = '8192.wav'"),
        [json!({ "copy": "waveform 8192×2 flac, 0.5 s", "part": "waveform 5000×2 flac, 0.3 s" })]
    );
}

#[test]
fn as_a_feed_s_last_call_it_gives_sixteen_bits() {
    let scratch = clips(16_000, 1);
    let dataset = build(&scratch, "decode_audio(audio)");
    let query = "SELECT quantize(pcm, 'flac') AS a, quantize(flac, 'i16') AS b FROM clips";
    for batch in epoch(&mut dataset.feed(query, &of_size(4)).unwrap()) {
        assert!(matches!(padded(&batch, "a").values, Values::I16(_)));
        assert!(padded(&batch, "a") == padded(&batch, "b"));
    }
}

#[test]
fn features_are_refused() {
    let query = "SELECT quantize(log_mel(decode_audio(audio)), 'flac') FROM manifest
                 WHERE id = '8192.wav'";
    clips(16_000, 1).run(&["sql", "clips", query]).fails_with(&["only waveforms", "'f16'"]);
}
