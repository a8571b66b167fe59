//! The definition of a SQL function: documentation, parameters, and a kernel for one row.

mod aggregate;
mod arg;
mod args;
mod builtin;
mod call;
mod interface;
mod nested;
mod param;
mod site;
mod step;
mod udf;
mod value;

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::datatypes::DataType;
use wavefeed_dsp::Stride;
use wavefeed_tensor::{Fault, Format};

use crate::Context;
use crate::user::{Declaration, Type};

pub(crate) use aggregate::Merge;
pub(crate) use arg::Arg;
pub(crate) use call::{Loaded, draw_seed};
pub(crate) use interface::Collected;
pub use interface::{Arguments, Batching, Function, FunctionError, Results};
pub(crate) use nested::{Nested, items, strict_cast};
pub use param::Param;
pub use site::CallSite;
pub use step::Step;
pub(crate) use udf::Udf;
pub(crate) use value::Value;

/// A function's section in the function reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// Locates and decodes audio.
    Read,
    /// Changes channels, rate, length or level.
    Shape,
    /// Computes features from a waveform.
    Features,
    /// Augments a waveform or features.
    Augment,
    /// Makes targets for training.
    Label,
    /// Draws random values.
    Random,
    /// Divides rows into sets.
    Split,
    /// Measures a value.
    Measure,
    /// Compares texts.
    Text,
    /// Sums up many rows. The function itself is the row-wise step of the aggregate.
    Aggregate,
    /// Chooses how a value is stored.
    Store,
    /// A user's own function.
    User,
    /// Called only by the planner, and left out of the reference.
    Internal,
}

/// The type of a function's result.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Returns {
    Tensor,
    Audio,
    Number,
    Integer,
    Boolean,
    /// The type that a user's function declares.
    Declared(&'static Type),
    /// The kernel returns [`Value::Array`], whose type depends on the literal arguments.
    Array(fn(&Args<'_>, &Context) -> Result<DataType, Fault>),
}

/// How much of its input a function needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reads {
    /// Only plain values, formats and file headers: cheap enough for a filter or a join.
    Headers,
    /// Samples or features.
    Payloads,
}

/// Whether a function uses [`Call::rng`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Draws {
    Never,
    Always,
    /// Decided while planning, from the literal arguments.
    When(fn(&Args<'_>) -> bool),
}

/// How much of `x` each frame of a function's result depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Locality {
    /// Each output frame may depend on all of `x`.
    Global,
    Local(Stride),
    /// Each output frame depends only on the same input frame, unless a sample exceeds full scale.
    LocalUnlessClipping,
}

impl From<Option<Stride>> for Locality {
    fn from(stride: Option<Stride>) -> Self {
        stride.map_or(Self::Global, Self::Local)
    }
}

/// How the length and time base of a function's result follow from those of its first argument.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resize {
    /// The other parameters that affect the result's length or time base.
    pub(crate) by: &'static [&'static str],
    /// Whether the length is monotonic in each of those parameters.
    pub(crate) is_monotonic: bool,
    /// Computes frames, rate and hop. A longer input never gives a shorter result.
    pub(crate) apply: fn(&Args<'_>, Format) -> Option<Format>,
}

/// Computes the default of an omitted parameter, if the default depends on other arguments.
pub(crate) type Implied = fn(name: &str, &Args<'_>) -> Option<Arg<'static>>;

/// What the planner knows of a SQL function and, for a built-in one, its kernel.
#[derive(Debug)]
pub struct Definition {
    /// Its name in SQL.
    pub name: &'static str,
    /// Its section in the function reference.
    pub group: Group,
    /// What it does, in Markdown. The first sentence stands alone as a summary.
    pub doc: &'static str,
    /// An example expression that works on any source.
    pub example: &'static str,
    pub(crate) params: &'static [Param],
    pub(crate) returns: Returns,
    pub(crate) reads: Reads,
    pub(crate) draws: Draws,
    pub(crate) implied: Option<Implied>,
    /// Computed from the literal arguments and the sample rate of `x`.
    pub(crate) locality: fn(&Args<'_>, rate: u32) -> Locality,
    /// `None` if the result keeps the first argument's time base and is at most as long.
    pub(crate) resize: Option<Resize>,
    /// Part of every cell's key: raise it with any change to the results, however small.
    pub(crate) version: u32,
    /// The signature of a user's function, which has no version or kernel here.
    pub(crate) declared: Option<&'static Declaration>,
    pub(crate) run: for<'a> fn(&Call<'a>) -> Result<Value<'a>, Fault>,
}

/// The arguments of one call, one for each of its function's parameters.
#[derive(Clone, Debug)]
pub(crate) struct Args<'a> {
    function: &'static Definition,
    values: Vec<Arg<'a>>,
}

