//! Building a dataset, keeping it up to date, and keeping it whole.

mod added;
mod damage;
mod decoders;
mod first;
mod format;
mod format_2;
mod fragments;
mod history;
mod incremental;
mod lists;
mod long;
mod maintenance;
mod mistakes;
mod packs;
mod pinned;
mod recovery;
mod resplit;
mod stages;
mod survival;

const MEL: &str =
    "SELECT id, text, quantize(log_mel(decode_audio(audio)), 'f16') AS mel FROM manifest";
const WAVE: &str = "SELECT id, n, decode_audio(audio) AS wave FROM manifest";

/// The file of a version of `data.lance`.
fn manifest(corpus: &crate::support::Corpus, version: u64) -> std::path::PathBuf {
    corpus.scratch.path(&format!("data.lance/_versions/{:020}.manifest", u64::MAX - version))
}
