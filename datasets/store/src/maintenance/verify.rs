//! Checks every payload against its checksums, and records the damaged ones for the next build.

use std::path::Path;

use serde::Serialize;
use wavefeed_files as files;
use wavefeed_tensor::{Damaged, Fault, Packs, Payload, payloads, tensors};

use super::tensor_columns;
use crate::error::Result;
use crate::layout::DAMAGE_FILE;
use crate::{At, Progress, Store, ids};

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
    version.check()?;
    let (packs, known) = (Packs::default(), store.damaged()?);
    packs.add_folder(&store.packs_folder());
    let (is_remote, still_damaged) = (store.is_remote(), Damaged(known.0.clone()));
    let found = Verification {
        version: version.version(),
        payloads: 0,
        bytes: version.record().summary.bytes,
        damaged: Vec::new(),
    };
    let mut checker = Checker { packs, is_remote, still_damaged, found };

    let (columns, rows) = (tensor_columns(&version), version.record().summary.rows as usize);
    progress.begin_computing(rows);
    for part in version.parts(&[&["id"], columns.as_slice()].concat()) {
        let (part, mut cells) = (part?, Vec::new());
        for (&name, values) in columns.iter().zip(&part.columns()[1..]) {
            let payloads = ids(&part).zip(tensors(values));
            cells.extend(payloads.filter_map(|(id, it)| Some((id, name, it?.payload()?))));
        }
        let (before, count) = (checker.found.damaged.len(), part.num_rows());
        let share = count as f64 / rows as f64 / cells.len() as f64;
        checker.check(cells, || progress.advance(0, 0, share, 0.0))?;
        progress.advance(count, checker.found.damaged.len() - before, 0.0, 0.0);
    }
    for stage in version.stage_cells(|_| true) {
        let stage = stage?;
        let cells = payloads(&stage.values).map(|payload| ("", stage.owner.as_str(), payload));
        checker.check(cells.collect(), || ())?;
    }

    let path = store.own_path(DAMAGE_FILE);
    if checker.still_damaged != known
        && let Err(error) = checker.still_damaged.save(&path).at(&path)
    {
        progress.warn(format!("the damage could not be noted for the next build: {error}"));
    }
    Ok(checker.found)
}

struct Checker {
    packs: Packs,
    is_remote: bool,
    /// What an earlier check found and this one has not cleared, and what this one has found.
    still_damaged: Damaged,
    found: Verification,
}

impl Checker {
    /// Checks payloads, each given with its row's id and its column, and calls `tick` for each.
    fn check<T>(
        &mut self,
        mut cells: Vec<(&str, &str, Payload)>,
        tick: impl Fn() -> T + Sync,
    ) -> Result<()> {
        // In the order of packs and offsets, the reads are sequential.
        cells.sort_by_key(|(.., payload)| payload.location.key());
        let problem_of = |(.., payload): &(_, _, Payload)| {
            tick();
            match self.packs.check(payload) {
                Ok(()) => Ok(None),
                // A payload that could not be reached is not damaged.
                Err(Fault::Outage(outage)) => Err(outage),
                Err(Fault::Pack { path, cause }) => {
                    Ok(Some(format!("{}: {cause}", path.display())))
                }
                Err(other) => Ok(Some(other.to_string())),
            }
        };
        let problems = files::try_concurrently(&cells, self.is_remote, problem_of)?;
        for ((id, column, payload), problem) in cells.into_iter().zip(problems) {
            self.found.payloads += 1;
            self.still_damaged.0.remove(&payload.location.key());
            if let Some(problem) = problem {
                self.still_damaged.0.insert(payload.location.key());
                self.found.damaged.push(Damage { id: id.into(), column: column.into(), problem });
            }
        }
        Ok(())
    }
}
