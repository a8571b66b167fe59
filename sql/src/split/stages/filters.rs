//! Counts the rows and the seconds that each condition of a staged recipe drops.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;
use wavefeed_tensor::{AudioRef, TENSOR};

use super::BaseQuery;
use crate::error::Result;
use crate::search::{call, draws};

/// One condition of a recipe that has stages.
#[derive(Debug)]
pub struct FilterPlan {
    /// The condition, much as it was written.
    pub condition: String,
    /// How many of the recipe's stages run before it.
    pub after_stages: usize,
    rows: BaseQuery,
    seconds: Option<BaseQuery>,
}

impl FilterPlan {
    /// `is_repeated` says that the predicate's own audio may be a recording of which each row is
    /// only a part.
    pub(super) fn new(
        condition: String,
        after_stages: usize,
        (rows, predicate): (&LogicalPlan, &Expr),
        is_repeated: bool,
        state: &SessionState,
    ) -> Result<Self> {
        let dropped =
            LogicalPlanBuilder::new(rows.clone()).filter(predicate.clone().is_not_true())?;
        let total = |total: Expr| -> Result<_> {
            let plan = dropped.clone().aggregate(Vec::<Expr>::new(), [total.alias("total")])?;
            Ok(BaseQuery::new(state, plan.build()?))
        };
        let mut audio = references_in(predicate, rows.schema())?;
        if audio.is_empty() || is_repeated {
            audio.extend(audio_columns(rows.schema()));
        }
        // A segment's row can still have its recording, which is the longer of the two.
        let lengths = audio.into_iter().unique().map(|audio| call(state, "seconds", vec![audio]));
        let seconds = match lengths.collect::<Result<Vec<_>>>()? {
            lengths if lengths.is_empty() => None,
            lengths => Some(total(sum(call(state, "least", lengths)?))?),
        };
        Ok(Self { condition, after_stages, rows: total(count(lit(1)))?, seconds })
    }

    /// The number of rows that reach the condition and fail it.
    pub fn rows_dropped(&self) -> Result<u64> {
        Ok(self.rows.collect()?.column(0).as_primitive::<Int64Type>().value(0) as u64)
    }

    /// The length of those rows, if they have audio. This reads the header of each whole file.
    pub fn seconds_dropped(&self) -> Result<Option<f64>> {
        let Some(seconds) = &self.seconds else { return Ok(None) };
        Ok(seconds.collect()?.column(0).as_primitive::<Float64Type>().iter().next().flatten())
    }
}

/// The largest subexpressions that are references, except those that `pick` draws.
fn references_in(predicate: &Expr, schema: &DFSchema) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    predicate.apply(|part| {
        if !part.get_type(schema).is_ok_and(|data_type| AudioRef::is_type(&data_type)) {
            return Ok(TreeNodeRecursion::Continue);
        }
        found.extend((!draws(part)).then(|| part.clone()));
        Ok(TreeNodeRecursion::Jump)
    })?;
    Ok(found)
}

/// The columns that are references or tensors, and the `audio` of those that are windows.
fn audio_columns(schema: &DFSchema) -> impl Iterator<Item = Expr> {
    let is_audio = |data_type: &DataType| *data_type == TENSOR || AudioRef::is_type(data_type);
    schema.iter().filter_map(move |(table, field)| {
        let column = Expr::Column((table, field).into());
        match field.data_type() {
            audio if is_audio(audio) => Some(column),
            DataType::Struct(fields) => {
                is_audio(fields.find("audio")?.1.data_type()).then(|| column.field("audio"))
            }
            _ => None,
        }
    })
}
