//! Every container and codec gives the samples that went in, or those of a reference decoder.

use crate::support::*;

#[test]
fn lossless_formats_give_back_every_sample() {
    let audio = Audio::new(9002, 22_050, 2);
    let cases = [
        ("wav", "pcm_s16le pcm_s24le pcm_s32le pcm_s64le pcm_f32le pcm_f64le"),
        ("wav -rf64 always", "pcm_s16le"),
        ("w64", "pcm_s16le pcm_f32le"),
        ("aiff", "pcm_s16be pcm_s16le pcm_s24be pcm_s32be pcm_f32be pcm_f64be"),
        ("caf", "pcm_s16be pcm_s24le pcm_f32le pcm_f64be alac"),
        ("au", "pcm_s16be pcm_s24be pcm_f32be"),
        ("flac", "flac"),
        ("flac -sample_fmt s32", "flac"),
        ("ogg", "flac"),
        ("ipod", "alac"),
        ("mp4 -strict -2", "flac"),
        ("mov", "pcm_s16le"),
        ("matroska", "flac pcm_s16le"),
    ];
    for (container, codecs) in cases {
        for codec in codecs.split(' ') {
            let options = format!("-c:a {codec} -f {container}");
            let file = audio.encode(&options);
            assert_reads_as(&file, &audio.floats(), 0.0, &options);
            assert_eq!((open(&file).rate(), open(&file).channels()), (22_050, 2), "{options}");
        }
    }
}

#[test]
fn many_channels_keep_their_order() {
    let audio = Audio::new(5000, 16_000, 6);
    for options in ["-f wav", "-f flac", "-c:a alac -f ipod"] {
        assert_reads_as(&audio.encode(options), &audio.floats(), 0.0, options);
    }
}

#[test]
fn flac_is_exact_with_every_predictor_and_stereo_mode() {
    let audio = Audio::new(32_000, 16_000, 2);
    let orders = |kind: &'static str, orders: Vec<usize>| {
        let options = move |n| {
            format!("-lpc_type {kind} -min_prediction_order {n} -max_prediction_order {n}")
        };
        orders.into_iter().map(options)
    };
    let modes = ["indep", "left_side", "right_side", "mid_side"].into_iter().cycle();
    let predictors = orders("fixed", (0..=4).collect())
        .chain(orders("levinson", (1..=13).chain([32]).collect()))
        .chain(["-lpc_type none", "-frame_size 17", "-frame_size 30000"].map(String::from));
    for (predictor, mode) in predictors.zip(modes) {
        let options = format!("{predictor} -ch_mode {mode} -f flac");
        assert_reads_as(&audio.encode(&options), &audio.floats(), 0.0, &options);
    }
}

#[test]
fn flac_is_exact_for_loud_noise_at_every_depth() {
    for bits in [8, 16, 24] {
        for shape in ["whitenoise pinknoise", "brownnoise sine 50"] {
            let command = format!("sox -R -r 16000 -c 2 -n -b {bits} -t flac OUT synth 1 {shape}");
            let file = run(&command, &[]);
            assert_reads_as(&file, &ffmpeg_decode(&file), 0.0, &command);
        }
    }
}

#[test]
fn rifx_and_sphere_are_read_in_either_byte_order() {
    let audio = Audio::new(3000, 16_000, 2);
    for options in ["-B -t wav", "-B -b 24 -t wav", "-B -t sph", "-L -t sph", "-L -t au"] {
        let file = run(&format!("sox -t wav IN {options} OUT"), &audio.wav());
        assert_reads_as(&file, &audio.floats(), 0.0, options);
    }
}

