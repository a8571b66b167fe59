//! Kaldi data folders, and the pipes in them.

use serde_json::json;

use super::{clip, select, sounds, stereo, try_reading, with_clips};
use crate::support::{Scratch, noise};

#[test]
fn segments_end_where_they_say_and_take_their_fields() {
    let scratch = Scratch::new();
    scratch.write("audio/my talk.wav", stereo(800));
    scratch.write("data/wav.scp", "r1 audio/my talk.wav\n");
    scratch.write("data/segments", "001 r1 0.01 0.03 0\n002\tr1  0.05 -1 1\n");
    scratch.write("data/text", "001 null  and void\n002\n");
    scratch.write("data/utt2spk", "001 007\n002 8\n");
    scratch.write("data/spk2gender", "007 f\n");
    scratch.write("data/reco2dur", "r1 0.1\n");
    scratch.write("data/utt2age", "002 31\n");
    assert_eq!(
        select(&scratch, "data", "id, recording_id, start, duration, text, speaker, gender, age"),
        json!([
            ["001", "r1", 0.01, 0.02, "null  and void", "007", "f", null],
            ["002", "r1", 0.05, 0.05, "", "8", null, 31]
        ])
    );
    assert_eq!(
        sounds(&scratch, "data/wav.scp", "audio"),
        [&noise(1, 800)[80..240], &noise(2, 800)[400..]]
    );
}

#[test]
fn without_segments_a_recording_is_an_utterance_whose_duration_cuts_nothing() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("all.ark", [b"u2 ", &clip(7, 80)[..], b"u3 ", &clip(8, 40)].concat());
    scratch.write("data/wav.scp", "u1 a.wav\nu2 all.ark:3\n");
    scratch.write("data/utt2dur", "u1 0.05 \n");
    assert_eq!(select(&scratch, "data", "id, duration"), json!([["u1", 0.05], ["u2", 0.01]]));
    assert_eq!(sounds(&scratch, "data", "audio"), [noise(0, 800), noise(7, 80)]);
}

#[test]
fn common_pipes_are_understood_without_their_programs() {
    let scratch = Scratch::new();
    scratch.write("two ears.wav", stereo(800));
    let (left, right) = (noise(1, 800), noise(2, 800));
    let mixed = left.iter().zip(&right).map(|(left, right)| (left + right) / 2.0).collect();
    let pipes = [
        ("/opt/kaldi/sph2pipe -f wav -p -c 1 'two ears.wav' |", &left),
        ("flac -c -d -s \"two ears.wav\" | sox -t wav - -t wav - remix 2 |", &right),
        ("sox two\\ ears.wav -r 8k -b 16 -c1 -e signed-integer -t wav - |", &mixed),
        (
            "ffmpeg -v 8 -i 'two ears.wav' -f wav -acodec pcm_s16le -af 'pan=mono|c0=c1' pipe:1 2>/dev/null|",
            &right,
        ),
        ("cat 'two ears.wav' | ffmpeg -i - -f wav -ar 8000 -ab 16 -ac 1 - |", &mixed),
    ];
    scratch.write(
        "data/wav.scp",
        pipes.iter().enumerate().map(|(n, (pipe, _))| format!("u{n} {pipe}\n")).collect::<String>(),
    );
    assert_eq!(sounds(&scratch, "data", "audio"), pipes.map(|(_, samples)| samples.clone()));

    scratch.write("data/wav.scp", "u sox 'two ears.wav' -t wav - rate -v 16000 |\n");
    let decoded = "sample_rate(decode_audio(audio)), frames(decode_audio(audio)), channels(decode_audio(audio))";
    assert_eq!(select(&scratch, "data", decoded), json!([[16_000, 1600, 2]]));
}

#[test]
fn any_other_pipe_is_refused_with_its_line_and_never_run() {
    let scratch = with_clips(&["a.wav"]);
    for (pipe, reason) in [
        ("touch ran |", "only cat, flac"),
        ("cat a.wav; touch ran |", "needs a shell"),
        ("cat \"$(touch ran)\" |", "needs a shell"),
        ("sox a.wav -t wav - speed 0.9 |", "speed"),
        ("sox -r 16000 a.wav -t wav - |", "\"-r\""),
        ("sox a.wav a.wav -t wav - |", "one file"),
        ("sox a.wav -r 4000 -t wav - | sox - -r 8000 -t wav - |", "twice"),
        ("flac -cds --skip=100 a.wav |", "--skip"),
        ("ffmpeg -ss 1 -i a.wav -f wav - |", "-ss"),
    ] {
        try_reading(&scratch, "wav.scp", format!("u1 a.wav\nu2 {pipe}\n"))
            .fails_with(&["wav.scp, line 2", reason]);
    }
    assert!(!scratch.path("ran").exists());
}

#[test]
fn files_that_disagree_are_named_with_their_line() {
    let scratch = with_clips(&["a.wav"]);
    try_reading(&scratch, "wav.scp", "r a.wav\nr a.wav\n")
        .fails_with(&["line 2", "already on line 1"]);
    for (segments, phrase) in
        [("u other 0 1", "not in wav.scp"), ("u r 0 1,5", "not a time"), ("u r 0", "expected")]
    {
        scratch.write("segments", segments);
        try_reading(&scratch, "wav.scp", "r a.wav\n").fails_with(&["segments, line 1", phrase]);
    }
}
