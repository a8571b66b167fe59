//! Values that must outlast any upgrade of Arrow, DataFusion, `rand` or a decoder.
//!
//! In the files of `fixtures/golden`, a case is one line and its value is the indented line below.
//! A value is never edited: stored cells and saved states depend on it. A new case is written
//! without a value, and the first run fills that in. The sound is in `fixtures/audio`.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;
use wavefeed::arrow::array::AsArray;
use wavefeed::arrow::datatypes::Int64Type;
use wavefeed::{Batch, Column, Recipe};
use wavefeed_store::Store;
use wavefeed_udfs::{FUNCTIONS, Group, find_function};

use crate::support::{Corpus, Scratch, numbers};

/// Leaves room for the last bits, which differ between kinds of processor.
const CLOSE: f64 = 1e-4;
const EXACT: f64 = 0.0;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn audio(name: &str) -> String {
    fixture("audio").join(name).display().to_string()
}

fn is_case(line: &str) -> bool {
    !line.is_empty() && !line.starts_with(['#', ' '])
}

/// Compares each case's value with what `compute` gives, and returns the cases.
fn check(file: &str, tolerance: f64, compute: impl Fn(&str) -> String) -> Vec<String> {
    let path = fixture("golden").join(file);
    let text = fs::read_to_string(&path).unwrap();
    let (mut lines, mut filled, mut changes) = (text.lines().peekable(), String::new(), Vec::new());
    while let Some(line) = lines.next() {
        filled.extend([line, "\n"]);
        if is_case(line) {
            let found = compute(line);
            match lines.peek().and_then(|next| next.strip_prefix("    ")) {
                Some(golden) if agree(golden, &found, tolerance) => {}
                Some(golden) => changes.push(format!("{line}\n  was {golden}\n  is  {found}")),
                None => filled.extend(["    ", &found, "\n"]),
            }
        }
    }
    assert!(changes.is_empty(), "{file} no longer holds:\n{}", changes.join("\n"));
    if filled != text {
        fs::write(path, filled).unwrap();
        panic!("{file} had cases without a value; review what was filled in");
    }
    text.lines().filter(|line| is_case(line)).map(str::to_owned).collect()
}

/// Whether all words are equal, except that fractions may differ by a share of the largest.
fn agree(golden: &str, found: &str, tolerance: f64) -> bool {
    let fraction = |word: &str| word.parse::<f64>().ok().filter(|_| word.contains('.'));
    let largest = golden.split(' ').filter_map(fraction).map(f64::abs).fold(0.0, f64::max);
    let are_close = |(a, b): (&str, &str)| {
        a == b
            || fraction(a)
                .zip(fraction(b))
                .is_some_and(|(a, b)| (a - b).abs() < tolerance * largest)
    };
    golden.split(' ').count() == found.split(' ').count()
        && golden.split(' ').zip(found.split(' ')).all(are_close)
}

/// A list of numbers as its shape, its RMS and four sums with scrambled signs, to which every
/// number contributes. Any other value is given in full.
fn summary(value: &Value) -> String {
    let levels = std::iter::successors(Some(value), |list| list.get(0));
    if !value.is_array() || !levels.clone().last().is_some_and(Value::is_number) {
        return value.to_string();
    }
    let values = numbers(value);
    let root = (values.len() as f64).sqrt();
    let rms = values.iter().map(|value| value * value).sum::<f64>().sqrt() / root;
    let signed_sum = |bit: u32| {
        let is_negative =
            |index: u32| crc32fast::hash(index.to_string().as_bytes()) >> bit & 1 == 1;
        let terms = (0..).zip(&values).map(|(index, &x)| if is_negative(index) { -x } else { x });
        terms.sum::<f64>() / root
    };
    let figures = [rms].into_iter().chain((0..4).map(signed_sum));
    let shape = levels.filter_map(Value::as_array).map(Vec::len).join("x");
    format!("{shape} {}", figures.map(|figure| format!("{figure:.8e}")).join(" "))
}

/// The columns of each row of a query over a source in `fixtures/audio`.
fn query(source: &str, sql: &str) -> String {
    let table = format!("noise={}", audio("lossless"));
    let rows = Scratch::new().sql_with(&audio(source), sql, &["--table", &table]);
    rows.iter().flat_map(|row| row.as_object().unwrap().values()).map(summary).join(" ")
}

#[test]
fn draws() {
    check("draws.txt", EXACT, |draw| {
        let rows = "(VALUES ('a'), ('b'), ('/corpus/é.wav@1.5'), ('7')) AS ids (id)";
        query("voice.wav", &format!("SELECT {draw} FROM {rows}"))
    });
}

