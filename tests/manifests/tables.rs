//! CSV and TSV as people save them, and tables to join.

use serde_json::json;

use super::{clip, gzip, select, sounds, stereo, try_reading, values, with_clips};
use crate::support::{Scratch, noise};

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let scratch = with_clips(&["w/a.wav", "w/b.wav"]);
    let clean = "id,path,duration,speaker,text,snr\n1e5,w/a.wav,0.1,007,null,1.5\n2,w/b.wav,0.1,12,\"Oui, \"\"é\"\"\",\n";
    let tabs = "id\tpath\tduration\tspeaker\ttext\tsnr\r\n1e5\tw/a.wav\t0.1\t007\tnull\t1.5\r\n2\tw/b.wav\t0.1\t12\t\"Oui, \"\"é\"\"\"\t\r\n";
    let utf16 = format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let semicolons = "sep=;\nID;Path;Duration (s);Speaker;TEXT;SNR;\n1e5;w\\a.wav;0,1;007;null;1,5;\n;;;;;;\n2;w\\b.wav;0,1;12;\"Oui, \"\"é\"\"\";n/a;\n";
    let saved: [(&str, Vec<u8>); 8] = [
        ("clean", clean.into()),
        ("gzip", gzip(clean)),
        ("bom and crlf", format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into()),
        ("cr", clean.replace('\n', "\r").into()),
        ("title", format!("Clips, March,,,,\n,,,,,\n{clean}").into()),
        ("spaces", clean.replace(",0", " , 0").replace(",\"O", ", \"O").into()),
        ("unicode text", utf16),
        ("semicolons", semicolons.into()),
    ];
    for (way, bytes) in saved {
        scratch.write("m.csv", bytes);
        assert_eq!(
            select(&scratch, "m.csv", "id, path, duration, speaker, text, snr, frames(audio)"),
            json!([
                ["1e5", "w/a.wav", 0.1, "007", "null", 1.5, 800],
                ["2", "w/b.wav", 0.1, "12", "Oui, \"é\"", null, 800]
            ]),
            "{way}"
        );
    }
}

#[test]
fn a_column_is_a_number_only_if_nothing_is_lost() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("m.csv", "path,n,zip,code,long,ok,big,country\na.wav,3,01234,1e5,12345678901234567890123,TRUE,\"1,234\",NA\n");
    assert_eq!(
        select(&scratch, "m.csv", "n, zip, code, long, ok, big, country"),
        json!([[3, "01234", "1e5", "12345678901234567890123", true, "1,234", "NA"]])
    );
}

#[test]
fn an_unpaired_quote_between_tabs_swallows_no_rows() {
    let scratch = with_clips(&["a.wav", "b.wav", "c.wav"]);
    for header in ["client_id\tpath\tsentence", "speaker\tpath\tsentence"] {
        scratch.write(
            "m.tsv",
            format!("{header}\nx\ta.wav\t\"Open\ny\tb.wav\t\"Whole\"\nz\tc.wav\tclosed\"\n"),
        );
        assert_eq!(
            select(&scratch, "m.tsv", "sentence"),
            json!([["\"Open"], ["\"Whole\""], ["closed\""]])
        );
        scratch.write(
            "m.tsv",
            format!("{header}\nx\ta.wav\t\"Open\ny\tb.wav\tbetween\nz\tc.wav\tclosed\"\n"),
        );
        assert_eq!(
            select(&scratch, "m.tsv", "sentence"),
            json!([["\"Open"], ["between"], ["closed\""]])
        );
    }
}

#[test]
fn a_table_that_could_be_misread_is_refused_with_its_line() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    for (text, phrases) in [
        ("path,text\na.wav,\"open\nb.wav,next\n", ["line 2", "quote"]),
        ("path,text\na.wav,\"open\nb.wav,closed\"\n", ["line 2", "quote"]),
        ("path,text\na.wav,one\nb.wav,two, three\n", ["line 3", "3 fields"]),
        ("path,speaker,text\na.wav,one\n", ["line 2", "2 fields"]),
        ("path,start,duration\na.wav,0,\"1,234\"\n", ["line 2", "1,234"]),
        ("path,text,Text\na.wav,x,y\n", ["line 1", "two columns"]),
        ("a.wav,one\nb.wav,two\n", ["m.csv", "no header"]),
        ("name,text\na,one\n", ["m.csv", "`path`"]),
    ] {
        try_reading(&scratch, "m.csv", text).fails_with(&phrases);
    }
}

