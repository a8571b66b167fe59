//! Calls of built-in functions as plain data, which can be stored and run without a query.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use wavefeed_tensor::{Fault, Format, Tensor};

use super::{Arg, Args, Value};
use crate::{Context, Error, Result, TensorValue, find_function};

/// One call in a chain, which takes the result of the step before as its first argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The function's name in SQL.
    pub function: String,
    /// The other arguments by name. One that is no plain number, word or boolean is null.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, Json>,
}

impl Step {
    /// A call with these arguments.
    pub fn new<const N: usize>(function: &str, args: [(&str, Json); N]) -> Self {
        Self { function: function.into(), args: args.map(|(name, it)| (name.into(), it)).into() }
    }

    /// The chain of calls at the top of a formula, innermost first, and the formula of the value
    /// that the chain starts from.
    pub fn chain(mut formula: &str) -> (Vec<Self>, &str) {
        let mut steps = Vec::new();
        while let Some((step, inner)) = outermost(formula) {
            steps.insert(0, step);
            formula = inner;
        }
        (steps, formula)
    }

    /// A numeric argument, or its default.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.bind().ok()?.optional(name)
    }

    /// A boolean argument, or its default.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.bind().ok()?.optional(name)
    }

    /// How many samples or frames the steps make of a waveform, unless they trim it.
    pub fn frames(steps: &[Self], samples: usize, rate: u32) -> Option<usize> {
        let resize = |x, step: &Self| step.bind().ok()?.resize(x);
        Some(steps.iter().try_fold(Format::waveform(samples, 1, rate), resize)?.frames)
    }

    /// Passes a tensor through the steps in order.
    pub fn run(steps: &[Self], x: TensorValue, context: &Context) -> Result<TensorValue> {
        let mut bytes = x.seal().map_err(fail)?;
        for step in steps {
            let x = Tensor::parse(&bytes).map_err(fail)?;
            let Value::Sealed(next) = step.bind()?.run_on(&x, context)? else {
                return Err(fail(Fault::invalid(format!("{} gives no tensor", step.function))));
            };
            bytes = next;
        }
        Tensor::parse(&bytes).and_then(|x| TensorValue::read(x, context.packs())).map_err(fail)
    }

    fn bind(&self) -> Result<Args<'_>> {
        let unknown = |what: &str| fail(Fault::invalid(format!("this release has no `{what}`")));
        let function = find_function(&self.function).ok_or_else(|| unknown(&self.function))?;
        if let Some(name) = self.args.keys().find(|name| function.position(name).is_none()) {
            return Err(unknown(&format!("{}({name} => …)", self.function)));
        }
        let values = function.params().map(|param| match self.args.get(param.name) {
            Some(Json::Number(number)) => number.as_f64().map_or(Arg::Null, Arg::Number),
            Some(Json::Bool(flag)) => Arg::Boolean(*flag),
            Some(Json::String(word)) => Arg::Text(word),
            _ => Arg::Null,
        });
        let args = Args { function, values: values.collect() };
        args.check().map_err(|fault| function.fail(fault))?;
        Ok(args)
    }
}

fn fail(fault: Fault) -> Error {
    Error::Call { function: "the front end", fault }
}

/// Reads `name@version(x=inner,other=value)`, as `program/print.rs` writes it.
fn outermost(formula: &str) -> Option<(Step, &str)> {
    let (name, rest) = formula.split_once('@')?;
    let first = find_function(name)?.params.first()?.name;
    let listed = rest.split_once('(')?.1.strip_suffix(')')?;
    let named = arguments(listed).map(|argument| argument.split_once('='));
    let mut args = named.collect::<Option<BTreeMap<_, _>>>()?;
    let inner = args.remove(first).filter(|_| first == "x" || name == "decode_audio")?;
    let args = args.into_iter().map(|(name, text)| (name.to_owned(), literal(text))).collect();
    Some((Step { function: name.into(), args }, inner))
}

/// Splits at the commas that are outside brackets and quotes.
fn arguments(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    list.split(move |c| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            '(' | '[' | '{' if !is_quoted => depth += 1,
            ')' | ']' | '}' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    })
}

fn literal(text: &str) -> Json {
    let inside = |head| text.strip_prefix(head)?.strip_suffix(')');
    serde_json::from_str(inside("Some(").or(inside("Boolean(")).unwrap_or(text)).unwrap_or_default()
}
