//! Tells whether two feeds with one query read the same tables, so that they can share their rows.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use wavefeed_store::{Snapshot, hash_rows};
use wavefeed_tensor::{AudioRef, holds_reference};
use wavefeed_udfs::{CallSite, Program};
use xxhash_rust::xxh3::Xxh3Default;

use crate::catalog::Catalog;
use crate::search::find;

/// A hash of all that a feed's rows and their lengths depend on, apart from its query and options.
/// It is `None` if they depend on more than a version and its tables, such as on files' headers.
pub(crate) fn hash(catalog: &Catalog, base: &LogicalPlan, program: &Program) -> Option<u128> {
    let mut hasher = Xxh3Default::new();
    catalog.versions().next()?;
    catalog.versions().for_each(|version| add_version(&mut hasher, version));
    for (name, _) in catalog.mix.iter().flat_map(|mix| &mix.datasets) {
        hasher.update(format!("{name:?}").as_bytes());
    }
    if has_other_tables(catalog)? || looks_outside(base) || names_a_file(program) {
        return None;
    }
    for table in &catalog.tables {
        hasher.update(format!("{:?}", (&table.name, table.rows.schema().fields())).as_bytes());
        table.dataset.iter().for_each(|version| add_version(&mut hasher, version));
        for column in table.rows.columns() {
            hash_rows(column).ok()?.iter().for_each(|hash| hasher.update(&hash.to_le_bytes()));
        }
    }
    // The longest file that can be picked bounds a row's length. Planning has read these headers.
    let context = program.context();
    for files in context.choices().iter().filter(|it| AudioRef::is_type(it.data_type())) {
        for row in 0..files.len() {
            hasher.update(format!("{:?}", context.format_in(files, row).ok()?).as_bytes());
        }
    }
    Some(hasher.digest128())
}

/// The files' random names tell apart equal rows whose payloads lie in other packs.
fn add_version(hasher: &mut Xxh3Default, version: &Snapshot) {
    let files = Vec::from_iter(version.files());
    hasher.update(format!("{:?}", (version.id(), version.time(), files)).as_bytes());
}

/// Whether the session has a table that the hash does not cover, such as `versions`.
fn has_other_tables(catalog: &Catalog) -> Option<bool> {
    let is_covered = |name: &str| {
        ["clips", "rejects"].contains(&name) || catalog.tables.iter().any(|it| it.name == name)
    };
    let names = catalog.table_names().ok()?;
    Some(catalog.has_set_tables || names.iter().any(|it| catalog.has_table(it) && !is_covered(it)))
}

/// Whether a plan may open a file, call a user's function, or read `information_schema`.
fn looks_outside(plan: &LogicalPlan) -> bool {
    let mut found = false;
    // The closure cannot fail.
    let _ = plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let is_outside = |part: &Expr| calls_outside(part, &schema).then_some(());
        found |= node.expressions().iter().any(|expr| find(expr, is_outside).is_some())
            || matches!(node, LogicalPlan::TableScan(scan) if scan.table_name.schema().is_some());
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

fn calls_outside(expr: &Expr, schema: &DFSchema) -> bool {
    let Some(site) = CallSite::of(expr) else { return false };
    let may_be =
        |arg: &Expr, test: fn(&_) -> bool| arg.get_type(schema).ok().is_none_or(|it| test(&it));
    let Expr::ScalarFunction(call) = expr else { return true };
    site.is_user()
        || call.args.iter().any(|arg| may_be(arg, holds_reference))
        || site.path_args().any(|(_, arg)| may_be(arg, |it| it.is_string()))
}

/// Whether a program has a file as a constant.
fn names_a_file(program: &Program) -> bool {
    let file = |part: &Expr| match part {
        Expr::Literal(value, _) => holds_reference(&value.data_type()).then_some(()),
        _ => CallSite::of(part).filter(|site| site.function.name == "__audio_file").map(drop),
    };
    program.outputs().iter().any(|output| find(&output.definition, file).is_some())
}
