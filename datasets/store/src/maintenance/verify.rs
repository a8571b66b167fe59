//! Checks every payload against its checksums, and records the damaged ones for the next build.

use std::path::Path;

use serde::Serialize;
use wavefeed_files as files;
use wavefeed_tensor::{Damaged, Fault, PackId, Packs, Payload, tensors};

use crate::error::Result;
use crate::layout::DAMAGE_FILE;
use crate::{At, Progress, Store};

/// A cell whose payload is gone or changed.
#[derive(Clone, Debug, Serialize)]
pub struct Damage {
    /// The row's id, or an empty text for a value that only a stage of the recipe needs.
    pub id: String,
    /// The column, or that stage.
    pub column: String,
    /// What was found.
    pub problem: String,
}

/// The result of checking a version.
#[derive(Clone, Debug, Serialize)]
pub struct Verification {
    /// The version that was checked.
    pub version: u64,
    /// Payloads checked.
    pub payloads: u64,
    /// The total size of those payloads.
    pub bytes: u64,
    /// The cells that failed the check. The next build computes them again.
    pub damaged: Vec<Damage>,
}

/// Reads every payload of a version, the newest by default.
pub fn verify(dataset: &Path, version: Option<&str>, progress: &Progress) -> Result<Verification> {
    let store = Store::open(dataset)?;
    let version = store.at(version)?;
    let contents = version.contents()?;
    let packs = Packs::default();
    packs.add_folder(&store.packs_folder());

    let mut cells = Vec::new();
    for (field, column) in contents.rows.schema_ref().fields().iter().zip(contents.rows.columns()) {
        let stored = contents.ids().zip(tensors(column)).filter_map(|(id, tensor)| {
            let payload = tensor?.payload()?;
            Some((payload.location.key(), id, field.name(), payload))
        });
        cells.extend(stored);
    }
    let stages: Vec<_> = contents.stage_cells().collect();
    for stage in &stages {
        cells.extend(tensors(&stage.values).filter_map(|tensor| {
            let payload = tensor?.payload()?;
            Some((payload.location.key(), "", &stage.owner, payload))
        }));
    }
    // Sort by pack and offset, so that reads are sequential.
    cells.sort_by_key(|(pack_offset, ..)| *pack_offset);
    progress.begin_computing(cells.len());

    let check = |&(pack_offset, id, column, payload): &(_, &str, &String, Payload)| {
        let fault = packs.check(&payload).err();
        progress.advance(1, usize::from(fault.is_some()), 1.0 / cells.len() as f64, 0.0);
        let problem = match fault {
            None => return Ok(None),
            // A payload that could not be reached is not damaged.
            Some(Fault::Outage(outage)) => return Err(outage),
            Some(Fault::Pack { path, cause }) => format!("{}: {cause}", path.display()),
            Some(other) => other.to_string(),
        };
        Ok(Some((pack_offset, Damage { id: id.to_owned(), column: column.clone(), problem })))
    };
    let (pack_offsets, damaged): (Vec<_>, Vec<_>) =
        files::try_concurrently(&cells, store.is_remote(), check)?.into_iter().flatten().unzip();

    let known = store.damaged()?;
    let was_checked = |pack_offset: &&(PackId, u64)| {
        cells.binary_search_by_key(*pack_offset, |(pack_offset, ..)| *pack_offset).is_ok()
    };
    let now = Damaged(
        known
            .0
            .iter()
            .filter(|pack_offset| !was_checked(pack_offset))
            .copied()
            .chain(pack_offsets)
            .collect(),
    );
    let path = store.own_path(DAMAGE_FILE);
    if now != known
        && let Err(error) = now.save(&path).at(&path)
    {
        progress.warn(format!("the damage could not be noted for the next build: {error}"));
    }
    Ok(Verification {
        version: version.version(),
        payloads: cells.len() as u64,
        bytes: version.record().summary.bytes,
        damaged,
    })
}
