//! Turns ids, columns and splits into names that are safe in a path, and that do not clash.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

/// The longest id or column name in a file name. Both, with a number and a suffix, fit in 255 bytes.
const MAX_PART_BYTES: usize = 110;

const AUDIO_SUFFIXES: &[&str] = &[".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".sph"];

/// Names files after their rows. No name leaves its folder, and no two differ only in case.
#[derive(Debug, Default)]
pub struct FileNames(Taken);

impl FileNames {
    /// A new name, without a suffix, for a row or for one of its columns.
    pub fn next(&mut self, id: &str, column: Option<&str>) -> String {
        let id = AUDIO_SUFFIXES.iter().find_map(|suffix| id.strip_suffix(suffix)).unwrap_or(id);
        let parts: Vec<_> = [id].into_iter().chain(column).map(sanitised).collect();
        self.0.take(parts.join("."), '-', str::to_lowercase)
    }
}

/// Makes text safe as part of a file name: no separator, no shell or control character, and no
/// leading dot or dash. Long text keeps its end, because that is where paths differ.
fn sanitised(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.@+".contains(c);
    let plain = text.replace(|c| !is_plain(c), "_");
    let end = &plain[plain.ceil_char_boundary(plain.len().saturating_sub(MAX_PART_BYTES))..];
    match end.trim_start_matches(['.', '-', '_']) {
        "" => "_".into(),
        name => name.into(),
    }
}

/// Names columns or splits in lower-case letters, digits and `_`, which every format takes.
#[derive(Debug, Default)]
pub(crate) struct Labels(Taken);

impl Labels {
    /// Keeps these names from being given out.
    pub(crate) fn reserve(&mut self, names: &[&str]) {
        names.iter().for_each(|name| drop(self.next(name)));
    }

    pub(crate) fn next(&mut self, name: &str) -> String {
        let word = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
        self.0.take(sanitised(&word), '_', str::to_owned)
    }
}

/// The names given out so far. It holds their hashes, so that a row costs only a few bytes.
#[derive(Debug, Default)]
pub(crate) struct Taken {
    /// The last number that was tried after each name.
    numbers: HashMap<u64, u64>,
}

impl Taken {
    /// Takes `name` or, if one with the same `key` is taken, `name` with a separator and a number.
    pub(crate) fn take(
        &mut self,
        name: String,
        separator: char,
        key: fn(&str) -> String,
    ) -> String {
        let hash = |name: &str| xxh3_64(key(name).as_bytes());
        let (wanted, mut free) = (hash(&name), name.clone());
        while self.numbers.contains_key(&hash(&free)) {
            let number = self.numbers.entry(wanted).or_default();
            *number += 1;
            free = format!("{name}{separator}{number}");
        }
        self.numbers.insert(hash(&free), 1);
        free
    }
}
