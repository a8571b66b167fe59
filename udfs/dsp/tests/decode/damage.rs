//! A bad file gives an error that names the cause, never audio that is short or misaligned.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use wavefeed_dsp::{AudioReader, DecodeError};

use crate::support::*;

#[test]
fn a_file_cut_anywhere_is_reported_as_truncated() {
    let audio = Audio::new(48_000, 16_000, 1);
    let encoded = [
        "-f wav",
        "-rf64 always -f wav",
        "-c:a adpcm_ms -f wav",
        "-f w64",
        "-f aiff",
        "-f caf",
        "-c:a alac -f caf",
        "-f au",
        "-f flac",
        "-f mp3",
        "-c:a libvorbis -f ogg",
        "-c:a libopus -f ogg",
        "-c:a libopus -f webm",
        "-c:a aac -f ipod",
        "-c:a aac -movflags +faststart -f ipod",
    ]
    .map(|options| (options, audio.encode(options)));
    let sphere = ("SPHERE", sphere("sample_rate -i 16000\nsample_count -i 48000", &audio.bytes()));
    for (name, file) in encoded.into_iter().chain([sphere]) {
        for len in (60..file.len()).step_by(file.len() / 40).chain([file.len() - 2]) {
            assert_refused(&file[..len], "truncated", &format!("{name} cut to {len}"));
        }
    }
}

#[test]
fn a_flac_file_that_holds_fewer_frames_than_its_header_states_is_refused() {
    let file = Audio::new(20_000, 16_000, 1).encode("-f flac");
    let message = "truncated: it holds 20000 of its 39008 samples; copy or download it again";
    assert_refused(&with_flac_length(&file, 39_008), message, "whole frames");
    assert_refused(&with_flac_length(&file, 0)[..file.len() - 100], "truncated", "no length");
}

#[test]
fn a_live_recording_cut_inside_a_packet_is_reported_as_truncated() {
    let file = ffmpeg(&Audio::new(48_000, 48_000, 1).wav(), "-c:a libopus -f webm -");
    assert_eq!(decode(&file).len(), 48_000);
    assert_refused(&file[..file.len() / 2], "truncated", "WebM");
}

#[test]
fn an_mp3_file_cut_between_frames_is_detected_by_its_tag() {
    let file = Audio::new(48_000, 48_000, 1).encode("-b:a 64k -f mp3");
    assert_refused(&file[..file.len() - 192], "truncated: it holds", "one frame short");
}

#[test]
fn a_hole_in_the_middle_is_reported_and_not_closed_up() {
    let audio = Audio::new(5 * 16_000, 16_000, 1);
    for options in ["-f flac", "-f mp3", "-write_xing 0 -f mp3", "-f ogg", "-c:a libopus -f ogg"] {
        let file = audio.encode(options);
        assert_refused(&patched(&file, file.len() / 2, &[0; 512]), "damaged", options);
    }
}

#[test]
fn one_wrong_bit_in_a_flac_frame_fails_only_the_reads_that_touch_it() {
    let audio = Audio::new(80_000, 16_000, 1);
    let mut file = audio.encode("-f flac");
    let middle = file.len() / 2;
    file[middle] ^= 1;
    let mut reader = open(&file);
    assert!(reader.read(0, Some(70_000)).unwrap_err().to_string().contains("fails its checksum"));
    for start in [0, 70_000] {
        assert!(reader.read(start as u64, Some(5000)).unwrap() == audio.floats()[start..][..5000]);
    }
}

#[test]
fn what_is_not_audio_is_named() {
    let raw = Audio::new(50_000, 16_000, 1).bytes();
    let quiet = [-1i16, -3, 0, -1, 2, -1, 18].repeat(9000);
    for (file, words) in [
        (&b""[..], "the file is empty"),
        (b"hello", "not audio but text"),
        (b"<!DOCTYPE html>\n<title>404</title>", "not audio but text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (&[0; 4096], "no known format"),
        (&raw, "no known format"),
        (bytemuck::cast_slice(&quiet), "no known format"),
    ] {
        assert_refused(file, words, words);
    }
}

#[test]
fn audio_that_is_not_supported_is_named() {
    let audio = Audio::new(8000, 8000, 1);
    let ogg = audio.encode("-f ogg");
    let shortened = "sample_rate -i 8000\nsample_coding -s26 pcm,embedded-shorten-v2.00";
    for (file, words) in [
        (audio.encode("-c:a libgsm_ms -f wav"), "GSM 6.10 in WAV is not supported"),
        (audio.encode("-c:a pcm_s24be -f mov"), "PCM of over 16 bits in QuickTime"),
        (audio.encode("-f spx"), "Speex is not supported"),
        (audio.encode("-f wv"), "WavPack is not supported"),
        (audio.encode("-ac 6 -c:a aac -f ipod"), "AAC other than mono or stereo"),
        (audio.encode("-ac 6 -c:a libopus -f ogg"), "Opus with over two channels"),
        (sphere(shortened, b"ajkg"), "compressed with shorten"),
        ([ogg, audio.encode("-serial_offset 1 -f ogg")].concat(), "a chain of several Ogg files"),
        (
            [audio.encode("-f mp3"), audio.encode("-ac 2 -f mp3")].concat(),
            "changes its rate or channels",
        ),
    ] {
        assert_refused(&file, words, words);
    }
}

#[test]
fn samples_that_are_not_finite_are_refused() {
    for bad in [f32::NAN, f32::NEG_INFINITY] {
        let file = wav(&format(3, 1, 8000, 32), &[0.5, bad].map(f32::to_le_bytes).concat());
        assert_refused(&file, "NaN or infinite", "32 bits");
    }
    assert_refused(&wav(&format(3, 1, 8000, 64), &1e300f64.to_le_bytes()), "infinite", "64 bits");
}

/// A file whose middle cannot be read.
struct BadDisk {
    file: Cursor<Vec<u8>>,
    fail: fn() -> io::Error,
}

impl Read for BadDisk {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (start, middle) = (self.file.position() as usize, self.file.get_ref().len() / 2);
        if (start..start + out.len()).contains(&middle) {
            Err((self.fail)())
        } else {
            self.file.read(out)
        }
    }
}

impl Seek for BadDisk {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

#[test]
fn a_failing_disk_is_not_blamed_on_the_file_and_a_panic_is_an_error() {
    let audio = Audio::new(10 * 48_000, 48_000, 2);
    for options in ["-f wav", "-f flac", "-c:a alac -f ipod"] {
        let file = audio.encode(options);
        let read = |fail| {
            let disk = BadDisk { file: Cursor::new(file.clone()), fail };
            AudioReader::open(disk, None).unwrap().read(0, None)
        };
        let result = read(|| io::ErrorKind::TimedOut.into());
        assert!(
            matches!(result, Err(DecodeError::Io(error)) if error.kind() == io::ErrorKind::TimedOut)
        );
        assert!(matches!(read(|| panic!("on purpose")), Err(DecodeError::Damaged(_))));
    }
}
