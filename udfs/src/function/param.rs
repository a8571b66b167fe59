//! A function's parameter: its name, accepted values and default.

use arrow::datatypes::DataType;
use datafusion::logical_expr::ColumnarValue;
use wavefeed_tensor::{AudioRef, Fault, TENSOR};

use super::{Arg, Nested};
use crate::user::Type;

/// The values that a parameter accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Tensor,
    /// A reference, or a path as text.
    Audio,
    /// A tensor, a reference or a path.
    TensorOrAudio,
    Number {
        min: f64,
        max: f64,
    },
    Integer {
        min: f64,
        max: f64,
    },
    Boolean,
    Text,
    /// Any plain value, as text.
    Label,
    Word(&'static [&'static str]),
    /// One of the words, or a number from 0.
    WordOrNumber(&'static [&'static str]),
    /// References, tensors and lists of them. The syntax pass puts the arguments in one struct.
    Parts,
    /// A SQL condition. It follows the draw's parameters, and a call that has none leaves it out.
    Condition,
    /// A value of any type.
    Any,
    Nested(Nested),
    /// The per-row key that seeds random draws.
    Key,
    /// The type that a user's function declares.
    Declared(&'static Type),
}

/// One parameter of a [`Definition`](super::Definition).
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// Its name in `name => value`.
    pub name: &'static str,
    /// What it means, in a sentence.
    pub doc: &'static str,
    /// Whether a call must give it. A null in a required parameter makes the result null.
    pub required: bool,
    /// Whether only the planner sets it.
    pub hidden: bool,
    /// Whether the function was released without it.
    pub(super) is_added: bool,
    pub(super) kind: Kind,
    pub(super) default: Arg<'static>,
}

impl Param {
    const fn new(name: &'static str, kind: Kind, doc: &'static str) -> Self {
        Self { name, doc, required: true, hidden: false, is_added: false, kind, default: Arg::Null }
    }