/// One row's call of a function. Plain arguments are read through [`Args`].
#[derive(Debug)]
pub(crate) struct Call<'a> {
    args: Args<'a>,
    pub(crate) context: &'a Context,
    constant_classes: OnceCell<Arc<nested::Classes>>,
}

/// The parameters appended to those of every random function.
const DRAW_PARAMS: &[Param] = &[
    Param::text("draw", "Calls with the same name share one random draw.").optional(),
    Param::key("row"),
];

impl Definition {
    /// The defaults that fit most functions: deterministic, reads payloads, returns a tensor.
    pub(crate) const TRANSFORM: Self = Self {
        name: "",
        group: Group::Internal,
        doc: "",
        example: "",
        params: &[],
        returns: Returns::Tensor,
        reads: Reads::Payloads,
        draws: Draws::Never,
        implied: None,
        locality: |_, _| Locality::Global,
        resize: None,
        version: 1,
        declared: None,
        run: |_| Ok(Value::Null),
    };

    /// Every parameter in order, including those that only the planner sets.
    pub fn params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let draws = if matches!(self.draws, Draws::Never) { &[] } else { DRAW_PARAMS };
        let is_last = self.params.last().is_some_and(|last| last.kind == param::Kind::Condition);
        let (own, condition) = self.params.split_at(self.params.len() - usize::from(is_last));
        own.iter().chain(draws).chain(condition)
    }

    /// How a call is written, such as `resample(x, rate)`.
    pub fn signature(&self) -> String {
        let mut names: Vec<_> =
            self.params().filter(|param| !param.hidden).map(|param| param.name).collect();
        if self.is_variadic() {
            names.insert(1, "…");
        }
        format!("{}({})", self.name, names.join(", "))
    }

    /// A number that increases with any change to the function's results.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether it needs samples or features, not just their format. Every user's function counts
    /// as one that does, so that it belongs to the program and its results are cells.
    pub fn reads_payloads(&self) -> bool {
        self.reads == Reads::Payloads
    }

    /// The name in errors and timings. An internal function reports the call that the user wrote.
    pub fn written_name(&self) -> &'static str {
        match self.name {
            "__crop_room" | "__hop_seconds" => "crop",
            "__decode_once" | "__pick_own" | "__can_pick" => "pick",
            "__picked" | "__pick_where" | "__can_pick_where" => "pick",
            "__audio_file" => "decode_audio",
            "__axes" => "to_list",
            other => other,
        }
    }

    /// Whether the function reads all of its first argument. Functions in [`Group::Shape`] may read
    /// only a slice, or return the argument unread.
    fn reads_whole_input(&self) -> bool {
        use Group::{Aggregate, Augment, Features, Measure, Store};
        self.reads_payloads()
            && matches!(self.group, Aggregate | Augment | Features | Measure | Store)
            || self.is_variadic()
    }

    /// Whether its first parameter takes all the arguments that have no name.
    pub fn is_variadic(&self) -> bool {
        self.params.first().is_some_and(Param::is_variadic)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.params().position(|param| param.name == name)
    }

    pub(crate) fn fail(&self, fault: Fault) -> crate::Error {
        crate::Error::Call { function: self.written_name(), fault }
    }
}
