//! A feed's keyword arguments.

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefeed::FeedOptions;

/// Overrides `options` with the given keyword arguments.
pub(crate) fn overlay(options: &mut FeedOptions, given: &Bound<'_, PyDict>) -> PyResult<()> {
    if given.contains("batch_size")? {
        (options.batch_seconds, options.length, options.max_batch_size) = (None, None, None);
    } else if given.contains("batch_seconds")? {
        options.batch_size = None;
    }
    for (name, value) in given {
        let name: String = name.extract()?;
        set(options, &name, &value).map_err(|error| {
            let py = given.py();
            let message = format!("{name}={value:?}: {}", error.value(py));
            if error.is_instance_of::<PyOverflowError>(py) {
                PyValueError::new_err(message)
            } else {
                PyErr::from_type(error.get_type(py), message)
            }
        })?;
    }
    Ok(())
}

fn set(options: &mut FeedOptions, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
    match name {
        "batch_size" => options.batch_size = value.extract()?,
        "batch_seconds" => options.batch_seconds = value.extract()?,
        "length" => options.length = value.extract()?,
        "max_batch_size" => options.max_batch_size = value.extract()?,
        "shuffle" => options.shuffle = value.extract()?,
        "block_size" => options.block_size = value.extract()?,
        "large_reads" => options.large_reads = value.extract()?,
        "window_bytes" => options.window_bytes = value.extract()?,
        "lanes" => options.lanes = value.extract()?,
        "seed" => options.seed = value.extract()?,
        "rank" => options.rank = value.extract()?,
        "world_size" => options.world_size = value.extract()?,
        "weight" => options.weight = value.extract()?,
        "epoch_size" => options.epoch_size = value.extract()?,
        "group_by" => options.group_by = value.extract()?,
        "per_group" => options.per_group = value.extract()?,
        "pad_value" => options.pad_value = value.extract()?,
        "threads" => options.threads = value.extract()?,
        "cache_dir" => options.cache_dir = value.extract()?,
        "cache_bytes" => options.cache_bytes = value.extract()?,
        "tail" => {
            options.tail = serde_json::from_value(value.extract::<String>()?.into())
                .map_err(|error| PyValueError::new_err(error.to_string()))?;
        }
        _ => return Err(PyTypeError::new_err("no such option; see help(wavefeed.Dataset.feed)")),
    }
    Ok(())
}

/// Reports and states are passed to Python as JSON, so they have the keys that `--json` prints.
pub(crate) fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(crate::errors::raise::<crate::errors::Error>)
}
