//! The names of the formats.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

macro_rules! formats {
    ($($(#[$doc:meta])* $format:ident = $name:literal,)*) => {
        /// The format of a source.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ManifestFormat {
            $($(#[$doc])*  $format,)*
        }

        impl ManifestFormat {
            const ALL: &[Self] = &[$(Self::$format),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$format => $name,)*
                }
            }
        }
    };
}

formats! {
    /// An Audacity label track.
    Audacity = "audacity",
    /// A Hugging Face audio folder with metadata files.
    Audiofolder = "audiofolder",
    /// A Common Voice release, or one of its TSV files.
    CommonVoice = "common-voice",
    /// A table with a header and CSV quoting.
    Csv = "csv",
    /// Word times in NIST's CTM.
    Ctm = "ctm",
    /// A fairseq list for wav2vec, or a table for speech-to-text.
    Fairseq = "fairseq",
    /// Every audio file in a folder or an archive, without the files beside it.
    Folder = "folder",
    /// JSON objects, one per line or in an array.
    Jsonl = "jsonl",
    /// A Kaldi data folder.
    Kaldi = "kaldi",
    /// Lhotse recordings, supervisions, cuts or Shar.
    Lhotse = "lhotse",
    /// A LibriSpeech folder.
    Librispeech = "librispeech",
    /// One path per line.
    List = "list",
    /// A pipe-separated list without a header.
    Ljspeech = "ljspeech",
    /// A NeMo manifest, tarred or not.
    Nemo = "nemo",
    /// Parquet with paths or embedded audio.
    Parquet = "parquet",
    /// Speaker turns in NIST's RTTM.
    Rttm = "rttm",
    /// A Speech Commands folder.
    SpeechCommands = "speech-commands",
    /// SpeechBrain's CSV or JSON.
    Speechbrain = "speechbrain",
    /// SRT or WebVTT subtitles.
    Subtitles = "subtitles",
    /// A Praat TextGrid.
    Textgrid = "textgrid",
    /// A tab-separated table with a header.
    Tsv = "tsv",
    /// Scored regions in NIST's UEM.
    Uem = "uem",
    /// WebDataset tar archives.
    Webdataset = "webdataset",
    /// An Excel or OpenDocument workbook.
    Workbook = "workbook",
    /// A zip archive, read as a folder.
    Zip = "zip",
}

/// The error for an unknown format name.
#[derive(Debug, thiserror::Error)]
#[error("no manifest format is called {0:?}; choose one of {names}", names = ManifestFormat::ALL.iter().join(", "))]
pub struct UnknownFormat(String);

impl FromStr for ManifestFormat {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let format = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
        format.copied().ok_or_else(|| UnknownFormat(name.to_owned()))
    }
}

impl fmt::Display for ManifestFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
