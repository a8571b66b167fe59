//! A Python function as a SQL function. `wavefeed/_functions.py` prepares the Python side.

use std::path::PathBuf;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use wavefeed::function::{
    Arguments, Batching, Chunks, Elements, FunctionError, Results, Row, Signature, TensorValue,
    Value,
};
use wavefeed::{Function, Functions};

use crate::errors::{Reject, raise};
use crate::process::enter;

/// The attributes of `_functions.Prepared`.
#[derive(FromPyObject)]
pub(crate) struct Prepared {
    signature: String,
    fingerprint: String,
    batch_size: Option<usize>,
    batch_seconds: Option<f64>,
    concurrent: bool,
    takes_chunks: bool,
    call: Py<PyAny>,
}

struct PythonFunction {
    signature: Signature,
    prepared: Prepared,
}

/// Yields each chunk as [`to_python`] gives a tensor.
#[pyclass(frozen)]
struct ChunkIterator(Chunks);

#[pymethods]
impl ChunkIterator {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let chunk = py.detach(|| self.0.clone().next());
        chunk.map(|chunk| to_python(py, Value::Tensor(chunk))).transpose()
    }
}

/// An exception of a user's function, with its traceback as text.
#[derive(Debug)]
pub(crate) struct Raised {
    pub(crate) exception: PyErr,
    traceback: String,
}

pub(crate) fn register(functions: Vec<Prepared>) -> PyResult<Functions> {
    functions.into_iter().try_fold(Functions::default(), |all, prepared| {
        let signature = serde_json::from_str(&prepared.signature).map_err(raise::<PyValueError>)?;
        all.with(PythonFunction { signature, prepared }).map_err(raise::<PyValueError>)
    })
}

/// Loads the files of the command's `--functions`.
pub(crate) fn load(files: &[PathBuf]) -> Result<Functions, String> {
    Python::attach(|py| {
        let load = || {
            let module = py.import("wavefeed._function_files")?;
            register(module.call_method1("load", (files.to_vec(),))?.extract()?)
        };
        load().map_err(|error| error.value(py).to_string())
    })
}

impl Function for PythonFunction {
    fn signature(&self) -> Signature {
        self.signature
    }

    fn fingerprint(&self) -> String {
        self.prepared.fingerprint.clone()
    }

    fn batching(&self) -> Batching {
        let Prepared { batch_size, batch_seconds, concurrent, .. } = self.prepared;
        Batching { size: batch_size, seconds: batch_seconds, concurrent }
    }

    fn takes_chunks(&self) -> bool {
        self.prepared.takes_chunks
    }

    fn may_use_rayon(&self) -> bool {
        false
    }

    fn call(&self, arguments: Arguments<'_>) -> Result<Results, FunctionError> {
        let call = |py: Python<'_>| {
            let rows = arguments.into_iter().map(|row| row_to_python(py, row));
            let results =
                self.prepared.call.bind(py).call1((rows.collect::<PyResult<Vec<_>>>()?,))?;
            let result = |result: Bound<'_, PyAny>| match result.is_instance_of::<Reject>() {
                true => Ok(Err(FunctionError::reject(result))),
                false => from_python(&result).map(Ok),
            };
            results.try_iter()?.map(|item| result(item?)).collect::<PyResult<Results>>()
        };
        // `enter` refuses once Python has begun to exit, and makes the exit wait for this call.
        enter(|| Ok(Python::attach(|py| call(py).map_err(|error| classify(py, error)))))
            .unwrap_or_else(|_| Err(FunctionError::fatal("Python cannot run it any more")))
    }
}

fn classify(py: Python<'_>, exception: PyErr) -> FunctionError {
    if exception.is_instance_of::<Reject>(py) {
        return FunctionError::reject(exception.value(py));
    }
    let exception = PyErr::from_value(exception.into_value(py).into_bound(py).into_any());
    let describe = || {
        let module = py.import("wavefeed._functions")?;
        module.call_method1("describe", (exception.value(py),))?.extract()
    };
    let traceback = describe().unwrap_or_else(|_: PyErr| exception.to_string());
    FunctionError::fatal(Raised { exception, traceback })
}

/// A list of the row's arguments, and then its seed.
fn row_to_python(py: Python<'_>, Row { values, seed }: Row) -> PyResult<Bound<'_, PyAny>> {
    let row = to_python(py, Value::List(values))?;
    row.cast::<PyList>()?.append(seed)?;
    Ok(row)
}

/// A tensor becomes the tuple `(values, rate, hop)`, whose array takes over the engine's buffer.
pub(crate) fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Boolean(flag) => flag.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Tensor(TensorValue { values, shape, rate, hop }) => {
            let array = match values {
                Elements::Floats(values) => {
                    PyArray1::from_vec(py, values).reshape(shape)?.into_any()
                }
                Elements::Integers(values) => {
                    let wide = values.into_iter().map(i64::from);
                    PyArray1::from_iter(py, wide).reshape(shape)?.into_any()
                }
            };
            (array, rate, hop).into_bound_py_any(py)
        }
        Value::Chunks(chunks) => ChunkIterator(chunks).into_bound_py_any(py),
        Value::List(items) | Value::Struct(items) => {
            let items = items.into_iter().map(|item| to_python(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
    }
}

/// A result that Python has checked and reduced to plain types. A tuple is a struct, and a
/// `Tensor` holds a contiguous array of `float32` or `int32`.
pub(crate) fn from_python(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    let items = || value.try_iter()?.map(|item| from_python(&item?)).collect::<PyResult<_>>();
    Ok(match value {
        _ if value.is_none() => Value::Null,
        _ if value.is_instance_of::<PyBool>() => Value::Boolean(value.extract()?),
        _ if value.is_instance_of::<PyInt>() => Value::Integer(value.extract()?),
        _ if value.is_instance_of::<PyFloat>() => Value::Float(value.extract()?),
        _ if value.is_instance_of::<PyString>() => Value::Text(value.extract()?),
        _ if value.is_instance_of::<PyList>() => Value::List(items()?),
        _ if value.is_instance_of::<PyTuple>() => Value::Struct(items()?),
        _ => {
            let array = value.getattr("values")?;
            let (values, shape) = match array.extract::<PyReadonlyArrayDyn<'_, f32>>() {
                Ok(floats) => (Elements::Floats(floats.to_vec()?), floats.shape().to_vec()),
                Err(_) => {
                    let integers = array.extract::<PyReadonlyArrayDyn<'_, i32>>()?;
                    (Elements::Integers(integers.to_vec()?), integers.shape().to_vec())
                }
            };
            let (rate, hop) = (value.getattr("rate")?.extract()?, value.getattr("hop")?.extract()?);
            Value::Tensor(TensorValue { values, shape, rate, hop })
        }
    })
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.traceback)
    }
}

impl std::error::Error for Raised {}
