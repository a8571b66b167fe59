//! The table `facts`, which says the same things of any dataset or source under the same names.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::col;
use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::ast::Statement;
use wavefeed_datasets::store::tensors;
use wavefeed_udfs::{AudioRef, TENSOR};

use crate::calls::{parse_expr, quoted};
use crate::error::{Result, refuse};
use crate::planner::{collect, named_tables};
use crate::{Session, Statistic, content};

/// The columns that are taken for each fact, the likeliest first.
const SPLIT: &[&str] = &["split"];
const SPEAKER: &[&str] = &["speaker", "speaker_id", "spk_id", "client_id"];
const LABEL: &[&str] = &["label_name", "label"];
const TEXT: &[&str] = &["text", "transcript", "transcription", "sentence"];

/// Which rows to describe, and how to group them.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// SQL for a row's group, which becomes its `key`.
    pub by: Option<String>,
    /// SQL that a row must pass.
    pub filter: Option<String>,
}

/// How `content` tells files apart.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Files {
    ByName,
    ByBytes,
}

impl Session {
    /// Reads these columns of `facts` for the rows in scope. No file is read for `content`, so
    /// here it does not show that two files are copies.
    pub fn facts(&mut self, scope: &Scope, columns: &[&str]) -> Result<RecordBatch> {
        collect(self.facts_frame(scope, Files::ByName)?.select_columns(columns)?)
    }

    /// Registers `facts` and `levels` if the statement needs them and the names are free.
    pub(crate) fn add_derived_tables(&mut self, statement: &Statement) -> Result<()> {
        let mut names = named_tables(&self.catalog, statement)?;
        names.extend(matches!(statement, Statement::ShowTables { .. }).then(|| "facts".into()));
        for name in names {
            self.catalog.add_on_demand(&name)?;
            let derived = match name.as_str() {
                _ if self.catalog.has_table(&name) => continue,
                "facts" => self.facts_frame(&Scope::default(), Files::ByBytes)?,
                "levels" if self.sound_column()?.is_some() => self.frame(Statistic::LEVELS.sql)?,
                "levels" => {
                    return refuse(
                        "`levels` needs sound, and the dataset stores no waveform; query its source instead",
                    );
                }
                _ => continue,
            };
            self.catalog.engine.register_table(name, derived.into_view())?;
        }
        Ok(())
    }

    pub(crate) fn has_durations(&self) -> Result<bool> {
        Ok(seconds(self.main_schema()?.as_ref()).is_some())
    }

    fn facts_frame(&mut self, scope: &Scope, files: Files) -> Result<DataFrame> {
        let key = parse_expr(scope.by.as_deref().unwrap_or("CAST(NULL AS VARCHAR)"), "--by")?;
        let filter = parse_expr(scope.filter.as_deref().unwrap_or("true"), "--where")?;
        let schema = self.main_schema()?;
        let or_null = |sql: Option<String>| sql.unwrap_or_else(|| "NULL".into());
        let [split, speaker, label, text] =
            [SPLIT, SPEAKER, LABEL, TEXT].map(|names| or_null(plain_column(&schema, names)));
        let measured = or_null(first(&schema, is_tensor).or_else(|| first(&schema, is_reference)));
        let (seconds, sound) = (or_null(seconds(&schema)), or_null(self.sound_column()?));
        let table = self.main_table();
        let frame = self.frame(&format!(
            "SELECT CAST(id AS VARCHAR) AS id, {key} AS key, CAST({seconds} AS DOUBLE) AS seconds,
                    CAST({split} AS VARCHAR) AS split, CAST({speaker} AS VARCHAR) AS speaker,
                    CAST({label} AS VARCHAR) AS label, CAST({text} AS VARCHAR) AS text,
                    sample_rate({measured}) AS rate, channels({measured}) AS channels,
                    {measured} AS content, {sound} AS sound
             FROM {table} WHERE {filter}"
        ))?;
        let hashed = frame.schema().field_with_unqualified_name("content")?.data_type().clone();
        let hash = match files == Files::ByBytes && AudioRef::is_type(&hashed) {
            true => content::by_bytes(col("content"), hashed, Arc::clone(&self.catalog.context)),
            false => content::without_reading(col("content"), hashed),
        };
        Ok(frame.with_column("content", hash)?)
    }

    /// The first column of waveforms, or else of references. Only a value says if it is a waveform.
    fn sound_column(&mut self) -> Result<Option<String>> {
        let (schema, table) = (self.main_schema()?, self.main_table());
        for field in schema.fields().iter().filter(|field| is_tensor(field)) {
            let name = quoted(field.name());
            let one = self
                .collect(&format!("SELECT {name} FROM {table} WHERE {name} IS NOT NULL LIMIT 1"))?;
            if tensors(one.column(0)).flatten().any(|tensor| tensor.format().is_waveform()) {
                return Ok(Some(name.to_string()));
            }
        }
        Ok(first(&schema, is_reference))
    }
}

fn is_tensor(field: &Field) -> bool {
    *field.data_type() == TENSOR
}

fn is_reference(field: &Field) -> bool {
    AudioRef::is_type(field.data_type())
}

fn first(schema: &Schema, test: fn(&Field) -> bool) -> Option<String> {
    schema.fields().iter().find(|field| test(field)).map(|field| quoted(field.name()).to_string())
}

fn plain_column(schema: &Schema, names: &[&str]) -> Option<String> {
    let mut fields = names.iter().filter_map(|name| schema.field_with_name(name).ok());
    let plain = fields.find(|field| !is_tensor(field) && !field.data_type().is_nested())?;
    Some(quoted(plain.name()).to_string())
}

/// SQL for a row's seconds: of its first tensor, or else as its manifest says.
fn seconds(schema: &Schema) -> Option<String> {
    let measure = |column| format!("seconds({column})");
    // One NaN or infinity would spoil every sum.
    let stated = |_| "CASE WHEN abs(CAST(duration AS DOUBLE)) < 1e12 THEN duration END".to_owned();
    (first(schema, is_tensor).map(measure))
        .or_else(|| plain_column(schema, &["duration"]).map(stated))
        .or_else(|| first(schema, is_reference).map(measure))
}