#[test]
fn a_duration_cuts_only_with_a_start_and_an_end_gives_one() {
    let (scratch, samples) = (with_clips(&["a.wav"]), noise(0, 800));
    for (table, expected) in [
        ("path,duration\na.wav,0.05\n", &samples[..]),
        ("path,start,duration\na.wav,0.01,0.05\n", &samples[80..480]),
        ("path,start,end\na.wav,0.01,0.05\n", &samples[80..400]),
        ("filename,onset,offset\na.wav,0.01,0.05\n", &samples[80..400]),
    ] {
        scratch.write("m.csv", table);
        assert_eq!(sounds(&scratch, "m.csv", "audio"), [expected], "{table}");
    }
}

#[test]
fn each_path_column_of_spleeters_csv_is_a_reference_and_the_first_is_the_audio() {
    let scratch = with_clips(&["s/mix.wav", "s/vocals.wav"]);
    scratch.write("m.csv", "mix_path,vocals_path,duration\ns/mix.wav,s/vocals.wav,0.09\n");
    assert_eq!(select(&scratch, "m.csv", "id, duration"), json!([["s/mix.wav", 0.09]]));
    for (column, seed) in [("audio", 0), ("mix", 0), ("vocals", 1)] {
        assert_eq!(sounds(&scratch, "m.csv", column), [noise(seed, 800)]);
    }
}

#[test]
fn columns_choose_a_channel_and_a_stream_for_each_reference() {
    let scratch = Scratch::new();
    scratch.write("a.wav", stereo(80));
    scratch
        .write("m.csv", "mix_path,bass_path,channel,bass_channel,mix_stream\na.wav,a.wav,0,1,0\n");
    assert_eq!(sounds(&scratch, "m.csv", "audio"), [noise(1, 80)]);
    assert_eq!(sounds(&scratch, "m.csv", "bass"), [noise(2, 80)]);
    assert_eq!(
        select(&scratch, "m.csv", "audio['stream'] AS a, bass['stream'] AS b"),
        json!([[0, null]])
    );
}

#[test]
fn a_table_to_join_needs_no_audio_and_no_unique_id() {
    let scratch = with_clips(&["c/a.wav"]);
    scratch.write("people.csv", "Who spoke\n\nID;Age\na;31\na;32\n");
    let rows = scratch.sql_with("c", "SELECT * FROM people", &["--table", "people=people.csv"]);
    assert_eq!(rows, [json!({ "id": "a", "age": 31 }), json!({ "id": "a", "age": 32 })]);
}

#[test]
fn speaker_turns_are_a_table_to_join_or_segments_of_the_recordings_beside_them() {
    let (scratch, samples) = (Scratch::new(), noise(1, 800));
    scratch.write("c/talk.wav", clip(1, 800));
    scratch.write(
        "c/turns.rttm",
        ";; two turns\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown 007 <NA> <NA>\n\
         SPEAKER talk 1 0.010 0.020 <NA> <NA> 007 <NA> <NA>\nSPEAKER  talk 1 0.050 0.010 <NA> <NA> 12 <NA>\n",
    );
    let query = "SELECT speaker, frames(segment(audio, t.start, t.duration)) FROM manifest \
                 JOIN turns t ON id = recording_id || '.wav' ORDER BY 1";
    assert_eq!(
        values(scratch.sql_with("c", query, &["--table", "turns=c/turns.rttm"])),
        json!([["007", 160], ["12", 80]])
    );
    assert_eq!(sounds(&scratch, "c/turns.rttm", "audio"), [&samples[80..240], &samples[400..480]]);
    try_reading(&scratch, "far.rttm", "SPEAKER talk 1 0 1 <NA> <NA> a\n")
        .fails_with(&["--root", "--table"]);
    try_reading(&scratch, "c/bad.rttm", "SPEAKER talk 1 0 1\n").fails_with(&["line 1", "5 fields"]);
}

#[test]
fn words_and_scored_regions_are_read_like_turns() {
    let scratch = with_clips(&["talk.wav"]);
    scratch.write("words.ctm", "talk A 0.01 0.02 null 0.9\n");
    scratch.write("scored.uem", "talk 1 0.02 0.07\n");
    assert_eq!(
        select(&scratch, "words.ctm", "word, confidence, frames(audio)"),
        json!([["null", 0.9, 160]])
    );
    assert_eq!(select(&scratch, "scored.uem", "start, duration"), json!([[0.02, 0.05]]));
}

#[test]
fn a_row_without_the_start_that_others_have_is_pointed_out() {
    let run = try_reading(&with_clips(&["a.wav"]), "m.csv", "path,start\na.wav,0.01\na.wav,n/a\n");
    assert!(run.stderr.contains("m.csv, line 3: it has no start"), "{}", run.stderr);
}
