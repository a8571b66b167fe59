//! Gives the picks that share a draw the same candidates, so that they choose the same row.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::logical_expr::ident;
use datafusion::sql::sqlparser::ast::Statement;
use itertools::Itertools;

use super::{is_audio, table_rows};
use crate::calls::{self, Pick};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::execute::collect;

/// The candidates of a group have a value in each of its columns of audio or, if it has none, in
/// all its columns. A pick without a condition already skips the nulls of its own column.
pub(crate) fn complete(catalog: &Catalog, statement: &mut Statement) -> Result<()> {
    let (mut required, mut audio) = (BTreeMap::new(), BTreeSet::new());
    for (group, picks) in calls::all_picks(statement).into_iter().into_group_map_by(Pick::group) {
        let table = &group.0;
        let columns = BTreeSet::from_iter(picks.iter().map(|pick| pick.column.clone()));
        let mut needed = Vec::new();
        for column in &columns {
            if is_audio(catalog, table, column)? {
                audio.insert((table.clone(), column.clone()));
                needed.push(column.clone());
            }
        }
        if picks.iter().any(|pick| pick.has_condition) || nulls_differ(catalog, table, &columns)? {
            let needed = if needed.is_empty() { Vec::from_iter(columns) } else { needed };
            required.insert(group, needed);
        }
    }
    calls::complete_picks(
        statement,
        |pick| required.get(&pick.group()).cloned().unwrap_or_default(),
        |pick| audio.contains(&(pick.table.to_lowercase(), pick.column.clone())),
    );
    Ok(())
}

fn nulls_differ(catalog: &Catalog, table: &str, columns: &BTreeSet<String>) -> Result<bool> {
    let pairs = columns.iter().map(|column| ident(column).is_null()).tuple_windows();
    let Some(differ) = pairs.map(|(a, b)| a.not_eq(b)).reduce(|a, b| a.or(b)) else {
        return Ok(false);
    };
    Ok(collect(table_rows(catalog, table)?.filter(differ)?.limit(0, Some(1))?)?.num_rows() > 0)
}
