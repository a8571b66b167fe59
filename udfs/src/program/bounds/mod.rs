//! Upper bounds on the length of a program's outputs, over all random draws. No payload is read.
//!
//! Each expression is compiled to a closure that lists a row's possible values: for a tensor, the
//! longest format of each time base, and for a number, a list of ranges.

mod parts;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator};
use datafusion::physical_expr::create_physical_expr;
use rayon::prelude::*;
use wavefeed_tensor::{Format, TENSOR};

use super::Program;
use crate::function::items;
use crate::functions::TO_TENSOR;
use crate::{CallSite, Context};

/// Represents an unbounded frame count. A tensor of unknown length keeps its time base, so that a
/// later crop can bound the length again.
const ANY_FRAMES: usize = 1 << 40;

/// A bound above this has come from [`ANY_FRAMES`].
const MAX_SECONDS: f64 = 1e6;

/// A longer list of ranges is merged into one range.
const MAX_RANGES: usize = 64;

/// The minimum and the maximum, inclusive.
type Range = [f64; 2];

const ANY_NUMBER: Range = [f64::NEG_INFINITY, f64::INFINITY];

/// Maps a row to an expression's possible values. `None` is unknown, and an empty list is null.
type Possible<'a, T> = Arc<dyn Fn(usize) -> Option<Vec<T>> + Send + Sync + 'a>;

impl Program {
    /// For each row, an upper bound in seconds on the longest tensor output. The bound is infinity
    /// if the calls set no limit, and `None` if all of the row's tensors are null.
    pub fn longest_outputs(&self, inputs: &RecordBatch) -> Vec<Option<f64>> {
        let schema = DFSchema::try_from(inputs.schema()).unwrap_or_else(|_| DFSchema::empty());
        let mut bounds = Bounds { inputs, schema, context: &self.context, cached: HashMap::new() };
        let tensors = self.outputs.iter().filter(|output| output.data_type == TENSOR);
        let outputs: Vec<_> = tensors.map(|output| bounds.formats_of(&output.definition)).collect();
        let longest = |row| {
            let seconds = |output: &Possible<'_, Format>| match output(row) {
                Some(formats) => {
                    formats.iter().filter(|x| x.has_time()).map(Format::seconds).reduce(f64::max)
                }
                None => Some(f64::INFINITY),
            };
            let longest = outputs.iter().filter_map(seconds).reduce(f64::max)?;
            Some(if longest > MAX_SECONDS { f64::INFINITY } else { longest })
        };
        (0..inputs.num_rows()).into_par_iter().map(longest).collect()
    }

    /// Maps a row to an upper bound in seconds on the longest tensor that the `wanted` outputs pass
    /// to a batched function: 0 if they pass none, and `None` if the calls set no limit.
    pub fn longest_batched_argument<'a>(
        &'a self,
        inputs: &'a RecordBatch,
        wanted: &[usize],
    ) -> impl Fn(usize) -> Option<f64> + Sync + use<'a> {
        let schema = DFSchema::try_from(inputs.schema()).unwrap_or_else(|_| DFSchema::empty());
        let calls = wanted.iter().flat_map(|&output| self.outputs[output].user_calls());
        let batched = calls.filter(|site| site.user_batching().is_some_and(|it| it.is_batched()));
        let tensors: Vec<_> = (batched.flat_map(|site| site.args()).map(|(_, arg)| arg))
            .filter(|arg| arg.get_type(&schema).is_ok_and(|kind| kind == TENSOR))
            .collect();
        let mut bounds = Bounds { inputs, schema, context: &self.context, cached: HashMap::new() };
        let formats: Vec<_> = tensors.into_iter().map(|arg| bounds.formats_of(arg)).collect();
        move |row| {
            let longest = formats.iter().try_fold(0.0, |longest, possible| {
                Some(possible(row)?.iter().map(Format::seconds).fold(longest, f64::max))
            });
            longest.filter(|&seconds| seconds <= MAX_SECONDS)
        }
    }
}

struct Bounds<'a> {
    inputs: &'a RecordBatch,
    schema: DFSchema,
    context: &'a Context,
    cached: HashMap<&'a Expr, Possible<'a, Format>>,
}

