//! Upper bounds on the length of `concatenate` and `mix`.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{Expr, ExprSchemable};
use wavefeed_tensor::{AudioRef, Format, Leaves, Lists, TENSOR};

use super::{ANY_FRAMES, Bounds, Possible, Range, longest_of_each_time_base, ranges};
use crate::CallSite;
use crate::functions::converted_format;

impl<'a> Bounds<'a> {
    pub(super) fn put_together(&mut self, site: CallSite<'a>) -> Option<Possible<'a, Format>> {
        let is_literal = |name| site.arg(name).is_none_or(|arg| arg.as_literal().is_some());
        if !is_literal("rate") || !is_literal("mono") {
            return None;
        }
        let (args, parts) = (site.literals(), self.parts(site.arg("x")?)?);
        let given = |name| site.arg(name).filter(|_| site.has(name));
        let gap = given("gap").map(|gap| self.number(gap));
        let offsets = match given("offsets") {
            Some(offsets) => Some(self.items(offsets)?),
            None => None,
        };
        let is_mix = site.arg("offsets").is_some();
        Some(Arc::new(move |row| {
            let converted = |formats: Vec<Format>| {
                Vec::from_iter(formats.into_iter().map(|part| converted_format(&args, part)))
            };
            let parts = Vec::from_iter(parts(row)?.into_iter().map(converted));
            let gap = gap.as_ref().map_or(0.0, |gap| highest(&ranges(gap, row)));
            let offsets = offsets.as_ref().map_or(Some(Vec::new()), |offsets| offsets(row))?;
            // The parts must have one rate, so each possible rate is bounded separately.
            let whole = |base: Format| {
                let frames = |seconds| base.frames_in(seconds).min(ANY_FRAMES);
                let lengths = parts.iter().map(|formats| {
                    let alike = formats.iter().filter(|part| part.rate == base.rate);
                    alike.map(|part| part.frames.min(ANY_FRAMES)).max().unwrap_or(0)
                });
                let starts = (0..).map(|index| offsets.get(index).map_or(0, |it| frames(*it)));
                let frames = match is_mix {
                    true => lengths.zip(starts).map(|(length, start)| start + length).max(),
                    false => lengths.reduce(|sum, next| ANY_FRAMES.min(sum + frames(gap) + next)),
                };
                Format { frames: frames.unwrap_or(0), ..base }
            };
            let bases = longest_of_each_time_base(parts.iter().flatten().copied());
            Some(bases.into_iter().map(whole).collect())
        }))
    }

    /// The possible formats of each part in a variadic argument.
    fn parts(&mut self, expr: &'a Expr) -> Option<Possible<'a, Vec<Format>>> {
        let context = self.context;
        if let Some(column) = self.evaluate(expr) {
            return Some(Arc::new(move |row| {
                let leaves = Leaves::new(&column).map(|it| it.of_row(row)).unwrap_or_default();
                let formats = leaves.iter().map(|leaf| context.format_of_leaf(leaf).ok());
                formats.map(|format| format.map(Vec::from_iter)).collect()
            }));
        }
        if let Some(items) = elements(expr) {
            let items = items.iter().map(|item| self.parts(item)).collect::<Option<Vec<_>>>()?;
            return Some(Arc::new(move |row| {
                Some(items.iter().map(|item| item(row)).collect::<Option<Vec<_>>>()?.concat())
            }));
        }
        // A list whose length is not known, such as a slice at a random position, has no bound.
        let kind = expr.get_type(&self.schema).ok()?;
        if kind != TENSOR && !AudioRef::is_type(&kind) {
            return None;
        }
        let formats = self.formats_of(expr);
        Some(Arc::new(move |row| Some(vec![formats(row)?])))
    }

    /// The highest value of each number in a list.
    fn items(&mut self, expr: &'a Expr) -> Option<Possible<'a, f64>> {
        if let Some(column) = self.evaluate(expr) {
            let numbers = cast(Lists::new(&column)?.items(), &DataType::Float64).ok()?;
            return Some(Arc::new(move |row| {
                let numbers = numbers.as_primitive::<Float64Type>().values();
                Some(numbers[Lists::new(&column)?.range(row)].to_vec())
            }));
        }
        let items = Vec::from_iter(elements(expr)?.iter().map(|item| self.number(item)));
        Some(Arc::new(move |row| {
            Some(items.iter().map(|item| highest(&ranges(item, row))).collect())
        }))
    }
}

/// The expressions that a struct or a list is written with.
fn elements(expr: &Expr) -> Option<&[Expr]> {
    let Expr::ScalarFunction(call) = expr else { return None };
    matches!(call.name(), "struct" | "make_array").then_some(&call.args)
}

fn highest(ranges: &[Range]) -> f64 {
    ranges.iter().map(|[_, high]| *high).fold(0.0, f64::max)
}
