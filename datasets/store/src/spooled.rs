//! A version's rows as a source of another dataset or query.

use std::sync::Arc;

use futures::StreamExt;
use wavefeed_spool::{Spool, SpoolWriter};

use crate::Snapshot;
use crate::error::Result;
use crate::runtime::block_on;

impl Snapshot {
    /// Spools every column, after verifying the checksums of the table's files.
    pub fn spool(&self) -> Result<Spool> {
        self.table.check_files()?;
        let mut batches = self.scan(Arc::clone(self.schema()));
        let batches = std::iter::from_fn(|| block_on(batches.next()));
        SpoolWriter::write_all(Arc::clone(self.schema()), batches)
    }
}
