//! A long recording is computed in pieces, and has the bits that it would have whole.

use serde_json::{Value, json};

use crate::support::{Scratch, noise, wav, with_index};

const RATE: u32 = 44_100;
const SECONDS: usize = 31;

/// The bytes of a dataset's packs.
fn payloads(scratch: &Scratch, dataset: &str) -> Vec<Vec<u8>> {
    let packs = std::fs::read_dir(scratch.path(dataset).join("_blobs")).unwrap();
    let mut packs: Vec<_> =
        packs.map(|pack| std::fs::read(pack.unwrap().path()).unwrap()).collect();
    packs.sort();
    packs
}

/// Builds a chain of calls as it is, and behind a call that needs the whole sound and keeps it.
#[track_caller]
fn assert_same_as_whole(scratch: &Scratch, source: &str, chain: &str) -> Value {
    let build = |dataset: &str, sound: &str| {
        let _ = std::fs::remove_dir_all(scratch.path(dataset));
        let recipe = format!("SELECT id, {} AS x FROM manifest", chain.replace("SOUND", sound));
        let report = scratch.build(&[source, dataset, "--sql", &recipe]);
        (report, scratch.sql(dataset, "SELECT x, frames(x), sample_rate(x) FROM clips"))
    };
    let (report, pieces) = build("pieces.lance", "decode_audio(audio)");
    let (_, whole) = build("whole.lance", "pad(decode_audio(audio), 1)");
    assert_eq!(pieces, whole, "{chain}");
    let (pieces, whole) = (payloads(scratch, "pieces.lance"), payloads(scratch, "whole.lance"));
    assert!(pieces == whole, "{chain} differs");
    scratch.run(&["verify", "pieces.lance"]).ok();
    report
}

fn song() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("songs/a.wav", wav(RATE, 2, &noise(1, 2 * (SECONDS * RATE as usize + 123))));
    scratch
}

#[test]
fn pieces_join_into_the_whole_value() {
    let scratch = song();
    for chain in [
        "SOUND",
        "preemphasis(gain(channel(SOUND, 1), 3))",
        "resample(SOUND, 48000)",
        "quantize(spectrogram(SOUND, n_fft => 4096, hop => 1024, center => false), 'f16')",
        "spectrogram(mono(SOUND), n_fft => 15, hop => 1000)",
        "quantize(log_mel(resample(mono(SOUND), 16000), preset => 'kaldi'), 'f16')",
        "mfcc(resample(mono(SOUND), 8000), preset => 'lhotse')",
        "log_mel(resample(mono(SOUND), 22050), preset => 'hifigan')",
        "mfcc(resample(mono(SOUND), 16000), preset => 'python_speech_features')",
    ] {
        assert_same_as_whole(&scratch, "songs", chain);
    }
}

/// Threads that are done with the short songs join in the long one.
#[test]
fn threads_that_share_a_recording_give_the_bits_of_the_whole() {
    let scratch = Scratch::new();
    for (seed, seconds) in [(1, 95), (2, 31), (3, 40)] {
        let samples = noise(seed, 2 * seconds * RATE as usize);
        scratch.write(&format!("songs/{seed}.wav"), wav(RATE, 2, &samples));
    }
    let build = |sound: &str, threads: &str| {
        let dataset = format!("{threads}.lance");
        let recipe = format!("SELECT id, log_mel(mono({sound}), hop => 200) AS x FROM manifest");
        scratch.build(&["songs", &dataset, "--sql", &recipe, "--threads", threads]);
        scratch.run(&["verify", &dataset]).ok();
        scratch.dump(&dataset, None)
    };
    let whole = build("pad(decode_audio(audio), 1)", "4");
    for threads in ["1", "2", "3"] {
        assert!(build("decode_audio(audio)", threads) == whole, "on {threads} threads");
    }
}

#[test]
fn a_dry_run_foresees_the_bytes_of_the_pieces() {
    let scratch = song();
    let recipe = "SELECT id, quantize(decode_audio(audio), 'f16') AS x FROM manifest";
    let report = scratch.build(&["songs", "songs.lance", "--sql", recipe, "--dry-run"]);
    assert_eq!(
        report["dry_run"]["bytes_to_write"],
        with_index(2 * 2 * (SECONDS * RATE as usize + 123))
    );
}

#[test]
fn calls_that_depend_on_all_of_a_clip_see_all_of_it() {
    let scratch = song();
    for chain in [
        "log_mel(resample(mono(SOUND), 16000), preset => 'nemo')",
        "log_mel(resample(mono(SOUND), 16000), preset => 'whisper')",
        "quantize(log_mel(mono(SOUND)), 'u8')",
        "resample(mono(SOUND), 16001)",
    ] {
        assert_same_as_whole(&scratch, "songs", chain);
    }
}

#[test]
fn a_huge_segment_keeps_its_times() {
    let scratch = Scratch::new();
    scratch.write("a.wav", wav(RATE, 8, &noise(3, 8 * SECONDS * RATE as usize)));
    let row = json!({ "audio_filepath": "a.wav", "offset": 0.25, "duration": 30.5 });
    scratch.write_jsonl("segment.jsonl", [row]);
    let report = assert_same_as_whole(&scratch, "segment.jsonl", "channel(SOUND, 5)");
    assert_eq!(report["audio_seconds"], 30.5);
}

#[test]
fn sixteen_bits_stretch_for_a_peak_late_in_a_huge_recording() {
    let (scratch, rate) = (Scratch::new(), 1000);
    let mut samples = noise(2, 1801 * rate as usize);
    *samples.last_mut().unwrap() = 0.9;
    scratch.write("huge.wav", wav(rate, 1, &samples));
    scratch.write_jsonl("huge.jsonl", [json!({ "audio_filepath": "huge.wav", "duration": 1801 })]);
    assert_same_as_whole(&scratch, "huge.jsonl", "quantize(SOUND, 'i16')");
    assert_same_as_whole(&scratch, "huge.jsonl", "quantize(gain(SOUND, 6), 'i16')");
    assert_same_as_whole(&scratch, "huge.jsonl", "quantize(gain(SOUND, 6), 'flac')");
    assert_same_as_whole(&scratch, "huge.jsonl", "quantize(resample(SOUND, 1500), 'flac')");
}

#[test]
fn a_fault_in_a_late_piece_rejects_its_row_alone() {
    let scratch = Scratch::new();
    let mut samples = vec![0.0; SECONDS * RATE as usize];
    scratch.write("songs/quiet.wav", wav(RATE, 1, &samples));
    *samples.last_mut().unwrap() = 0.9;
    scratch.write("songs/loud.wav", wav(RATE, 1, &samples));
    // Here the loud sample is in the second of five pieces.
    scratch.write(
        "songs/midway.wav",
        wav(RATE, 1, &[&samples[700_000..], &vec![0.0; 2_000_000]].concat()),
    );
    let recipe = "SELECT id, quantize(gain(decode_audio(audio), 120), 'f16') AS x FROM manifest";
    let report = scratch.build(&["songs", "songs.lance", "--sql", recipe]);
    assert_eq!(report["bytes_written"], report["bytes"]);
    let rejects =
        scratch.sql("songs.lance", "SELECT id, reason LIKE 'quantize:%f16%' AS why FROM rejects");
    assert_eq!(rejects, ["loud.wav", "midway.wav"].map(|id| json!({ "id": id, "why": true })));
    assert_eq!(scratch.run(&["verify", "songs.lance", "--json"]).json()["payloads"], 1);
}
