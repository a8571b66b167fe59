//! A small corpus of noise that tests edit, and ways to compare what was built from it.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use wavefeed::arrow::util::display::array_value_to_string;
use wavefeed::{Column, Dataset, Feed, FeedOptions};

use super::{Scratch, noise, wav};

pub(crate) const MANIFEST: &str = "corpus/clips.jsonl";

/// Clips of 16 kHz noise under `corpus/`, and their NeMo manifest.
pub(crate) struct Corpus {
    pub(crate) scratch: Scratch,
    pub(crate) rows: Vec<Value>,
}

impl Corpus {
    /// Clip `n` has the id `cN`, the speaker `s(N % 4)` and `1600 + 160 N` samples.
    pub(crate) fn new(clips: usize) -> Self {
        Self::of_lengths((0..clips).map(|n| 1600 + 160 * n))
    }

    pub(crate) fn of_lengths(samples: impl IntoIterator<Item = usize>) -> Self {
        let mut corpus = Self { scratch: Scratch::new(), rows: Vec::new() };
        samples.into_iter().enumerate().for_each(|(n, samples)| corpus.add(n, samples));
        corpus.save();
        corpus
    }

    pub(crate) fn add(&mut self, n: usize, samples: usize) {
        let (id, path) = (format!("c{n}"), format!("audio/c{n}.wav"));
        self.record(&id, n as u64, samples);
        self.rows.push(json!({ "id": id, "audio_filepath": path, "n": n, "speaker": format!("s{}", n % 4), "text": format!("clip {n}") }));
    }

    /// Writes a clip's file.
    pub(crate) fn record(&self, id: &str, seed: u64, samples: usize) {
        self.scratch
            .write(&format!("corpus/audio/{id}.wav"), wav(16_000, 1, &noise(seed, samples)));
    }

    pub(crate) fn save(&self) {
        self.scratch.write_jsonl(MANIFEST, self.rows.clone());
    }

    /// Builds `data.lance`.
    #[track_caller]
    pub(crate) fn build(&self, recipe: &str) -> Value {
        self.scratch.build(&[MANIFEST, "data.lance", "--sql", recipe])
    }

    pub(crate) fn open(&self) -> Dataset {
        Dataset::open(self.scratch.path("data.lance"), None).unwrap()
    }

    #[track_caller]
    pub(crate) fn feed(&self, query: &str, options: FeedOptions) -> Feed {
        self.open().feed(query, &options).unwrap()
    }

    /// The size of each pack of `data.lance`.
    pub(crate) fn packs(&self) -> BTreeMap<String, u64> {
        let files = fs::read_dir(self.scratch.path("data.lance/_blobs"))
            .into_iter()
            .flatten()
            .map(Result::unwrap);
        files
            .map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len()))
            .collect()
    }
}

/// Every value of a version, payloads as their exact bits, for comparing.
#[derive(Debug, PartialEq)]
pub(crate) struct Dump(Vec<Vec<(String, String)>>);

impl Scratch {
    pub(crate) fn dump(&self, dataset: &str, version: Option<u64>) -> Dump {
        let data =
            Dataset::open(self.path(dataset), version.map(|number| number.to_string()).as_deref())
                .unwrap();
        let options = FeedOptions { batch_size: Some(1), shuffle: false, ..FeedOptions::default() };
        let describe = |(name, column)| match column {
            Column::Padded(tensor) => (name, format!("{tensor:?}")),
            Column::Plain(values) => (name, array_value_to_string(&values, 0).unwrap()),
        };
        let mut feed = data.feed("SELECT * FROM clips", &options).unwrap();
        Dump(
            feed.epoch()
                .map(|batch| batch.unwrap().columns.into_iter().map(describe).collect())
                .collect(),
        )
    }
}
