//! Applies the roles that the user gave to columns.

use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use super::{STANDARD, Table};
use crate::ReadContext;
use crate::columns::{ColumnRole, Role};
use crate::error::{Result, quoted};
use crate::syntax::header::column_name;

/// The roles of a table's columns.
#[derive(Debug, Default)]
pub(crate) struct Roles {
    /// The user's roles for columns that this table has, under the table's spelling of each name.
    /// `None` until they have been looked up.
    given: Option<Vec<ColumnRole>>,
    /// The columns that were used, whether given or detected.
    pub(crate) used: Vec<ColumnRole>,
    /// Whether the rows' audio is already cut, so that their times only say where it came from.
    pub(crate) is_cut: bool,
}

impl Roles {
    pub(crate) fn given(&self, role: Role) -> Option<&ColumnRole> {
        self.all_given().find(|given| given.role == role)
    }

    pub(super) fn all_given(&self) -> impl Iterator<Item = &ColumnRole> {
        self.given.iter().flatten()
    }

    pub(crate) fn is_ignored(&self, column: &str) -> bool {
        self.all_given().any(|given| given.role == Role::None && given.column == column)
    }

    /// Keeps a column from being detected as a path or a time.
    pub(crate) fn ignore(&mut self, column: &str) {
        let ignored = ColumnRole { role: Role::None, column: column.to_owned(), unit: None };
        self.given.get_or_insert_default().push(ignored);
    }

    pub(crate) fn note(&mut self, role: Role, column: &str) {
        self.used.push(ColumnRole { role, column: column.to_owned(), unit: None });
    }
}

/// Looks up the user's roles in a table whose audio has yet to be found and cut.
pub(crate) fn assign(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    assign_if(table, context, |_| true)
}

/// Looks up the user's roles in a finished table, in which paths and times can no longer change.
pub(crate) fn assign_values(table: &mut Table, context: &mut ReadContext) -> Result<()> {
    assign_if(table, context, |role| role != Role::Path && !role.is_time())
}

fn assign_if(table: &mut Table, context: &mut ReadContext, fits: fn(Role) -> bool) -> Result<()> {
    if table.roles.given.is_some() {
        return Ok(());
    }
    let mut found = Vec::new();
    for given in context.columns.iter().filter(|given| fits(given.role)) {
        let like = |name: &&String| column_name(name) == column_name(&given.column);
        let exact = table.columns.get_key_value(&given.column).map(|(name, _)| name);
        if let Some(name) = exact.or_else(|| table.columns.keys().find(like)) {
            found.push(ColumnRole { column: name.clone(), ..given.clone() });
            context.unmatched.retain(|other| other != given);
        }
    }
    // Read all columns before setting any, so that two columns can trade roles.
    let mut copies = Vec::new();
    for given in &found {
        copies.extend(match given.role {
            Role::Path | Role::Start | Role::End | Role::Duration | Role::None => None,
            Role::Label => Some((given, table.columns[&given.column].clone())),
            _ => Some((given, table.require(&given.column)?.into())),
        });
    }
    let mut renamed = Vec::new();
    for (given, values) in copies {
        let name = given.role.name();
        if given.column != name && table.set_aside(name) {
            renamed.push(name.to_owned());
        }
        table.set(name, values);
        table.roles.note(given.role, &given.column);
    }
    for given in found.iter().filter(|given| given.role == Role::None) {
        let name = given.column.as_str();
        let has_meaning = STANDARD.contains(&name) || matches!(name, "channel" | "stream");
        let is_reference = table.get(name).is_some_and(|it| AudioRef::is_type(it.data_type()));
        if has_meaning && !is_reference && !renamed.contains(&given.column) {
            table.set_aside(name);
            renamed.push(name.to_owned());
        }
    }
    for given in found.iter_mut().filter(|given| renamed.contains(&given.column)) {
        given.column = format!("original_{}", given.column);
    }
    table.roles.given = Some(found);
    Ok(())
}

/// Refuses a role that no source had a column for. `table` is one of the sources' tables.
pub(crate) fn check_matched(table: &Table, context: &ReadContext) -> Result<()> {
    let Some(given) = context.unmatched.first() else { return Ok(()) };
    Err(table.invalid(match table.has(&given.column) {
        true => format!("--column {given} does not apply: this format fixes its paths and times"),
        false => format!(
            "--column {given} names a column that no source has; the columns are {}",
            table.columns.keys().take(30).map(|name| quoted(name)).join(", ")
        ),
    }))
}
