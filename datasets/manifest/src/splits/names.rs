//! Infers splits from the names of sources, folders and shards.

use std::path::Path;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use wavefeed_files::locked;

use crate::error::Result;
use crate::parted::Texts;

const TRAINING: &[&str] = &["train", "training"];
#[rustfmt::skip]
const HELD_OUT: &[&str] = &[
    "valid", "validation", "validate", "val", "dev", "devel", "test", "tests", "testing", "tst",
    "eval", "evaluation", "heldout", "holdout",
];

pub(super) fn is_training(split: &str) -> bool {
    TRAINING.iter().any(|word| split.starts_with(word))
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// The split that a word names: `TEST` and `trainset` match, and `contest` does not.
fn of_word(word: &str) -> Option<&'static str> {
    TRAINING.iter().chain(HELD_OUT).copied().find(|split| {
        word.split_at_checked(split.len()).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(split)
                && ["", "set", "data"].iter().any(|end| rest.eq_ignore_ascii_case(end))
        })
    })
}

/// The first held-out split, or else the first split. Training on held-out data is the worse error.
pub(super) fn prefer_held_out<'a>(splits: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    splits.min_by_key(|split| is_training(split))
}

/// The split in a name such as `cuts_dev.jsonl.gz`, `train-clean-100` or `testManifest.json`.
pub(crate) fn split_in_name(name: &str) -> Option<&'static str> {
    let in_same_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let camel_words = words(name).flat_map(|word| word.as_bytes().chunk_by(in_same_word));
    prefer_held_out(camel_words.filter_map(|word| of_word(str::from_utf8(word).ok()?)))
}

/// The split in the first or the last word of a name.
pub(super) fn split_in_first_or_last_word(name: &str) -> Option<&'static str> {
    prefer_held_out(
        [words(name).next(), words(name).next_back()].into_iter().flatten().filter_map(of_word),
    )
}

/// The `NAME` of Hugging Face's `NAME-00000-of-00004.parquet`, in lower case.
pub(super) fn of_hub_shard(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?.to_lowercase();
    let is_number = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count() == 5;
    let (numbered, count) = name.rsplit_once("-of-")?;
    let (split, number) = numbered.rsplit_once('-')?;
    (is_number(number) && is_number(count) && !split.is_empty()).then(|| split.to_owned())
}

/// Detects which folders under a source are splits, from their siblings: `train` is a split next to
/// `test`, but a class next to `dog`.
#[derive(Debug)]
pub(crate) struct Folders {
    /// Keyed by the parent folder's path, for the parents that have a split in a subfolder's name.
    siblings: HashMap<String, Siblings>,
    /// Whether any folders divide their files into training and held-out ones.
    pub(super) divide: bool,
    /// Folders of Parquet shards are never classes.
    may_be_classes: bool,
}

/// The subfolders of one folder, counted by the kind of split that their names contain.
#[derive(Clone, Copy, Debug)]
struct Siblings {
    training: usize,
    held_out: usize,
    /// Counted only until they outnumber the splits.
    others: usize,
    /// Whether some name is exactly a held-out split, as `test` is and `Dev_Patel` is not.
    has_bare_held_out: bool,
}

/// A folder that is a split.
#[derive(Clone, Copy, Debug)]
pub(super) struct SplitFolder<'a> {
    pub(super) path: &'a str,
    pub(super) split: &'static str,
    /// Whether this folder and its siblings separate training from held-out files. If so, it takes
    /// precedence over the names of its parents and subfolders.
    pub(super) divides: bool,
}

