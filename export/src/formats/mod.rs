//! One writer for each format, and one instance of it for each split.

mod kaldi;
mod kaldi_keys;
mod lhotse;
mod nemo;
mod parquet;
mod webdataset;

use indexmap::IndexMap;
use indexmap::map::Entry;
use wavefeed_manifest::{ExportedFile, ManifestFormat};

pub(crate) use self::kaldi::Kaldi;
pub(crate) use self::lhotse::Lhotse;
pub(crate) use self::nemo::Nemo;
pub(crate) use self::parquet::Parquet;
pub(crate) use self::webdataset::Webdataset;
use crate::FileNames;
use crate::clip::Clip;
use crate::error::{Result, refuse};
use crate::names::Labels;
use crate::output::Output;

/// Each split holds files open, and in Parquet a row group in memory.
const MAX_SPLITS: usize = 100;

/// The names of other files and folders of an export, and a word that `datasets` keeps to itself.
const RESERVED: &[&str] = &["audio", "arrays", "manifest", "shard", "text", "all"];

/// Writes the files of one split.
pub(crate) trait Writer: Sized {
    /// The format that wavefeed reads the files back as.
    const FORMAT: ManifestFormat;

    /// The split whose files also take the rows that have none.
    const DEFAULT_SPLIT: Option<&str> = None;

    /// What [`Self::add`] needs of a row.
    type Entry: Send;

    /// What the names of a row's files start with.
    fn name(names: &mut FileNames, id: &str) -> String {
        names.next(id, None)
    }

    /// Does as much of a row's work as can be done in any order. It runs on all cores.
    fn prepare(output: &Output<'_>, clip: Clip) -> Result<Self::Entry>;

    /// `split` is `None` for the rows that have none.
    fn open(output: &Output<'_>, split: Option<Split>) -> Result<Self>;

    fn add(&mut self, output: &Output<'_>, entry: Self::Entry) -> Result<()>;

    /// Returns the manifests or shards.
    fn finish(self, output: &Output<'_>) -> Result<Vec<ExportedFile>>;
}

#[derive(Debug)]
pub(crate) struct Split {
    name: String,
    /// The name as part of a file's name.
    label: String,
}

/// The writers of the splits seen so far.
pub(crate) struct Splits<W> {
    writers: IndexMap<Option<String>, W>,
    labels: Labels,
}

impl<W> Default for Splits<W> {
    fn default() -> Self {
        let mut labels = Labels::default();
        labels.reserve(RESERVED);
        Self { writers: IndexMap::new(), labels }
    }
}

impl<W: Writer> Splits<W> {
    pub(crate) fn writer(&mut self, output: &Output<'_>, split: Option<String>) -> Result<&mut W> {
        match self.writers.entry(split.or(W::DEFAULT_SPLIT.map(str::to_owned))) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(new) if new.index() == MAX_SPLITS => refuse(format!(
                "`split` has more values than the limit of {MAX_SPLITS}, and each gets files of its own; rename the column with AS"
            )),
            Entry::Vacant(new) => {
                let split =
                    new.key().clone().map(|name| Split { label: self.labels.next(&name), name });
                Ok(new.insert(W::open(output, split)?))
            }
        }
    }

    pub(crate) fn finish(self, output: &Output<'_>) -> Result<Vec<ExportedFile>> {
        let mut files = Vec::new();
        for writer in self.writers.into_values() {
            files.extend(writer.finish(output)?);
        }
        Ok(files)
    }
}
