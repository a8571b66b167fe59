//! Common subexpression elimination for programs.
//!
//! DataFusion's own rule works only inside a query plan. It also skips a subexpression that both
//! branches of a `CASE` use, and every optional augmentation is written that way.

use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ident};

/// Expressions with their common subexpressions extracted.
pub(super) struct Eliminated {
    /// The common subexpressions. Each may refer to earlier ones by name.
    pub(super) steps: Vec<(String, Expr)>,
    pub(super) outputs: Vec<Expr>,
}

impl Eliminated {
    /// Which steps an expression needs, directly or not.
    pub(super) fn needs(&self, expr: &Expr) -> Vec<bool> {
        let mut used = expr.column_refs();
        let mut needs = vec![false; self.steps.len()];
        for (index, (name, step)) in self.steps.iter().enumerate().rev() {
            if used.iter().any(|column| column.name == *name) {
                needs[index] = true;
                used.extend(step.column_refs());
            }
        }
        needs
    }
}

/// Extracts each repeated subexpression that every row evaluates, whichever branches the row takes.
pub(super) fn eliminate(outputs: Vec<Expr>) -> Result<Eliminated> {
    let mut uses = HashMap::new();
    for output in &outputs {
        output.apply(|expr| {
            let count = uses.entry(expr).or_insert(0);
            *count += 1;
            // The children of a repeated expression are computed once, as part of that expression.
            Ok(if *count > 1 { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        })?;
    }
    let certain: HashSet<&Expr> = outputs.iter().flat_map(always_evaluated).collect();
    let worth_sharing = |expr: &Expr| {
        !matches!(expr, Expr::Column(_) | Expr::Literal(..))
            && uses.get(expr) > Some(&1)
            && certain.contains(expr)
    };

    let mut eliminator =
        Eliminator { worth_sharing: &worth_sharing, names: HashMap::new(), steps: Vec::new() };
    let rewritten =
        outputs.iter().map(|output| eliminator.rewrite(output.clone())).collect::<Result<_>>()?;
    Ok(Eliminated { steps: eliminator.steps, outputs: rewritten })
}

struct Eliminator<'a> {
    worth_sharing: &'a dyn Fn(&Expr) -> bool,
    names: HashMap<Expr, String>,
    steps: Vec<(String, Expr)>,
}

impl Eliminator<'_> {
    fn rewrite(&mut self, expr: Expr) -> Result<Expr> {
        if let Some(name) = self.names.get(&expr) {
            return Ok(ident(name));
        }
        let original = (self.worth_sharing)(&expr).then(|| expr.clone());
        let rewritten = expr.map_children(|child| self.rewrite(child).map(Transformed::yes))?.data;
        let Some(original) = original else { return Ok(rewritten) };
        let name = format!("step {}", self.steps.len());
        self.names.insert(original, name.clone());
        self.steps.push((name.clone(), rewritten));
        Ok(ident(name))
    }
}

/// The subexpressions that evaluating `expr` evaluates for every row.
fn always_evaluated(expr: &Expr) -> HashSet<&Expr> {
    let mut certain = HashSet::from([expr]);
    if let Expr::Case(case) = expr {
        let first_test = case.when_then_expr.first().map(|(when, _)| when);
        certain.extend(case.expr.iter().chain(first_test).flat_map(|part| always_evaluated(part)));
        if let Some(otherwise) = &case.else_expr {
            let branches = case.when_then_expr.iter().map(|(_, then)| always_evaluated(then));
            certain
                .extend(branches.fold(always_evaluated(otherwise), |all, branch| &all & &branch));
        }
    } else {
        // The visitor's own closure cannot fail.
        let _ = expr.apply_children(|child| {
            certain.extend(always_evaluated(child));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    certain
}
