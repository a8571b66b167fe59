//! The functions that the planner substitutes for a `pick` with a condition.

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wavefeed_tensor::Fault;

use super::pick::{COLUMN, PICK, TABLE, chosen};
use super::pick_own::{CHECKED, KEY, OWN, own_rows};
use crate::condition::{Condition, Place};
use crate::function::{Call, Definition, Draws, Group, Param, Reads, Returns, Value};

const CONDITION: Param = Param::key("condition");

/// A struct of what the condition takes from the current row.
const CURRENT: Param = Param::any("current").optional();

/// Stands for `picked.column` while a condition is planned.
pub(super) static PICKED: Definition = Definition {
    name: "__picked",
    group: Group::Internal,
    params: &[TABLE, COLUMN],
    draws: Draws::Never,
    run: |_| Ok(Value::Null),
    ..PICK
};

/// Returns null for a row that [`CAN_PICK_WHERE`] refuses, which is passed as for `__pick_own`.
/// `key` and `own` are given only for the query's own table.
pub(super) static PICK_WHERE: Definition = Definition {
    name: "__pick_where",
    group: Group::Internal,
    params: &[TABLE, COLUMN, KEY, OWN.optional(), CONDITION, CURRENT, CHECKED],
    run: |call| {
        let condition = call.context.choices.condition(call.get("condition"))?;
        match search(call, &condition, &mut call.rng()?)? {
            Ok(row) => chosen(call, &condition.candidates.values, row),
            Err(_) => Ok(Value::Null),
        }
    },
    ..PICK
};

pub(super) static CAN_PICK_WHERE: Definition = Definition {
    name: "__can_pick_where",
    params: &[TABLE, COLUMN, KEY, OWN.optional(), CONDITION, CURRENT],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        let condition = call.context.choices.condition(call.get("condition"))?;
        search(call, &condition, &mut Xoshiro256PlusPlus::seed_from_u64(0))?
            .map(|_| Value::Integer(0))
    },
    ..Definition::TRANSFORM
};

/// The inner error says why the row has nothing to pick.
fn search(
    call: &Call<'_>,
    condition: &Condition,
    rng: &mut impl Rng,
) -> Result<Result<usize, Fault>, Fault> {
    let (table, current): (&str, _) = (call.get("table"), call.fields("current"));
    let own = call.is_given("own").then(|| own_rows(call)).transpose()?;
    let place = own.as_deref().map(|own| {
        let (group, rows) = own.place(call.get("own"), table)?;
        Ok(Place { key: call.get("key"), table: own, group, rows })
    });
    let place = match place.transpose() {
        Ok(place) => place,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let found = condition.draw(&current, place.as_ref(), rng).map_err(Fault::invalid)?;
    Ok(found.ok_or_else(|| no_candidate(table, &current, place.as_ref())))
}

fn no_candidate(table: &str, current: &[ArrayRef], place: Option<&Place<'_>>) -> Fault {
    let shown = |value: &ArrayRef| match value.logical_null_count() {
        0 => array_value_to_string(value, 0).unwrap_or_default(),
        _ => "NULL".into(),
    };
    let id = place.and_then(|place| Some(place.table.id(*place.rows.first()?)));
    let rows = match id {
        Some(id) => format!("no other row of {table} in the split of {id}"),
        None => format!("no row of {table}"),
    };
    let values = Vec::from_iter(current.iter().map(shown)).join(", ");
    let given = if current.is_empty() { String::new() } else { format!(" for ({values})") };
    Fault::invalid(format!(
        "{rows} has a value to pick and meets the condition{given}; leave such rows out, or pick only for the others with CASE"
    ))
}
