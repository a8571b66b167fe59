//! The native half of the Python package. `wavefeed/_wavefeed.pyi` gives its types.

mod batch;
mod build;
mod columns;
mod dataset;
mod errors;
mod export;
mod feed;
mod function;
mod input;
mod mix;
mod model;
mod opened;
mod options;
mod process;

use pyo3::prelude::*;

// Each batch allocates and frees megabytes, which the system allocator would mmap and page-fault in
// every time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _wavefeed {
    use std::ffi::OsString;
    use std::io::{Write, stdout};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        build::build,
        dataset::Dataset,
        errors::{
            BuildError, DatasetError, Error, ExportError, FeedError, ForkError, QueryError, Reject,
            SourceError,
        },
        feed::Feed,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::process::prepare(module)
    }

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
        let run = || wavefeed::cli::main_with(arguments, Some(&crate::function::load));
        let status = crate::process::enter(|| Ok(py.detach(run)))?;
        // Python does not flush Rust's stdout buffer when it exits.
        stdout().flush()?;
        Ok(status)
    }
}
