//! The names in a dataset's folder that several modules need.

/// The stored format that this code writes. Raise it with any change that older code would misread.
pub(crate) const FORMAT: u32 = 2;

pub(crate) const PACKS: &str = "_blobs";
/// The folder for wavefeed's own files, which Lance ignores. The names below are relative to it.
pub(crate) const OWN_FILES: &str = "_wavefeed";
pub(crate) const WRITER_FILE: &str = "writer.lock";
/// The payloads that `verify` has found damaged.
pub(crate) const DAMAGE_FILE: &str = "damaged.txt";
/// The files through which a cluster's driver and workers exchange shards.
pub(crate) const WORK: &str = "orders";
