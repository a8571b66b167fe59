//! Recipes: a query that builds a dataset, and the feeds that read it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use wavefeed_feed::FeedOptions;

use crate::calls;
use crate::error::{Result, SqlError};
use crate::stack::with_large_stack;

const BUILD_FILE: &str = "build.sql";
const TRAIN_FILE: &str = "train.toml";

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        &[$((
            $name,
            include_str!(concat!("../../recipes/", $name, "/build.sql")),
            include_str!(concat!("../../recipes/", $name, "/train.toml")),
        )),*]
    };
}

/// The name, `build.sql` and `train.toml` of each folder in `recipes/`.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &str, &str)] = built_in![
    "deep-speaker",
    "marblenet",
    "nansy",
    "segan",
    "segan-folders",
    "spleeter",
    "asr",
    "kaldi-fbank",
    "whisper",
    "hifigan",
    "waveform",
];

/// A query that builds a dataset, and the feeds that read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    name: Option<String>,
    build_sql: Option<String>,
    train_toml: Option<String>,
}

/// One of a recipe's feeds.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedSpec {
    /// Its query.
    pub sql: String,
    /// Its options.
    pub options: FeedOptions,
}

impl Recipe {
    /// Every recipe that is built in.
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.iter().map(|&(name, build, train)| Self {
            name: Some(name.into()),
            build_sql: Some(build.into()),
            train_toml: Some(train.into()),
        })
    }

    /// A built-in recipe, or else a folder with `build.sql` and `train.toml`, or one such file.
    pub fn find(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        if let Some(recipe) = Self::built_in().find(|recipe| path.as_os_str() == recipe.name()) {
            return Ok(recipe);
        }
        let fail = |problem: String| SqlError::Recipe { name: path.display().to_string(), problem };
        let (build, train) = match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.is_dir() => (path.join(BUILD_FILE), path.join(TRAIN_FILE)),
            _ if !path.exists() => {
                let names: Vec<_> = BUILT_IN.iter().map(|(name, ..)| *name).collect();
                return Err(fail(format!(
                    "there is no such file, and those built in are {}",
                    names.join(", ")
                )));
            }
            Some("toml") => (path.with_file_name(BUILD_FILE), path.to_owned()),
            _ => (path.to_owned(), path.with_file_name(TRAIN_FILE)),
        };
        let read = |file: &Path| {
            file.exists()
                .then(|| read_text(file))
                .transpose()
                .map_err(|error| fail(format!("{}: {error}", file.display())))
        };
        let name = std::path::absolute(path).unwrap_or(path.to_owned()).display().to_string();
        Ok(Self { name: Some(name), build_sql: read(&build)?, train_toml: read(&train)? })
    }

    /// A recipe that is just a query.
    pub fn from_sql(sql: impl Into<String>) -> Self {
        Self { name: None, build_sql: Some(sql.into()), train_toml: None }
    }

    /// Its name, or its absolute path; empty for one that is just a query.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// The query that builds its dataset.
    pub fn build_sql(&self) -> Result<&str> {
        self.build_sql.as_deref().ok_or_else(|| self.fail(format!("it has no {BUILD_FILE}")))
    }

    /// The recipe for a dataset that stores its waveforms as `i16`. A built-in recipe that would
    /// store them as `flac` keeps to `i16` there, since a new encoding would recompute every cell.
    pub fn keeping_i16(mut self) -> Self {
        if BUILT_IN.iter().any(|(name, ..)| *name == self.name()) {
            self.build_sql = self.build_sql.map(|sql| sql.replace("'flac'", "'i16'"));
        }
        self
    }

    /// Whether the recipe has a build query that differs from `sql` by more than comments and
    /// spacing. A query that does not parse counts as different.
    pub fn build_sql_differs_from(&self, sql: &str) -> bool {
        let printed = |sql: &str| with_large_stack(0, || Ok(calls::parse(sql)?.to_string()));
        self.build_sql.as_deref().is_some_and(|own| match (printed(own), printed(sql)) {
            (Ok(own), Ok(other)) => own != other,
            _ => true,
        })
    }

    /// The text that describes its feeds and its model, if it has any.
    pub fn train_toml(&self) -> Option<&str> {
        self.train_toml.as_deref()
    }

    /// The name and the text of each of its files.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [(BUILD_FILE, &self.build_sql), (TRAIN_FILE, &self.train_toml)]
            .into_iter()
            .filter_map(|(name, text)| Some((name, text.as_deref()?)))
    }

    /// The feed in the table `[feeds.NAME]`.
    pub fn feed(&self, name: &str) -> Result<FeedSpec> {
        #[derive(Deserialize)]
        struct Feeds {
            #[serde(default)]
            feeds: BTreeMap<String, toml::Table>,
        }
        let text = self
            .train_toml()
            .ok_or_else(|| self.fail(format!("it has no {TRAIN_FILE} to describe its feeds")))?;
        let Feeds { mut feeds } =
            toml::from_str(text).map_err(|error| self.fail(format!("{TRAIN_FILE}: {error}")))?;
        let Some(mut table) = feeds.remove(name) else {
            return Err(self.fail(format!(
                "it has no feed `{name}`, only: {}",
                Vec::from_iter(feeds.into_keys()).join(", ")
            )));
        };
        let Some(toml::Value::String(sql)) = table.remove("sql") else {
            return Err(self.fail(format!("[feeds.{name}] needs sql = \"SELECT …\"")));
        };
        let options =
            table.try_into().map_err(|error| self.fail(format!("[feeds.{name}]: {error}")))?;
        Ok(FeedSpec { sql, options })
    }

    fn fail(&self, problem: String) -> SqlError {
        SqlError::Recipe {
            name: self.name.clone().unwrap_or_else(|| "given as SQL".into()),
            problem,
        }
    }
}

pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    let mut text = String::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?)
        .read_to_string(&mut text)?;
    Ok(text)
}
