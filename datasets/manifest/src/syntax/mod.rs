//! The parsers that several formats share.

pub(super) mod delimited;
pub(super) mod json;
pub(super) mod pipe;
pub(super) mod record;
pub(super) mod tar;
pub(super) mod text;
