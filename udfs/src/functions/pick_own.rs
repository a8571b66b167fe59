//! What the planner makes of a `pick` from the query's own table.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use rand::Rng;

use super::pick::{COLUMN, PICK, TABLE, chosen};
use crate::Fault;
use crate::function::{Call, Function, Group, Param, Reads, Returns, Value};

const KEY: Param = Param::key("key");
const OWN: Param = Param::text("own", "");

/// Gives null for a row that [`CAN_PICK`] refuses. The planner gives that call as `checked`, or
/// makes it elsewhere.
pub(super) static PICK_OWN: Function = Function {
    name: "__pick_own",
    group: Group::Internal,
    params: &[TABLE, COLUMN, KEY, OWN, Param::integer("checked", 0, 0, "").optional()],
    run: pick,
    ..PICK
};

/// Gives a number, since the optimiser would turn a `CASE` of booleans into an `AND` that makes
/// the call for every row.
pub(super) static CAN_PICK: Function = Function {
    name: "__can_pick",
    params: &[TABLE, COLUMN, KEY, OWN],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| own_rows(call)?.candidates(call).map(|_| Value::Integer(0)),
    ..Function::TRANSFORM
};

/// The rows of a query's own table, in the groups that a pick stays within.
#[derive(Debug)]
pub struct OwnRows {
    ids: StringArray,
    splits: StringArray,
    groups: UInt32Array,
    /// Each row's position among the values to pick, if it has a value.
    positions: Vec<Option<u32>>,
    /// Those positions for each group, in rising order.
    members: HashMap<u32, Vec<u32>>,
}

/// The positions that one row may pick: those of its group, less its own.
struct Candidates<'a> {
    members: &'a [u32],
    /// Indices into `members`, in rising order.
    own: Vec<usize>,
}

impl OwnRows {
    /// What stands before each id in the text that names the rows which a query's row came from.
    pub const SEPARATOR: &str = "\0";

    /// From each row's id, in rising order, its split in the table, its group, and whether it has
    /// a value to pick.
    pub fn new(
        ids: StringArray,
        splits: StringArray,
        groups: Vec<u32>,
        has_value: &BooleanBuffer,
    ) -> Self {
        let (mut members, mut count) = (HashMap::<_, Vec<_>>::new(), 0..);
        let positions: Vec<_> =
            has_value.iter().map(|has_value| has_value.then(|| count.next()).flatten()).collect();
        for (&group, position) in groups.iter().zip(&positions) {
            members.entry(group).or_default().extend(*position);
        }
        Self { ids, splits, groups: groups.into(), positions, members }
    }

    /// The rows that such a text names, among ids in rising order.
    pub fn rows<'a>(ids: &'a StringArray, own: &'a str) -> impl Iterator<Item = usize> + 'a {
        own.split(Self::SEPARATOR).skip(1).filter_map(|id| {
            let mut rows = 0..ids.len();
            while !rows.is_empty() {
                let middle = rows.start.midpoint(rows.end);
                match ids.value(middle).cmp(id) {
                    Ordering::Less => rows.start = middle + 1,
                    Ordering::Equal => return Some(middle),
                    Ordering::Greater => rows.end = middle,
                }
            }
            None
        })
    }

    pub(super) fn groups(&self) -> ArrayRef {
        Arc::new(self.groups.clone())
    }

    fn candidates(&self, call: &Call<'_>) -> Result<Candidates<'_>, Fault> {
        let (table, column): (&str, &str) = (call.get("table"), call.get("column"));
        let rows: Vec<_> = Self::rows(&self.ids, call.get("own")).collect();
        let Some(&row) = rows.first() else {
            let only = self.members.values().next().filter(|_| self.members.len() == 1);
            return only.map(|members| Candidates { members, own: Vec::new() }).ok_or_else(|| {
                Fault::invalid(format!(
                    "{table} has several splits, and a row that does not come from {table} is in none of them; \
                     select from {table}, or give the sounds to pick as a table of their own"
                ))
            });
        };
        let split = |row| self.splits.is_valid(row).then(|| self.splits.value(row));
        if let Some(&other) = rows.iter().find(|&&other| split(other) != split(row)) {
            return Err(Fault::invalid(format!(
                "a row joins {} and {}, which are in different splits, so it has no one split to pick from; join on `split` too",
                self.ids.value(row),
                self.ids.value(other)
            )));
        }
        let members = self.members.get(&self.groups.value(row)).map_or(&[][..], Vec::as_slice);
        let positions = rows.iter().filter_map(|&row| self.positions[row]);
        let mut own: Vec<_> =
            positions.filter_map(|own| members.binary_search(&own).ok()).collect();
        own.sort_unstable();
        own.dedup();
        if own.len() == members.len() {
            return Err(Fault::invalid(format!(
                "{} has no other row of {table} with a value in `{column}` in its split, and a pick never leaves \
                 the split or takes the row itself; leave the row out, or pick only for other splits with CASE",
                self.ids.value(row)
            )));
        }
        Ok(Candidates { members, own })
    }
}

fn own_rows(call: &Call<'_>) -> Result<Arc<OwnRows>, Fault> {
    let rows =
        call.optional("key").and_then(|key| call.context.choices.own(call.get("column"), key));
    rows.ok_or_else(|| {
        Fault::invalid(
            "a pick stays within its row's split, so the split cannot depend on the pick",
        )
    })
}

fn pick<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (values, rows, mut rng) = (call.context.choices.of(call)?, own_rows(call)?, call.rng()?);
    let Ok(Candidates { members, own }) = rows.candidates(call) else { return Ok(Value::Null) };
    // The draw over the whole table stands where it is allowed, so that a row that moves to another
    // split changes few picks of other rows. Each candidate is still as likely as another.
    let drawn = members.binary_search(&(rng.random_range(0..values.len()) as u32)).ok();
    let member = drawn.filter(|member| !own.contains(member)).unwrap_or_else(|| {
        let other = rng.random_range(0..members.len() - own.len());
        own.iter().fold(other, |member, &own| member + usize::from(own <= member))
    });
    chosen(call, &values, members[member] as usize)
}
