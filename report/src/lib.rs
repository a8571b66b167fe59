//! One offline page that shows and plays a dataset or a source.
//!
//! Statistics come from the queries in `sql/statistics`, over every row. Only a sample of the clips
//! is decoded (*inspected*), and every list is truncated, so the page does not grow with the data.

mod audio;
mod duplicates;
mod error;
mod feed;
mod figures;
mod findings;
mod gallery;
mod head;
mod humanize;
mod inspection;
mod json;
mod page;
mod picture;
mod preview;
mod provenance;
mod report;
mod request;
mod sample;
mod survey;
mod tables;

pub use error::ReportError;
pub use figures::Figures;
pub use head::head;
pub use humanize::count;
pub use json::{JsonRow, json_rows};
pub use page::is_report;
pub use report::Report;
pub use request::{Inspect, ReportRequest};

/// Unlike `*`, this leaves out the columns that a mix's datasets do not share.
const EVERY_COLUMN: &str = "COLUMNS('(?s).*')";
