//! Subtitles, TextGrids and label tracks.

use serde_json::json;

use super::{select, sounds, try_reading, with_clips};
use crate::support::noise;

const SRT: &str = "1\n00:00:00,010 --> 00:00:00,030 X1:4\n{\\an8}<i>He said</i>\n\"é\" & <unk>\n\n2\n00:00:00,050 --> 00:00:00,100\n42\n";
const VTT: &str = "WEBVTT\n\nNOTE a comment\n\nfirst\n00:00.010 --> 00:00.030 align:start\n<v Ann>He said\n\"é\" &amp; &lt;unk&gt;</v>\n\nNOTE another\n\n2\n00:00.050 --> 00:00.100\n42\n";
const LABELS: &str = "0.010000\t0.030000\tHe said \"é\" & <unk>\n\\\t100.0\t900.0\n0.04\t0.04\tclick\n0,05\t0,1\t42\n";
const SHORT_GRID: &str = "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\n0\n0.1\n<exists>\n1\n\"IntervalTier\"\n\"words\"\n0\n0.1\n3\n0.01\n0.03\n\"He said\n\"\"é\"\" & <unk>\"\n0.03\n0.05\n\"\"\n0.05\n0.1 ! 3 comments\n\"42\"\n";

/// A start, an end and a text.
type Interval = (f64, f64, &'static str);

/// A TextGrid in the long form, of named tiers.
fn long_grid(tiers: &[(&str, &[Interval])]) -> String {
    let mut grid = format!(
        "File type = \"ooTextFile\"\nObject class = \"TextGrid\"\n\nxmin = 0 \nxmax = 0.1 \ntiers? <exists> \nsize = {} \nitem []: \n",
        tiers.len()
    );
    for (number, (name, intervals)) in (1..).zip(tiers) {
        grid += &format!(
            "  item [{number}]:\n    class = \"IntervalTier\" \n    name = \"{name}\" \n    xmin = 0 \n    xmax = 0.1 \n    intervals: size = {} \n",
            intervals.len()
        );
        for (number, (start, end, text)) in (1..).zip(*intervals) {
            grid += &format!(
                "    intervals [{number}]:\n      xmin = {start} \n      xmax = {end} \n      text = \"{text}\" \n"
            );
        }
    }
    grid
}

#[test]
fn every_format_gives_the_same_segments_however_it_was_saved() {
    let intervals =
        [(0.01, 0.03, "He said \"\"é\"\" & <unk>"), (0.03, 0.05, " "), (0.05, 0.1, "42")];
    let long = long_grid(&[("words", &intervals)]);
    let files = [
        ("srt", SRT),
        ("en.vtt", VTT),
        ("txt", LABELS),
        ("txt", "0.01\t0.03\t\"He said \"\"é\"\" & <unk>\"\n\"0.05\"\t\"0.1\"\t\"42\"\n"),
        ("TextGrid", SHORT_GRID),
        ("TextGrid", &long),
    ];
    let expected = json!([
        ["a.wav@0.01", 0.01, 0.02, "He said \"é\" & <unk>"],
        ["a.wav@0.05", 0.05, 0.05, "42"]
    ]);
    for (suffix, text) in files {
        let (scratch, name) = (with_clips(&["c/a.wav"]), format!("c/a.{suffix}"));
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.into(), utf16, text.trim_end().replace('\n', "\r").into_bytes()] {
            scratch.write(&name, bytes);
            for source in [&name, "c"] {
                assert_eq!(
                    select(&scratch, source, "id, start, duration, text"),
                    expected,
                    "{name}"
                );
            }
        }
        assert_eq!(
            sounds(&scratch, "c", "audio"),
            [&noise(0, 800)[80..240], &noise(0, 800)[400..]]
        );
    }
}

#[test]
fn a_cue_has_its_speaker_and_no_line_of_the_cue_before() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("a.en.vtt", VTT);
    assert_eq!(
        select(&scratch, "a.en.vtt", "speaker, language"),
        json!([["Ann", "en"], [null, "en"]])
    );
    scratch.write(
        "a.vtt",
        "WEBVTT\n\n00:00.000 --> 00:00.040\n \none<00:00.020><c> two</c>\n\n00:00.040 --> 00:00.050\none two\n \n\n\
         00:00.050 --> 00:00.090\none two\nthree<00:00.070><c> four</c>\n",
    );
    assert_eq!(
        select(&scratch, "a.vtt", "start, text"),
        json!([[0.0, "one two"], [0.05, "three four"]])
    );
}

#[test]
fn every_tier_gives_rows_unless_the_grid_aligns_a_transcript() {
    let scratch = with_clips(&["c/a.wav"]);
    let tiers: [(_, &[_]); 2] = [("words", &[(0.0, 0.1, "a")]), ("phones", &[(0.0, 0.1, "AH")])];
    scratch.write("c/a.TextGrid", long_grid(&tiers));
    assert_eq!(
        select(&scratch, "c", "id, tier, text"),
        json!([["a.wav@0#words", "words", "a"], ["a.wav@0#phones", "phones", "AH"]])
    );
    scratch.write("c/a.lab", "A");
    assert_eq!(select(&scratch, "c", "id, text"), json!([["a.wav", "A"]]));
}

#[test]
fn a_malformed_or_ambiguous_file_names_its_fault() {
    let scratch = with_clips(&["a.wav"]);
    try_reading(&scratch, "b.srt", SRT).fails_with(&["b.wav", "--root"]);
    for (right, wrong) in [("00:00:00,050", "OO:00:00,050"), ("00:00:00,100", "soon")] {
        try_reading(&scratch, "a.srt", SRT.replace(right, wrong)).fails_with(&["line 7", wrong]);
    }
    for size in ["2", "4"] {
        try_reading(&scratch, "a.TextGrid", SHORT_GRID.replace("\n3\n", &format!("\n{size}\n")))
            .fails_with(&["a.TextGrid, line", "size"]);
    }
    let scratch = with_clips(&["c/a.wav"]);
    scratch.write("c/a.txt", LABELS.replace("0.010000", "soon"));
    scratch.run(&["sql", "c", "SELECT id FROM manifest"]).fails_with(&["a.txt, line 1", "soon"]);
    scratch.write("c/a.de.srt", SRT);
    scratch.write("c/a.en.srt", SRT);
    scratch.run(&["sql", "c", "SELECT id FROM manifest"]).fails_with(&["languages (de, en)"]);
}
