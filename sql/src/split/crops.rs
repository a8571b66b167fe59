//! Tells each crop of a row about the others, so that all start at one instant.

use std::collections::BTreeMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use wavefeed_udfs::Site;

use super::call;
use crate::error::Result;

/// What crops must have in common to be aligned: their draw, and where they are to start.
type Kin = (String, String);

/// Gives crops that share a draw the least room and the coarsest hop among them.
pub(super) fn align(mut exprs: Vec<Expr>, state: &SessionState) -> Result<Vec<Expr>> {
    // A crop of a crop cannot wait for its own length, so each depth is aligned on its own.
    for level in 1..=exprs.iter().map(depth).max().unwrap_or(0) {
        let mut families = BTreeMap::<Kin, BTreeMap<String, (Expr, Expr)>>::new();
        for expr in &exprs {
            collect(expr, level, state, &mut families)?;
        }
        let mut shared = BTreeMap::new();
        for (kin, members) in families.into_iter().filter(|(_, members)| members.len() > 1) {
            let (rooms, hops) = members.into_values().unzip();
            shared.insert(
                kin,
                [("room", call(state, "least", rooms)?), ("grid", call(state, "greatest", hops)?)],
            );
        }
        let inform = |part: Expr| {
            Ok(
                match crop_at(&part, level)
                    .and_then(|(site, kin)| Some(site.with(shared.get(&kin)?.clone())))
                {
                    Some(informed) => Transformed::yes(informed),
                    None => Transformed::no(part),
                },
            )
        };
        exprs = exprs
            .into_iter()
            .map(|expr| Ok(expr.transform_up(inform)?.data))
            .collect::<Result<_>>()?;
    }
    Ok(exprs)
}

/// Members are ordered by their text, so that the order of a query's columns changes no key.
fn collect(
    expr: &Expr,
    level: usize,
    state: &SessionState,
    families: &mut BTreeMap<Kin, BTreeMap<String, (Expr, Expr)>>,
) -> Result<()> {
    let mut crops = Vec::new();
    expr.apply(|part| {
        crops.extend(crop_at(part, level));
        Ok(TreeNodeRecursion::Continue)
    })?;
    for (site, kin) in crops {
        let args =
            |names: &[&str]| names.iter().filter_map(|name| site.arg(name).cloned()).collect();
        let room = call(state, "__crop_room", args(&["x", "length", "seconds"]))?;
        let hop = call(state, "__hop_seconds", args(&["x"]))?;
        families.entry(kin).or_default().insert(room.to_string(), (room, hop));
    }
    Ok(())
}

/// A crop at this depth that chooses its own start and has not been aligned.
fn crop_at(expr: &Expr, level: usize) -> Option<(Site<'_>, Kin)> {
    let site = Site::of(expr)
        .filter(|site| site.function.name == "crop" && !site.has("room") && depth(expr) == level)?;
    let at = site.text("at").filter(|at| *at != "start")?;
    Some((site, (site.arg("draw")?.to_string(), at.to_owned())))
}

/// The most crops on any path down from an expression.
fn depth(expr: &Expr) -> usize {
    let mut below = 0;
    let _ = expr.apply_children(|child| {
        below = below.max(depth(child));
        Ok(TreeNodeRecursion::Continue)
    });
    below + usize::from(Site::of(expr).is_some_and(|site| site.function.name == "crop"))
}
