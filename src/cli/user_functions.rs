//! The flag `--functions`, whose files only the Python package's command can load.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use wavefeed_udfs::Functions;

/// Loads the functions in the files given with `--functions`. An error is a message for the user.
pub type Loader<'a> = &'a dyn Fn(&[PathBuf]) -> Result<Functions, String>;

#[derive(Debug, clap::Args)]
pub(super) struct FunctionFiles {
    /// A Python file with your own functions; may be repeated. Needs the Python package's command
    #[arg(long = "functions", value_name = "FILE.py")]
    files: Vec<PathBuf>,
}

impl FunctionFiles {
    pub(super) fn load(&self, loader: Option<Loader<'_>>) -> Result<Functions> {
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
