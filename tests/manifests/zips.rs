//! Zip archives and workbooks.

use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{build, clip, select, sounds, try_reading, with_clips};
use crate::support::{Scratch, noise};

/// An archive whose members are deflated and stored in turn.
fn zip(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let methods = [CompressionMethod::DEFLATE, CompressionMethod::STORE].into_iter().cycle();
    for ((name, bytes), method) in members.iter().zip(methods) {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A workbook of named sheets. A cell is a number, `=` and a number of days shown as a time, or text.
fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    merged_workbook(sheets, &[])
}

/// A workbook whose sheets have merged ranges, such as `A2:A3`.
fn merged_workbook(sheets: &[(&str, &[&[&str]])], ranges: &[&str]) -> Vec<u8> {
    let merged = ranges
        .iter()
        .map(|range| format!("<mergeCell ref=\"{range}\"/>"))
        .collect::<Vec<_>>()
        .concat();
    let cell = |text: &&str| match text.strip_prefix('=') {
        Some(days) => format!("<c s=\"1\"><v>{days}</v></c>"),
        None if text.contains('.') && text.parse::<f64>().is_ok() => {
            format!("<c><v>{text}</v></c>")
        }
        None => format!("<c t=\"inlineStr\"><is><t>{text}</t></is></c>"),
    };
    let (mut parts, mut names, mut links) = (Vec::new(), String::new(), String::new());
    for (name, rows) in sheets {
        let row =
            |row: &&[&str]| format!("<row>{}</row>", row.iter().map(cell).collect::<String>());
        let rows: String = rows.iter().map(row).collect();
        let sheet = format!(
            "<worksheet><sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells></worksheet>"
        );
        parts.push((format!("xl/worksheets/{name}.xml"), sheet));
        names += &format!("<sheet name=\"{name}\" r:id=\"{name}\"/>");
        links += &format!("<Relationship Id=\"{name}\" Target=\"worksheets/{name}.xml\"/>");
    }
    let styles =
        "<styleSheet><cellXfs><xf numFmtId=\"0\"/><xf numFmtId=\"47\"/></cellXfs></styleSheet>";
    parts.extend([
        ("xl/workbook.xml".into(), format!("<workbook><sheets>{names}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    zip(&parts.iter().map(|(name, xml)| (name.as_str(), xml.clone().into())).collect::<Vec<_>>())
}

#[test]
fn a_zip_is_read_as_the_folder_that_it_unpacks_to() {
    let scratch = Scratch::new();
    let members = [
        ("train/dog/a.wav", clip(1, 800)),
        ("test/cat/é.wav", clip(2, 400)),
        ("train/dog/a.srt", "1\n00:00:00,010 --> 00:00:00,030\nwoof\n".into()),
        ("test/cat/é.txt", "miaow".into()),
        ("__MACOSX/train/dog/._a.wav", "junk".into()),
    ];
    scratch.write("c.zip", zip(&members));
    assert_eq!(
        select(&scratch, "c.zip", "id, label, folder, split, text, duration"),
        json!([
            ["test/cat/é.wav", "cat", "cat", "test", "miaow", 0.05],
            ["train/dog/a.wav@0.01", "dog", "dog", "train", "woof", 0.02]
        ])
    );
    assert_eq!(sounds(&scratch, "c.zip", "audio"), [&noise(2, 400)[..], &noise(1, 800)[80..240]]);
}

#[test]
fn metadata_in_a_zip_describes_its_members_and_a_damaged_member_is_a_reject() {
    let scratch = Scratch::new();
    let metadata = "file_name,text,start_sample,end_sample\na.wav,one,100,700\nb.wav,two,0,80\n";
    let members =
        [("d/a.wav", clip(1, 800)), ("d/b.wav", clip(2, 80)), ("d/metadata.csv", metadata.into())];
    let mut bytes = zip(&members);
    scratch.write("c.zip", &bytes);
    assert_eq!(
        select(&scratch, "c.zip", "text, frames(decode_audio(audio))"),
        json!([["one", 600], ["two", 80]])
    );
    bytes[900] ^= 1;
    scratch.write("c.zip", &bytes);
    let (clips, rejects) = build(&scratch, &["c.zip"]);
    assert_eq!(clips, json!([["d/b.wav@0", 80]]));
    assert!(rejects[0].1.contains("damaged"), "{rejects:?}");
    try_reading(&scratch, "c.zip", &bytes[..1000]).fails_with(&["cut short"]);
}

#[test]
fn a_workbooks_sheets_have_the_column_roles_of_a_csv_file() {
    let scratch = with_clips(&["c/a.wav", "c/b.wav"]);
    let (header, end): (&[&str], _) =
        (&["File Name", "Start", "End", "Text", "Speaker"], format!("={}", 0.03 / 86_400.0));
    let train: &[&[&str]] =
        &[&["My corpus"], &[], header, &["a.wav", "0.01", &end, "a, \"b\"", "007"]];
    let test: &[&[&str]] = &[header, &["b.wav", "0.05", "0.1", "c", "8.0"]];
    scratch
        .write("c/m.xlsx", workbook(&[("Notes", &[&["hello"]]), ("train", train), ("test", test)]));
    assert_eq!(
        select(&scratch, "c/m.xlsx", "text, speaker, split"),
        json!([["a, \"b\"", "007", "train"], ["c", "8", "test"]])
    );
    assert_eq!(
        sounds(&scratch, "c/m.xlsx", "audio"),
        [&noise(0, 800)[80..240], &noise(1, 800)[400..]]
    );

    let whole = workbook(&[("s", &[header, &[], &["a.wav", "soon", "0.1", "", ""]])]);
    try_reading(&scratch, "c/m.xlsx", &whole).fails_with(&["sheet s, line 3", "soon"]);
    try_reading(&scratch, "c/m.xlsx", &whole[..200]).fails_with(&["workbook cannot be read"]);
}

#[test]
fn merged_cells_and_a_lone_sheets_name_keep_clips_held_out() {
    let scratch = with_clips(&["c/a.wav", "c/b.wav"]);
    let rows: &[&[&str]] = &[
        &["File", "Start", "End", "Split"],
        &["a.wav", "0.01", "0.02", "test"],
        &["", "0.03", "0.04", ""],
        &["b.wav", "0.01", "0.02", "train"],
    ];
    scratch.write("c/m.xlsx", merged_workbook(&[("s", rows)], &["A2:A3", "D2:D3", "D4:D1048576"]));
    assert_eq!(
        select(&scratch, "c/m.xlsx", "path, split"),
        json!([["a.wav", "test"], ["a.wav", "test"], ["b.wav", "train"]])
    );
    scratch.write(
        "c/m.xlsx",
        workbook(&[("notes", &[&["hello"]]), ("Test", &[&["File"], &["a.wav"]])]),
    );
    assert_eq!(select(&scratch, "c/m.xlsx", "split"), json!([["test"]]));
}
