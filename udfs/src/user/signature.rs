//! What a user's function takes and returns.

use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, Mutex};

use arrow::datatypes::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};
use wavefeed_files::locked;
use wavefeed_tensor::TENSOR;

use crate::function::{Definition, Draws, Group, Param, Returns};

/// The type of a parameter or a result. Datasets store its JSON form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// True or false.
    Boolean,
    /// A 64-bit integer.
    Integer,
    /// A 64-bit float.
    Float,
    /// Text.
    Text,
    /// A waveform, features, tokens or an embedding.
    Tensor,
    /// A list of values of one type.
    List(Box<Type>),
    /// Several named results. A parameter cannot have this type.
    Struct(Vec<(String, Type)>),
}

impl Type {
    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Tensor => TENSOR,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        }
    }

    /// Whether a value of type `given` converts to this type and keeps its meaning.
    pub(crate) fn accepts(&self, given: &DataType) -> bool {
        use DataType::{Dictionary, FixedSizeList, LargeList, List};
        match (self, given) {
            (_, DataType::Null) => true,
            (_, Dictionary(_, values)) => self.accepts(values),
            (Self::Integer, _) => given.is_integer(),
            (Self::Float, _) => given.is_numeric(),
            (Self::Text, _) => given.is_string(),
            (Self::List(item), List(given) | LargeList(given) | FixedSizeList(given, _)) => {
                item.accepts(given.data_type())
            }
            _ => *given == self.data_type(),
        }
    }

    pub(super) fn has_struct(&self) -> bool {
        match self {
            Self::List(item) => item.has_struct(),
            other => matches!(other, Self::Struct(_)),
        }
    }
}

pub(super) fn arrow_fields(fields: &[(String, Type)]) -> Fields {
    fields.iter().map(|(name, kind)| Field::new(name, kind.data_type(), true)).collect()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("true or false"),
            Self::Integer => f.write_str("a whole number"),
            Self::Float => f.write_str("a number"),
            Self::Text => f.write_str("text"),
            Self::Tensor => f.write_str("a waveform or features"),
            Self::List(item) => write!(f, "a list in which each item is {item}"),
            Self::Struct(fields) => write!(f, "a struct of {} fields", fields.len()),
        }
    }
}

/// One parameter of a user's function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parameter {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) kind: Type,
    optional: bool,
    nullable: bool,
}

impl Parameter {
    /// A required parameter. If its argument is null, so is the result, without a call.
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind, optional: false, nullable: false }
    }

    /// Lets a call leave the parameter out. The function then gets a null.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Passes a null argument on to the function.
    pub fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    pub(super) fn takes_null(&self) -> bool {
        self.optional || self.nullable
    }
}

/// A signature as a dataset stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Declaration {
    pub(super) name: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) returns: Type,
    pub(super) random: bool,
}

/// A function's name, parameters and result type.
#[derive(Clone, Copy, Debug)]
pub struct Signature(pub(crate) &'static Definition);

/// Plans refer to definitions by `'static` references, so each distinct signature is kept for the
/// life of the process. Fingerprints and functions are not kept.
static INTERNED: LazyLock<Mutex<HashMap<&'static Declaration, Signature>>> =
    LazyLock::new(Mutex::default);

impl Signature {
    /// The signature of a function whose result depends only on its arguments.
    pub fn new(
        name: impl Into<String>,
        parameters: impl IntoIterator<Item = Parameter>,
        returns: Type,
    ) -> Self {
        let parameters = parameters.into_iter().collect();
        Self::of(Declaration { name: name.into(), parameters, returns, random: false })
    }

    /// Gives each [`Row`](super::Row) a seed, which follows from its id like a built-in draw.
    pub fn random(self) -> Self {
        self.0.declared.map_or(self, |it| Self::of(Declaration { random: true, ..it.clone() }))
    }

    /// The function's name in SQL.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    pub(super) fn of(declaration: Declaration) -> Self {
        let mut interned = locked(&INTERNED);
        if let Some(known) = interned.get(&declaration) {
            return *known;
        }
        let declared: &'static Declaration = Box::leak(Box::new(declaration));
        let param = |it: &'static Parameter| Param::declared(&it.name, &it.kind, !it.optional);
        let definition = Definition {
            name: &declared.name,
            group: Group::User,
            params: Vec::from_iter(declared.parameters.iter().map(param)).leak(),
            returns: Returns::Declared(&declared.returns),
            draws: if declared.random { Draws::Always } else { Draws::Never },
            declared: Some(declared),
            ..Definition::TRANSFORM
        };
        let signature = Self(Box::leak(Box::new(definition)));
        interned.insert(declared, signature);
        signature
    }
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: serde::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Declaration::deserialize(json).map(Self::of)
    }
}
