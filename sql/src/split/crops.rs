//! Aligns the crops of a row, so that all start at the same time.

use std::collections::BTreeMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, lit};
use wavefeed_udfs::CallSite;

use crate::calls::SHARED_BY_CROPS;
use crate::error::Result;
use crate::search::call;

/// Crops are aligned if they have the same draw name and the same `at` argument.
type GroupKey = (String, String);

/// Gives each group of crops the smallest range of starts (`room`) and the largest hop (`grid`)
/// among its members.
pub(super) fn align(exprs: Vec<Expr>, state: &SessionState) -> Result<Vec<Expr>> {
    let mut exprs = exprs.into_iter().map(set_picked_apart).collect::<Result<Vec<_>>>()?;
    // An outer crop's range depends on the inner crop, so each depth is aligned separately.
    for level in 1..=exprs.iter().map(depth).max().unwrap_or(0) {
        let mut groups = BTreeMap::<GroupKey, BTreeMap<String, (Expr, Expr)>>::new();
        for expr in &exprs {
            collect(expr, level, state, &mut groups)?;
        }
        let mut shared = BTreeMap::new();
        for (key, members) in groups.into_iter().filter(|(_, members)| members.len() > 1) {
            let (rooms, hops) = members.into_values().unzip();
            shared.insert(
                key,
                [("room", call(state, "least", rooms)?), ("grid", call(state, "greatest", hops)?)],
            );
        }
        let add_shared_args = |part: Expr| {
            Ok(
                match crop_at(&part, level)
                    .and_then(|(site, key)| Some(site.with(shared.get(&key)?.clone())))
                {
                    Some(aligned) => Transformed::yes(aligned),
                    None => Transformed::no(part),
                },
            )
        };
        exprs = exprs
            .into_iter()
            .map(|expr| Ok(expr.transform_up(add_shared_args)?.data))
            .collect::<Result<_>>()?;
    }
    Ok(exprs)
}

/// Picked audio has its own timeline, so its crops align with each other, not with the row's.
fn set_picked_apart(expr: Expr) -> Result<Expr> {
    let renamed = expr.transform_up(|part| {
        let crop = CallSite::of(&part).filter(|site| site.function.name == "crop");
        let apart =
            crop.filter(|crop| crop.text("draw") == Some(SHARED_BY_CROPS)).and_then(|crop| {
                let name = format!("crop of {}", pick_draw_name(crop.arg("x")?)?);
                Some(crop.with([("draw", lit(name))]))
            });
        Ok(apart.map_or(Transformed::no(part), Transformed::yes))
    })?;
    Ok(renamed.data)
}

/// The draw name of the `pick` whose timeline a value has. Noise that is mixed in does not count.
fn pick_draw_name(value: &Expr) -> Option<&str> {
    match value {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            let names = results.chain(&case.else_expr).map(|result| pick_draw_name(result));
            names.collect::<Option<Vec<_>>>()?.first().copied()
        }
        _ => match CallSite::of(value)? {
            pick if matches!(pick.function.name, "pick" | "__pick_own" | "__pick_where") => {
                pick.text("draw")
            }
            site => pick_draw_name(site.arg("x").or(site.arg("audio"))?),
        },
    }
}

/// Members are ordered by their text, so that the order of a query's columns changes no key.
fn collect(
    expr: &Expr,
    level: usize,
    state: &SessionState,
    groups: &mut BTreeMap<GroupKey, BTreeMap<String, (Expr, Expr)>>,
) -> Result<()> {
    let mut crops = Vec::new();
    expr.apply(|part| {
        crops.extend(crop_at(part, level));
        Ok(TreeNodeRecursion::Continue)
    })?;
    for (site, key) in crops {
        let args =
            |names: &[&str]| names.iter().filter_map(|name| site.arg(name).cloned()).collect();
        let room = call(state, "__crop_room", args(&["x", "length", "seconds"]))?;
        let hop = call(state, "__hop_seconds", args(&["x"]))?;
        groups.entry(key).or_default().insert(room.to_string(), (room, hop));
    }
    Ok(())
}

/// A crop at this depth that chooses its own start and has not been aligned.
fn crop_at(expr: &Expr, level: usize) -> Option<(CallSite<'_>, GroupKey)> {
    let site = CallSite::of(expr)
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
    below + usize::from(CallSite::of(expr).is_some_and(|site| site.function.name == "crop"))
}
