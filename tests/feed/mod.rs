//! The feed, through the library and `wavefeed bench`.

mod batches;
mod damage;
mod flac;
mod large_reads;
mod lengths;
#[cfg(target_os = "linux")]
mod maps;
mod mistakes;
mod mixes;
mod order;
mod ranks;

use wavefeed::arrow::array::AsArray;
use wavefeed::arrow::datatypes::Int64Type;
use wavefeed::{Batch, Column, Feed, FeedOptions, Padded, Values};

use crate::support::Corpus;

const RECIPE: &str = "SELECT id, n, speaker, quantize(decode_audio(audio), 'i16') AS wave, log_mel(decode_audio(audio), n_mels => 8) AS mel FROM manifest";

fn built(corpus: Corpus) -> Corpus {
    corpus.build(RECIPE);
    corpus
}

fn of_size(batch_size: usize) -> FeedOptions {
    FeedOptions { batch_size: Some(batch_size), ..FeedOptions::default() }
}

fn epoch(feed: &mut Feed) -> Vec<Batch> {
    feed.epoch().map(Result::unwrap).collect()
}

/// The column `n`.
fn numbers(batch: &Batch) -> Vec<i64> {
    let Some(Column::Plain(numbers)) = batch.column("n") else { panic!("no column n") };
    numbers.as_primitive::<Int64Type>().values().to_vec()
}

fn sorted_numbers<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Vec<i64> {
    let mut all: Vec<_> = batches.into_iter().flat_map(numbers).collect();
    all.sort_unstable();
    all
}

fn padded<'a>(batch: &'a Batch, name: &str) -> &'a Padded {
    let Some(Column::Padded(tensor)) = batch.column(name) else { panic!("no tensor {name}") };
    tensor
}

/// Each row of a tensor column, padding included.
fn rows<'a>(batch: &'a Batch, name: &str) -> Vec<&'a [f32]> {
    let Values::F32(values) = &padded(batch, name).values else { panic!("{name} is not f32") };
    values.chunks(values.len() / batch.rows).collect()
}