    pub(crate) const fn tensor(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Tensor, doc)
    }

    pub(crate) const fn audio(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Audio, doc)
    }

    pub(crate) const fn tensor_or_audio(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::TensorOrAudio, doc)
    }

    /// A number from `min` to `max`, both included.
    pub(crate) const fn number(name: &'static str, min: f64, max: f64, doc: &'static str) -> Self {
        Self::new(name, Kind::Number { min, max }, doc)
    }

    /// A whole number from `min` to `max`, both included.
    pub(crate) const fn integer(name: &'static str, min: i64, max: i64, doc: &'static str) -> Self {
        Self::new(name, Kind::Integer { min: min as f64, max: max as f64 }, doc)
    }

    pub(crate) const fn boolean(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Boolean, doc)
    }

    pub(crate) const fn text(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Text, doc)
    }

    pub(crate) const fn label(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Label, doc)
    }

    pub(crate) const fn word(
        name: &'static str,
        words: &'static [&'static str],
        doc: &'static str,
    ) -> Self {
        Self::new(name, Kind::Word(words), doc)
    }

    pub(crate) const fn word_or_number(
        name: &'static str,
        words: &'static [&'static str],
        doc: &'static str,
    ) -> Self {
        Self::new(name, Kind::WordOrNumber(words), doc)
    }

    pub(crate) const fn parts(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Parts, doc)
    }

    pub(crate) const fn condition(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, Kind::Condition, doc).optional()
    }

    pub(crate) const fn any(name: &'static str) -> Self {
        Self::new(name, Kind::Any, "")
    }

    pub(crate) const fn nested(name: &'static str, nested: Nested, doc: &'static str) -> Self {
        Self::new(name, Kind::Nested(nested), doc)
    }

    pub(crate) const fn key(name: &'static str) -> Self {
        Self::new(name, Kind::Key, "").hide()
    }

    pub(crate) fn declared(name: &'static str, kind: &'static Type, required: bool) -> Self {
        Self { required, ..Self::new(name, Kind::Declared(kind), "") }
    }

    /// Makes the parameter optional. It has no default unless the function implies one.
    pub(crate) const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    /// Makes the parameter optional with this default, unless the function implies another.
    pub(crate) const fn or(self, default: Arg<'static>) -> Self {
        Self { default, ..self.optional() }
    }

    /// Marks an optional parameter that a released function gains, so that no formula changes.
    pub(crate) const fn added(self) -> Self {
        Self { is_added: true, ..self }
    }

    pub(crate) const fn hide(self) -> Self {
        Self { hidden: true, ..self.optional() }
    }

    /// Describes the accepted values, for the function reference and error messages.
    pub fn takes(&self) -> String {
        let list = |words: &[&str]| {
            words.iter().map(|word| format!("'{word}'")).collect::<Vec<_>>().join(", ")
        };
        match self.kind {
            Kind::Tensor => "a waveform or features".into(),
            Kind::Audio => "an audio reference or a path".into(),
            Kind::TensorOrAudio => "a waveform, features, an audio reference or a path".into(),
            Kind::Number { min: f64::MIN, max: f64::MAX } => "a number".into(),
            Kind::Number { min, max } => format!("a number from {min} to {max}"),
            Kind::Integer { min, max } => format!("a whole number from {min} to {max}"),
            Kind::Declared(kind) => kind.to_string(),
            Kind::Nested(nested) => nested.describe().into(),
            Kind::Boolean => "true or false".into(),
            Kind::Parts => "waveforms, audio references, or lists of either".into(),
            Kind::Condition => "a condition".into(),
            Kind::Any => "any value".into(),
            Kind::Text => "text".into(),
            Kind::Label | Kind::Key => "text or a number".into(),
            Kind::Word(words) => format!("one of {}", list(words)),
            Kind::WordOrNumber(words) => format!("one of {}, or a number from 0", list(words)),
        }
    }

    /// Its fixed default as SQL, if it has one.
    pub fn default(&self) -> Option<String> {
        (self.default != Arg::Null).then(|| self.default.to_string())
    }

    /// Whether it takes all the arguments that have no name.
    pub(super) fn is_variadic(&self) -> bool {
        self.kind == Kind::Parts
    }

    /// Whether a text argument is treated as a file path.
    pub(super) fn takes_paths(&self) -> bool {
        matches!(self.kind, Kind::Audio | Kind::TensorOrAudio | Kind::Nested(Nested::Numbers))
    }

    /// Whether a null in this argument makes the result null. A list or struct that a subquery
    /// failed to find must not be taken for one that was left out.
    pub(super) fn passes_on_null(&self, argument: &ColumnarValue) -> bool {
        self.required || matches!(self.kind, Kind::Nested(_)) && !argument.data_type().is_null()
    }

    /// The type that an argument of type `given` is cast to.
    pub(super) fn coerce(&self, given: &DataType) -> Result<DataType, Fault> {
        let text = matches!(given, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
        let (tensor, audio) = (*given == TENSOR, AudioRef::is_type(given));
        match self.kind {
            _ if given.is_null() => Ok(DataType::Null),
            Kind::Tensor | Kind::TensorOrAudio if tensor => Ok(TENSOR),
            // Keep `Int64`: behind a cast, the literal could not be read during planning.
            Kind::Integer { .. } if *given == DataType::Int64 => Ok(DataType::Int64),
            Kind::Audio | Kind::TensorOrAudio if audio => Ok(given.clone()),
            Kind::Audio
            | Kind::TensorOrAudio
            | Kind::Text
            | Kind::Word(_)
            | Kind::WordOrNumber(_)
                if text =>
            {
                Ok(DataType::Utf8)
            }
            Kind::Number { .. } | Kind::Integer { .. } | Kind::WordOrNumber(_)
                if given.is_numeric() =>
            {
                Ok(DataType::Float64)
            }
            Kind::Nested(nested) if nested.accepts(given) => Ok(given.clone()),
            Kind::Nested(Nested::Numbers) if audio => Ok(given.clone()),
            Kind::Nested(Nested::Numbers) if text => Ok(DataType::Utf8),
            Kind::Any => Ok(given.clone()),
            Kind::Boolean | Kind::Condition if *given == DataType::Boolean => Ok(DataType::Boolean),
            Kind::Label if !tensor && !given.is_nested() => Ok(DataType::Utf8),
            Kind::Parts if let DataType::Struct(parts) = given => {
                parts.iter().try_for_each(|part| self.check_part(part.data_type()))?;
                Ok(given.clone())
            }
            Kind::Key if *given == DataType::UInt64 => Ok(DataType::UInt64),
            Kind::Declared(kind) if kind.accepts(given) => Ok(kind.data_type()),
            Kind::Tensor | Kind::Declared(Type::Tensor) if audio || text => {
                Err(self.refuse("a reference or path; call decode_audio on it first"))
            }
            _ if tensor => Err(self.refuse("a waveform or features")),
            _ if audio => Err(self.refuse("an audio reference")),
            _ if text => Err(self.refuse("text")),
            _ => Err(self.refuse(given)),
        }
    }

    fn check_part(&self, given: &DataType) -> Result<(), Fault> {
        use DataType::{FixedSizeList, LargeList, List};
        match given {
            _ if *given == TENSOR || AudioRef::is_type(given) || given.is_null() => Ok(()),
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                self.check_part(item.data_type())
            }
            _ if given.is_string() => {
                Err(self.refuse("text; use the column `audio`, or segment(path) for a whole file"))
            }
            _ if given.is_numeric() => {
                Err(self.refuse("a number; give its other arguments by name, as `name => value`"))
            }
            _ => Err(self.refuse(given)),
        }
    }

    /// Refuses a value outside the parameter's range.
    pub(super) fn check(&self, arg: &Arg<'_>) -> Result<(), Fault> {
        let fits = match (self.kind, *arg) {
            (Kind::Number { min, max }, Arg::Number(value)) => (min..=max).contains(&value),
            (Kind::Integer { min, max }, Arg::Number(value)) => {
                (min..=max).contains(&value) && value.fract() == 0.0
            }
            (Kind::Word(words) | Kind::WordOrNumber(words), Arg::Text(word)) => {
                words.contains(&word)
            }
            (Kind::WordOrNumber(_), Arg::Number(value)) => (0.0..=f64::MAX).contains(&value),
            _ => true,
        };
        if fits { Ok(()) } else { Err(self.refuse(arg)) }
    }

    fn refuse(&self, given: impl std::fmt::Display) -> Fault {
        Fault::invalid(format!("`{}` must be {}, not {given}", self.name, self.takes()))
    }
}
