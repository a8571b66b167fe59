//! The columns that are added after a recipe's, and that every later build adds again.

mod computed;
mod given;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use itertools::Itertools;
use wavefeed_spool::{Spool, SpoolWriter};
use wavefeed_sql::{named_expressions, printable};
use wavefeed_store::{AddedColumn, Attachment, ById, StageCells, ids, is_hidden, key_column};
use wavefeed_udfs::{Functions, Output};

use crate::commit::Draft;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::plan::{stored_fields, with_recorded};

/// What the owner of an added column's stages begins with.
const OWNER: &str = "the added column";

/// The added columns of the next version.
pub(crate) struct AddedColumns {
    columns: Vec<AddedColumn>,
    /// The ids and values of each column that has no expression.
    values: BTreeMap<String, RecordBatch>,
    functions: Functions,
}

impl AddedColumns {
    /// Those of the newest version, with the request's changes.
    pub(crate) fn new(context: &BuildContext<'_>) -> Result<Self> {
        let (request, latest) = (context.request, context.latest.as_ref());
        let recorded = latest.map(|latest| &latest.record().origin);
        let mut columns = recorded.map(|origin| origin.added.clone()).unwrap_or_default();
        for name in &request.drop {
            let Some(index) = columns.iter().position(|column| column.name == *name) else {
                return Err(BuildError::Request(format!(
                    "`{}` is not an added column; to remove one of the recipe's, change the recipe",
                    printable(name)
                )));
            };
            columns.remove(index);
        }

        let (mut new, mut values) = (Vec::new(), BTreeMap::new());
        let given = request.add_columns.as_ref().map(given::columns).transpose()?;
        for (name, table) in given.unwrap_or_default() {
            new.push(AddedColumn { name: name.clone(), sql: None });
            values.insert(name, table);
        }
        for text in &request.add {
            let named = named_expressions(text)?.into_iter();
            new.extend(named.map(|(name, sql)| AddedColumn { name, sql: Some(sql) }));
        }
        if let Some(name) = new.iter().map(|column| &column.name).duplicates().next() {
            return Err(BuildError::Request(format!("`{}` is added twice", printable(name))));
        }
        for column in new {
            match columns.iter_mut().find(|old| old.name == column.name) {
                Some(old) => *old = column,
                None => columns.push(column),
            }
        }
        for (latest, AddedColumn { name, sql }) in latest.into_iter().cartesian_product(&columns) {
            if sql.is_none() && !values.contains_key(name) {
                let stored = latest.attachment(Attachment::Values(name))?;
                values.extend(stored.map(|table| (name.clone(), table)));
            }
        }
        let sql = columns.iter().filter_map(|column| column.sql.as_ref()).join(" ");
        let functions = with_recorded(request.functions.clone(), recorded, &sql)?;
        Ok(Self { columns, values, functions })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Fails if the columns cannot follow these of a recipe, before that recipe is computed.
    pub(crate) fn check(&self, recipe: &[Output]) -> Result<()> {
        let visible = |outputs: &[Output]| {
            stored_fields(outputs).iter().filter(|it| !is_hidden(it.name())).cloned().collect_vec()
        };
        let mut fields = visible(recipe);
        for group in self.groups() {
            let (name, schema) = (&group[0].name, Arc::new(Schema::new(fields.clone())));
            check_free(&schema, name)?;
            match self.values.get(name) {
                Some(table) => fields.push(table.schema().field(1).clone().with_name(name).into()),
                None => {
                    let clips = RecordBatch::new_empty(schema).into();
                    let query = computed::plan(group, clips, &self.functions, 0)?;
                    fields.extend(visible(&query.program.outputs()[1..]));
                }
            }
        }
        Ok(())
    }

    /// Appends the columns to a draft, in place of those that it has. A dry run or a slice stops at
    /// the first column that lacks values.
    pub(crate) fn append_to(
        &self,
        draft: &mut Draft,
        context: &mut BuildContext<'_>,
    ) -> Result<()> {
        remove_added(draft)?;
        if !draft.is_built {
            context.function_rejects.keep_stored();
        }
        for group in self.groups() {
            let name = &group[0].name;
            let columns = match self.values.get(name) {
                Some(table) => {
                    let key = Attachment::Values(name).to_string();
                    draft.contents.attachments.insert(key, table.clone());
                    check_free(draft.contents.rows.schema(), name)?;
                    let given = context.request.add_columns.as_ref();
                    if given.is_some_and(|given| given.column_by_name(name).is_some()) {
                        given::check_ids(table, &draft.contents.rows, context.progress)?;
                    }
                    given::by_id(name, table)?
                }
                None => match computed::compute(group, &self.functions, draft, context)? {
                    Some(columns) => columns,
                    None => break,
                },
            };
            draft.contents.rows = with_columns(&draft.contents.rows, &columns)?;
        }
        draft.origin.added.clone_from(&self.columns);
        Ok(())
    }

    /// Runs of columns that one query can compute, and so with one decode: none has given values,
    /// and none names an earlier one of its run.
    fn groups(&self) -> impl Iterator<Item = &[AddedColumn]> {
        let mut rest = self.columns.as_slice();
        std::iter::from_fn(move || {
            let joins = |&index: &usize| {
                let Some(sql) = rest[index].sql.as_deref().map(str::to_lowercase) else {
                    return false;
                };
                let is_apart = |it: &AddedColumn| !sql.contains(&it.name.to_lowercase());
                rest[0].sql.is_some() && rest[..index].iter().all(is_apart)
            };
            let count = 1 + (1..rest.len()).take_while(joins).count();
            rest.split_off(..count)
        })
    }
}

/// Removes the added columns from a draft that is a stored version.
fn remove_added(Draft { contents, origin, .. }: &mut Draft) -> Result<()> {
    for AddedColumn { name, .. } in std::mem::take(&mut origin.added) {
        let names = contents.rows.schema().fields().iter().map(|field| field.name());
        let others = names.filter(|other| ![&name, &key_column(&name)].contains(other));
        contents.rows = contents.rows.select(&others.collect_vec())?;
        contents.attachments.remove(&Attachment::Values(&name).to_string());
        origin.formulas.remove(&name);
    }
    let is_added = |key: &str| StageCells::named_by(key).is_some_and(|it| it.1.contains(OWNER));
    contents.attachments.retain(|key, _| !is_added(key));
    Ok(())
}

fn with_columns(clips: &Spool, added: &ById) -> Result<Spool> {
    let fields = clips.schema().fields().iter().chain(&added.fields).cloned();
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let extend = |part: Result<RecordBatch, _>| {
        let part = part?;
        let columns = [part.columns(), &added.get(ids(&part))?].concat();
        Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
    };
    SpoolWriter::write_all(Arc::clone(&schema), clips.parts().map(extend))
}

fn check_free(clips: &Schema, name: &str) -> Result<()> {
    match clips.column_with_name(name) {
        None => Ok(()),
        Some(_) => Err(BuildError::Recipe(format!(
            "`{0}` is both a column of the recipe and an added column; choose another name, or remove one that was added earlier with --drop {0}",
            printable(name)
        ))),
    }
}
