//! Opens and lists a dataset's versions.

use wavefeed_files::Entry;

use crate::error::{IfReadable, Result, StoreError};
use crate::store::list;
use crate::table::{self, LanceTable};
use crate::{Record, Snapshot, Store, attachments, manifests, rejects};

/// One entry of a dataset's history.
#[derive(Clone, Debug)]
pub struct Version {
    /// The version number, from 1.
    pub number: u64,
    /// When it was committed.
    pub time: chrono::DateTime<chrono::Utc>,
    /// Its tags.
    pub tags: Vec<String>,
    /// How the version was built, and its size.
    pub record: Record,
}

impl Store {
    /// The number of every version that is kept, readable or not, the oldest first.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        manifests::numbers(&self.root)
    }

    /// The version with this number, if it is kept.
    pub fn version(&self, number: u64) -> Result<Option<Snapshot>> {
        LanceTable::open(&self.root, number)?.map_or(Ok(None), |table| Snapshot::new(self, table))
    }

    /// The versions whose Lance manifest is intact and was committed by wavefeed, newest first.
    pub fn readable(&self) -> Result<impl Iterator<Item = Result<Snapshot>>> {
        let open = |number| self.version(number).if_readable().map(Option::flatten).transpose();
        Ok(self.numbers()?.into_iter().rev().filter_map(open))
    }

    /// The newest of [`Self::readable`], which is the version that a build starts from.
    pub fn latest(&self) -> Result<Option<Snapshot>> {
        self.readable()?.next().transpose()
    }

    /// The version with this number or tag, or the newest. The number of a repacked version
    /// resolves to the version that replaced it.
    pub fn at(&self, version: Option<&str>) -> Result<Snapshot> {
        let Some(name) = version else { return self.newest() };
        let absent = || match self.numbers() {
            Ok(numbers) if numbers.is_empty() => StoreError::Unfinished(self.root.clone()),
            _ => StoreError::NoSuchVersion { path: self.root.clone(), name: name.to_owned() },
        };
        let number = match name.parse() {
            Ok(number) => number,
            Err(_) => *self.tags()?.get(name).ok_or_else(absent)?,
        };
        if self.numbers()?.contains(&number)
            && let Some(snapshot) = self.version(number)?
        {
            return Ok(snapshot);
        }
        let replaces =
            |later: &Snapshot| later.record().replaces.iter().any(|id| id.number == number);
        self.readable()?.find(|later| later.as_ref().map_or(true, replaces)).ok_or_else(absent)?
    }

    /// Every version that is kept and readable, the oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        let tags = self.tags()?;
        let describe = |number: u64| {
            let Some(table) = LanceTable::open(&self.root, number)? else { return Ok(None) };
            let record = match Record::of(&table, &self.root) {
                // A gc may drop the version between any two reads.
                Err(_) if !self.numbers()?.contains(&number) => return Ok(None),
                record => record?,
            };
            let tags = tags.iter().filter(|(_, tagged)| **tagged == number);
            let tags = tags.map(|(tag, _)| tag.clone()).collect();
            Ok(Some(Version { number, time: table.time(), tags, record }))
        };
        let readable = |number| describe(number).if_readable().map(Option::flatten).transpose();
        self.numbers()?.into_iter().filter_map(readable).collect()
    }

    /// The files that current or dropped versions wrote, except Lance manifests and packs.
    pub(crate) fn version_files(&self) -> Result<Vec<Entry>> {
        let own = [rejects::FOLDER, attachments::FOLDER].map(|folder| self.own_path(folder));
        let mut all = Vec::new();
        for folder in table::FOLDERS.map(|folder| self.root.join(folder)).iter().chain(&own) {
            all.extend(list(folder)?.into_iter().filter(|file| file.size.is_some()));
        }
        Ok(all)
    }

    fn newest(&self) -> Result<Snapshot> {
        let mut tried = None;
        // The newest version vanishes only if `gc` committed a newer one after the listing; retry.
        while let Some(number) = self.numbers()?.pop().filter(|&number| Some(number) != tried) {
            match self.version(number)? {
                Some(snapshot) => return Ok(snapshot),
                None => tried = Some(number),
            }
        }
        Err(StoreError::Unfinished(self.root.clone()))
    }
}
