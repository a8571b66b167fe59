//! Lhotse's cuts, and the text that their supervisions give them.

use std::path::Path;

use itertools::Itertools;

use super::copy;
use super::recording::Recording;
use super::shar::Shard;
use crate::ReadContext;
use crate::error::{Problem, Result, quoted};
use crate::syntax::json::{self, Object};
use crate::table::{ClipTableBuilder, Table, TableBuilder};

/// How far a supervision may extend past its cut and still lie in it, since times are rounded.
const TOLERANCE_SECONDS: f64 = 0.05;

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let (mut clips, shard) = (ClipTableBuilder::default(), Shard::of(path)?);
    let mut overhung = None;
    json::records(path, |record| {
        let builder = add_cut(&mut clips, record.line, &record.object, shard.as_ref())?;
        let supervisions: Vec<_> = record.object.get("supervisions")?.unwrap_or_default();
        let count = supervisions.len();
        let inside = in_time_order_within(supervisions, record.object.require("duration")?)?;
        if inside.len() < count {
            overhung.get_or_insert((record.line, 0usize)).1 += 1;
        }
        merge_supervisions(builder, &inside)
    })?;
    if let Some((line, cuts)) = overhung {
        context.warn(
            format_args!("{}, line {line}", path.display()),
            format_args!(
                "a supervision extends past its cut, so the cut does not get its text (cuts: {cuts})"
            ),
        );
    }
    clips.finish(path, context)
}

fn add_cut<'a>(
    clips: &'a mut ClipTableBuilder,
    line: usize,
    cut: &Object<'_>,
    shard: Option<&Shard>,
) -> Result<&'a mut TableBuilder, Problem> {
    let kind: String = cut
        .get("type")?
        .unwrap_or_else(|| if cut.raw("tracks").is_some() { "MixedCut" } else { "Cut" }.to_owned());
    if !["Cut", "MonoCut", "MultiCut"].contains(&kind.as_str()) {
        return Err(format!(
            "a cut of type {} is not supported; list its tracks as cuts, and mix or pad in the recipe",
            quoted(&kind)
        ));
    }
    let stated: Object<'_> = cut.get("recording")?.ok_or(
        "the cut has no recording, and stored features are not read; give cuts with audio",
    )?;
    let recording = Recording::of(&stated)?;
    let audio = match shard {
        _ if !recording.is_in_shar() => recording.part(cut)?,
        Some(shard) => shard.audio(cut)?,
        None => {
            return Err("a source of type \"shar\" needs the shard's recording.N.tar beside its cuts.N.jsonl.gz".into());
        }
    };
    let builder = clips.push(line, &cut.text("id")?, &audio)?;
    copy(cut, builder, &["recording", "type"])?;
    if !builder.is_set("recording_id") {
        builder.set_text("recording_id", &stated.text("id")?)?;
    }
    Ok(builder)
}

/// The supervisions that lie in a cut of this duration.
fn in_time_order_within(
    supervisions: Vec<Object<'_>>,
    duration: f64,
) -> Result<Vec<Object<'_>>, Problem> {
    let mut inside = Vec::new();
    for supervision in supervisions {
        let (start, length): (f64, f64) =
            (supervision.require("start")?, supervision.require("duration")?);
        // A short word must not count as inside when most of it is not.
        let tolerance = TOLERANCE_SECONDS.min(length / 4.0) + 1e-9;
        if start >= -tolerance && start + length <= duration + tolerance {
            inside.push((start, supervision));
        }
    }
    inside.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    Ok(inside.into_iter().map(|(_, supervision)| supervision).collect())
}

/// Sets a cut's `text` to the supervisions' texts, and copies every other field on which they agree.
fn merge_supervisions(builder: &mut TableBuilder, all: &[Object<'_>]) -> Result<(), Problem> {
    let with_text = all.iter().filter(|each| each.raw("text").is_some());
    let texts: Vec<_> = with_text.map(|each| each.text("text")).try_collect()?;
    if !texts.is_empty() && !builder.is_set("text") {
        builder.set_text("text", &texts.join(" "))?;
    }
    for (key, value) in all.iter().take(1).flat_map(Object::members) {
        if !builder.is_set(key) && all.iter().all(|each| each.raw(key) == Some(value)) {
            json::set(builder, key, value)?;
        }
    }
    Ok(())
}
