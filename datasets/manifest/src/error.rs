//! Errors in reading a source.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use wavefeed_files::Outage;

pub(crate) type Result<T, E = ManifestError> = std::result::Result<T, E>;

/// An error message about a line or a value. The caller adds the location.
pub(crate) type Problem = String;

/// Why a source could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// A file or folder could not be opened or read to its end.
    #[error("cannot read {}: {cause}{}", path.display(), advice(cause))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The underlying error.
        cause: io::Error,
    },
    /// A source is malformed, exceeds a limit, or uses an unsupported feature.
    #[error("{location}: {problem}")]
    Invalid {
        /// The file, and the line or row if there is one.
        location: String,
        /// What is wrong and what to do.
        problem: String,
    },
    /// The object store that holds a source is unreachable.
    #[error(transparent)]
    Outage(#[from] Outage),
    /// The rows do not fit in an Arrow table, or in a temporary file.
    #[error("{}", no_room(.0))]
    Arrow(#[from] ArrowError),
}

impl ManifestError {
    pub(crate) fn invalid(location: impl Display, problem: impl Display) -> Self {
        Self::Invalid { location: location.to_string(), problem: problem.to_string() }
    }

    pub(crate) fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::invalid(path.display(), problem)
    }

    pub(crate) fn at_line(path: &Path, line: usize, problem: impl Display) -> Self {
        Self::invalid(format_args!("{}, line {line}", path.display()), problem)
    }

    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| {
            Outage::of(&cause)
                .map_or_else(|| Self::Io { path: path.to_owned(), cause }, Self::Outage)
        }
    }
}

fn no_room(cause: &ArrowError) -> String {
    match cause {
        ArrowError::IoError(problem, _) => problem.clone(),
        other => format!("the sources do not fit in one table: {other}"),
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "; check the path",
        io::ErrorKind::PermissionDenied => "; check who may read it",
        _ => "",
    }
}

/// Quotes a user's text for a message, truncated if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
