//! A run as a SQL function of a waveform.
//!
//! `train` traces the calls between the source's audio and the network, and exports them with the
//! weights as a [`Record`]. A [`FrontEnd`] runs those calls on new audio, a piece at a time.

mod classify;
mod earlier;
mod embed;
mod front_end;
mod pieces;
mod rebuild;
mod record;
mod wave;
mod weights;

use std::fmt;
use std::path::Path;

use wavefeed_models::{Predictor, Task};
use wavefeed_udfs::{
    Arguments, Batching, Function, FunctionError, Parameter, Results, Row, Signature, Type, Value,
};

use self::front_end::FrontEnd;
use self::rebuild::Inverse;
use self::record::Record;
use self::wave::Wave;
use self::weights::Weights;
use crate::{Error, Result};

pub(crate) use record::Traced;
pub(crate) use weights::{WEIGHTS, has_record};

/// Part of every cell's key: raise it with any change to the results, however small.
const VERSION: u32 = 1;

/// A result for one row, or why there is none.
type Outcome<T> = std::result::Result<T, FunctionError>;

/// What cannot be done with a run, as a clause for the user.
type Refusal = String;

/// A run of MarbleNet, Spleeter, Deep Speaker or SEGAN as a [`Function`] of a waveform.
pub struct Model {
    signature: Signature,
    fingerprint: String,
    warning: Option<String>,
    front_end: FrontEnd,
    network: Predictor,
    head: Head,
}

/// What turns the network's outputs into the function's result.
enum Head {
    Classes(Vec<String>),
    Embedding,
    Waveform(Inverse),
    Stems(Vec<String>, Inverse),
}

impl Model {
    /// Loads a run's folder, or its `model.safetensors` alone, as the function `name`. Later
    /// training does not change what has been loaded.
    pub fn open(name: &str, run: impl AsRef<Path>) -> Result<Self> {
        let run = run.as_ref();
        let refuse = |cause| Error::Run { folder: run.into(), problem: no_function(cause) };
        let weights = Weights::read(run)?;
        let (traced, warning) = match Traced::among(&weights.metadata) {
            Some(traced) => (traced, None),
            None => (earlier::trace(&weights.path), Some(earlier::warning(run))),
        };
        let text = traced.0.map_err(refuse)?;
        let record = Record::parse(&text).map_err(refuse)?;
        let (front_end, head) = record.assemble().map_err(refuse)?;
        let fingerprint = format!("{VERSION} {}", weights.hash(&[&text, &record.versions()]));
        let network = record.model.predictor(&record.layout(), weights.bytes, &weights.path)?;
        let signature = head.signature(&name.to_lowercase());
        Ok(Self { signature, fingerprint, warning, front_end, network, head })
    }

    /// Says where the front end came from, if the run did not record it.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    fn apply(&self, row: Row) -> Outcome<Value> {
        let mut values = row.values.into_iter();
        let wave = Wave::open(values.next())?;
        let whole = values.next() == Some(Value::Boolean(true));
        let Self { front_end, network, head, .. } = self;
        match head {
            Head::Classes(classes) => {
                let threshold = match values.next() {
                    Some(Value::Float(threshold)) => threshold,
                    _ => classify::THRESHOLD,
                };
                classify::classify(front_end, network, classes, wave, whole, threshold)
            }
            Head::Embedding => embed::embed(front_end, network, wave, whole),
            Head::Waveform(inverse) => {
                Ok(inverse.rebuild(front_end, network, wave)?.pop().unwrap_or(Value::Null))
            }
            Head::Stems(_, inverse) => inverse.rebuild(front_end, network, wave).map(Value::Struct),
        }
    }
}

fn no_function(cause: Refusal) -> String {
    format!("this run cannot be a function, because {cause}")
}

impl Head {
    fn new(
        task: Task,
        record: &Record,
        front_end: &FrontEnd,
    ) -> std::result::Result<Self, Refusal> {
        let input = record.signal(task.input())?;
        Ok(match task {
            Task::Classify => Self::Classes(record.classes.clone()),
            Task::Embed => Self::Embedding,
            Task::Enhance => {
                rebuild::check_alike(input, record.signal("clean")?)?;
                Self::Waveform(Inverse::of_waveform(&input.steps)?)
            }
            Task::Separate => {
                let stems = record.signals.iter().filter(|stem| stem.name != input.name);
                stems.clone().try_for_each(|stem| rebuild::check_alike(input, stem))?;
                let names = stems.map(|stem| stem.name.clone()).collect();
                Self::Stems(names, Inverse::of_spectrogram(&input.steps, front_end)?)
            }
        })
    }

    fn signature(&self, name: &str) -> Signature {
        let x = Parameter::new("x", Type::Tensor);
        let whole = Parameter::new("whole", Type::Boolean).optional();
        match self {
            Self::Classes(classes) => {
                let threshold = Parameter::new("threshold", Type::Float).optional();
                Signature::new(name, [x, whole, threshold], classify::result_type(classes))
            }
            Self::Embedding => Signature::new(name, [x, whole], Type::List(Type::Float.into())),
            Self::Waveform(_) => Signature::new(name, [x], Type::Tensor),
            Self::Stems(stems, _) => Signature::new(name, [x], one_for_each(stems, &Type::Tensor)),
        }
    }
}

/// A struct that has a field of one type for each name.
fn one_for_each(names: &[String], kind: &Type) -> Type {
    Type::Struct(names.iter().map(|name| (name.clone(), kind.clone())).collect())
}

impl Function for Model {
    fn signature(&self) -> Signature {
        self.signature
    }

    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    /// A row that gives waveforms takes far more memory, so those rows take turns.
    fn batching(&self) -> Batching {
        let concurrent = matches!(self.head, Head::Classes(_) | Head::Embedding);
        Batching { concurrent, ..Batching::default() }
    }

    fn takes_chunks(&self) -> bool {
        true
    }

    fn call(&self, rows: Arguments<'_>) -> Outcome<Results> {
        Ok(rows.into_iter().map(|row| self.apply(row)).collect())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("name", &self.signature.name()).finish_non_exhaustive()
    }
}