#[test]
fn every_eight_bit_code_agrees_with_ffmpeg() {
    let codes: Vec<u8> = (0..=255).collect();
    for (tag, name) in [(1, "unsigned"), (6, "A-law"), (7, "mu-law")] {
        let file = wav(&format(tag, 1, 8000, 8), &codes);
        assert_reads_as(&file, &ffmpeg_decode(&file), 0.0, name);
    }
    for coding in ["-s4 ulaw", "-s4 alaw"] {
        let fields =
            "sample_rate -i 8000\nchannel_count -i 2\nsample_n_bytes -i 1\nsample_count -i 128";
        let file = sphere(&format!("{fields}\nsample_coding {coding}"), &codes);
        assert_reads_as(&file, &ffmpeg_decode(&file), 0.0, coding);
    }
    let audio = Audio::new(1001, 8000, 1);
    for options in ["pcm_s8 -f aiff", "pcm_u8 -f aiff", "pcm_alaw -f caf", "pcm_mulaw -f au"] {
        let file = audio.encode(&format!("-c:a {options}"));
        assert_reads_as(&file, &ffmpeg_decode(&file)[..1001], 0.0, options);
    }
}

#[test]
fn adpcm_agrees_with_sox() {
    for channels in [1, 2] {
        let audio = Audio::new(20_000, 16_000, channels);
        for codec in ["ms-adpcm", "ima-adpcm"] {
            let file = run(&format!("sox -t wav IN -e {codec} -t wav OUT"), &audio.wav());
            let expected = floats_from(&run("sox -t wav IN -t f32 -L OUT", &file));
            assert_reads_as(&file, &expected[..audio.samples.len()], 0.0, codec);
        }
    }
}

#[test]
fn apples_adpcm_is_within_the_precision_of_its_block_headers() {
    let audio = Audio::new(6400, 16_000, 2);
    for container in ["aiff", "caf"] {
        let file = audio.encode(&format!("-c:a adpcm_ima_qt -f {container}"));
        // A block stores the top nine bits of the previous sample. ffmpeg keeps the other seven.
        assert_reads_as(&file, &ffmpeg_decode(&file), 127.0 / 32768.0, container);
    }
}

#[test]
fn lossy_formats_agree_with_ffmpeg() {
    let audio = Audio::new(72_000, 48_000, 2);
    for options in [
        "-f mp3",
        "-ar 16000 -ac 1 -q:a 5 -f mp3",
        "-ar 8000 -write_xing 0 -f mp3",
        "-f mp2",
        "-c:a libmp3lame -f wav",
        "-c:a libmp3lame -ac 1 -f mp4",
        "-c:a libvorbis -f ogg",
        "-c:a aac -aac_pns 0 -f adts",
        "-c:a aac -aac_pns 0 -f ipod",
    ] {
        let file = audio.encode(options);
        let (expected, len) = (ffmpeg_decode(&file), decode(&file).len());
        // ffmpeg keeps the padding of the last packet in some containers.
        assert!(
            (len..len + 2048).contains(&expected.len()),
            "{options}: {len}, {}",
            expected.len()
        );
        assert_reads_as(&file, &expected[..len], 1e-3, options);
    }
}

#[test]
fn opus_agrees_with_the_reference_decoder() {
    let audio = Audio::new(72_000, 48_000, 2);
    for options in ["-f ogg", "-b:a 16k -application voip -frame_duration 60 -f ogg", "-f webm"] {
        let file = audio.encode(&format!("-c:a libopus {options}"));
        let expected = floats_from(&run("ffmpeg -v error -c:a libopus -i IN -f f32le -", &file));
        assert_reads_as(&file, &expected, 1e-3, options);
    }
}

#[test]
fn opus_comes_back_at_the_rate_that_it_was_made_from() {
    for (original, decoded) in [(8000, 8000), (16_000, 16_000), (48_000, 48_000)] {
        let audio = Audio::new(original as usize * 3 / 4, original, 1);
        let file = audio.encode("-c:a libopus -f ogg");
        assert_eq!((open(&file).rate(), decode(&file).len()), (decoded, audio.samples.len()));
        assert!(relative_error(&decode(&file), &audio.floats()) < 0.02, "{original}");
    }
}

