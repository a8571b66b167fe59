//! What can be wrong with a source.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use wavefeed_files::Outage;

pub(crate) type Result<T, E = ManifestError> = std::result::Result<T, E>;

/// What is wrong with a line or a value, before the caller adds where it is.
pub(crate) type Problem = String;

/// Why a source could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// A file or folder could not be opened or read to its end.
    #[error("cannot read {}: {cause}{}", path.display(), remedy(cause))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A source is malformed, is past a limit, or asks for something that is not supported.
    #[error("{place}: {problem}")]
    Invalid {
        /// The file, and the line or row if there is one.
        place: String,
        /// What is wrong and what to do.
        problem: String,
    },
    /// Two rows state the same id.
    #[error("the id {id:?} is used twice, in {first} and in {second}; give each clip its own id")]
    DuplicateId {
        /// The id.
        id: String,
        /// Where it first appears.
        first: String,
        /// Where it appears again.
        second: String,
    },
    /// The store that holds a source is away.
    #[error(transparent)]
    Outage(#[from] Outage),
    /// The rows do not fit in an Arrow table.
    #[error("the sources do not fit in one table: {0}")]
    Arrow(#[from] ArrowError),
}

impl ManifestError {
    pub(crate) fn invalid(place: impl Display, problem: impl Display) -> Self {
        Self::Invalid { place: place.to_string(), problem: problem.to_string() }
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

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "; check the path",
        io::ErrorKind::PermissionDenied => "; check who may read it",
        _ => "",
    }
}

/// A user's text in quotes, cut to a length that suits a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
