//! Lossy codecs add a delay and padding, which must not reach the caller.

use crate::support::*;

/// Audio that is misaligned by one frame has a larger error than this.
const MAX_ERROR: f32 = 0.02;

#[test]
fn a_three_second_clip_comes_back_three_seconds_long_and_in_step() {
    for (rate, options) in [
        (44_100, "-f mp3"),
        (16_000, "-q:a 2 -f mp3"),
        (44_100, "-c:a libvorbis -f ogg"),
        (16_000, "-c:a libvorbis -f ogg"),
        (48_000, "-c:a libopus -f ogg"),
        (48_000, "-c:a libopus -frame_duration 2.5 -f ogg"),
        (48_000, "-c:a libopus -f webm"),
        (48_000, "-c:a libopus -strict -2 -f mp4"),
        (44_100, "-c:a aac -f ipod"),
        (16_000, "-c:a aac -movflags +faststart -f ipod"),
    ] {
        // The extra frames make a length that is not a whole number of milliseconds.
        for frames in [3 * rate as usize, rate as usize / 2 + 7] {
            let audio = Audio::new(frames, rate, 1);
            let decoded = decode(&audio.encode(options));
            assert_eq!(decoded.len(), frames, "{options}");
            let len = rate as usize / 2;
            let error = |shift| relative_error(&decoded[shift..len], &audio.floats()[1..len]);
            assert!(error(1) < MAX_ERROR.min(error(0)).min(error(2)), "{options}: {}", error(1));
        }
    }
}

#[test]
fn the_length_of_an_mp3_file_without_a_tag_is_counted_and_not_estimated() {
    // The bit rate varies, so the first frames are no guide to the rest.
    let file = Audio::new(96_000, 48_000, 1).encode("-q:a 4 -write_xing 0 -f mp3");
    assert_eq!(open(&file).frames().unwrap(), ffmpeg_decode(&file).len() as u64);
}

#[test]
fn an_edit_list_that_cuts_the_audio_is_obeyed() {
    let audio = Audio::new(16_000, 16_000, 1);
    let file = audio.encode("-c:a alac -f ipod");
    // Half a second in milliseconds, from frame 1000.
    let edit = [500u32, 1000].map(u32::to_be_bytes).concat();
    let edited = patched(&file, offset_of(&file, b"elst") + 12, &edit);
    assert_reads_as(&edited, &audio.floats()[1000..9000], 0.0, "edited");
}

#[test]
fn apples_gapless_tag_is_obeyed() {
    fn mp4_box(name: &[u8], body: &[u8]) -> Vec<u8> {
        [&(8 + body.len() as u32).to_be_bytes(), name, body].concat()
    }
    let audio = Audio::new(16_000, 16_000, 1);
    let file = audio.encode("-c:a alac -use_editlist 0 -f ipod");
    let tag = [
        mp4_box(b"mean", b"\0\0\0\0com.apple.iTunes"),
        mp4_box(b"name", b"\0\0\0\0iTunSMPB"),
        mp4_box(
            b"data",
            b"\0\0\0\x01\0\0\0\0 00000000 00000840 00000F30 0000000000002710 00000000",
        ),
    ];
    let list = mp4_box(b"ilst", &mp4_box(b"----", &tag.concat()));
    let tags = mp4_box(b"udta", &mp4_box(b"meta", &[&[0; 4], &list[..]].concat()));
    // ffmpeg puts `moov` at the end of the file, and its own tags at the end of `moov`.
    let (movie, old_tags) = (offset_of(&file, b"moov") - 4, offset_of(&file, b"udta") - 4);
    let new_movie = mp4_box(b"moov", &[&file[movie + 8..old_tags], &tags].concat());
    let tagged = [&file[..movie], &new_movie].concat();
    assert_reads_as(&tagged, &audio.floats()[2112..12_112], 0.0, "tagged");
}

#[test]
fn a_fragmented_mp4_file_is_read_to_its_last_fragment() {
    let audio = Audio::new(40_000, 16_000, 1);
    for flags in ["empty_moov", "frag_keyframe"] {
        let file =
            audio.encode(&format!("-c:a alac -movflags {flags} -frag_duration 500000 -f ipod"));
        assert_reads_as(&file, &audio.floats(), 0.0, flags);
    }
}

#[test]
fn a_stream_that_starts_late_is_counted_from_its_first_sample() {
    let audio = Audio::new(144_000, 48_000, 1);
    let late = audio.encode("-c:a flac -output_ts_offset 5 -f ogg");
    assert_reads_as(&late, &audio.floats(), 0.0, "Ogg");

    // Copying a stream's tail keeps the numbers of its frames.
    let tail = ffmpeg(&audio.encode("-frame_size 4800 -f flac"), "-ss 1 -c copy -f flac OUT");
    assert_reads_as(&tail, &audio.floats()[48_000..], 0.0, "FLAC");
}

#[test]
fn a_stream_copied_from_a_later_start_drops_the_packets_before_it() {
    let audio = Audio::new(96_000, 48_000, 1);
    for options in ["-c:a libopus -f ogg", "-c:a aac -aac_pns 0 -f ipod"] {
        let (file, format) = (audio.encode(options), options.rsplit(' ').next().unwrap());
        let copy = run(&format!("ffmpeg -v error -ss 0.5 -i IN -c copy -f {format} OUT"), &file);
        let (tail, full) = (decode(&copy), decode(&file));
        assert!(tail.len().abs_diff(72_000) <= 312, "{options}: {}", tail.len());
        assert!(relative_error(&tail, &full[full.len() - tail.len()..]) < 1e-3, "{options}");
    }
}

#[test]
fn the_delay_and_padding_in_a_caf_packet_table_are_trimmed() {
    // ffmpeg cannot put AAC in CAF, so its packets are moved there from ADTS.
    let adts = Audio::new(12_000, 16_000, 2).encode("-c:a aac -f adts");
    let (mut packets, mut rest) = (Vec::new(), &adts[..]);
    while let [_, _, _, a, b, c, ..] = *rest {
        let len = u32::from_be_bytes([0, a, b, c]) as usize >> 5 & 0x1fff;
        packets.push(&rest[7..len]);
        rest = &rest[len..];
    }
    let sizes = packets
        .iter()
        .flat_map(|packet| [0x80 | (packet.len() >> 7) as u8, packet.len() as u8 & 0x7f]);
    let counts = [0, packets.len() as u32, 0, 12_000, 1024, 288].map(u32::to_be_bytes).concat();
    let layout = [0u32, 0, 1024, 2, 0].map(u32::to_be_bytes).concat();
    let caf_chunk =
        |name: &[u8], body: Vec<u8>| [name, &(body.len() as u64).to_be_bytes(), &body].concat();
    let file = [
        b"caff\0\x01\0\0".to_vec(),
        caf_chunk(b"desc", [&16_000f64.to_be_bytes()[..], b"aac ", &layout].concat()),
        caf_chunk(b"pakt", counts.into_iter().chain(sizes).collect()),
        caf_chunk(b"data", [vec![0; 4], packets.concat()].concat()),
    ];
    assert_reads_as(&file.concat(), &decode(&adts)[2048..][..24_000], 0.0, "CAF");
}
