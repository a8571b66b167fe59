//! Time columns, and the roles that `--column` gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use serde_json::json;

use super::parquet::{embedded, parquet};
use super::*;

/// The samples of a source's rows, read with these values of `--column`.
#[track_caller]
fn cut(scratch: &Scratch, source: &str, columns: &[&str]) -> Vec<Vec<f32>> {
    let options: Vec<_> = columns.iter().flat_map(|column| ["--column", column]).collect();
    let query = "SELECT to_list(decode_audio(audio)) AS x FROM manifest";
    let rows = scratch.sql_with(source, query, &options);
    rows.iter().map(|row| serde_json::from_value(row["x"].clone()).unwrap()).collect()
}

#[test]
fn the_usual_names_units_and_clock_times_give_the_same_segment() {
    let (scratch, samples) = (Scratch::new(), noise(1, 63 * 8000));
    scratch.write("a.wav", wav(RATE, 1, &samples));
    let expected = [&samples[500_000..500_800]];
    for (header, row) in [
        ("start_time,end_time", "62.5,62.6"),
        ("begin,dur", "62.5,0.1"),
        ("Start Time (s),End Time (s)", "62.5,62.6"),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:01:02.500,00:01:02.600"),
        ("start_ms,end_ms", "62500,62600"),
        ("Start [ms],Length [ms]", "62500,100"),
        ("start_ms,duration", "62500,0.1"),
        ("onset_ms,offset_ms", "62500,62600"),
        ("start_sample,end_sample", "500000,500800"),
        ("segment_start,segment_end,length", "62.5,62.6,63"),
        ("start,start_ms,stop", "62.5,62500,62.6"),
        ("start,end", "0:01:02.5,1:02.6"),
        ("start,end", "\"00:01:02,500\",\"00:01:02,600\""),
        ("from_ms,to_ms", "62500,62600"),
        ("stime,etime", "62.5,62.6"),
        ("start,etime", "62.5,62.6"),
        ("xmin,xmax", "62.5,62.6"),
        ("tmin,tmax", "0 days 00:01:02.500000,0 days 00:01:02.600000"),
    ] {
        scratch.write("m.csv", format!("id,path,{header}\nu,a.wav,{row}\n"));
        assert_eq!(cut(&scratch, "m.csv", &[]), expected, "{header}");
        assert_eq!(select(&scratch, "m.csv", "start, duration"), json!([[62.5, 0.1]]), "{header}");
    }
    let row = json!({ "audio_filepath": "a.wav", "startMs": 62500, "duration": 0.1 });
    scratch.write_jsonl("m.json", [row]);
    assert_eq!(cut(&scratch, "m.json", &[]), expected);
    let row = json!({ "audio_filepath": "a.wav", "offset": 62.5, "start_time": 62.5, "end": 62.6 });
    scratch.write_jsonl("m.json", [row]);
    assert_eq!(cut(&scratch, "m.json", &[]), expected);
    scratch.write("m.csv", "path,start_ms,end_ms\na.wav,62500,1:02.6\na.wav,1:02.5,62600\n");
    assert_eq!(cut(&scratch, "m.csv", &[]), [expected[0]; 2]);

    let row = json!({ "audio": "a.wav", "timestamp": [62.5, 62.6] });
    try_reading(&scratch, "m.jsonl", row.to_string())
        .fails_with(&["start=timestamp", "end=timestamp"]);
    assert_eq!(cut(&scratch, "m.jsonl", &["start=timestamp:s", "end=timestamp:s"]), expected);
}

#[test]
fn an_empty_duration_is_the_rest_of_the_file() {
    let (scratch, samples) = (with_clips(&["a.wav"]), noise(0, 800));
    scratch.write("m.csv", "path,start,duration\na.wav,0.01,\na.wav,0.02,0.03\n");
    assert_eq!(cut(&scratch, "m.csv", &[]), [&samples[80..], &samples[160..400]]);
}

#[test]
fn one_file_that_is_already_cut_leaves_the_others_to_be_cut() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    scratch.write("m.csv", "path,start,end\na.wav,0,0.05\nb.wav,7,7.1\n");
    let (clips, rejects) = build(&scratch, &["m.csv"]);
    assert_eq!((clips, rejects.len()), (json!([["a.wav@0", 400]]), 1));
}