#[test]
fn the_gain_in_an_opus_header_is_applied() {
    let file = Audio::new(9600, 48_000, 1).encode("-c:a libopus -f webm");
    let quieter = patched(&file, offset_of(&file, b"OpusHead") + 16, &(-20i16 * 256).to_le_bytes());
    let expected: Vec<f32> = decode(&file).iter().map(|sample| sample / 10.0).collect();
    assert_reads_as(&quieter, &expected, 1e-6, "20 dB down");
}

#[test]
fn a_stream_is_chosen_by_its_index_among_the_audio_streams() {
    let audio = Audio::new(9000, 16_000, 2);
    let channel = |index| audio.floats().into_iter().skip(index).step_by(2).collect::<Vec<_>>();
    let stems = "-filter_complex [0]pan=mono|c0=c0[a];[0]pan=mono|c0=c1[b] -map [a] -map [b]";
    let picture = "-filter_complex color=s=16x16:d=0.5[picture] -map [picture] -c:v mpeg4";
    for options in [
        format!("{picture} {stems} -c:a alac -f mp4"),
        format!("{stems} -c:a flac -f matroska"),
        format!("{stems} -c:a flac -f ogg"),
    ] {
        let file = audio.encode(&options);
        assert!(try_decode(&file, None).unwrap() == channel(0), "{options}");
        assert!(try_decode(&file, Some(1)).unwrap() == channel(1), "{options}");
        let error = try_decode(&file, Some(2)).unwrap_err().to_string();
        assert!(error.contains("no audio stream 2: the file has 2"), "{error}");
    }
    assert!(try_decode(&audio.wav(), Some(0)).is_ok());
    assert!(try_decode(&audio.wav(), Some(1)).is_err());
}

#[test]
fn files_written_to_a_pipe_are_read_to_their_end() {
    let audio = Audio::new(9001, 16_000, 1);
    for format in
        ["wav", "wav -rf64 always", "w64", "aiff", "caf", "au", "flac", "matroska -c:a flac"]
    {
        let file = ffmpeg(&audio.wav(), &format!("-f {format} -"));
        assert_reads_as(&file, &audio.floats(), 0.0, format);
    }
    for format in ["wav", "aiff", "au", "sph", "flac"] {
        let file = run(&format!("sox --ignore-length -t wav IN -t {format} -"), &audio.wav());
        assert_reads_as(&file, &audio.floats(), 0.0, format);
    }
}

#[test]
fn a_flac_file_with_a_wrong_length_is_read_to_its_last_frame() {
    let audio = Audio::new(20_000, 16_000, 1);
    let file = audio.encode("-f flac");
    for stated in [0, 5000, 0x7fff_ffff, 0x3fff_f800, u32::MAX] {
        let case = format!("{stated} stated");
        assert_reads_as(&with_flac_length(&file, stated), &audio.floats(), 0.0, &case);
    }
}

#[test]
fn tags_before_and_after_the_audio_change_nothing() {
    let audio = Audio::new(20_000, 16_000, 1);
    // Like a picture, noise holds many bytes that look like the start of a frame.
    let picture = Audio::new(40_000, 16_000, 1).bytes();
    let id3v2 = [&b"ID3\x03\0\0\0\0\x40\0"[..], &picture[..0x2000]].concat();
    let id3v1 = format!("{:128}", "TAGtitle").into_bytes();
    let ape = [&b"APETAGEX"[..], &picture].concat();
    for format in ["wav", "flac", "mp3"] {
        let file = audio.encode(&format!("-f {format}"));
        for (name, parts) in
            [("ID3v2", [&id3v2[..], &file]), ("ID3v1", [&file, &id3v1]), ("APE", [&file, &ape])]
        {
            assert_reads_as(&parts.concat(), &decode(&file), 0.0, &format!("{name} on {format}"));
        }
    }
}

#[test]
fn mp3_files_joined_end_to_end_are_read_to_the_end() {
    let file = Audio::new(16_000, 16_000, 1).encode("-write_id3v1 1 -metadata title=a -f mp3");
    let joined = decode(&file.repeat(3));
    assert!((48_000..56_000).contains(&joined.len()), "{}", joined.len());
    assert!(joined[..16_000] == decode(&file));
}