impl<'a> Bounds<'a> {
    /// Equal expressions share one closure, so that `case` can detect identical branches.
    fn formats_of(&mut self, expr: &'a Expr) -> Possible<'a, Format> {
        if let Some(cached) = self.cached.get(expr) {
            return Arc::clone(cached);
        }
        let formats = self.new_formats_of(expr).unwrap_or_else(|| Arc::new(|_| None));
        self.cached.insert(expr, Arc::clone(&formats));
        formats
    }

    fn new_formats_of(&mut self, expr: &'a Expr) -> Option<Possible<'a, Format>> {
        let context = self.context;
        if let Some(column) = self.evaluate(expr) {
            return Some(Arc::new(move |row| {
                Some(Vec::from_iter(context.format_in(&column, row).ok()?))
            }));
        }
        if let Expr::Case(case) = expr {
            return Some(self.case(case, Self::formats_of));
        }
        let site = CallSite::of(expr).filter(|site| !site.is_user())?;
        if site.function.is_variadic() {
            return self.put_together(site);
        }
        let args = site.literals();
        if site.function.name == TO_TENSOR.name {
            return self.made_of_numbers(site);
        }
        if site.arg("table").is_some() {
            let choices = context.choices.of(args.get("table"), args.get("column")).ok()?;
            let formats = (0..choices.len()).map(|row| context.format_in(&choices, row).ok());
            let longest = longest_of_each_time_base(
                formats.collect::<Option<Vec<_>>>()?.into_iter().flatten(),
            );
            return Some(Arc::new(move |_| Some(longest.clone())));
        }
        let x = site.arg(site.function.params.first()?.name)?;
        if x.get_type(&self.schema).ok()?.is_string() {
            return None;
        }
        let x = self.formats_of(x);
        let Some(resize) = site.function.resize else { return Some(x) };
        let given = resize.by.iter().filter_map(|&name| Some((name, site.arg(name)?)));
        let varying = given.filter(|(_, arg)| arg.as_literal().is_none());
        let varying: Vec<_> = varying.map(|(name, arg)| (name, self.number(arg))).collect();
        Some(Arc::new(move |row| {
            let mut calls = vec![args.clone()];
            for (name, number) in &varying {
                let ranges = ranges(number, row);
                if !resize.is_monotonic && ranges.iter().any(|[low, high]| low != high) {
                    return None;
                }
                let mut ends = ranges.concat();
                ends.dedup();
                let with = |&end| calls.iter().map(move |call| call.with_number(name, end));
                calls = ends.iter().flat_map(with).collect();
            }
            let resized = |x: Format| calls.iter().map(move |call| call.resize(x));
            let formats: Option<Vec<_>> = x(row)?.into_iter().flat_map(resized).collect();
            formats.map(longest_of_each_time_base)
        }))
    }

    /// A list's length is known. A file's is not, until a crop bounds it.
    fn made_of_numbers(&self, site: CallSite<'a>) -> Option<Possible<'a, Format>> {
        let args = site.literals_except("values")?;
        let format =
            Format::of_array(&[1], args.optional("rate"), args.optional("hop"), false).ok()?;
        let lists = self.evaluate(site.arg("values")?).filter(|_| !args.get::<bool>("transpose"));
        Some(Arc::new(move |row| {
            let list = lists.as_ref().and_then(|lists| items(lists, row));
            Some(vec![Format { frames: list.map_or(ANY_FRAMES, |list| list.len()), ..format }])
        }))
    }

    fn number(&mut self, expr: &'a Expr) -> Possible<'a, Range> {
        self.new_number(expr).unwrap_or_else(|| Arc::new(|_| None))
    }

    fn new_number(&mut self, expr: &'a Expr) -> Option<Possible<'a, Range>> {
        let kind = expr.get_type(&self.schema).ok().filter(DataType::is_numeric)?;
        if let Some(column) = self.evaluate(expr) {
            let numbers =
                cast(&column, &DataType::Float64).ok()?.as_primitive::<Float64Type>().clone();
            return Some(Arc::new(move |row| {
                numbers.is_valid(row).then(|| vec![[numbers.value(row); 2]])
            }));
        }
        let exact = match expr {
            Expr::Case(case) => return Some(self.case(case, Self::number)),
            Expr::Cast(cast) => self.number(&cast.expr),
            Expr::Negative(number) => map(self.number(number), |x| -x),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let operation: fn(Range, Range) -> Range = match op {
                    Operator::Plus => |a, b| at_corners(a, b, |a, b| a + b),
                    Operator::Minus => |a, b| at_corners(a, b, |a, b| a - b),
                    Operator::Multiply => |a, b| at_corners(a, b, |a, b| a * b),
                    Operator::Divide => |a, b| match b[0] > 0.0 || b[1] < 0.0 {
                        true => at_corners(a, b, |a, b| a / b),
                        false => ANY_NUMBER,
                    },
                    _ => return None,
                };
                combine(self.number(left), self.number(right), operation)
            }
            Expr::ScalarFunction(call) => self.call(call.name(), &call.args)?,
            _ => return None,
        };
        match kind {
            DataType::Float64 => Some(exact),
            DataType::Float32 => Some(map(exact, |x| f64::from(x as f32))),
            _ => kind.is_integer().then(|| map(exact, f64::trunc)),
        }
    }

    fn call(&mut self, name: &str, args: &'a [Expr]) -> Option<Possible<'a, Range>> {
        let mut measure = |measure: fn(&Format) -> Range| -> Option<Possible<'a, Range>> {
            let formats = self.formats_of(args.first()?);
            Some(Arc::new(move |row| Some(formats(row)?.iter().map(measure).collect())))
        };
        let (count, operation): (_, fn(Range, Range) -> Range) = match name {
            "frames" => return measure(|x| [1.0, x.frames as f64]),
            "seconds" => return measure(|x| [x.seconds_of(1), x.seconds()]),
            "sample_rate" => return measure(|x| [x.rate.into(); 2]),
            "uniform" | "uniform_int" => (2, |low, high| [low[0], high[1]]),
            "least" => (args.len(), |a, b| at_corners(a, b, f64::min)),
            "greatest" => (args.len(), |a, b| at_corners(a, b, f64::max)),
            "power" => {
                (2, |a, b| if a[0] > 0.0 { at_corners(a, b, f64::powf) } else { ANY_NUMBER })
            }
            _ => {
                let increasing: fn(f64) -> f64 = match name {
                    "exp" => f64::exp,
                    "ln" => f64::ln,
                    "sqrt" => f64::sqrt,
                    "floor" => f64::floor,
                    "ceil" => f64::ceil,
                    "round" => f64::round,
                    _ => return None,
                };
                let [arg] = args else { return None };
                return Some(map(self.number(arg), increasing));
            }
        };
        let numbers = args.iter().take(count).map(|arg| self.number(arg));
        numbers.reduce(|a, b| combine(a, b, operation))
    }

    /// A branch whose condition depends only on the inputs counts only in the rows that take it.
    fn case<T: 'a>(
        &mut self,
        case: &'a Case,
        value: fn(&mut Self, &'a Expr) -> Possible<'a, T>,
    ) -> Possible<'a, T> {
        let mut branches: Vec<(Option<BooleanArray>, _)> = Vec::new();
        for (when, then) in &case.when_then_expr {
            let condition = match &case.expr {
                Some(subject) => self.evaluate(&Expr::eq(*subject.clone(), *when.clone())),
                None => self.evaluate(when),
            };
            let condition = condition.and_then(|values| values.as_boolean_opt().cloned());
            branches.push((condition, value(self, then)));
        }
        branches.extend(case.else_expr.iter().map(|otherwise| (None, value(self, otherwise))));
        if let [(_, first), rest @ ..] = &branches[..]
            && rest.iter().all(|(_, other)| Arc::ptr_eq(first, other))
        {
            return Arc::clone(first);
        }
        Arc::new(move |row| {
            let mut possible = Vec::new();
            for (condition, branch) in &branches {
                let is_taken = condition.as_ref().map(|is| is.is_valid(row) && is.value(row));
                if is_taken != Some(false) {
                    possible.extend(branch(row)?);
                }
                if is_taken == Some(true) {
                    break;
                }
            }
            Some(possible)
        })
    }

    /// Evaluates an expression if it calls no wavefeed function, and so neither draws nor reads.
    fn evaluate(&self, expr: &Expr) -> Option<ArrayRef> {
        if expr.exists(|part| Ok(CallSite::of(part).is_some())).ok()? {
            return None;
        }
        let compiled = create_physical_expr(expr, &self.schema, &ExecutionProps::new()).ok()?;
        compiled.evaluate(self.inputs).ok()?.into_array(self.inputs.num_rows()).ok()
    }
}

fn longest_of_each_time_base(formats: impl IntoIterator<Item = Format>) -> Vec<Format> {
    let mut longest: Vec<Format> = Vec::new();
    for format in formats {
        let frames = format.frames.min(ANY_FRAMES);
        match longest.iter_mut().find(|own| (own.rate, own.hop) == (format.rate, format.hop)) {
            Some(own) => own.frames = own.frames.max(frames),
            None => longest.push(Format { frames, ..format }),
        }
    }
    longest
}

/// A null counts as any number, because `least` and optional parameters ignore nulls.
fn ranges(number: &Possible<'_, Range>, row: usize) -> Vec<Range> {
    number(row).filter(|ranges| !ranges.is_empty()).unwrap_or_else(|| vec![ANY_NUMBER])
}

fn span(values: &[f64]) -> Range {
    if values.iter().any(|value| value.is_nan()) {
        return ANY_NUMBER;
    }
    let widen = |[low, high]: Range, &value| [low.min(value), high.max(value)];
    values.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

/// The range of an operation that is monotonic in each operand.
fn at_corners(a: Range, b: Range, operation: fn(f64, f64) -> f64) -> Range {
    span(a.map(|a| b.map(|b| operation(a, b))).as_flattened())
}

fn map(number: Possible<'_, Range>, monotonic: fn(f64) -> f64) -> Possible<'_, Range> {
    Arc::new(move |row| Some(number(row)?.iter().map(|ends| span(&ends.map(monotonic))).collect()))
}

fn combine<'a>(
    a: Possible<'a, Range>,
    b: Possible<'a, Range>,
    operation: fn(Range, Range) -> Range,
) -> Possible<'a, Range> {
    Arc::new(move |row| {
        let (a, b) = (ranges(&a, row), ranges(&b, row));
        let all: Vec<_> = a.iter().flat_map(|&a| b.iter().map(move |&b| operation(a, b))).collect();
        Some(if all.len() > MAX_RANGES { vec![span(all.as_flattened())] } else { all })
    })
}
