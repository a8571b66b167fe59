//! What a run records beside its weights: the network, and the calls that its input went through.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use wavefeed_models::{Architecture, Layout, Signal, Task};
use wavefeed_sql::{Dataset, Lineage};
use wavefeed_udfs::{Group, Step, find_function};

use super::{FrontEnd, Head, Refusal, no_function};

/// The keys in the weights' metadata of a record, and of the reason that there is none.
const RECORD: &str = "function";
const REFUSAL: &str = "no_function";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) model: Architecture,
    pub(super) classes: Vec<String>,
    pub(super) signals: Vec<TracedSignal>,
    /// The seconds of the longest value in the stored column that the input is computed from.
    pub(super) longest: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TracedSignal {
    pub(super) name: String,
    pub(super) shape: [usize; 3],
    /// The calls of the recipe and then of the feed, without augmentation. One is `resample`.
    pub(super) steps: Vec<Step>,
}

/// A [`Record`] as JSON, or why the run cannot be a function.
#[derive(Clone, Debug)]
pub(crate) struct Traced(pub(super) Result<String, Refusal>);

impl Traced {
    /// Traces the signals of the feed `query`, and checks that new audio can go the same way.
    pub(crate) fn new(
        dataset: &Dataset,
        query: &str,
        model: &Architecture,
        layout: &Layout,
        classes: &[String],
    ) -> Self {
        let traced = || {
            let task = task_of(model)?;
            let (mut signals, mut longest) = (Vec::new(), 0.0);
            for Signal { name, shape } in &layout.signals {
                let mut steps = Vec::new();
                if name == task.input() {
                    (steps, longest) = trace(dataset, query, name)?;
                } else if task == Task::Separate || task == Task::Enhance && name == "clean" {
                    (steps, _) = trace(dataset, query, name)?;
                }
                signals.push(TracedSignal { name: name.clone(), shape: *shape, steps });
            }
            let classes = classes.to_vec();
            let record = Record { model: model.clone(), classes, signals, longest };
            record.assemble()?;
            serde_json::to_string(&record).map_err(|error| error.to_string())
        };
        Self(traced())
    }

    /// Reads what [`Self::entry`] gave.
    pub(super) fn among(metadata: &BTreeMap<String, String>) -> Option<Self> {
        let refusal = metadata.get(REFUSAL).cloned().map(Err);
        metadata.get(RECORD).cloned().map(Ok).or(refusal).map(Self)
    }

    /// Its key and value in the metadata of the weights.
    pub(crate) fn entry(&self) -> (&'static str, String) {
        match self.0.clone() {
            Ok(record) => (RECORD, record),
            Err(refusal) => (REFUSAL, refusal),
        }
    }

    /// Says why the run cannot be a function, if it cannot.
    pub(crate) fn warning(&self) -> Option<String> {
        self.0.clone().err().map(no_function)
    }
}

impl Record {
    pub(super) fn parse(json: &str) -> Result<Self, Refusal> {
        serde_json::from_str(json)
            .map_err(|error| format!("its record is damaged, or of a later release: {error}"))
    }

    pub(super) fn assemble(&self) -> Result<(FrontEnd, Head), Refusal> {
        let task = task_of(&self.model)?;
        let front_end = FrontEnd::new(task, self.signal(task.input())?, self.longest)?;
        let head = Head::new(task, self, &front_end)?;
        Ok((front_end, head))
    }

    pub(super) fn signal(&self, name: &str) -> Result<&TracedSignal, Refusal> {
        let found = self.signals.iter().find(|signal| signal.name == name);
        found.ok_or_else(|| format!("its feed has no column `{name}`"))
    }

    pub(super) fn layout(&self) -> Layout {
        let signal = |it: &TracedSignal| Signal { name: it.name.clone(), shape: it.shape };
        Layout { signals: self.signals.iter().map(signal).collect(), classes: self.classes.len() }
    }

    /// The versions that its functions have in this release.
    pub(super) fn versions(&self) -> String {
        let steps = self.signals.iter().flat_map(|signal| &signal.steps);
        let functions = steps.filter_map(|step| find_function(&step.function));
        functions.map(|function| format!("{} ", function.version())).collect()
    }
}