#[test]
fn a_time_that_is_not_understood_is_refused_with_the_flag_that_names_it() {
    let scratch = with_clips(&["a.wav"]);
    for (table, phrases) in [
        ("path,start_frame,end_frame\na.wav,1,5\n", ["`start_frame`", "start=start_frame:UNIT"]),
        ("path,start,end_frame\na.wav,0.01,5\n", ["`end_frame`", "end=end_frame:UNIT"]),
        ("path,timestamp\na.wav,0.01\na.wav,0.05\n", ["`timestamp`", "none=timestamp"]),
        ("path,t1,t2\na.wav,0.01,0.05\n", ["start=t1:UNIT", "end=t2:UNIT"]),
        ("path,in,out\na.wav,0:00.01,0:00.05\n", ["start=in:UNIT", "end=out:UNIT"]),
        (
            "id,path,line_start,line_end\nu,a.wav,1,2\nv,a.wav,3,4\n",
            ["`line_start`", "end=line_end"],
        ),
        ("path,source_start,source_end\na.wav,0.01,0.05\n", ["`source_start`", "end=source_end"]),
        ("path,start,seconds\na.wav,0.01,0.05\n", ["`seconds`", "duration=seconds"]),
        ("path,t_start,t_off\na.wav,0.01,0.05\n", ["`t_off`", "end=t_off"]),
        ("path,start,end\na.wav,0,0.05\na.wav,0.05,\n", ["line 3", "`end` is empty"]),
        ("path,start,end\na.wav,0.05,\n", ["line 2", "`end` is empty"]),
        ("path,start_time\na.wav,1m30s\n", ["line 2", "1m30s"]),
        ("path,start\na.wav,00:00:01:15\n", ["line 2", "clock time"]),
        ("path,start,duration\na.wav,0,0.05\na.wav,,0.05\n", ["line 3", "`start` is empty"]),
        ("path,start_time,end_time\na.wav,,0.05\n", ["line 2", "`start_time` is empty"]),
        ("path,start_time,dur\na.wav,,0.05\n", ["line 2", "`start_time` is empty"]),
        ("path,end_time\na.wav,0.05\n", ["line 2", "--column start=NAME"]),
        ("path,begin,duration\na.wav,#REF!,0.05\na.wav,0,0.05\n", ["line 2", "#REF!"]),
        ("path,start_ms\na.wav,1.500\n", ["thousands", "start=start_ms:ms"]),
        ("path,start_ms,end\na.wav,10,50\n", ["`end` has no unit", "end=end:ms"]),
        ("path,start,begin\na.wav,0.01,0.05\n", ["different times", "start=start"]),
    ] {
        try_reading(&scratch, "m.csv", table).fails_with(&phrases);
    }
}

#[test]
fn columns_that_only_resemble_times_leave_the_file_whole() {
    let scratch = with_clips(&["a.wav"]);
    for table in [
        "path,start_time,start_year,dc_offset,timestamp\na.wav,2024-03-01 10:00:00,1999,0.01,17\n",
        "path,length,duration_ms,weekend\na.wav,7,215000,1\n",
        "path,start,duration\na.wav,,0.1\n",
        "path,from,to,in,out,year,timestamp\na.wav,en,de,yes,no,1999,2024-03-01\n",
        "path,in,out,line_start,line_end\na.wav,09:00,17:00,0,1\n",
        "path,source_start,source_end\na.wav,12.5,12.6\n",
        "path,xmin,ymin,xmax,ymax,etime\na.wav,1,2,3,4,5\n",
        "path,speech_start,duration\na.wav,0.02,0.1\n",
    ] {
        scratch.write("m.csv", table);
        assert_eq!(cut(&scratch, "m.csv", &[]), [noise(0, 800)], "{table}");
    }
}

