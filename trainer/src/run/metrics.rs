//! A run's metrics, written both as JSON lines and as TensorBoard events.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::tensorboard;
use crate::Result;
use crate::error::at;

pub(super) struct Metrics {
    lines: Log,
    events: Log,
}

impl Metrics {
    /// Opens both files and truncates them to `lengths`, so that a resume logs no step twice.
    pub(super) fn open(folder: &Path, lengths: [u64; 2]) -> Result<Self> {
        let lines = Log::open(folder.join("metrics.jsonl"), lengths[0])?;
        let mut events = Log::open(folder.join("events.out.tfevents.wavefeed"), lengths[1])?;
        if events.length()? == 0 {
            events.append(&tensorboard::header())?;
        }
        Ok(Self { lines, events })
    }

    pub(super) fn write(&mut self, step: u64, epoch: u64, values: &[(String, f64)]) -> Result<()> {
        let mut line =
            Map::from_iter([("step".into(), step.into()), ("epoch".into(), epoch.into())]);
        line.extend(values.iter().map(|(name, value)| (name.clone(), (*value).into())));
        self.lines.append(format!("{}\n", Value::Object(line)).as_bytes())?;
        self.events.append(&tensorboard::scalars(step, values))
    }

    pub(super) fn lengths(&self) -> Result<[u64; 2]> {
        Ok([self.lines.length()?, self.events.length()?])
    }
}

struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    fn open(path: PathBuf, max_length: u64) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(&path).map_err(at(&path))?;
        let log = Self { path, file };
        log.file.set_len(log.length()?.min(max_length)).map_err(at(&log.path))?;
        Ok(log)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(at(&self.path))
    }

    fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(at(&self.path))?.len())
    }
}
