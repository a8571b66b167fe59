//! What the built-in decoders do not support is decoded by ffmpeg, to ffmpeg's own samples.

use std::io::ErrorKind;
use std::net::TcpListener;

use wavefeed_dsp::Decoder;

use crate::support::*;

#[track_caller]
fn assert_equals_ffmpeg(file: &[u8], case: &str) -> u32 {
    assert_eq!(decoder_of(file), Decoder::Ffmpeg, "{case}");
    let mut reader = open_any(file, None).unwrap_or_else(|error| panic!("{case}: {error}"));
    let (samples, expected) = (reader.read(0, None).unwrap(), ffmpeg_decode(file));
    assert_eq!(samples.len(), expected.len(), "{case}");
    assert!(samples == expected, "{case}");
    let channels = reader.channels();
    assert!(reader.read(900, Some(70)).unwrap() == expected[900 * channels..970 * channels]);
    reader.rate()
}

#[track_caller]
fn assert_fails(file: &[u8], words: &str, case: &str) {
    match open_any(file, None).and_then(|mut reader| reader.read(0, None)) {
        Ok(samples) => panic!("{case}: gave {} samples", samples.len()),
        Err(error) => assert!(error.to_string().contains(words), "{case}: {error}"),
    }
}

#[test]
fn other_codecs_and_containers_give_the_samples_that_ffmpeg_gives() {
    let audio = Audio::new(16_000, 8000, 1);
    for options in [
        "-c:a libgsm_ms -f wav",
        "-f gsm",
        "-c:a g726 -f wav",
        "-ar 16000 -c:a g722 -f wav",
        "-c:a g726le -f au",
        "-ar 48000 -f ac3",
        "-ar 48000 -f eac3",
        "-ar 48000 -c:a ac3 -f mp4",
        "-ar 48000 -c:a eac3 -f matroska",
        "-ar 48000 -c:a mp2 -f mpegts",
        "-c:a aac -mpegts_m2ts_mode 1 -f mpegts",
        "-ar 48000 -c:a mp2 -f vob",
        "-c:a aac -f latm",
        "-c:a pcm_s16le -f avi",
        "-c:a pcm_s24be -f mov",
        "-ac 4 -c:a pcm_s16le -f mov",
        "-c:a adpcm_ima_qt -f mov",
        "-c:a nellymoser -f flv",
        "-ac 6 -c:a aac -f ipod",
        "-ac 6 -c:a aac -f adts",
        "-ac 4 -c:a aac -f adts",
        "-ac 6 -c:a libopus -f ogg",
        "-c:a aac -profile:a aac_main -f ipod",
        "-f spx",
        "-f wv",
        "-f voc",
    ] {
        assert_equals_ffmpeg(&audio.encode(options), options);
    }
    assert_equals_ffmpeg(&audio.encode("-c:a wmav2 -b:a 32k -f asf"), "WMA");
    for options in ["-f ogg", "-c:a libopus -f ogg"] {
        let second = audio.encode(&format!("-serial_offset 1 {options}"));
        let chain = [audio.encode(options), second, audio.encode(options)].concat();
        assert_equals_ffmpeg(&chain, options);
        assert_fails(&patched(&chain, chain.len() - 50, b"damage"), "checksum", options);
    }
}

#[test]
fn the_pauses_of_amr_keep_their_length() {
    let amr = run("sox -n -r 8000 -t amr-nb OUT synth 0.5 sine 400 pad 0 2.5 repeat 1", &[]);
    for file in [ffmpeg(&amr, "-c copy -f 3gp OUT"), amr] {
        let samples = open_any(&file, None).unwrap().read(0, None).unwrap();
        assert_eq!(samples.len(), 6 * 8000);
        let second_tone = samples[8000..].iter().position(|sample| sample.abs() > 0.1).unwrap();
        assert!(second_tone.abs_diff(2 * 8000) < 160, "{second_tone}");
    }
}

#[test]
fn a_broadcast_may_be_captured_from_any_byte_to_any_byte() {
    let command =
        "ffmpeg -v error -i IN -f lavfi -i testsrc=s=64x64:d=6 -c:v libx264 -c:a aac -f mpegts OUT";
    let file = run(command, &Audio::new(6 * 48_000, 48_000, 1).wav());
    let mut capture = open_any(&file[file.len() / 4 + 1..file.len() * 3 / 4], None).unwrap();
    let frames = capture.frames().unwrap();
    assert!((2 * 48_000..4 * 48_000).contains(&frames), "{frames}");
}

/// Encodes mono audio with shorten, in blocks of 256 samples with no prediction.
fn shorten(samples: &[i16]) -> Vec<u8> {
    let rice = |value: u32, width: usize| {
        let low = format!("{value:032b}").split_off(32 - width);
        format!("{}1{low}", "0".repeat((value >> width) as usize))
    };
    // The sample type, channels, block size, predictor order, means and skipped bytes.
    let mut bits = [5, 1, 256, 0, 0, 0].map(|field| rice(9, 2) + &rice(field, 9)).concat();
    for block in samples.chunks(256) {
        bits += &(rice(0, 2) + &rice(12, 3));
        let code = |&sample: &i16| rice((sample << 1 ^ sample >> 15) as u16 as u32, 13);
        bits.extend(block.iter().map(code));
    }
    bits += &rice(4, 2);
    bits += &"0".repeat(bits.len().next_multiple_of(32) - bits.len());
    [b"ajkg\x02".to_vec(), bytes_of(&bits)].concat()
}

