//! Reads a version's columns, the hidden ones too, a part at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef, UInt64Type};
use foldhash::HashSet;
use futures::StreamExt;
use itertools::Itertools;
use wavefeed_spool::{Spool, SpoolWriter};

use crate::columns::LOCATION;
use crate::error::Result;
use crate::{CellKey, Snapshot, block_on};

/// Format 1 has the locations in this attachment, and not in a column.
pub(crate) const FORMAT_1_LOCATIONS: &str = "locations";

type Parts = Box<dyn Iterator<Item = Result<RecordBatch>>>;

impl Snapshot {
    /// Whether the version has this column, which may be a hidden one.
    pub fn has_column(&self, name: &str) -> bool {
        self.whole_schema.column_with_name(name).is_some()
    }

    /// Reads those of these columns that exist, in this order.
    pub fn parts(&self, names: &[impl AsRef<str>]) -> Parts {
        let wanted = self.select(names);
        let locations = self.record().attachments.get(FORMAT_1_LOCATIONS);
        match locations.zip(wanted.index_of(LOCATION).ok()) {
            Some((file, index)) => match self.format_1_locations(file) {
                Ok(locations) => self.parts_with(wanted, index, locations),
                Err(error) => Box::new([Err(error)].into_iter()),
            },
            None => self.read(wanted, None),
        }
    }

    /// As [`Self::parts`] for visible columns, without the fragments that have one of these hashes.
    pub(crate) fn parts_apart(&self, names: &[impl AsRef<str>], others: &HashSet<u128>) -> Parts {
        let (version, wanted) = (self.clone(), self.select(names));
        let is_apart = |(_, hash): &(_, Option<u128>)| hash.is_none_or(|it| !others.contains(&it));
        let ranges = self.table.fragments().filter(is_apart).map(|(rows, _)| rows);
        let joined =
            ranges.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) });
        let ranges = joined.collect_vec().into_iter();
        Box::new(ranges.flat_map(move |rows| version.read(Arc::clone(&wanted), Some(rows))))
    }

    pub(crate) fn fragment_hashes(&self) -> HashSet<u128> {
        self.table.fragments().filter_map(|(_, hash)| hash).collect()
    }

    pub(crate) fn spool(&self, names: &[impl AsRef<str>]) -> Result<Spool> {
        SpoolWriter::write_all(self.select(names), self.parts(names))
    }

    fn select(&self, names: &[impl AsRef<str>]) -> SchemaRef {
        let fields = names.iter().filter_map(|name| self.whole_schema.fields.find(name.as_ref()));
        Arc::new(Schema::new(Vec::from_iter(fields.map(|(_, field)| Arc::clone(field)))))
    }

    fn read(&self, wanted: SchemaRef, rows: Option<Range<usize>>) -> Parts {
        let mut batches = match wanted.fields().is_empty() {
            true => self.scan(wanted),
            false => self.scan_rows(wanted, rows),
        };
        Box::new(std::iter::from_fn(move || block_on(batches.next())))
    }

    /// Reads the `wanted` columns, of which the one at `index` is `values`.
    fn parts_with(&self, wanted: SchemaRef, index: usize, values: ArrayRef) -> Parts {
        let (mut others, mut first) = (names(&wanted), 0);
        others.remove(index);
        Box::new(self.parts(&others).map(move |part| {
            let (_, mut columns, rows) = part?.into_parts();
            columns.insert(index, values.slice(first, rows));
            first += rows;
            Ok(RecordBatch::try_new(Arc::clone(&wanted), columns)?)
        }))
    }

    fn format_1_locations(&self, file: &str) -> Result<ArrayRef> {
        let table = self.read_attachment(file)?;
        let column = |name| table.column_by_name(name)?.as_primitive_opt::<UInt64Type>();
        let rows = self.record().summary.rows as usize;
        let Some((audio, path)) =
            column("audio").zip(column("path")).filter(|it| it.0.len() == rows)
        else {
            return Err(self.table.unreadable("its locations are damaged".into()));
        };
        let pairs =
            audio.iter().zip(path.values()).map(|(audio, &path)| [audio.unwrap_or(0), path]);
        Ok(CellKey::column(&Vec::from_iter(pairs.map(|pair| bytemuck::cast(pair.map(u64::to_le))))))
    }
}

pub(crate) fn names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
