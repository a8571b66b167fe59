//! The functions that the planner substitutes for a `pick` from the query's own table.

use std::sync::Arc;

use arrow::array::Array;
use rand::Rng;
use wavefeed_tensor::Fault;

use super::pick::{COLUMN, PICK, TABLE, chosen};
use crate::choices::{Members, OwnRows};
use crate::function::{Call, Definition, Group, Param, Reads, Returns, Value};

pub(super) const KEY: Param = Param::key("key");
pub(super) const OWN: Param = Param::text("own", "");
pub(super) const CHECKED: Param = Param::integer("checked", 0, 0, "").optional();

/// Returns null for a row that [`CAN_PICK`] refuses. The planner passes the `CAN_PICK` call as
/// `checked`, or evaluates it elsewhere in the plan.
pub(super) static PICK_OWN: Definition = Definition {
    name: "__pick_own",
    group: Group::Internal,
    params: &[TABLE, COLUMN, KEY, OWN, CHECKED],
    run: pick,
    ..PICK
};

/// Returns a number, because the optimiser would rewrite a boolean `CASE` to an `AND` that
/// evaluates the call for every row.
pub(super) static CAN_PICK: Definition = Definition {
    name: "__can_pick",
    params: &[TABLE, COLUMN, KEY, OWN],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| candidates(call, &*own_rows(call)?).map(|_| Value::Integer(0)),
    ..Definition::TRANSFORM
};

pub(super) fn own_rows(call: &Call<'_>) -> Result<Arc<OwnRows>, Fault> {
    let rows =
        call.optional("key").and_then(|key| call.context.choices.own(call.get("column"), key));
    rows.ok_or_else(|| {
        Fault::invalid(
            "a pick stays within its row's split, so the split cannot depend on the pick",
        )
    })
}

fn candidates<'r>(call: &Call<'_>, rows: &'r OwnRows) -> Result<Members<'r>, Fault> {
    rows.candidates(call.get("own"), call.get("table"), call.get("column"))
}

fn pick<'a>(call: &Call<'a>) -> Result<Value<'a>, Fault> {
    let (values, rows, mut rng) = (
        call.context.choices.of(call.get("table"), call.get("column"))?,
        own_rows(call)?,
        call.rng()?,
    );
    let Ok(Members { members, own }) = candidates(call, &rows) else { return Ok(Value::Null) };
    // Draw from the whole table first, and redraw only if that is not a candidate. Moving one row
    // to another split then changes few other rows' picks, and the draw is still uniform.
    let drawn = members.binary_search(&(rng.random_range(0..values.len()) as u32)).ok();
    let member = drawn.filter(|member| !own.contains(member)).unwrap_or_else(|| {
        let other = rng.random_range(0..members.len() - own.len());
        own.iter().fold(other, |member, &own| member + usize::from(own <= member))
    });
    chosen(call, &values, members[member] as usize)
}