#[test]
fn times_that_say_where_a_clip_came_from_cut_nothing() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    let whole = [noise(0, 800), noise(1, 800)];
    let seconds = |values: [f64; 2]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
    let audio = embedded(vec![Some(clip(0, 800)), Some(clip(1, 800))], vec![None; 2]);
    let columns =
        vec![("audio", audio), ("start", seconds([0.0, 0.02])), ("end", seconds([0.05, 0.07]))];
    scratch.write("m.parquet", parquet(columns, ""));
    let row = |path, start| json!({ "audio_filepath": path, "offset": 0, "duration": 0.1, "start": start, "end": 99 });
    scratch.write_jsonl("m.json", [row("a.wav", 0.02), row("b.wav", 12.0)]);
    scratch.write("m.csv", "path,begin_time,end_time\na.wav,0.02,0.12\nb.wav,12,12.1\n");
    for source in ["m.parquet", "m.json", "m.csv"] {
        assert_eq!(cut(&scratch, source, &[]), whole, "{source}");
    }
    let rows = select(&scratch, "m.parquet", "start, original_start, duration");
    assert_eq!(rows, json!([[null, 0.0, 0.1], [null, 0.02, 0.1]]));
    let segments = [&whole[0][..400], &whole[1][160..560]];
    assert_eq!(cut(&scratch, "m.parquet", &["start=start"]), segments);
}

#[test]
fn the_flag_gives_roles_and_units_and_takes_roles_away() {
    let (scratch, samples) = (with_clips(&["a.wav"]), noise(0, 800));
    scratch.write("m.csv", "Clip,From Tick,To Tick,Said,text\na.wav,1,5,hello,other\n");
    let columns = ["path=Clip", "start=From Tick:cs", "end=to_tick:cs", "text=said"];
    assert_eq!(cut(&scratch, "m.csv", &columns), [&samples[80..400]]);
    let options = columns.map(|column| ["--column", column]).concat();
    let rows = scratch.sql_with("m.csv", "SELECT id, text, original_text FROM manifest", &options);
    assert_eq!(values(rows), json!([["a.wav@0.01", "hello", "other"]]));

    scratch.write("m.csv", "path,start,end\na.wav,80,400\n");
    assert_eq!(
        cut(&scratch, "m.csv", &["start=start:samples", "end=end:samples"]),
        [&samples[80..400]]
    );
    assert_eq!(cut(&scratch, "m.csv", &["none=start"]), [&samples[..]]);
    let run = scratch.run(&["stats", "m.csv", "--column", "text=sentence"]);
    run.fails_with(&["text=sentence", "no source has", "\"path\""]);

    scratch.write("bare.csv", "a.wav,0.01,0.05\na.wav,0.05,0.06\n");
    let columns = ["path=column_1", "start=column_2", "end=column_3"];
    assert_eq!(cut(&scratch, "bare.csv", &columns), [&samples[80..400], &samples[400..480]]);
}

#[test]
fn a_dataset_remembers_its_columns_and_its_first_build_says_how_it_read_them() {
    let scratch = with_clips(&["a.wav"]);
    scratch.write("m.csv", "file,t0,t1,said\na.wav,10,50,one\n");
    let flags = ["start=t0:ms", "end=t1:ms", "text=said"].map(|it| ["--column", it]).concat();
    let first =
        scratch.run(&[&["build", "m.csv", "d.lance", "--recipe", "waveform"], &flags[..]].concat());
    let line = "m.csv: read as csv; path from `file`, start from `t0` in ms, end from `t1` in ms, text from `said`, no split";
    assert!(first.stderr.contains(line), "{first:?}");
    assert_eq!(scratch.build(&["d.lance"])["committed"], false);

    scratch.write("m.csv", "file,t0,t1,said\na.wav,10,50,one\na.wav,50,60,two\n");
    assert!(!scratch.run(&["build", "d.lance"]).stderr.contains("read as"));
    let rows = values(scratch.sql("d.lance", "SELECT text, frames(wave) FROM clips"));
    assert_eq!(rows, json!([["one", 640], ["two", 160]]));
}

#[test]
fn stats_names_the_splits_and_the_files_that_a_folder_passes_over() {
    let scratch = with_clips(&["c/train/a.wav", "c/test/b.wav"]);
    for name in ["c/train/x.xyz", "c/test/y.XYZ", "c/notes.pdf"] {
        scratch.write(name, "");
    }
    assert_eq!(
        scratch.run(&["stats", "c"]).stderr,
        "c: read as folder; no start, no text, split from file and folder names (test, train)\n\
         c: passed over as not audio: 2 .xyz files, notes.pdf\n"
    );
}
