//! Traces each row of the query's main table up through a plan, to the picks from that table.
//!
//! A hidden column carries the row's id, so the trace survives whatever the query does to `id` and
//! `split`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, Operator, Union, binary_expr, cast, lit,
};
use datafusion::scalar::ScalarValue;
use wavefeed_udfs::{CallSite, OwnRows};

use super::dividers::Dividers;
use super::hidden::{HIDDEN, hidden, own_ids, project, visible, without_hidden};
use crate::search::{find, find_in_plan};

pub(super) struct Tracer<'a> {
    state: &'a SessionState,
    name: &'a str,
    table: Option<Arc<dyn TableProvider>>,
    /// The key of the table's [`OwnRows`], once they are known.
    key: Option<u64>,
    hidden_columns: usize,
    pub(super) dividers: Dividers,
}

impl<'a> Tracer<'a> {
    /// A tracer for the table `name`, whose plan is `rows`.
    pub(super) fn new(
        state: &'a SessionState,
        name: &'a str,
        mut rows: &LogicalPlan,
        key: Option<u64>,
    ) -> Self {
        while let Some(input) = rows.inputs().pop() {
            rows = input;
        }
        let (table, dividers) = (provider(rows), Dividers::default());
        Self { state, name, table, key, hidden_columns: 0, dividers }
    }

    /// The plan with its picks bound, and without hidden columns.
    pub(super) fn bind(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        without_hidden(self.trace(plan)?)
    }

    /// The plan with its picks bound, and with the hidden columns that reach its top.
    pub(super) fn trace(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if let LogicalPlan::Subquery(_) | LogicalPlan::RecursiveQuery(_) = plan {
            if find_in_plan(&plan, |expr| own_pick(expr, self.name).map(drop)).is_none() {
                return Ok(plan);
            }
            return Ok(plan.map_children(|input| self.bind(input).map(Transformed::yes))?.data);
        }
        let plan = plan.map_subqueries(|inner| self.trace(inner).map(Transformed::yes))?.data;
        let plan = plan.map_children(|input| self.trace(input).map(Transformed::yes))?.data;
        let plan = self.bind_node(plan)?;
        let plan = self.carry(plan)?;
        self.dividers.note(&plan)?;
        Ok(plan)
    }

