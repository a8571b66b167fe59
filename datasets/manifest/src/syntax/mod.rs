//! The parsers that several formats share.

pub(crate) mod delimited;
pub(crate) mod header;
pub(crate) mod json;
pub(crate) mod pipe;
pub(crate) mod record;
pub(crate) mod tar;
pub(crate) mod text;
mod text_file;
pub(crate) mod zip;
