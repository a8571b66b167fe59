//! Runs the cases in the text files beside this one.
//!
//! A case is a query, a line of `----`, and its CSV rows without the header, or `error:` and a part
//! of the message. Cases are parted by blank lines. In `manifest`, `ramp` is eight samples, 0/16 to
//! 7/16, at 8 Hz; `stereo` has those on the left and their negatives on the right; and `tone` is a
//! second of 1 kHz at 16 kHz and half of full scale.

mod depth;
mod order;
mod pick_conditions;
mod picks;
mod silence;
mod spilling;
mod tensors;

use serde_json::json;

use crate::support::{Scratch, tone, wav};

fn source() -> Scratch {
    let (scratch, ramp) = (Scratch::new(), (0..8u8).map(|n| f32::from(n) / 16.0));
    scratch.write("ramp.wav", wav(8, 1, &Vec::from_iter(ramp.clone())));
    scratch
        .write("stereo.wav", wav(8, 2, &Vec::from_iter(ramp.flat_map(|sample| [sample, -sample]))));
    scratch.write("tone.wav", wav(16_000, 1, &tone(1000.0, 16_000, 16_000)));
    scratch.write_jsonl(
        "m.jsonl",
        ["ramp", "stereo", "tone"]
            .map(|id| json!({ "id": id, "audio_filepath": format!("{id}.wav") })),
    );
    scratch
}

fn check(cases: &str) {
    let scratch = source();
    for case in cases.split("\n\n") {
        let (query, expected) = case.split_once("\n----\n").expect(case);
        let run = scratch.run(&["sql", "m.jsonl", "--format", "csv", "--", query]);
        match expected.trim().strip_prefix("error: ") {
            Some(phrase) => run.fails_with(&[phrase]),
            None => {
                assert_eq!(run.ok().split_once('\n').unwrap().1.trim(), expected.trim(), "{query}")
            }
        }
    }
}

#[test]
fn chance() {
    check(include_str!("chance.txt"));
}

#[test]
fn cut() {
    check(include_str!("cut.txt"));
}

#[test]
fn join() {
    check(include_str!("join.txt"));
}

#[test]
fn labels() {
    check(include_str!("labels.txt"));
}

#[test]
fn measure() {
    check(include_str!("measure.txt"));
}

#[test]
fn read() {
    check(include_str!("read.txt"));
}

#[test]
fn shape() {
    check(include_str!("shape.txt"));
}

#[test]
fn text_stays_text_in_a_terminal_and_a_spreadsheet() {
    let (scratch, query) =
        (source(), "SELECT '=1+1' AS formula, 'a' || chr(27) || '[2J' AS escape, -5 AS number");
    let output = |format| scratch.run(&["sql", "m.jsonl", query, "--format", format]).ok();
    assert!(output("table").contains(r"a\u{1b}[2J") && !output("table").contains('\x1b'));
    assert_eq!(output("csv"), "formula,escape,number\n'=1+1,a\x1b[2J,-5\n");
    assert_eq!(
        scratch.sql("m.jsonl", query),
        [json!({ "formula": "=1+1", "escape": "a\x1b[2J", "number": -5 })]
    );
}
