//! The candidates that `pick` chooses among.

mod dividers;
mod hidden;
mod own;
mod trace;

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{col, ident};
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use wavefeed_store::block_on;
use wavefeed_tensor::{AudioColumn, TENSOR};
use wavefeed_udfs::Error;

use crate::catalog::Catalog;
use crate::error::{Result, SqlError, refuse};
use crate::execute::collect;

pub(crate) use own::bind;

/// Loads the candidates of `pick(table, column)`.
pub(crate) fn load(catalog: &mut Catalog, table: &str, column: &str) -> Result<()> {
    let candidates = collect(candidates(catalog, table, column)?)?;
    let named = catalog.tables.iter().find(|named| named.name.eq_ignore_ascii_case(table));
    let datasets = named.and_then(|named| named.dataset.as_ref()).zip(catalog.dataset.as_ref());
    if datasets.is_some_and(|(picked, own)| picked.store().path() == own.store().path()) {
        return refuse(format!(
            "the table {table} is this same dataset, and picks from it would cross its splits; use pick('clips', '{column}')"
        ));
    }
    catalog.context.set_choices(table, column, Arc::clone(candidates.column(0)));
    Ok(())
}

/// Reads the header of every file that could be picked. A bad file would otherwise stop a feed
/// mid-epoch, or make a build reject the good clips that picked it.
pub(crate) fn check(catalog: &mut Catalog, table: &str, column: &str) -> Result<()> {
    // A bad file in the manifest is a reject, and must not stop the build.
    if table.eq_ignore_ascii_case("manifest") {
        return Ok(());
    }
    let rate = catalog.engine.udf("sample_rate")?.call(vec![col("candidate")]);
    let bad =
        collect(candidates(catalog, table, column)?.filter(rate.is_null())?).map_err(|error| {
            match error {
                // The user wrote `pick`, and not `sample_rate`.
                SqlError::Engine(Error::Call { fault, .. }) => {
                    Error::Call { function: "pick", fault }.into()
                }
                other => other,
            }
        })?;
    let files = AudioColumn::new(bad.column(0)).filter(|_| bad.num_rows() > 0);
    let Some(first) = files.and_then(|files| files.get(0)).map(|audio| audio.to_string()) else {
        return Ok(());
    };
    refuse(format!(
        "pick cannot read {} of the files in the table {table}; repair or remove them. The first: {}",
        bad.num_rows(),
        catalog.context.unreadable().remove(&first).unwrap_or(first)
    ))
}

/// The non-null values as a column `candidate`, sorted by id so that row order changes no draw.
fn candidates(catalog: &mut Catalog, table: &str, column: &str) -> Result<DataFrame> {
    let name = table.to_lowercase();
    catalog.require_table(&name)?;
    let rows = block_on(catalog.engine.table(TableReference::bare(name)).boxed())?;
    let values = ident(column);
    let candidate = match rows.schema().field_with_unqualified_name(column)?.data_type() {
        stored if *stored == TENSOR => values.clone(),
        _ => catalog.engine.udf("__audio_file")?.call(vec![values.clone()]),
    };
    let order = rows.schema().has_column_with_unqualified_name("id").then(|| col("id"));
    let rows = rows.filter(values.is_not_null())?;
    let rows = if let Some(id) = order { rows.sort_by(vec![id])? } else { rows };
    Ok(rows.select([candidate.alias("candidate")])?)
}
