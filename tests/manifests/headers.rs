//! Which line of a table is its header, and what the fields of a list without one are.

use serde_json::json;

use super::*;

#[test]
fn a_header_may_stand_behind_a_comment_sign() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    for header in ["# path,text", "#path,text", "# Made in March, by hand\n# path, text\n# the end"]
    {
        scratch.write("m.csv", format!("{header}\na.wav,audio\nb.wav,two\n"));
        let rows = select(&scratch, "m.csv", "path, text");
        assert_eq!(rows, json!([["a.wav", "audio"], ["b.wav", "two"]]), "{header}");
    }
    scratch.write("t.csv", "# num_ytids=2, num_segs=2\n# YTID, start_seconds\nx, 30.0\ny, 0.5\n");
    let rows =
        scratch.sql_with("a.wav", "SELECT ytid, start_seconds FROM t", &["--table", "t=t.csv"]);
    assert_eq!(values(rows), json!([["x", 30.0], ["y", 0.5]]));
    scratch.write("m.csv", "# one comment, with a comma\n#,path\n1,a.wav\n");
    assert_eq!(select(&scratch, "m.csv", "\"#\", path"), json!([[1, "a.wav"]]));
}

#[test]
fn a_row_of_data_is_never_the_header() {
    let scratch = with_clips(&["a.wav", "b.wav"]);
    try_reading(&scratch, "m.csv", "a.wav,file\nb.wav,path\n").fails_with(&["line 1", "no header"]);
    let join = || scratch.run(&["sql", "a.wav", "SELECT * FROM t", "--table", "t=t.csv"]);
    for table in ["ann,31\nbob,32\n", "u1,one\nu2,two\n", "a.wav,dog\nb.wav,cat\n"] {
        scratch.write("t.csv", table);
        join().fails_with(&["line 1", "no header"]);
    }
    scratch.write("t.csv", "country,2019,2020\nperu,5,3\n");
    assert!(join().ok().contains("peru"));
}

/// Six lines of the given form, in which `N`, `S` and `T` are the id, the speaker and the text.
fn list(form: &str, speakers: [&str; 2], texts: [&str; 6]) -> String {
    let line = |n: usize| {
        let field = |field| match field {
            "S" => speakers[n % 2].to_owned(),
            "T" => texts[n].to_owned(),
            other => other.replace("{N}", &n.to_string()),
        };
        form.split('|').map(field).collect::<Vec<_>>().join("|") + "\n"
    };
    (0..6).map(line).collect()
}

#[test]
fn a_pipe_separated_list_gives_speaker_language_and_text_or_asks_for_a_header() {
    let names: Vec<_> = (0..6).map(|n| format!("wavs/{n}.wav")).collect();
    let scratch = with_clips(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let english = ["Good day.", "It rains again.", "Shut it", "We leave at noon.", "No.", "Yes."];
    let chinese =
        ["今天早上的天气非常好", "下雨了", "请把门关上", "我们出发", "没有人来", "就是这些"];
    let words = ["yes", "no", "up", "down", "left", "right"];
    let (codes, people) = (["p225", "p226"], ["Ann Lee", "bob roy"]);
    for (form, speakers, texts, language) in [
        ("{N}|S|T", people, english, None),
        ("{N}|S|T", ["小明", "小红"], chinese, None),
        ("{N}|S|T", codes, words, None),
        ("wavs/{N}.wav|T|S", ["0", "1"], english, None),
        ("wavs/{N}.wav|S|EN|T", people, english, Some("EN")),
        ("wavs/{N}.wav|S|ZH|T", codes, chinese, Some("ZH")),
        ("{N}|S|yo|T", codes, english, Some("yo")),
        ("{N}|S|T", ["Jan van der Berg", "Anna"], english, None),
        ("{N}|T|T|S|eng", people, english, Some("eng")),
    ] {
        scratch.write("m.txt", list(form, speakers, texts));
        let rows = scratch.sql("m.txt", "SELECT * EXCEPT (audio) FROM manifest");
        let found = json!([rows[1]["speaker"], rows[1]["text"], rows[1]["language"]]);
        assert_eq!(found, json!([speakers[1], texts[1], language]), "{form}");
    }
    scratch.write("m.txt", list("{N}|T|S", ["train", "test"], english));
    let rows = scratch.sql("m.txt", "SELECT * EXCEPT (audio) FROM manifest");
    assert_eq!(json!([rows[1]["split"], rows[1]["speaker"]]), json!(["test", null]));
    for (form, fields, texts) in [
        ("{N}|0.0{N}|1.5|T", codes, english),
        ("wavs/0.wav|{N}|{N}.5|T", codes, english),
        ("{N}|S|T", ["0:01", "0:02"], english),
        ("{N}|T|S", ["train", "other"], english),
        ("{N}|S|T", ["Jan de Vries", "Anna"], words),
        ("{N}|S|T", people, words),
    ] {
        try_reading(&scratch, "m.txt", list(form, fields, texts)).fails_with(&["header"]);
    }
    for (form, texts) in [("{N}|S|T", words), ("{N}|S|happy|T", english)] {
        try_reading(&scratch, "m.txt", list(form, ["ann", "bob"], texts)).fails_with(&["header"]);
    }
    let flags = ["--column", "speaker=column_2", "--column", "text=column_4"];
    let rows = scratch.sql_with("m.txt", "SELECT id, speaker, text FROM manifest LIMIT 1", &flags);
    assert_eq!(values(rows), json!([["0", "ann", "Good day."]]));
    for header in ["basename|speaker|text", "# id|speaker|text"] {
        scratch.write("m.txt", format!("{header}\n1|ann|yes\n"));
        let rows = select(&scratch, "m.txt", "path, speaker, text");
        assert_eq!(rows, json!([["wavs/1.wav", "ann", "yes"]]), "{header}");
    }
}
