//! What a feed must know of all its rows, in a few bytes for each.

use arrow::array::{Array, AsArray};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{Float64Type, UInt64Type};
use foldhash::HashMap;
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wavefeed_store::hash_rows;
use wavefeed_tensor::holds_reference;

use super::digest::Digest;
use super::lengths::NULL;
use super::row_file::damaged;
use super::{Examples, LengthScan, Lengths, Part};
use crate::error::Result;
use crate::sampler::{LayoutVersion, mix};
use crate::{FeedOptions, FeedQuery};

/// The group of a row whose `group_by` is null.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// An array that the feed's query and options do not need is empty.
#[derive(Debug)]
pub(crate) struct Index {
    pub(crate) summary: Summary,
    /// Each row's key for random draws, distinct even where the query repeats an id.
    pub(crate) keys: ScalarBuffer<u64>,
    /// Each row's `weight`, as a [number](super::number).
    pub(crate) weights: ScalarBuffer<f64>,
    /// Each row's group. Groups are numbered in order of first appearance.
    pub(crate) groups: ScalarBuffer<u32>,
    /// For the current layout. Like the examples, they are left out if the inputs hold references,
    /// since every feed must find for itself what is in those files now.
    pub(crate) lengths: Option<Lengths>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) rows: usize,
    /// The setting `selection` of a saved state, unless only some columns were read.
    pub(crate) digest: Option<String>,
    /// For each input, whether it was read and is null in some row.
    pub(crate) has_nulls: Vec<bool>,
    /// See [`Examples`].
    pub(crate) examples: Option<Vec<u32>>,
}

impl Index {
    pub(super) fn into_sections(self) -> Vec<Buffer> {
        let Self { summary, keys, weights, groups, lengths } = self;
        let summary = serde_json::json!(summary).to_string().into_bytes();
        let mut sections = vec![summary.into(), keys.into(), weights.into(), groups.into()];
        sections.extend(lengths.into_iter().flat_map(|it| [it.values.into(), it.of_rows.into()]));
        sections
    }

    pub(super) fn from_sections(sections: Vec<Buffer>) -> Result<Self> {
        let mut sections = sections.into_iter();
        let mut next = || sections.next().ok_or_else(damaged);
        let summary = serde_json::from_slice(&next()?).map_err(|_| damaged())?;
        let (keys, weights, groups) = (next()?.into(), next()?.into(), next()?.into());
        let lengths = (next().ok().zip(next().ok()))
            .map(|(values, of_rows)| Lengths { values: values.into(), of_rows: of_rows.into() });
        Ok(Self { summary, keys, weights, groups, lengths })
    }
}

/// Makes an [`Index`] a part at a time.
pub(super) struct IndexBuilder<'a> {
    query: &'a FeedQuery,
    rows: usize,
    digest: Option<Digest>,
    /// It is `None` for an input that is not read.
    has_nulls: Vec<Option<bool>>,
    keys: Vec<u64>,
    weights: Vec<f64>,
    group_hashes: IndexSet<u128, foldhash::fast::RandomState>,
    groups: Vec<u32>,
    examples: Option<Examples>,
    lengths: Option<LengthScan<'a>>,
}

impl<'a> IndexBuilder<'a> {
    pub(super) fn new(query: &'a FeedQuery, options: &FeedOptions) -> Self {
        let inputs = query.program.inputs().fields();
        let knows_formats = !inputs.iter().any(|input| holds_reference(input.data_type()));
        let lengths = || LengthScan::new(&query.program, options, LayoutVersion::V2);
        Self {
            query,
            rows: 0,
            digest: Some(Digest::new()),
            has_nulls: vec![Some(false); inputs.len()],
            keys: Vec::new(),
            weights: Vec::new(),
            group_hashes: IndexSet::default(),
            groups: Vec::new(),
            examples: knows_formats.then(Examples::default),
            lengths: (knows_formats && options.batch_seconds.is_some()).then(lengths),
        }
    }

    /// Prepares for parts in which only these columns have their values.
    pub(super) fn for_columns(mut self, read: &[usize]) -> Self {
        let inputs = 0..self.has_nulls.len();
        self.has_nulls = inputs.map(|input| read.contains(&input).then_some(false)).collect();
        Self { digest: None, ..self }
    }

    pub(super) fn add(&mut self, part: &Part) -> Result<()> {
        self.rows += part.len();
        self.digest.iter_mut().try_for_each(|digest| digest.add(part.rows.columns()))?;
        for (has_nulls, input) in self.has_nulls.iter_mut().zip(part.inputs()) {
            *has_nulls = has_nulls.map(|has| has || input.logical_null_count() > 0);
        }
        let keys = part.column(self.query.row_keys);
        if let Some(keys) = keys.and_then(|keys| keys.as_primitive_opt::<UInt64Type>()) {
            self.keys.extend_from_slice(keys.values());
        }
        if let Some(weights) = part.column(part.columns.weight) {
            let weights = weights.as_primitive::<Float64Type>().iter();
            self.weights.extend(weights.map(|weight| weight.unwrap_or(NULL)));
        }
        if let Some(groups) = part.column(part.columns.group) {
            let nulls = groups.logical_nulls();
            for (row, hash) in hash_rows(groups)?.into_iter().enumerate() {
                self.groups.push(match &nulls {
                    Some(nulls) if nulls.is_null(row) => NO_GROUP,
                    _ => self.group_hashes.insert_full(hash).0 as u32,
                });
            }
        }
        let context = self.query.program.context();
        self.examples.iter_mut().try_for_each(|examples| examples.add(part, context))?;
        self.lengths.iter_mut().try_for_each(|lengths| lengths.add(part))
    }

    pub(super) fn finish(self) -> Result<Index> {
        let choices = self.query.program.context().choices();
        let summary = Summary {
            rows: self.rows,
            digest: self.digest.map(|digest| digest.finish(&choices)).transpose()?,
            has_nulls: self.has_nulls.iter().map(|has| *has == Some(true)).collect(),
            examples: self.examples.map(Examples::finish),
        };
        Ok(Index {
            summary,
            keys: distinct(self.keys).into(),
            weights: self.weights.into(),
            groups: self.groups.into(),
            lengths: self.lengths.map(LengthScan::finish),
        })
    }
}

/// Mixes each key with the number of equal keys before it.
fn distinct(mut keys: Vec<u64>) -> Vec<u64> {
    // Few keys repeat, and a sorted copy finds those in far less memory than a map of all.
    let mut sorted = keys.clone();
    sorted.par_sort_unstable();
    let repeated = sorted.chunk_by(u64::eq).filter(|equal| equal.len() > 1);
    let mut seen: HashMap<u64, u64> = repeated.map(|equal| (equal[0], 0)).collect();
    for key in &mut keys {
        let before = seen.get_mut(key).map_or(0, |count| std::mem::replace(count, *count + 1));
        *key = mix([*key, before, 0]);
    }
    keys
}
