//! A video's audio is where the container's timestamps put it.

use wavefeed_dsp::Decoder;

use crate::support::*;

const RATE: usize = 48_000;
const FORMATS: [&str; 9] = [
    "-c:a aac -f mp4",
    "-c:a aac -f mov",
    "-c:a aac -movflags frag_keyframe+empty_moov -f mp4",
    "-c:a aac -movflags frag_keyframe+delay_moov -f mp4",
    "-c:a aac -f matroska",
    "-c:a flac -f matroska",
    "-c:a libopus -f matroska",
    "-c:a ac3 -f matroska",
    "-c:a mp2 -f mpegts",
];

/// A video of 5 s, with 2 s of audio whose timestamps pass through `timestamps`.
fn video(timestamps: &str, options: &str) -> Vec<u8> {
    let picture = "-f lavfi -i color=s=32x32:r=25:d=5";
    let command = format!(
        "ffmpeg -v error -i IN {picture} -af asetpts={timestamps} -c:v mpeg4 {options} OUT"
    );
    run(&command, &Audio::new(2 * RATE, RATE as u32, 1).wav())
}

/// The times at which silence starts or ends, in tenths of a second.
fn edges(samples: &[f32]) -> Vec<usize> {
    let is_loud = |part: &[f32]| part[1500..3000].iter().any(|sample| sample.abs() > 0.01);
    let loud: Vec<_> = samples.chunks_exact(RATE / 10).map(is_loud).collect();
    (0..loud.len()).filter(|&at| loud[at] != (at > 0 && loud[at - 1])).collect()
}

#[track_caller]
fn assert_follows(timestamps: &str, expected: &[usize]) {
    for options in FORMATS {
        let file = video(timestamps, options);
        assert_ne!(decoder_of(&file), Decoder::BuiltIn, "{options}");
        let mut reader = open_any(&file, None).unwrap_or_else(|error| panic!("{options}: {error}"));
        let samples = reader.read(0, None).unwrap();
        assert_eq!(edges(&samples), expected, "{options}");
        for start in (0..samples.len() - 30_000).step_by(23_456).rev() {
            let segment = reader.read(start as u64, Some(30_000)).unwrap();
            assert!(segment == samples[start..][..30_000], "{options} from {start}");
        }
    }
}

#[test]
fn audio_that_starts_late_follows_silence() {
    // The test audio is silent from 1.3 s to 1.8 s.
    assert_follows("PTS+2/TB", &[20, 33, 38]);
}

#[test]
fn a_gap_is_filled_with_silence() {
    assert_follows(r"PTS+gte(T\,1.5)*2/TB", &[0, 13, 38]);
}

#[test]
fn a_late_start_is_exact_to_the_sample() {
    let expected = [vec![0.0; 2 * RATE], Audio::new(2 * RATE, RATE as u32, 1).floats()].concat();
    for options in ["-c:a flac -f matroska", "-c:a alac -f mp4"] {
        assert_reads_as(&video("PTS+2/TB", options), &expected, 0.0, options);
    }
}

#[test]
fn late_vorbis_starts_at_its_first_sample() {
    let options = "-c:a libvorbis -f matroska";
    let read =
        |timestamps| open_any(&video(timestamps, options), None).unwrap().read(0, None).unwrap();
    let (on_time, late) = (read("PTS"), read("PTS+2/TB"));
    assert!(late == [vec![0.0; 2 * RATE], on_time].concat(), "{} samples", late.len());
}

#[test]
fn ogg_video_follows_its_timeline() {
    let options = "-c:v libtheora -c:a libvorbis -page_duration 20000 -f ogg";
    for (timestamps, expected) in [
        ("PTS+2/TB", [20, 33, 38]),
        ("PTS+20/TB", [200, 213, 218]),
        (r"PTS+gte(T\,1.5)*2/TB", [0, 13, 38]),
        (r"PTS+gte(T\,1.5)*20/TB", [0, 13, 218]),
    ] {
        let file = video(timestamps, options);
        assert_eq!(decoder_of(&file), Decoder::Ffmpeg);
        let samples = open_any(&file, None).unwrap().read(0, None).unwrap();
        assert_eq!(edges(&samples), expected, "{timestamps}");
    }
}

#[test]
fn audio_that_starts_with_the_video_or_has_no_video_is_not_moved() {
    for options in &FORMATS[..7] {
        assert_eq!(decoder_of(&video("PTS", options)), Decoder::BuiltIn, "{options}");
    }
    for options in ["-vn -c:a aac -f mp4", "-vn -c:a libopus -f webm"] {
        assert_eq!(decoder_of(&video("PTS+2/TB", options)), Decoder::BuiltIn, "{options}");
    }
}

#[test]
fn a_timestamp_that_skips_hours_is_damage() {
    assert_refused(&video("PTS+20000/TB", "-c:a flac -f matroska"), "timestamps skip", "late");
}
