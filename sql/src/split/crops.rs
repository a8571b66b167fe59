//! Tells each crop of a row about the others, so that all start at one instant.

use std::collections::BTreeMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, lit};
use wavefeed_udfs::Site;

use crate::calls::SHARED_BY_CROPS;
use crate::error::Result;
use crate::search::call;

/// What crops must have in common to be aligned: their draw, and where they are to start.
type Kin = (String, String);

/// Gives crops that share a draw the least room and the coarsest hop among them.
pub(super) fn align(exprs: Vec<Expr>, state: &SessionState) -> Result<Vec<Expr>> {
    let mut exprs = exprs.into_iter().map(set_picked_apart).collect::<Result<Vec<_>>>()?;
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

/// A picked sound shares no time with its row, so its crops line up only with each other.
fn set_picked_apart(expr: Expr) -> Result<Expr> {
    let renamed = expr.transform_up(|part| {
        let crop = Site::of(&part).filter(|site| site.function.name == "crop");
        let apart =
            crop.filter(|crop| crop.text("draw") == Some(SHARED_BY_CROPS)).and_then(|crop| {
                let place = format!("crop of {}", picked_at(crop.arg("x")?)?);
                Some(crop.with([("draw", lit(place))]))
            });
        Ok(apart.map_or(Transformed::no(part), Transformed::yes))
    })?;
    Ok(renamed.data)
}

/// The place of the `pick` whose time a value follows. Noise that is mixed in does not count.
fn picked_at(value: &Expr) -> Option<&str> {
    match value {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, result)| result);
            let places = results.chain(&case.else_expr).map(|result| picked_at(result));
            places.collect::<Option<Vec<_>>>()?.first().copied()
        }
        _ => match Site::of(value)? {
            pick if matches!(pick.function.name, "pick" | "__pick_own") => pick.text("draw"),
            site => picked_at(site.arg("x").or(site.arg("audio"))?),
        },
    }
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
