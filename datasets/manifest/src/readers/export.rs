//! A folder that wavefeed exported, read through the files that its index lists.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wavefeed_tensor::AudioRef;

use super::read_file;
use crate::error::{ManifestError, Result};
use crate::parted::{Numbers, Texts};
use crate::syntax::text;
use crate::table::{Table, references};
use crate::{ManifestFormat, ReadContext};

/// What an export holds, and what its format has no place for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ExportIndex {
    /// The name of the files' [`ManifestFormat`].
    pub format: String,
    /// The manifests or shards.
    pub files: Vec<ExportedFile>,
}

impl ExportIndex {
    /// The index's name in an export's folder.
    pub const FILE: &str = "wavefeed-export.json";
}

/// A manifest or a shard of an export.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ExportedFile {
    /// Its path within the export's folder.
    pub path: String,
    /// The split of its rows, if they cannot state it themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// The columns whose values the format altered, each with the column that has them as they
    /// were. `None` means that the rows had no such column.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Option<String>>,
}

pub(super) fn read(folder: &Path, context: &mut ReadContext) -> Result<Vec<Table>> {
    let path = folder.join(ExportIndex::FILE);
    let damaged = |cause: &dyn std::fmt::Display| {
        let advice = "name the export's manifests or shards instead of its folder";
        ManifestError::in_file(&path, format_args!("it cannot be read ({cause}); {advice}"))
    };
    let index: ExportIndex =
        serde_json::from_str(&text::document(path.as_path())?).map_err(|cause| damaged(&cause))?;
    let format = index.format.parse().map_err(|cause| damaged(&cause))?;
    let mut tables = Vec::new();
    for file in &index.files {
        if format == ManifestFormat::Kaldi && !file.path.ends_with("wav.scp") {
            return Err(ManifestError::in_file(
                folder,
                "the export has features only, and no audio",
            ));
        }
        for mut table in read_file(&folder.join(&file.path), format, context)? {
            restore(&mut table, file)?;
            if format == ManifestFormat::Nemo {
                take_whole_files(&mut table);
            }
            tables.extend((table.rows() > 0).then_some(table));
        }
    }
    Ok(tables)
}

fn restore(table: &mut Table, file: &ExportedFile) -> Result<()> {
    if let Some(split) = &file.split {
        table.set("split", Texts::repeated(&table.parts, split));
    }
    for (name, from) in &file.columns {
        let Some(from) = from else {
            table.columns.shift_remove(name);
            continue;
        };
        match table.get(from).cloned() {
            Some(sounds) if AudioRef::is_type(sounds.data_type()) => table.set(name, sounds),
            _ => {
                table.text(from)?.into_iter().for_each(|exact| table.set(name, exact));
                table.columns.shift_remove(from);
            }
        }
    }
    Ok(())
}

/// NeMo's `duration` is that of a row's main sound, and would cut the row's other sounds too.
fn take_whole_files(table: &mut Table) {
    let whole = Numbers::nulls(&table.parts);
    for column in table.columns.values_mut().filter(|it| AudioRef::is_type(it.data_type())) {
        *column = references::with(column, "duration", whole.clone());
    }
}
