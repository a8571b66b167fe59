//! The candidates that `pick` chooses among.

mod conditions;
mod dividers;
mod groups;
mod hidden;
mod own;
mod trace;

use arrow::array::Array;
use arrow::compute::cast;
use datafusion::common::TableReference;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{LogicalPlan, col, ident};
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use wavefeed_store::{block_on, storable};
use wavefeed_tensor::{AudioColumn, AudioRef, TENSOR};
use wavefeed_udfs::Error;

use crate::catalog::Catalog;
use crate::error::{Result, SqlError, refuse};
use crate::execute::collect;

pub(crate) use groups::complete;

/// Binds the picks' conditions, and then the picks from these columns of the query's own table.
pub(crate) fn bind(
    catalog: &Catalog,
    plan: LogicalPlan,
    own_columns: &[&str],
    seed: u64,
) -> Result<LogicalPlan> {
    own::bind(catalog, conditions::bind(catalog, plan)?, own_columns, seed)
}

/// Loads the candidates of `pick(table, column)`.
pub(crate) fn load(catalog: &mut Catalog, table: &str, column: &str) -> Result<()> {
    catalog.require_table(&table.to_lowercase())?;
    let candidates = collect(candidates(catalog, table, column)?)?.remove_column(0);
    let named = catalog.tables.iter().find(|named| named.name.eq_ignore_ascii_case(table));
    let picked = named.and_then(|named| named.dataset.as_ref()).map(|it| it.store().path());
    if catalog.versions().any(|own| Some(own.store().path()) == picked) {
        return refuse(format!(
            "the table {table} is this same dataset, and picks from it would cross its splits; use pick('clips', '{column}')"
        ));
    }
    catalog.context.set_choices(
        table,
        column,
        cast(&candidates, &storable(candidates.data_type()))?,
    );
    Ok(())
}

/// Reads the header of every file that could be picked. A bad file would otherwise stop a feed
/// mid-epoch, or make a build reject the good clips that picked it.
pub(crate) fn check(catalog: &mut Catalog, table: &str, column: &str) -> Result<()> {
    // A bad file in the manifest is a reject, and must not stop the build.
    if table.eq_ignore_ascii_case("manifest") || !is_audio(catalog, table, column)? {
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
fn candidates(catalog: &Catalog, table: &str, column: &str) -> Result<DataFrame> {
    let rows = sorted(table_rows(catalog, table)?.filter(ident(column).is_not_null())?)?;
    Ok(rows.select([ident(column).alias("candidate")])?)
}

fn sorted(rows: DataFrame) -> Result<DataFrame> {
    let has_id = rows.schema().has_column_with_unqualified_name("id");
    Ok(if has_id { rows.sort_by(vec![col("id")])? } else { rows })
}

fn table_rows(catalog: &Catalog, table: &str) -> Result<DataFrame> {
    Ok(block_on(catalog.engine.table(TableReference::bare(table.to_lowercase())).boxed())?)
}

/// Whether a column holds references or tensors, which `pick` gives as tensors.
fn is_audio(catalog: &Catalog, table: &str, column: &str) -> Result<bool> {
    let rows = table_rows(catalog, table)?;
    let data_type = rows.schema().field_with_unqualified_name(column)?.data_type();
    Ok(*data_type == TENSOR || AudioRef::is_type(data_type))
}
