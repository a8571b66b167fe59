//! Corpora whose folders name speakers: VCTK, LibriTTS, MLS and VoxCeleb.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::array::StringArray;
use itertools::Itertools;
use wavefeed_files::{is_file, is_remote, try_concurrently};

use super::files::Files;
use crate::error::Result;
use crate::parted::Texts;
use crate::paths::stem;
use crate::syntax::text::{self, TextFile, first_word, one_line};
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Corpus {
    /// `wav48/p225/p225_001.wav` or `p225_001_mic1.flac`, with `txt/p225/p225_001.txt`.
    Vctk,
    /// `SPEAKER/CHAPTER/SPEAKER_CHAPTER_N.flac`, as in LibriTTS and MLS.
    Audiobooks,
    /// `id10001/VIDEO/00001.wav`.
    Voxceleb,
}

/// What a file's path says: its speaker, and its microphone, chapter or video.
type Names<'a> = (&'a str, Option<&'a str>);

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Corpus {
    /// The corpus whose layout most of the audio has.
    pub(super) fn of(files: &Files) -> Option<Self> {
        Self::of_paths(&files.folder.to_string_lossy(), &files.audio)
    }

    /// The corpus whose layout most of the paths have, which are relative to the folder `above`.
    pub(super) fn of_paths(above: &str, paths: &[impl AsRef<str>]) -> Option<Self> {
        [Self::Vctk, Self::Audiobooks, Self::Voxceleb].into_iter().find(|corpus| {
            let mut misfits =
                paths.iter().filter(|file| corpus.names(above, file.as_ref()).is_none());
            !paths.is_empty() && misfits.nth(paths.len() / 2).is_none()
        })
    }

    /// The names in a path, if it has this layout. The source may be one speaker's folder.
    fn names<'a>(self, above: &'a str, file: &'a str) -> Option<Names<'a>> {
        let mut parts = stem(file).rsplit('/').chain(above.trim_end_matches('/').rsplit('/'));
        let (name, parent) = (parts.next()?, parts.next()?);
        match self {
            Self::Vctk => {
                let rest = name.strip_prefix(parent)?.strip_prefix('_')?;
                let (number, mic) =
                    rest.split_once('_').map_or((rest, None), |(n, mic)| (n, Some(mic)));
                let fits = is_number(parent.strip_prefix(['p', 's'])?)
                    && number.len() == 3
                    && is_number(number)
                    && mic.is_none_or(|mic| mic.starts_with("mic"));
                fits.then_some((parent, mic))
            }
            Self::Audiobooks => {
                let (speaker, mut words) = (parts.next()?, name.split('_'));
                let fits = words.next()? == speaker
                    && words.next()? == parent
                    && [speaker, parent, words.next()?].into_iter().all(is_number);
                fits.then_some((speaker, Some(parent)))
            }
            Self::Voxceleb => {
                let speaker = parts.next()?;
                let number = speaker.strip_prefix("id")?;
                (number.len() == 5 && is_number(number) && is_number(name))
                    .then_some((speaker, Some(parent)))
            }
        }
    }

    /// Adds the columns that the layout gives to a table whose `path` lists files of the folder.
    pub(super) fn describe(self, table: &mut Table, files: &Files) -> Result<()> {
        let (above, paths) = (files.folder.to_string_lossy(), table.require("path")?.whole()?);
        let paths = paths.iter().flatten().collect_vec();
        let names = paths.iter().map(|file| self.names(&above, file)).collect_vec();
        let texts = match self {
            Self::Vctk => vctk_texts(files, &paths, &names)?,
            Self::Audiobooks => mls_texts(files, &paths)?,
            Self::Voxceleb => StringArray::new_null(paths.len()),
        };
        fill(table, "text", texts)?;
        self.columns(&names).into_iter().try_for_each(|(name, values)| fill(table, name, values))
    }

    /// Adds the columns that the paths of a tar's members give, unless the table has them.
    pub(super) fn describe_members(self, table: &mut Table, paths: &[&str]) -> Result<()> {
        let names = paths.iter().map(|file| self.names("", file)).collect_vec();
        for (name, values) in self.columns(&names) {
            if !table.has(name) {
                fill(table, name, values)?;
            }
        }
        Ok(())
    }

    fn columns(self, names: &[Option<Names<'_>>]) -> [(&'static str, StringArray); 2] {
        let second = match self {
            Self::Vctk => "mic",
            Self::Audiobooks => "chapter",
            Self::Voxceleb => "video",
        };
        [
            ("speaker", names.iter().map(|names| Some((*names)?.0)).collect()),
            (second, names.iter().map(|names| (*names)?.1).collect()),
        ]
    }
}

/// Fills a column's missing values, and adds the column if there are any values.
fn fill(table: &mut Table, name: &str, values: StringArray) -> Result<()> {
    if values.iter().any(|value| value.is_some()) {
        table.fill(name, Texts::of_whole(&table.parts, values).store(Ok)?)?;
    }
    Ok(())
}

/// The file `name` in the folder that is `levels` above an audio file.
fn above(files: &Files, file: &str, levels: usize, name: &str) -> Option<PathBuf> {
    Some(files.folder.join(file).ancestors().nth(levels)?.join(name))
}

/// Opens a transcript, which lies outside the source if the source is only the corpus's audio.
fn open(files: &Files, path: &Path) -> Result<Option<TextFile>> {
    match path.strip_prefix(&files.folder).ok().and_then(Path::to_str) {
        Some(name) => files.has(name).then(|| files.text_file(name)).transpose(),
        None => Ok(is_file(path)?.then(|| path.into())),
    }
}

fn vctk_texts(files: &Files, paths: &[&str], names: &[Option<Names<'_>>]) -> Result<StringArray> {
    let transcript = |(file, names): (&&str, &Option<Names<'_>>)| {
        let (speaker, _) = (*names)?;
        let utterance = stem(file).rsplit('/').next()?.split('_').take(2).join("_");
        above(files, file, 3, &format!("txt/{speaker}/{utterance}.txt"))
    };
    let transcripts = paths.iter().zip(names).map(transcript).collect_vec();
    let texts = try_concurrently(&transcripts, is_remote(&files.folder), |path| {
        let file = path.as_deref().map_or(Ok(None), |path| open(files, path))?;
        file.map(|file| text::small_document(&file).map(|text| one_line(&text))).transpose()
    })?;
    Ok(texts.into())
}

/// MLS lists each split's texts in `transcripts.txt`, beside the folder `audio`.
fn mls_texts(files: &Files, paths: &[&str]) -> Result<StringArray> {
    let mut texts = HashMap::new();
    let lists = paths.iter().filter_map(|file| above(files, file, 4, "transcripts.txt"));
    for list in lists.dedup().unique() {
        let Some(list) = open(files, &list)? else { continue };
        text::lines(&list, |_, line| {
            let (id, text) = first_word(line);
            texts.insert(id.to_owned(), text.to_owned());
            Ok(())
        })?;
    }
    Ok(paths.iter().map(|file| texts.get(stem(file).rsplit('/').next()?)).collect())
}
