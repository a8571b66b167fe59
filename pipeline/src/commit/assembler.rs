//! Gathers the finished parts of a recipe into the contents of a version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema};
use wavefeed_spool::{Spool, SpoolWriter};
use wavefeed_sql::NamedTable;
use wavefeed_store::{Contents, KEY, LOCATION, Reject};

use super::locations;
use super::referenced::Referenced;
use crate::compute::Part;
use crate::context::BuildContext;
use crate::error::Result;
use crate::plan::{QueryRows, is_cell, stored_fields};

pub(crate) struct Assembler {
    rows: SpoolWriter,
    /// The program's inputs, and for each stored column the input that it repeats.
    inputs: Spool,
    origins: Vec<Option<usize>>,
    referenced: Referenced,
    /// The input whose audio is located. Clips without a split need no locations.
    located: Option<usize>,
}

impl Assembler {
    pub(crate) fn new(QueryRows { program, rows: inputs, .. }: &QueryRows) -> Self {
        let mut fields = stored_fields(program.outputs()).to_vec();
        let has_split = fields.iter().any(|field| field.name() == "split");
        let located = locations::audio_input(program.inputs()).filter(|_| has_split);
        fields.extend(located.map(|_| Field::new(LOCATION, KEY, true).into()));
        let origin = |field: &FieldRef| {
            let output = program.outputs().iter().find(|it| it.name == *field.name())?;
            (!is_cell(output) && output.data_type == *field.data_type()).then(|| output.inputs[0])
        };
        let (origins, inputs) = (fields.iter().map(origin).collect(), inputs.clone());
        let rows = SpoolWriter::new(Arc::new(Schema::new(fields)));
        Self { rows, inputs, origins, referenced: Referenced::default(), located }
    }

    pub(crate) fn add(&mut self, context: &mut BuildContext<'_>, part: &Part) -> Result<()> {
        let clips = part.plan.assemble(&part.done, context.cells()?)?;
        self.referenced.add(&clips, part.place, context)?;
        let mut columns = clips.columns().to_vec();
        if let Some(input) = self.located {
            let audio = (&part.plan.cell_plan, input);
            columns.push(locations::column(audio, &part.done, &clips, &self.referenced)?);
        }
        let rows = RecordBatch::try_new(Arc::clone(self.rows.schema()), columns)?;
        Ok(match part.plan.is_all(&part.done) {
            true => self.rows.push_beside(&rows, (&self.inputs, part.place.0), &self.origins),
            false => self.rows.push(&rows),
        }?)
    }

    /// The contents, with the hashes of the files that the clips and these tables refer to.
    pub(crate) fn finish(
        self,
        rejects: Vec<Reject>,
        mut attachments: BTreeMap<String, RecordBatch>,
        tables: &[NamedTable],
        context: &mut BuildContext<'_>,
    ) -> Result<Contents> {
        attachments.extend(self.referenced.attachment("clips")?);
        for table in tables {
            let mut referenced = Referenced::default();
            referenced.add(&table.rows, (0, 1), context)?;
            attachments.extend(referenced.attachment(&table.name)?);
        }
        Ok(Contents { rows: self.rows.finish()?, rejects, attachments })
    }
}
