//! `wavefeed functions`, and the page of the manual that is made from it.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::support::{Scratch, noise, wav};

const INTRODUCTION: &str = "\
# SQL functions

<!-- Made from the text beside each function by `UPDATE_DOCS=1 cargo test --test integration reference`. -->

Use these functions to decode, transform and measure audio in a recipe, a feed or `wavefeed sql`:

```sql
SELECT id, log_mel(resample(mono(decode_audio(audio)), 16000)) AS mel FROM manifest
```

DataFusion's own functions work beside them. Arguments go by position, or in any order as `name => value`.
`wavefeed functions NAME` prints the same text, and each example runs as `SELECT example FROM manifest`.
[Features](features.md) has the presets and the resampler in detail.
";

fn functions(scratch: &Scratch) -> Vec<Value> {
    serde_json::from_value(scratch.run(&["functions", "--json"]).json()["functions"].take())
        .unwrap()
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap()
}

fn page(functions: &[Value]) -> Result<String, std::fmt::Error> {
    let groups = || functions.chunk_by(|a, b| a["group"] == b["group"]);
    let mut page = format!("{INTRODUCTION}\n| Group | Functions |\n|---|---|\n");
    for group in groups() {
        let link = |function| format!("[`{0}`](#{0})", text(function, "name"));
        let links: Vec<_> = group.iter().map(link).collect();
        writeln!(page, "| {} | {} |", text(&group[0], "group"), links.join(", "))?;
    }
    for group in groups() {
        writeln!(page, "\n## {} functions", text(&group[0], "group"))?;
        for function in group {
            let [name, signature, description, example] =
                ["name", "signature", "description", "example"].map(|key| text(function, key));
            writeln!(page, "\n### {name}\n\n`{signature}`\n\n{description}\n")?;
            writeln!(page, "| Argument | Takes | Default | Meaning |\n|---|---|---|---|")?;
            for argument in function["arguments"].as_array().unwrap() {
                let [name, takes, meaning] =
                    ["name", "takes", "description"].map(|key| text(argument, key));
                let default = match argument["default"].as_str() {
                    Some(default) => format!("`{default}`"),
                    None if argument["required"] == true => "required".into(),
                    None => String::new(),
                };
                writeln!(page, "| `{name}` | {takes} | {default} | {meaning} |")?;
            }
            writeln!(page, "\n```sql\n{example}\n```")?;
        }
    }
    Ok(page)
}

#[test]
fn the_manual_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/functions.md");
    let page = page(&functions(&Scratch::new())).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == page,
        "docs/functions.md is out of date; run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn every_example_calls_its_function_and_gives_a_value() {
    let scratch = Scratch::new();
    scratch.write("audio/mono.wav", wav(16_000, 1, &noise(1, 9_000)));
    scratch.write("audio/stereo.wav", wav(22_050, 2, &noise(2, 24_000)));
    for function in functions(&scratch) {
        let (name, example) = (text(&function, "name"), text(&function, "example"));
        assert!(example.contains(&format!("{name}(")), "{example} does not call {name}");
        let rows = scratch.sql("audio", &format!("SELECT {example} AS value FROM manifest"));
        assert!(rows.len() == 2 && rows.iter().all(|row| !row["value"].is_null()), "{example}");
    }
}

#[test]
fn the_list_summarises_and_a_name_explains() {
    let scratch = Scratch::new();
    let list = scratch.run(&["functions"]).ok();
    assert!(list.contains("Converts a waveform to another sample rate.\n") && !list.contains("__"));

    let one = scratch.run(&["functions", "PREEMPHASIS"]).ok();
    assert!(one.starts_with("preemphasis(x, coefficient)\n"), "{one}");
    assert!(one.contains("coefficient: a number from 0 to 1 [default: 0.97]"), "{one}");

    scratch.run(&["functions", "logmel"]).fails_with(&["no function `logmel`", "log_mel"]);
}