fn bytes_of(bits: &str) -> Vec<u8> {
    (0..bits.len()).step_by(8).map(|at| u8::from_str_radix(&bits[at..at + 8], 2).unwrap()).collect()
}

#[test]
fn sphere_compressed_with_shorten_is_lossless_and_checked_for_truncation() {
    let audio = Audio::new(64 * 256, 16_000, 1);
    let fields = "channel_count -i 1\nsample_count -i 16384\nsample_rate -i 16000\n\
                  sample_n_bytes -i 2\nsample_coding -s26 pcm,embedded-shorten-v2.00";
    let file = sphere(fields, &shorten(&audio.samples));
    assert!(open_any(&file, None).unwrap().read(0, None).unwrap() == audio.floats());
    assert!(open_any(&file[..file.len() / 2], None).is_err());
}

/// Adds a fill element with SBR data to every frame, and optionally one with padding after it.
fn with_sbr(adts: &[u8], padding: usize) -> Vec<u8> {
    let (mut rest, mut out) = (adts, Vec::new());
    while let [_, _, _, high, middle, low, ..] = *rest {
        let len = usize::from(high & 3) << 11 | usize::from(middle) << 3 | usize::from(low >> 5);
        let frame = rest.split_off(..len).unwrap();
        let mut bits: String = frame.iter().map(|byte| format!("{byte:08b}")).collect();
        bits.truncate(bits.trim_end_matches('0').len() - 3);
        bits += &format!("110{:04b}1101{:020}", 3, 0);
        if padding > 0 {
            bits += &format!("1101111{:08b}{}", padding - 14, "0".repeat(8 * padding));
        }
        bits += "111";
        bits += &"0".repeat(bits.len().next_multiple_of(8) - bits.len());
        bits.replace_range(30..43, &format!("{:013b}", bits.len() / 8));
        out.extend(bytes_of(&bits));
    }
    out
}

#[test]
fn he_aac_has_its_full_rate_however_it_is_signalled() {
    let audio = Audio::new(44_100, 22_050, 2);
    let (adts, m4a) = (audio.encode("-c:a aac -f adts"), audio.encode("-c:a aac -f ipod"));
    assert_eq!([decoder_of(&adts), decoder_of(&m4a)], [Decoder::BuiltIn; 2]);

    let config = offset_of(&m4a, b"\x13\x90\x56\xe5\0");
    let implicit = with_sbr(&adts, 0);
    for (case, file) in [
        ("backward compatible", patched(&m4a, config, b"\x13\x90\x56\xe5\xa0")),
        ("hierarchical", patched(&m4a, config, b"\x2b\x92\x08\0\0")),
        ("implicit, padded", with_sbr(&adts, 40)),
        ("implicit in MP4", ffmpeg(&implicit, "-c copy -f ipod OUT")),
        ("implicit in Matroska", ffmpeg(&implicit, "-c copy -f matroska OUT")),
        ("implicit", implicit.clone()),
    ] {
        assert_eq!(assert_equals_ffmpeg(&file, case), 44_100, "{case}");
    }
    let mut capture = open_any(&implicit[9..implicit.len() - 3], None).unwrap();
    assert_eq!(capture.frames().unwrap(), ffmpeg_decode(&implicit).len() as u64 / 2 - 2 * 2048);
}

#[test]
fn a_stream_is_chosen_by_its_number() {
    let options = "-map 0 -map 0 -c:a:0 flac -c:a:1 ac3 -disposition:a:0 default -f matroska";
    let file = Audio::new(48_000, 48_000, 1).encode(options);
    assert_ne!(decoder_of(&file), Decoder::Ffmpeg);
    assert_eq!(Decoder::of(std::io::Cursor::new(file.clone()), true), Decoder::Ffmpeg);
    let second = open_any(&file, Some(1)).unwrap().read(0, None).unwrap();
    assert!(second == floats_from(&ffmpeg(&file, "-map 0:a:1 -f f32le -")));
}

#[test]
fn a_truncated_file_is_refused_whichever_decoder_it_needs() {
    let audio = Audio::new(48_000, 8000, 1);
    for options in [
        "-f flac",
        "-f mp3",
        "-c:a aac -f ipod",
        "-c:a libgsm_ms -f wav",
        "-c:a g726le -f au",
        "-c:a pcm_s16le -f avi",
        "-c:a wmav2 -b:a 32k -f asf",
        "-ac 6 -c:a libopus -f ogg",
        "-ar 48000 -c:a ac3 -f matroska",
    ] {
        let file = audio.encode(options);
        assert_fails(&file[..file.len() / 2 + 1], "truncated", options);
    }
    let file = audio.encode("-f wv");
    assert_fails(&file[..file.len() / 2], "ffmpeg could not decode", "WavPack");
}

#[test]
fn a_playlist_opens_no_other_file_and_no_host() {
    let (folder, listener) =
        (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let other = folder.path().join("other.ts");
    std::fs::write(&other, Audio::new(48_000, 48_000, 1).encode("-f mpegts")).unwrap();
    let url = format!("http://{}/other.ts", listener.local_addr().unwrap());
    for target in [other.display().to_string(), url] {
        for playlist in [
            format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"),
            format!("ffconcat version 1.0\nfile {target}\n"),
        ] {
            assert_fails(playlist.as_bytes(), "not audio but text", &playlist);
            // A signature gets the file as far as ffmpeg, which must still not follow it.
            assert_fails(format!("wvpk\n{playlist}").as_bytes(), "ffmpeg could not", &playlist);
        }
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