pub(super) fn task_of(model: &Architecture) -> Result<Task, Refusal> {
    model.task().ok_or_else(|| {
        let settings = serde_json::to_value(model).unwrap_or_default();
        format!(
            "its network is {}, and only marblenet, spleeter, deep-speaker and segan are functions",
            settings["network"].as_str().unwrap_or("unknown")
        )
    })
}

/// A signal's steps, and the seconds of its longest stored value.
fn trace(dataset: &Dataset, query: &str, name: &str) -> Result<(Vec<Step>, f64), Refusal> {
    let Lineage { formulas, stored } =
        dataset.lineage(query, name).map_err(|error| error.to_string())?;
    let mut calls = Vec::new();
    for (index, formula) in formulas.iter().enumerate() {
        let (own, start) = Step::chain(formula);
        let head = start.split(['@', '(', ':']).next().unwrap_or_default();
        let head = if head == "case" { "CASE` or `UNION" } else { head };
        // What a recipe decodes or puts together is the audio, as a file would be.
        let is_source = own.first().is_some_and(|step| step.function == "decode_audio")
            || matches!(head, "mix" | "concatenate");
        if head != "$0" && !(is_source && index > 0 && index + 1 == formulas.len()) {
            return Err(format!(
                "`{name}` comes through `{head}`, and a front end is a chain of built-in functions on one waveform"
            ));
        }
        // Such a gain is part of the input, and must not be dropped as if it were augmentation.
        let is_computed = |it: &Step| it.function == "gain" && it.args.values().any(Json::is_null);
        let measures = ["rms_db@", "peak@", "loudness@"].iter().any(|it| formula.contains(it));
        // Only a feed's own formula comes first, and there a column may hold a level too.
        let draws = ["uniform@", "uniform_int@", "choice@"].iter().any(|it| formula.contains(it));
        if (measures || index == 0 && !draws) && own.iter().any(is_computed) {
            return Err(format!(
                "`{name}` has a gain that is computed for each row; use normalize()"
            ));
        }
        calls.splice(..0, own);
    }
    let steps = calls.into_iter().filter_map(|call| for_new_audio(call).transpose());
    let mut steps = steps.collect::<Result<Vec<_>, _>>()?;

    let (rates, longest) = measure(dataset, &stored).map_err(|error| error.to_string())?;
    if !steps.iter().any(|step| step.function == "resample") {
        let [rate, highest] = rates;
        if rate != highest {
            return Err(format!(
                "`{name}` has sample rates from {rate} to {highest} Hz; add resample() to the recipe or the feeds"
            ));
        }
        steps.insert(0, Step::new("resample", [("rate", rate.into())]));
    }
    Ok((steps, longest))
}

/// The call as it applies to any audio, or `None` if it only reads or augments the training data.
fn for_new_audio(mut call: Step) -> Result<Option<Step>, Refusal> {
    if call.function == "crop" {
        call.args.retain(|name, _| !matches!(name.as_str(), "draw" | "row" | "room" | "grid"));
        // A start is either drawn, which is the default, or differs by row.
        let at = call.args.entry("at".into()).or_insert("center".into());
        if at.is_null() {
            *at = "start".into();
        }
    }
    let is_augmentation =
        find_function(&call.function).is_some_and(|it| it.group == Group::Augment);
    match call.args.iter().find(|(_, value)| Json::is_null(value)) {
        None => Ok((call.function != "decode_audio").then_some(call)),
        Some(_) if is_augmentation => Ok(None),
        Some((name, _)) => Err(format!(
            "its front end calls {} with a `{name}` that is not one plain number or word",
            call.function
        )),
    }
}

/// The lowest and highest sample rate of a stored column, and its longest value's seconds.
fn measure(dataset: &Dataset, column: &str) -> crate::Result<([i64; 2], f64)> {
    let query = format!(
        "SELECT min(sample_rate({column})), max(sample_rate({column})), max(seconds({column})) FROM clips"
    );
    let row = dataset.session()?.collect(&query)?;
    let rates = [0, 1].map(|index| row.column(index).as_primitive::<Int64Type>().value(0));
    Ok((rates, row.column(2).as_primitive::<Float64Type>().value(0)))
}
