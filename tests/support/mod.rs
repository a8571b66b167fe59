//! A scratch folder in which tests make audio and run the real command.

mod corpus;
mod ffmpeg;
mod sound;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(crate) use corpus::{Corpus, Dump, MANIFEST};
use std::sync::Mutex;

use serde_json::Value;
pub(crate) use sound::{noise, tone, wav};
use tempfile::TempDir;

/// The numbers in nested JSON lists, in order.
pub(crate) fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().map_or_else(
        || vec![list.as_f64().unwrap()],
        |items| items.iter().flat_map(numbers).collect(),
    )
}

/// What a run of the command gave.
#[derive(Debug)]
pub(crate) struct Run {
    /// None if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    /// Its output, given that it succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed: {}", self.stderr);
        self.stdout
    }

    /// Its one JSON object, given that it succeeded.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts that it exited with 1 and said all of these things.
    #[track_caller]
    pub(crate) fn fails_with(&self, phrases: &[&str]) {
        assert_eq!(self.code, Some(1), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is not in: {}", self.stderr);
        }
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// What a raw payload of this size takes in a pack, with the checksums of its blocks.
pub(crate) fn with_index(bytes: usize) -> usize {
    bytes + 4 * bytes.div_ceil(4096)
}

/// A folder that is the command's working directory, and goes when the test ends.
pub(crate) struct Scratch(TempDir, Mutex<Option<usize>>);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap(), Mutex::default())
    }

    /// Makes later commands work on this many rows at a time, and cut fragments of a few rows.
    pub(crate) fn set_part_rows(&self, rows: Option<usize>) {
        *self.1.lock().unwrap() = rows;
    }

    /// The variables that commands get.
    pub(crate) fn environment(&self) -> Option<(&str, String)> {
        self.1.lock().unwrap().map(|rows| ("WAVEFEED_PART_ROWS", rows.to_string()))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes a value a line.
    pub(crate) fn write_jsonl(&self, name: &str, rows: impl IntoIterator<Item = Value>) -> PathBuf {
        self.write(name, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>())
    }

    /// The command, ready to be spawned.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavefeed"));
        command
            .args(args)
            .envs(self.environment())
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    /// The report of a build that must succeed.
    #[track_caller]
    pub(crate) fn build(&self, args: &[&str]) -> Value {
        self.run(&[&["build", "--json"], args].concat()).json()
    }

    /// The rows of a query that must succeed.
    #[track_caller]
    pub(crate) fn sql(&self, target: &str, query: &str) -> Vec<Value> {
        self.sql_with(target, query, &[])
    }

    #[track_caller]
    pub(crate) fn sql_with(&self, target: &str, query: &str, options: &[&str]) -> Vec<Value> {
        let lines =
            self.run(&[&["sql", target, query, "--format", "jsonl"], options].concat()).ok();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
