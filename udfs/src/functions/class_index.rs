use wavefeed_tensor::Fault;

use crate::function::{Definition, Group, Nested, Param, Reads, Returns, Value};

/// The planner fills in `classes` where a call leaves it out.
pub(super) static CLASS_INDEX: Definition = Definition {
    name: "class_index",
    group: Group::Label,
    doc: "The index of a label among the classes, from 0. By default the classes are the label's \
          values in the whole table that it comes from, whatever `WHERE`, joins and `LIMIT` \
          select. They are sorted as numbers if all are whole numbers, and otherwise as text. To \
          keep the indices when a later version of the table has other classes, give `classes`.",
    example: "class_index(folder)",
    params: &[
        Param::label("label", "A column, or an expression over the columns of one table."),
        Param::nested(
            "classes",
            Nested::Classes,
            "The labels in order. A label that is not listed is an error.",
        )
        .optional(),
    ],
    returns: Returns::Integer,
    reads: Reads::Headers,
    run: |call| {
        let classes = call.classes()?.ok_or_else(|| Fault::invalid("give `classes` here"))?;
        Ok(Value::Integer(classes.index(call.get("label"))? as i64))
    },
    ..Definition::TRANSFORM
};
