//! The flags `--model`, and `--functions`, whose files only the Python package's command can load.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use wavefeed_trainer::Model;
use wavefeed_udfs::Functions;

use super::warn;

/// Loads the functions in the files given with `--functions`. An error is a message for the user.
pub type Loader<'a> = &'a dyn Fn(&[PathBuf]) -> Result<Functions, String>;

#[derive(Debug, clap::Args)]
pub(super) struct FunctionFiles {
    /// A Python file with your own functions; may be repeated. Needs the Python package's command
    #[arg(long = "functions", value_name = "FILE.py")]
    files: Vec<PathBuf>,
    /// Make the folder of a `wavefeed train` run the function NAME(wave); may be repeated
    #[arg(long = "model", value_name = "NAME=RUN", value_parser = named_run)]
    models: Vec<(String, PathBuf)>,
}

fn named_run(text: &str) -> Result<(String, PathBuf), &'static str> {
    let named = text.split_once('=').filter(|(name, run)| !name.is_empty() && !run.is_empty());
    named.map(|(name, run)| (name.into(), run.into())).ok_or("write NAME=RUN, such as vad=run/")
}

impl FunctionFiles {
    pub(super) fn load(&self, loader: Option<Loader<'_>>) -> Result<Functions> {
        self.models.iter().try_fold(self.load_files(loader)?, |functions, (name, run)| {
            let model = Model::open(name, run)?;
            model.warning().into_iter().for_each(warn);
            Ok(functions.with(model)?)
        })
    }

    fn load_files(&self, loader: Option<Loader<'_>>) -> Result<Functions> {
        match loader {
            _ if self.files.is_empty() => Ok(Functions::default()),
            Some(load) => load(&self.files).map_err(|message| anyhow!(message)),
            None => bail!(
                "--functions needs the Python package's command, and this is the plain binary; \
                 install the package, and run `python -m wavefeed` with the same arguments"
            ),
        }
    }
}