/// The folder of a file in a path of `/`-separated parts; empty for a file at the top.
pub(super) fn folder_path(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Yields `(path, parent path, name)` for a folder and each of its ancestors, outermost first.
fn levels(folder: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    let starts_and_ends = ends.scan(0, |start, end| Some((std::mem::replace(start, end + 1), end)));
    starts_and_ends
        .map(|(start, end)| (&folder[..end], &folder[..start], &folder[start..end]))
        .filter(|(_, _, name)| !matches!(*name, "" | "." | ".."))
}

/// Whether a name's only word is a split.
pub(super) fn is_bare_split(name: &str) -> bool {
    words(name).exactly_one().is_ok_and(|word| of_word(word).is_some())
}

/// Visits the parent's path and the name of each folder that the files are in, at least once.
fn each_folder(files: &[Texts], visit: impl Fn(&str, &str) + Sync) -> Result<()> {
    for files in files {
        files.gather(|part| {
            let mut seen = HashSet::default();
            let folders = part.iter().flatten().map(folder_path).dedup().flat_map(levels);
            for (_, parent, name) in folders.filter(|(path, ..)| seen.insert(*path)) {
                visit(parent, name);
            }
            Ok(())
        })?;
    }
    Ok(())
}

impl Folders {
    /// Counts the folders of all of a source's files. A corpus may have a folder for each file, so
    /// this first finds the few that may be splits, and then counts only their siblings.
    pub(crate) fn of(files: &[Texts]) -> Result<Self> {
        let names_by_parent = || Mutex::new(HashMap::<String, HashSet<String>>::default());
        let (splits, others) = (names_by_parent(), names_by_parent());
        each_folder(files, |parent, name| {
            if split_in_name(name).is_some() {
                locked(&splits).entry(parent.to_owned()).or_default().insert(name.to_owned());
            }
        })?;
        let splits = std::mem::take(&mut *locked(&splits));
        if !splits.is_empty() {
            each_folder(files, |parent, name| {
                if let Some(splits) = splits.get(parent).filter(|splits| !splits.contains(name)) {
                    let mut others = locked(&others);
                    let others = others.entry(parent.to_owned()).or_default();
                    others.extend((others.len() <= splits.len()).then(|| name.to_owned()));
                }
            })?;
        }
        let count = |(parent, splits): (String, HashSet<String>)| {
            let others = locked(&others).get(&parent).map_or(0, HashSet::len);
            (parent, Siblings::of(&splits, others))
        };
        let siblings: HashMap<_, _> = splits.into_iter().map(count).collect();
        let mut may_be_classes = false;
        for files in files {
            may_be_classes = may_be_classes || files.has(|file| !file.ends_with(".parquet"))?;
        }
        Ok(Self { divide: siblings.values().any(Siblings::divide), siblings, may_be_classes })
    }

    /// The folder that determines the split of the files in `folder`: itself or an ancestor.
    pub(super) fn split_of<'b>(&self, folder: &'b str) -> Option<SplitFolder<'b>> {
        let splits = levels(folder).filter_map(|(path, parent, name)| {
            let (siblings, split) = (self.siblings.get(parent)?, split_in_name(name)?);
            let is_split = match is_training(split) && siblings.held_out == 0 {
                true => siblings.others == 0 || !self.may_be_classes,
                false => {
                    siblings.are_mostly_splits()
                        || siblings.has_bare_held_out && is_bare_split(name)
                }
            };
            is_split.then(|| SplitFolder { path, split, divides: siblings.divide() })
        });
        splits.min_by_key(|folder| (!folder.divides, !folder.divides && is_training(folder.split)))
    }
}

impl Siblings {
    fn of(splits: &HashSet<String>, others: usize) -> Self {
        let (training, held_out): (Vec<_>, Vec<_>) =
            splits.iter().partition(|name| split_in_name(name).is_some_and(is_training));
        let has_bare_held_out = held_out.iter().any(|name| is_bare_split(name));
        Self { training: training.len(), held_out: held_out.len(), others, has_bare_held_out }
    }

    fn are_mostly_splits(&self) -> bool {
        self.training + self.held_out >= self.others
    }

    fn divide(&self) -> bool {
        self.training > 0
            && self.held_out > 0
            && (self.are_mostly_splits() || self.has_bare_held_out)
    }
}