#[test]
fn each_function_gives_what_its_version_gave() {
    let cases = check("functions.txt", CLOSE, |case| {
        let (name, version, call) = case.splitn(3, ['@', ' ']).collect_tuple().unwrap();
        assert!(call.contains(&format!("{name}(")), "{call} does not call {name}");
        let current = find_function(name).unwrap().version().to_string();
        assert_eq!(version, current, "{name} has a new version; write its cases anew");
        let sounds = "SELECT id, path, audio, decode_audio(audio) AS stereo,
                             channel(decode_audio(audio), 0) AS wave FROM manifest";
        query("voice.wav", &format!("SELECT {call} AS x FROM ({sounds})"))
    });
    for function in FUNCTIONS.iter().filter(|function| function.group != Group::Internal) {
        let label = format!("{}@", function.name);
        assert!(cases.iter().any(|case| case.starts_with(&label)), "{label} has no golden value");
    }
}

#[test]
fn decoders() {
    let version = find_function("decode_audio").unwrap().version();
    assert_eq!(version, 1, "decode_audio has a new version; write the decoders' cases anew");
    for (folder, tolerance) in [("lossless", EXACT), ("lossy", CLOSE)] {
        let sql = "SELECT id, sample_rate(audio) AS rate, to_list(decode_audio(audio), 2) AS x";
        let rows = Scratch::new().sql(&audio(folder), &format!("{sql} FROM manifest"));
        let cases = check(&format!("{folder}.txt"), tolerance, |name| {
            let row = rows.iter().find(|row| row["id"] == name).unwrap();
            format!("{} {}", row["rate"], summary(&row["x"]))
        });
        assert_eq!(cases.len(), rows.len(), "a file in {folder} has no golden value");
    }
}

#[test]
fn cell_keys() {
    let stored = Scratch::new();
    let recipe = "SELECT id, quantize(decode_audio(audio), 'i16') AS wave FROM manifest";
    stored.build(&[&audio("clips.jsonl"), "clips.lance", "--sql", recipe]);
    check("keys.txt", EXACT, |case| {
        let (source, call) = case.split_once(' ').unwrap();
        let source = match source {
            "clips.lance" => stored.path(source).display().to_string(),
            _ => audio(source),
        };
        let (scratch, table) = (Scratch::new(), format!("noise={}", audio("lossless")));
        let recipe = format!("SELECT id, {call} AS x FROM manifest");
        scratch.build(&[&source, "data", "--sql", &recipe, "--table", &table, "--seed", "3"]);
        let version = Store::open(&scratch.path("data")).unwrap().at(None).unwrap();
        let cells = version.parts(&["_key_x"]).next().unwrap().unwrap();
        let keys = cells.column(0).as_fixed_size_binary().iter().flatten();
        keys.map(|key| format!("{:032x}", u128::from_be_bytes(key.try_into().unwrap()))).join(" ")
    });
}

#[test]
fn the_order_of_an_epoch() {
    let corpus = Corpus::of_lengths((0..23).map(|n| 160 + 80 * (n * 7 % 23)));
    corpus.build("SELECT id, n, speaker, decode_audio(audio) AS wave FROM manifest");
    let integers = |batch: &Batch, name| {
        let Some(Column::Plain(values)) = batch.column(name) else { panic!("no column {name}") };
        values.as_primitive::<Int64Type>().values().iter().join(",")
    };
    check("order.txt", EXACT, |options| {
        let sql = "SELECT n, uniform_int(0, 9) AS draw, wave FROM clips";
        let mut feed = corpus.feed(sql, serde_json::from_str(options).unwrap());
        let mut epoch = || {
            let batches: Vec<_> = feed.epoch().map(Result::unwrap).collect();
            let rows = batches.iter().map(|batch| integers(batch, "n")).join(" ");
            format!("{rows} (draws {})", integers(&batches[0], "draw"))
        };
        [epoch(), epoch()].join(" then ")
    });
}

/// A checkpoint holds the query of its feed, and resumes only with the same.
#[test]
fn the_queries_of_built_in_training_feeds() {
    let cases = check("feeds.txt", EXACT, |recipe| {
        let sql = Recipe::find(recipe).unwrap().feed("train").unwrap().sql;
        let code = sql.lines().filter(|line| !line.trim_start().starts_with("--"));
        let words = code.flat_map(str::split_whitespace).join(" ");
        format!("{:08x}", crc32fast::hash(words.as_bytes()))
    });
    assert_eq!(cases.len(), Recipe::built_in().count(), "a recipe has no golden value");
}
