//! Building a dataset, keeping it up to date, and keeping it whole.

mod first;
mod format;
mod history;
mod incremental;
mod long;
mod mistakes;
mod packs;
mod survival;
mod upkeep;

const MEL: &str =
    "SELECT id, text, quantize(log_mel(decode_audio(audio)), 'f16') AS mel FROM manifest";
const WAVE: &str = "SELECT id, n, decode_audio(audio) AS wave FROM manifest";
