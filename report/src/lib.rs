//! One offline page that shows and plays a dataset or a source.
//!
//! Figures come from the queries in `sql/statistics`, over every row. Only an *inspected* sample of
//! the clips is decoded, and every list is cut short, so the page does not grow with the data.

mod error;
mod feed;
mod figures;
mod gallery;
mod inspection;
mod page;
mod picture;
mod preview;
mod provenance;
mod report;
mod request;
mod sample;
mod sounds;
mod tables;
mod words;

pub use error::ReportError;
pub use figures::Figures;
pub use page::is_report;
pub use report::Report;
pub use request::{Inspect, ReportRequest};
pub use words::count;
