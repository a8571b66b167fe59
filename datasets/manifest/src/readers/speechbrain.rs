//! SpeechBrain's CSV and JSON, whose paths start with a placeholder and whose times are in samples.

use std::path::Path;

use arrow::array::{Array, Float64Array, StringArray};
use itertools::{Itertools, izip};

use crate::ReadContext;
use crate::columns::Role;
use crate::error::{Problem, Result};
use crate::paths::is_audio;
use crate::syntax::delimited::{self, Quoting, SEPARATORS};
use crate::syntax::json::{self, Object, Record};
use crate::syntax::text::Head;
use crate::table::{Table, TableBuilder, channel_files, roles, samples, times};

pub(super) fn read(path: &Path, context: &mut ReadContext) -> Result<Table> {
    let mut table = if Head::of(path)?.line(0).starts_with(['{', '[']) {
        let mut builder = TableBuilder::default();
        json::records(path, |record| add(&mut builder, &record))?;
        builder.finish(path)?
    } else {
        delimited::read(path, SEPARATORS, Quoting::Usual)?
    };
    if let Some(options) = table.text("wav_opts")?
        && let Some(row) = options.rows_where(|options, row| options.is_valid(row)).first()?
    {
        return Err(
            table.invalid_row(row, "`wav_opts` is not applied; use the columns `start` and `stop`")
        );
    }
    let main = if table.has("audio") { "audio" } else { "wav" };
    let more_files = channel_files::take_lists(&mut table, main)?;
    for column in table.columns.values_mut() {
        if let Some(paths) = column.texts()
            && paths.has(|path| is_audio(path) && without_root(path) != path)?
        {
            let strip = |paths: StringArray| paths.iter().map(|it| it.map(without_root)).collect();
            *column = paths.map::<StringArray>(strip).into();
        }
    }
    roles::prepare(&mut table, context)?;
    table.alias("duration", &["length"]);
    table.alias("speaker", &["spk_id"]);
    table.alias("text", &["wrd", "words"]);
    let ranges = take_ranges(&mut table)?;
    roles::attach_audio(&mut table, context)?;
    ranges.into_iter().try_for_each(|ranges| samples::cut(&mut table, &ranges))?;
    channel_files::attach(&mut table, more_files)?;
    Ok(table)
}

fn add(builder: &mut TableBuilder, record: &Record<'_>) -> Result<(), Problem> {
    record.start_row(builder)?;
    for (key, value) in record.object.members() {
        let part = Some(value)
            .filter(|value| value.starts_with('{'))
            .map(Object::parse)
            .transpose()?
            .unwrap_or_default();
        match (part.get::<Vec<String>>("files")?, part.raw("file")) {
            (Some(files), _) if key == "wav" || key == "audio" => {
                let files =
                    files.iter().map(|file| without_root(file)).collect::<serde_json::Value>();
                builder.set_text(key, &files.to_string())?;
            }
            (Some(_), _) => {
                return Err(format!(
                    "a file for each channel is read only in `wav`; rename `{key}`"
                ));
            }
            (None, Some(file)) => json::set(builder, key, file)?,
            (None, None) => {
                json::set(builder, key, value)?;
                continue;
            }
        }
        for (name, samples) in
            ["start", "stop"].into_iter().filter_map(|name| Some((name, part.raw(name)?)))
        {
            json::set(builder, name, samples)?;
        }
    }
    Ok(())
}

/// Strips a leading placeholder of any name, such as `{data_root}/` or `$data_root/`.
fn without_root(path: &str) -> &str {
    let is_placeholder =
        |first: &str| first.starts_with('$') || first.starts_with('{') && first.ends_with('}');
    path.split_once(['/', '\\'])
        .filter(|(first, _)| is_placeholder(first))
        .map_or(path, |(_, rest)| rest.trim_start_matches('/'))
}

/// Each row's first sample and the one after its last.
type Ranges = Vec<Option<(f64, f64)>>;

/// Renames `start` and `stop` to `start_sample` and `stop_sample`, and returns their ranges. Does
/// nothing if they are in seconds, as in a table that only resembles SpeechBrain's.
fn take_ranges(table: &mut Table) -> Result<Option<Ranges>> {
    let is_given = |role| table.roles.given(role).is_some();
    let is_ignored = |name| table.roles.is_ignored(name);
    if !table.has("stop")
        || [Role::Start, Role::End].into_iter().any(is_given)
        || ["original_start", "stop"].into_iter().any(is_ignored)
    {
        return Ok(None);
    }
    let column = |name| {
        if table.has(name) {
            times::seconds(table, name)?.whole()
        } else {
            Ok(Float64Array::new_null(table.rows()))
        }
    };
    let (start, stop, duration) = (column("start")?, column("stop")?, column("duration")?);
    // In SpeechBrain, an empty range means the whole file.
    let ranges = izip!(&start, &stop)
        .map(|(start, stop)| {
            Some((start.unwrap_or(0.0), stop?)).filter(|(start, stop)| start != stop)
        })
        .collect_vec();
    let is_seconds = |((start, stop), duration): ((f64, f64), Option<f64>)| {
        start.fract() != 0.0
            || stop.fract() != 0.0
            || duration.is_some_and(|duration| (stop - start - duration).abs() < 0.5)
    };
    if izip!(&ranges, &duration)
        .filter_map(|(range, duration)| Some(((*range)?, duration)))
        .any(is_seconds)
    {
        return Ok(None);
    }
    for name in ["start", "stop"] {
        if let Some(index) = table.columns.get_index_of(name) {
            let _ = table.columns.replace_index(index, format!("{name}_sample"));
            table.roles.ignore(&format!("{name}_sample"));
        }
    }
    Ok(Some(ranges))
}
