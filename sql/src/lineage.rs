//! Follows a feed's column back through the stored columns that it is computed from.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::calls::{self, quoted};
use crate::error::{Result, refuse};
use crate::split::{QuerySplit, Use};
use crate::stack::with_large_stack;
use crate::{Dataset, Session};

/// How one column of a feed is computed.
#[derive(Clone, Debug)]
pub struct Lineage {
    /// The feed's formula, then that of its first input, and so on to the recipe's. A column that
    /// the recipe copied from its source has none.
    pub formulas: Vec<String>,
    /// The column of `clips` that is the feed's first input, as SQL names it.
    pub stored: String,
}

impl Dataset {
    /// Plans a feed's query, without running it, and follows its column `name` back to the source.
    pub fn lineage(&self, query: &str, name: &str) -> Result<Lineage> {
        let mut session = self.session()?;
        let Some(origin) = session.snapshot().map(|it| it.record().origin.clone()) else {
            return refuse("a source has no stored columns");
        };
        let (formula, mut column) = session.formula_and_input(query, name)?;
        let (mut formulas, stored) = (vec![formula], quoted(&column).to_string());
        // An added column is computed only from the columns before it.
        for added in origin.added.iter().rev() {
            if added.name != column {
                continue;
            }
            let Some(sql) = &added.sql else {
                return refuse(format!("the values of `{column}` were given in a table"));
            };
            let (formula, input) =
                session.formula_and_input(&format!("SELECT id, {sql} FROM clips"), &column)?;
            formulas.push(formula);
            column = input;
        }
        formulas.extend(origin.formulas.get(&column).cloned());
        Ok(Lineage { formulas, stored })
    }
}

impl Session {
    /// The formula of a feed's column, and the column of `clips` that is its first input.
    fn formula_and_input(&mut self, query: &str, name: &str) -> Result<(String, String)> {
        let mut statement = calls::parse(query)?;
        self.prepare(&mut statement)?;
        with_large_stack(0, || {
            let QuerySplit { base, program, .. } =
                self.split(statement, Use::Feed { options: 0 }, 0)?;
            let Some(output) = program.outputs().iter().find(|output| output.name == name) else {
                return refuse(format!("the feed has no column `{name}`"));
            };
            match output.inputs.first().and_then(|&input| stored_column(base.plan(), input)) {
                Some(column) => Ok((output.formula.clone(), column)),
                None => refuse(format!("`{name}` does not come from one column of `clips`")),
            }
        })
    }
}

/// The column of `clips` that a plan's column is, unchanged.
fn stored_column(plan: &LogicalPlan, index: usize) -> Option<String> {
    let by_name = |column: &Column| {
        let position = |input: &LogicalPlan| input.schema().maybe_index_of_column(column);
        plan.inputs().into_iter().find_map(|input| stored_column(input, position(input)?))
    };
    let own = Column::from(plan.schema().qualified_field(index));
    match plan {
        LogicalPlan::TableScan(scan) => (scan.table_name.table() == "clips").then_some(own.name),
        LogicalPlan::Projection(projection) => match projection.expr[index].clone().unalias() {
            Expr::Column(source) => by_name(&source),
            _ => None,
        },
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            let mut sources = plan.inputs().into_iter().map(|input| stored_column(input, index));
            let first = sources.next()?;
            sources.all(|other| other == first).then_some(first)?
        }
        _ => by_name(&own),
    }
}
