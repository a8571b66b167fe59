//! Restricts a pick from the query's main table to other rows of the same split.

use std::collections::HashMap;

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, col, ident, lit};
use datafusion::scalar::ScalarValue;
use wavefeed_udfs::OwnRows;
use xxhash_rust::xxh3::Xxh3Default;

use super::dividers::{Divider, SPLIT};
use super::trace::{Tracer, own_pick};
use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::execute::{collect, frame_of};
use crate::search::{drawing_call, find_in_plan};
use crate::{describe, printable};

/// Binds the picks from `clips` or `manifest`, which choose from these columns.
pub(super) fn bind(
    catalog: &Catalog,
    plan: LogicalPlan,
    columns: &[&str],
    seed: u64,
) -> Result<LogicalPlan> {
    let (name, state) = (catalog.main_table(), catalog.engine.state());
    if find_in_plan(&plan, |expr| own_pick(expr, name).map(drop)).is_none() {
        return Ok(plan);
    }
    if let LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) = plan {
        let bind = |query| Ok(Transformed::yes(bind(catalog, query, columns, seed)?));
        return Ok(plan.map_children(bind)?.data);
    }
    let table = describe::table(catalog, name)?;
    let has_split = table.schema().has_column_with_unqualified_name(SPLIT);
    let split = if has_split { col(SPLIT) } else { lit(ScalarValue::Null) };
    let texts = [col("id"), split].map(|column| cast(column, DataType::Utf8));
    let given = columns.iter().map(|column| ident(*column).is_not_null());
    let selected = texts.into_iter().chain(given).enumerate();
    let sorted = LogicalPlanBuilder::new(table.clone()).sort_by([col("id")])?;
    let rows = sorted.project(selected.map(|(index, expr)| expr.alias(index.to_string())))?;
    let rows = collect(frame_of(catalog, rows.build()?, seed)?)?;
    let (ids, splits) = (rows.column(0).as_string::<i32>(), rows.column(1).as_string::<i32>());

    let mut groups = Groups { of_rows: vec![0; ids.len()], count: 1 };
    groups.divide(splits.iter().enumerate().filter_map(|(row, split)| Some((row, split?))));
    let mut tracer = Tracer::new(&state, name, &table, None);
    let traced = tracer.trace(plan.clone())?;
    for mut divider in tracer.dividers.found {
        // Draws are seeded by the outermost `id`, so a random divider needs the whole query.
        let optimised = frame_of(catalog, divider.plan.clone(), seed)?.into_optimized_plan()?;
        if find_in_plan(&optimised, drawing_call).is_some() {
            let split = traced.schema().columns().into_iter().find(|column| column.name == SPLIT);
            divider = Divider::new(&traced, split.map_or(lit(true), Expr::Column), true)?;
        }
        apply(catalog, divider, ids, &mut groups, seed)?;
    }

    let mut hash = Xxh3Default::new();
    groups.of_rows.iter().for_each(|group| hash.update(&group.to_le_bytes()));
    for (column, given) in columns.iter().zip(&rows.columns()[2..]) {
        let given = given.as_boolean().values();
        let own = OwnRows::new(ids.clone(), splits.clone(), groups.of_rows.clone(), given);
        catalog.context.set_own_rows(column, hash.digest(), own);
    }
    Ok(Tracer::new(&state, name, &table, Some(hash.digest())).bind(plan)?)
}

fn apply(
    catalog: &Catalog,
    divider: Divider,
    ids: &StringArray,
    groups: &mut Groups,
    seed: u64,
) -> Result<()> {
    let found = collect(frame_of(catalog, divider.plan, seed)?)?;
    let own = arrow::compute::cast(found.column(0), &DataType::Utf8)?;
    let pairs = own.as_string::<i32>().iter().zip(found.column(1).as_string::<i32>());
    // A joined row comes from several rows of the table; use the first.
    let row = |own| OwnRows::rows(ids, own).next();
    let mut values: Vec<_> = pairs.filter_map(|(own, value)| Some((row(own?)?, value?))).collect();
    values.sort_unstable();
    values.dedup();
    let twice = values.windows(2).find(|pair| divider.is_split && pair[0].0 == pair[1].0);
    if let Some(&[(row, first), (_, second)]) = twice {
        return refuse(printable(&format!(
            "pick('{}') stays within its row's split, and the query puts {} in both '{first}' and '{second}'; \
             give all the rows that are made from one clip the same split",
            catalog.main_table(),
            ids.value(row)
        )));
    }
    groups.divide(values);
    Ok(())
}

/// Groups of rows that are equal in every divider so far.
struct Groups {
    of_rows: Vec<u32>,
    count: u32,
}

impl Groups {
    fn divide<'a>(&mut self, values: impl IntoIterator<Item = (usize, &'a str)>) {
        let mut parts = HashMap::new();
        for (row, value) in values {
            self.of_rows[row] = *parts.entry((self.of_rows[row], value)).or_insert_with(|| {
                self.count += 1;
                self.count - 1
            });
        }
    }
}
