//! Seeded properties of the parsers, read in this process since there are many cases.

use std::collections::HashSet;
use std::panic::catch_unwind;

use arrow::array::{AsArray, RecordBatch};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use wavefeed_manifest::{Input, ManifestError, ReadOptions, Source, read};

use super::parquet::{embedded, parquet};
use super::{clip, gzip, tar, with_clips};
use crate::support::Scratch;

fn rows_of(
    scratch: &Scratch,
    name: &str,
    contents: impl AsRef<[u8]>,
) -> Result<RecordBatch, ManifestError> {
    let source = Source { path: scratch.write(name, contents), split: None };
    Ok(read(vec![Input::Path(source)], &ReadOptions::default())?.rows.to_batch().unwrap())
}

fn column(rows: &RecordBatch, name: &str) -> Vec<String> {
    rows[name].as_string::<i32>().iter().map(|text| text.unwrap().to_owned()).collect()
}

/// Transcripts full of what parsers trip over, without the outer spaces that tables trim.
fn texts(alphabet: &str) -> impl Strategy<Value = Vec<String>> + use<> {
    let text = proptest::string::string_regex(&format!("(null|007|1e5|NaN|[{alphabet}]{{0,12}})"))
        .unwrap();
    vec(text.prop_map(|text| text.trim().to_owned()), 1..6)
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_survives_json(texts in texts(r#"aé語"\\{}\[\],: \n\r\t"#), as_array: bool) {
        let rows: Vec<_> = texts.iter().map(|text| json!({ "audio_filepath": "a.wav", "text": text })).collect();
        let file = if as_array { format!("{:#}", json!(rows)) } else { rows.iter().map(|row| format!("{row}\n")).collect() };
        prop_assert_eq!(column(&rows_of(&Scratch::new(), "m.json", file)?, "text"), texts);
    }

    #[test]
    fn any_text_survives_a_csv_writer(texts in texts(r#"aé語"',;| \n\t"#), separator in "[,;\t]", quote_all: bool) {
        let field = |text: &str| match quote_all || text.contains(['"', '\n']) || text.contains(&separator) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let line = |path: &str, text: &str| format!("{}{separator}{}\r\n", field(path), field(text));
        let file = line("path", "text") + &texts.iter().map(|text| line("a.wav", text)).collect::<String>();
        prop_assert_eq!(column(&rows_of(&Scratch::new(), "m.csv", file)?, "text"), texts);
    }

    #[test]
    fn one_line_is_one_row_where_there_is_no_quoting(texts in texts(r#"a"', "#)) {
        let lines = |line: fn(usize, &str) -> String| texts.iter().enumerate().map(|(n, text)| line(n, text)).collect::<String>();
        let scratch = Scratch::new();
        let voices = "client_id\tpath\tsentence\n".to_owned() + &lines(|n, text| format!("x\t{n}.mp3\t{text}\n"));
        prop_assert_eq!(rows_of(&scratch, "cv.tsv", voices)?.num_rows(), texts.len());
        prop_assert_eq!(&column(&rows_of(&scratch, "lj.csv", lines(|n, text| format!("LJ{n}|{text}\n")))?, "text"), &texts);
        scratch.write("text", lines(|n, text| format!("u{n} {text}\n")));
        prop_assert_eq!(&column(&rows_of(&scratch, "wav.scp", lines(|n, _| format!("u{n} a.wav\n")))?, "text"), &texts);
    }

    #[test]
    fn a_quoted_file_name_comes_through_a_pipe_whole(name in r#"[a-c][a-c|;$`" &*é]{0,10}\.wav"#) {
        let rows = rows_of(&Scratch::new(), "wav.scp", format!("u flac -cds '{name}' | sox - -t wav - |\n"))?;
        prop_assert_eq!(column(&rows, "path"), [name]);
    }

    #[test]
    fn ids_are_unique_whatever_the_paths(paths in vec("[ab](#[23])?(#2)?", 1..12)) {
        let rows = rows_of(&Scratch::new(), "m.csv", format!("path\n{}", paths.join("\n")))?;
        let ids = column(&rows, "id");
        prop_assert_eq!(ids.iter().collect::<HashSet<_>>().len(), paths.len());
        prop_assert!(ids.iter().zip(&paths).all(|(id, path)| id.starts_with(path)));
    }
}

#[test]
fn a_long_manifest_keeps_its_order_late_keys_and_line_numbers() {
    let (scratch, rows) = (Scratch::new(), 20_000);
    let line = |n| {
        format!(
            "{{\"audio_filepath\": \"é{n}.wav\", \"{}\": {n}}}\r\n",
            if n < rows - 1 { "n" } else { "late" }
        )
    };
    let file: String = (0..rows).map(line).collect();
    let table = rows_of(&scratch, "m.json", &file).unwrap();
    assert_eq!(column(&table, "id"), (0..rows).map(|n| format!("é{n}.wav")).collect::<Vec<_>>());
    assert_eq!((table["n"].null_count(), table["late"].null_count()), (1, rows - 1));
    let error = rows_of(&scratch, "m.json", file + "{oops}\n").unwrap_err().to_string();
    assert!(error.contains("line 20001"), "{error}");
}

/// A small valid file for each parser, and the file to read once it is written.
fn samples() -> Vec<(&'static str, &'static str, Vec<u8>)> {
    let recording = r#"{"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}], "sampling_rate": 8000}"#;
    let supervision = r#"{"id": "s", "recording_id": "r", "start": 0.1, "duration": 1, "channel": [1], "text": "é", "custom": {"k": [[1]]}}"#;
    let nemo = "{\"audio_filepath\": \"a.wav\", \"offset\": 0.1, \"duration\": 1, \"x\": {\"k\": [1, NaN]}}\n{\"audio_filepath\": \"b\\\\c.wav\", \"x\": {\"k\": [2], \"j\": {\"i\": [{}]}}}\n";
    let alone = |name, bytes: &[u8]| (name, name, bytes.to_vec());
    vec![
        alone("m.json", nemo.as_bytes()),
        alone("m.json.gz", &gzip(nemo)),
        alone("tarred_audio_manifest.json", br#"{"audio_filepath": "a-sub1.wav", "offset": 0, "shard_id": 0}"#),
        alone("m.csv", "Title\nid;mix_path;start;end;channel;text\n1;a.wav;0,5;1;0;\"é \"\"b\"\"\nc\"\n2;~/b.wav;;;;\n".as_bytes()),
        alone("cv.tsv", b"client_id\tpath\tsentence\nx\ta.mp3\t\"a\ny\tb.mp3\tb\"\n"),
        alone("lj.csv", b"a|one two|one two\nb|3|three\n"),
        alone("vctk.txt", b"a.wav|one two|s1|0.5\nb.wav|3|s1|1.5\n"),
        alone("list.lst", b"a\nb\n"),
        alone("w2v.tsv", b"/root\na.wav\t800\n"),
        alone("s2t.tsv", b"id\taudio\tn_frames\ttgt_text\n1\ta.zip:1:2\t3\t\\\"\n2\ta.wav:1:2\t3\tb\n"),
        alone("sb.csv", b"ID,duration,wav,start,stop\n1,0.1,$data_root/a.wav,8,16\n"),
        alone("sb.json", br#"{"1": {"wav": {"file": "{root}/a.wav", "start": 8, "stop": 16}, "length": 1}}"#),
        alone("a.rttm", b"SPEAKER a 1 0.0 1.5 <NA> <NA> x <NA> <NA>\n"),
        alone("recordings.json", format!("[{recording}]").as_bytes()),
        alone("supervisions.json", supervision.as_bytes()),
        alone("cuts.json", format!(r#"{{"id": "c", "start": 0, "duration": 1, "supervisions": [{supervision}], "recording": {recording}}}"#).as_bytes()),
        alone("k/wav.scp", b"r sph2pipe -f wav -c 1 'a.wav' | sox -t wav - -r 8k -c1 - remix 1 rate -v |\ns ffmpeg -i a.wav -map 0:a:0 -ac 1 - |\nt ../a.wav:0\n"),
        ("k/segments", "k/wav.scp", b"u r 0 -1 0\nv s 0.5 1\n".to_vec()),
        alone("audio_0.tar", &tar(&[("a.wav", clip(1, 8)), ("a.b.wav", clip(1, 8)), ("a.json", br#"{"duration": 1}"#.to_vec())])),
        alone("m.parquet", &parquet(vec![("audio", embedded(vec![Some(clip(1, 8)), None], vec![None, Some("a.wav")]))], "")),
    ]
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    const PIECES: &[&str] = &[
        "\"",
        "\n",
        "\r",
        "\t",
        ",",
        ";",
        "|",
        "{",
        "}",
        "[",
        "]",
        "\\",
        "'",
        " ",
        "é",
        "-",
        "null",
        "[]",
        "{}",
        "1e999",
        "NaN",
        "99999999999999999999",
        "\u{feff}",
        "audio",
        "path",
        "start",
    ];
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..8));
        match rng.random_range(0..4) {
            0 => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.random()),
            1 => drop(bytes.drain(start..end)),
            2 => {
                drop(bytes.splice(start..start, bytes[rng.random_range(0..=start)..start].to_vec()))
            }
            _ => drop(bytes.splice(start..end, PIECES.choose(rng).unwrap().bytes())),
        }
    }
}

/// `PROPTEST_CASES` makes this a longer run of fuzzing.
#[test]
fn a_damaged_source_gives_rows_with_unique_ids_or_an_error_that_names_it() {
    let (scratch, mut rng, samples) = (with_clips(&["a.wav"]), StdRng::seed_from_u64(5), samples());
    let read_source = |name| {
        read(
            vec![Input::Path(Source { path: scratch.path(name), split: None })],
            &ReadOptions::default(),
        )
    };
    for (name, source, bytes) in &samples {
        scratch.write(name, bytes);
        assert!(read_source(source).unwrap().rows.rows() > 0);
        for _ in 0..Config::default().cases {
            let mut damaged = bytes.clone();
            mutate(&mut damaged, &mut rng);
            scratch.write(name, &damaged);
            let shown = damaged.escape_ascii();
            match catch_unwind(|| read_source(source))
                .unwrap_or_else(|_| panic!("{name} panics on {shown}"))
            {
                Ok(manifest) => {
                    let ids = column(&manifest.rows.to_batch().unwrap(), "id");
                    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len(), "{shown}");
                }
                Err(error) => assert!(
                    error.to_string().contains(scratch.path("").to_str().unwrap()),
                    "{error} on {shown}"
                ),
            }
        }
        scratch.write(name, bytes);
    }
}
