//! Describes in a line or two how a source was read.

use itertools::Itertools;

use crate::ManifestFormat;
use crate::columns::{Role, Unit};
use crate::error::Result;
use crate::splits::SourceTables;
use crate::table::Table;

/// The most splits or suffixes that a line lists.
const LISTED: usize = 5;

/// What the readers detected about one source.
#[derive(Debug, Default)]
pub(crate) struct Detected {
    pub(crate) format: Option<ManifestFormat>,
    passed_over: Option<String>,
    /// Whether the rows had a column `split` before any split was inferred.
    has_split: bool,
}

impl Detected {
    /// Notes a folder's files that are not read as audio.
    pub(crate) fn pass_over(&mut self, files: &[String]) {
        let is_read = |suffix: &str| match self.format {
            Some(ManifestFormat::Webdataset) => suffix == "tar",
            Some(ManifestFormat::Parquet) => suffix == "parquet",
            Some(ManifestFormat::Lhotse) => matches!(suffix, "tar" | "gz" | "jsonl"),
            _ => false,
        };
        let suffix = |file: &str| {
            let name = file.rsplit('/').next().unwrap_or(file);
            name.rsplit_once('.').map_or("", |(_, suffix)| suffix).to_lowercase()
        };
        let files = files.iter().map(|file| (suffix(file), file));
        let groups = files.filter(|(suffix, _)| !is_read(suffix)).into_group_map();
        let groups = groups.iter().sorted_by_key(|(suffix, files)| (!files.len(), *suffix));
        let kinds = groups.map(|(suffix, files)| match (suffix.as_str(), files.as_slice()) {
            (_, [file]) => (*file).clone(),
            ("", _) => format!("{} files without a suffix", files.len()),
            _ => format!("{} .{suffix} files", files.len()),
        });
        self.passed_over = Some(list(kinds)).filter(|kinds| !kinds.is_empty());
    }

    pub(crate) fn note_splits(&mut self, tables: &[Table]) {
        self.has_split = tables.iter().any(|table| table.has("split"));
    }

    pub(crate) fn lines(&self, source: &SourceTables) -> Result<Vec<String>> {
        let tables = || source.tables.iter();
        let from = |role: Role| {
            let used =
                tables().flat_map(|table| &table.roles.used).find(|used| used.role == role)?;
            let unit = used.unit.filter(|unit| *unit != Unit::Seconds);
            let unit = unit.map_or(String::new(), |unit| format!(" in {}", unit.name()));
            Some(format!("{} from `{}`{unit}", role.name(), used.column))
        };
        let own =
            |name| tables().any(|table| table.has(name)).then(|| format!("{name} from `{name}`"));
        let start = match from(Role::Start) {
            Some(start) => start,
            None if has_starts(source)? => "segments".to_owned(),
            None if tables().any(|table| table.roles.is_cut) => {
                "whole clips, which no time column cuts".to_owned()
            }
            None => "no start".to_owned(),
        };
        let split = from(Role::Split).or_else(|| own("split").filter(|_| self.has_split));
        let parts = [
            from(Role::Path),
            Some(start),
            from(Role::End).or_else(|| from(Role::Duration)),
            from(Role::Text).or_else(|| own("text")).or_else(|| Some("no text".to_owned())),
            from(Role::Speaker),
            from(Role::Language),
            Some(split.map_or_else(|| inferred_splits(source), Ok)?),
        ];
        let (name, parts) = (&source.name, parts.into_iter().flatten().join(", "));
        let format = self.format.map_or("a table".to_owned(), |format| format.to_string());
        let passed_over = self.passed_over.iter();
        Ok(std::iter::once(format!("{name}: read as {format}; {parts}"))
            .chain(passed_over.map(|files| format!("{name}: passed over as not audio: {files}")))
            .collect())
    }
}

fn has_starts(source: &SourceTables) -> Result<bool> {
    let starts = source.tables.iter().filter_map(|table| table.get("start"));
    starts.map(|starts| starts.has_values()).process_results(|mut each| each.any(|has| has))
}

fn inferred_splits(source: &SourceTables) -> Result<String> {
    let mut splits = Vec::new();
    for column in source.tables.iter().filter_map(|table| table.get("split")?.texts()) {
        splits.extend(column.gather(|part| {
            let distinct = part.iter().flatten().dedup().unique().take(LISTED + 1);
            Ok(distinct.map(str::to_owned).collect_vec())
        })?);
    }
    let splits = list(splits.into_iter().flatten().unique());
    Ok(match &source.given {
        _ if splits.is_empty() => "no split".to_owned(),
        Some(given) if *given == splits => format!("split {given} as given"),
        _ => format!("split from file and folder names ({splits})"),
    })
}

fn list(items: impl Iterator<Item = String>) -> String {
    let shown = |(index, item)| if index < LISTED { item } else { "…".to_owned() };
    items.take(LISTED + 1).enumerate().map(shown).join(", ")
}