    /// Makes a node pass on the hidden columns of its inputs.
    fn carry(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Projection(mut projection) => {
                projection.expr.extend(hidden(&projection.input));
                LogicalPlan::Projection(projection).recompute_schema()
            }
            LogicalPlan::Distinct(Distinct::On(mut distinct)) => {
                distinct.select_expr.extend(hidden(&distinct.input));
                LogicalPlan::Distinct(Distinct::On(distinct)).recompute_schema()
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                let input = without_hidden(Arc::unwrap_or_clone(input))?;
                self.start(LogicalPlan::Distinct(Distinct::All(Arc::new(input))))
            }
            LogicalPlan::TableScan(_) | LogicalPlan::Aggregate(_) => self.start(plan),
            LogicalPlan::Union(union) => self.carry_union(union),
            other => other.recompute_schema(),
        }
    }

    /// Adds a hidden column for each column that is the table's `id`.
    fn start(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = plan.schema().columns();
        let mut added = Vec::new();
        for id in Vec::from_iter(columns.iter().filter(|column| self.is_own_id(&plan, column))) {
            let id = cast(Expr::Column(id.clone()), DataType::Utf8);
            let marked = binary_expr(lit(OwnRows::SEPARATOR), Operator::StringConcat, id);
            added.push(marked.alias(self.new_name()));
        }
        if added.is_empty() {
            return Ok(plan);
        }
        project(plan, columns.into_iter().map(Expr::Column).chain(added))
    }

    fn carry_union(&mut self, Union { inputs, schema }: Union) -> Result<LogicalPlan> {
        let is_carried = inputs.iter().any(|input| !hidden(input).is_empty())
            && !inputs.iter().any(|input| self.has_lost_rows(&[input]));
        let name = is_carried.then(|| self.new_name());
        let with_one_hidden = |input: Arc<LogicalPlan>| {
            let own = name.as_ref().map(|name| own_ids(&[&input]).alias(name));
            let columns = visible(&input).into_iter().chain(own);
            project(Arc::unwrap_or_clone(input), columns).map(Arc::new)
        };
        let inputs = inputs.into_iter().map(with_one_hidden).collect::<Result<_>>()?;
        let field = name.map(|name| Field::new(name, DataType::Utf8, true));
        let added = DFSchema::from_unqualified_fields(field.into_iter().collect(), [].into())?;
        Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema.join(&added)?) }))
    }

    /// Passes to each of a node's picks the ids of the table's rows that the current row came from.
    fn bind_node(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let name = self.name;
        let has_pick = |expr: &Expr| find(expr, |part| own_pick(part, name).map(drop)).is_some();
        if !plan.expressions().iter().any(has_pick) {
            return Ok(plan);
        }
        if self.has_lost_rows(&plan.inputs()) {
            return plan_err!(
                "pick('{name}') stays within its row's split, and after GROUP BY, DISTINCT or recursion \
                 these rows are no longer rows of {name}; keep `id` among the groups, or pick before that step"
            );
        }
        let (own, key) = (own_ids(&plan.inputs()), lit(ScalarValue::UInt64(self.key)));
        let (check, pick) = (self.state.udf("__can_pick")?, self.state.udf("__pick_own")?);
        let bound = |part: &Expr| {
            let site = own_pick(part, name)?;
            if let Some(check) = site.arg("checked").and_then(CallSite::of) {
                let place = [("key", key.clone()), ("own", own.clone())];
                let checked = ("checked", check.with(place.clone()));
                return Some(site.with(place.into_iter().chain([checked])));
            }
            let [table, column, draw, row] =
                ["table", "column", "draw", "row"].map(|name| site.arg(name).cloned());
            let rows = vec![table?, column?, key.clone(), own.clone()];
            Some(pick.call([rows.clone(), vec![check.call(rows), draw?, row?]].concat()))
        };
        let names = NamePreserver::new(&plan);
        let rewritten = plan.map_expressions(|expr| {
            let saved = names.save(&expr);
            let expr = expr.transform_up(|part| {
                Ok(bound(&part).map_or(Transformed::no(part), Transformed::yes))
            })?;
            Ok(expr.update_data(|expr| saved.restore(expr)))
        })?;
        Ok(rewritten.data)
    }

    /// Whether these inputs read the table but no longer carry its ids, as after an aggregate.
    fn has_lost_rows(&self, inputs: &[&LogicalPlan]) -> bool {
        let reads_table =
            |input: &&LogicalPlan| input.exists(|node| Ok(self.is_own_scan(node))).unwrap_or(true);
        inputs.iter().all(|input| hidden(input).is_empty()) && inputs.iter().any(reads_table)
    }

    fn is_own_scan(&self, plan: &LogicalPlan) -> bool {
        provider(plan).zip(self.table.as_ref()).is_some_and(|(read, own)| Arc::ptr_eq(&read, own))
    }

    /// Whether a column of a plan is the table's `id`, unchanged.
    fn is_own_id(&self, plan: &LogicalPlan, column: &Column) -> bool {
        let Some(index) = plan.schema().maybe_index_of_column(column) else { return false };
        let by_position = |input: &LogicalPlan| {
            self.is_own_id(input, &Column::from(input.schema().qualified_field(index)))
        };
        match plan {
            LogicalPlan::TableScan(_) => column.name == "id" && self.is_own_scan(plan),
            LogicalPlan::Projection(projection) => match projection.expr[index].clone().unalias() {
                Expr::Column(source) => self.is_own_id(&projection.input, &source),
                _ => false,
            },
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                plan.inputs().into_iter().all(by_position)
            }
            LogicalPlan::RecursiveQuery(_) => false,
            _ => plan.inputs().into_iter().any(|input| self.is_own_id(input, column)),
        }
    }

    fn new_name(&mut self) -> String {
        self.hidden_columns += 1;
        format!("{HIDDEN}{}", self.hidden_columns)
    }
}

/// A pick from the table of that name that is not bound yet.
pub(super) fn own_pick<'a>(expr: &'a Expr, name: &str) -> Option<CallSite<'a>> {
    CallSite::of(expr).filter(|site| {
        matches!(site.function.name, "pick" | "__pick_where")
            && !site.has("own")
            && site.text("table").is_some_and(|table| table.to_lowercase() == name)
    })
}

fn provider(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    source_as_provider(&scan.source).ok()
}
