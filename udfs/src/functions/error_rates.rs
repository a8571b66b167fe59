//! Word and character error rates, of one row and of many, as jiwer 4 computes them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use rapidfuzz::distance::levenshtein;
use wavefeed_tensor::Fault;

use crate::function::{Args, Definition, Group, Merge, Param, Reads, Returns, Value};

const OF_TEXTS: Definition = Definition {
    group: Group::Text,
    params: &[
        Param::text("reference", "The true text."),
        Param::text("hypothesis", "The text to score."),
    ],
    returns: Returns::Number,
    reads: Reads::Headers,
    ..Definition::TRANSFORM
};

pub(super) static WER: Definition = Definition {
    name: "wer",
    doc: "The word error rate: substitutions, deletions and insertions, divided by the words of \
          the reference. It equals jiwer's `wer`, so case and punctuation count, and an empty \
          reference gives the number of insertions. For many rows use `corpus_wer`, because an \
          average of rates gives short rows too much weight.",
    example: "wer('the cat sat', 'the hat sat down')",
    run: |call| Ok(Value::Number(rate(word_errors(call)))),
    ..OF_TEXTS
};

pub(super) static CER: Definition = Definition {
    name: "cer",
    doc: "The character error rate. It equals jiwer's `cer`: a character is a Unicode code point, \
          and spaces count except at the ends. For many rows use `corpus_cer`.",
    example: "cer('the cat sat', 'the hat sat down')",
    run: |call| Ok(Value::Number(rate(character_errors(call)))),
    ..OF_TEXTS
};

pub(super) static CORPUS_WER: Definition = Definition {
    name: "corpus_wer",
    group: Group::Aggregate,
    doc: "The word errors of all rows, divided by the words of all references. It equals jiwer's \
          `wer` of two lists. A row with a null is left out; `coalesce(hypothesis, '')` counts a \
          missing hypothesis as wrong.",
    example: "corpus_wer('the cat sat', 'the hat sat down') OVER ()",
    returns: Returns::SUMMARY,
    run: |call| Ok(Value::summary(&word_errors(call))),
    ..OF_TEXTS
};

pub(super) static CORPUS_CER: Definition = Definition {
    name: "corpus_cer",
    group: Group::Aggregate,
    doc: "The character errors of all rows, divided by the characters of all references. It \
          equals jiwer's `cer` of two lists. A row with a null is left out.",
    example: "corpus_cer('the cat sat', 'the hat sat down') OVER ()",
    returns: Returns::SUMMARY,
    run: |call| Ok(Value::summary(&character_errors(call))),
    ..OF_TEXTS
};

pub(super) static MERGE_WORDS: Merge = Merge { of: &CORPUS_WER, add, finish };
pub(super) static MERGE_CHARACTERS: Merge = Merge { of: &CORPUS_CER, add, finish };

/// The number of edits, and the length of the reference.
type Errors = [f64; 2];

fn rate([edits, length]: Errors) -> f64 {
    edits / length.max(1.0)
}

fn add(total: &mut [f64], row: &[f64]) -> Result<(), Fault> {
    total.iter_mut().zip(row).for_each(|(sum, count)| *sum += count);
    Ok(())
}

fn finish(total: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(vec![Errors::try_from(total).ok().map(rate)]))
}

fn character_errors(args: &Args<'_>) -> Errors {
    errors(args, |text| text.chars().map(u32::from).collect())
}

fn word_errors(args: &Args<'_>) -> Errors {
    let mut numbers = HashMap::new();
    errors(args, |text| {
        let characters = Vec::from_iter(text.chars());
        let mut words = vec![String::new()];
        for run in characters.chunk_by(|&a, &b| is_space(a) == is_space(b)) {
            // jiwer does not split at a single tab or line break.
            match (run, words.last_mut()) {
                ([' '], _) => words.push(String::new()),
                ([first, _, ..], _) if is_space(*first) => words.push(String::new()),
                (_, word) => word.into_iter().for_each(|word| word.extend(run)),
            }
        }
        let number = |word| {
            let next = numbers.len() as u32;
            *numbers.entry(word).or_insert(next)
        };
        words.into_iter().filter(|word| !word.is_empty()).map(number).collect()
    })
}

fn errors(args: &Args<'_>, mut tokens: impl FnMut(&str) -> Vec<u32>) -> Errors {
    let [reference, hypothesis] = ["reference", "hypothesis"]
        .map(|name| tokens(args.get::<&str>(name).trim_matches(is_space)));
    let edits = levenshtein::distance(reference.iter().copied(), hypothesis.iter().copied());
    [edits as f64, reference.len() as f64]
}

/// Python counts four separator characters as white space, and Unicode does not.
fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}
