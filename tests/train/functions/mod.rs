//! Runs as SQL functions, with `--model`.

mod cells;
mod deep_speaker;
mod front_ends;
mod marblenet;
mod segan;
mod spleeter;

use super::*;
use crate::support::numbers;

/// The rows of a query in which `f` is the run in the folder `run`.
#[track_caller]
fn query(scratch: &Scratch, target: &str, sql: &str) -> Vec<Value> {
    scratch.sql_with(target, sql, &["--model", "f=run"])
}

/// Trains `run` by `edited.toml`, and returns its validation figures.
#[track_caller]
fn figures(scratch: &Scratch, options: &[&str]) -> Value {
    scratch.run(&train(&[&["-o", "run"], options].concat())).json()["metrics"].take()
}

/// Writes `edited.toml` with one query for both feeds, which `{}` restricts to their rows.
fn write_recipe(scratch: &Scratch, model: &str, rate: f64, sql: &str) {
    let feed = |name: &str| {
        let sql = sql.replace("{}", &format!("split = '{name}'"));
        format!("[feeds.{name}]\nbatch_size = 4\nsql = '''{sql}'''\n")
    };
    let training = format!("steps = 2\noptimizer = {{ name = 'adam' }}\nlearning_rate = {rate}");
    let feeds = feed("train") + &feed("valid");
    scratch.write("edited.toml", format!("[model]\n{model}\n[training]\n{training}\n{feeds}"));
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, n), x| (sum + x, n + 1.0));
    sum / count
}

/// The mean absolute difference of two lists of one shape.
#[track_caller]
fn l1(a: &Value, b: &Value) -> f64 {
    let (a, b) = (numbers(a), numbers(b));
    assert_eq!(a.len(), b.len());
    mean(a.iter().zip(b).map(|(a, b)| (a - b).abs()))
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}

fn interleave(channels: &[Vec<f32>]) -> Vec<f32> {
    (0..channels[0].len()).flat_map(|n| channels.iter().map(move |channel| channel[n])).collect()
}

/// Checks a classifier's figures against its results for `wave` in the rows of `from`.
#[track_caller]
fn assert_classifies_as_validated(
    scratch: &Scratch,
    target: &str,
    [wave, from]: [&str; 2],
    figures: &Value,
) {
    let sql = format!("SELECT CAST(label AS VARCHAR) AS label, f({wave}) AS heard FROM {from}");
    let rows = query(scratch, target, &sql);
    let is_right = |row: &Value| f64::from(row["heard"]["label"] == row["label"]);
    let loss = |row: &Value| -number(&row["heard"]["scores"][row["label"].as_str().unwrap()]).ln();
    assert_close(mean(rows.iter().map(is_right)), number(&figures["accuracy"]), 1e-6);
    assert_close(mean(rows.iter().map(loss)), number(&figures["loss"]), 1e-4);
}

const VALID_CLIPS: &str = "clips WHERE split = 'valid'";
