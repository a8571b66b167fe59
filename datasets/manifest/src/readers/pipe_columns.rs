//! Infers the columns of a pipe-separated list from their values, since each corpus has its own
//! column order.

use std::collections::HashSet;

use arrow::array::{Array, StringArray};
use itertools::{Itertools, izip};

use crate::paths::is_audio;

/// The codes and names that speech synthesis tools use for common languages.
const LANGUAGES: &str = "af am ar bg bn ca cs cy da de el en es et eu fa fi fr ga gl gu he hi hr hu \
    hy id is it ja jp ka kk kn ko kr lt lv ml mr ms nb nl no pa pl pt ro ru sk sl sr sv sw ta te th \
    tr uk ur vi zh ara ben ces cmn dan deu ell eng fas fin fra heb hin hun ind ita jpn kor nld nor \
    pol por ron rus spa swe tha tur ukr und vie yue zho arabic cantonese chinese dutch english french \
    german hindi italian japanese korean mandarin polish portuguese russian spanish";

/// How many rows of a column are looked at, so that a long list costs little.
const SAMPLE: usize = 2000;

/// In a list of fewer rows than this, each row may have another speaker.
const SHORT: usize = 20;

/// A column after the first, and what its values look like.
struct Column<'a> {
    index: usize,
    values: &'a StringArray,
    /// Some value is clearly a sentence.
    has_sentences: bool,
    /// Some value has several words, and is not written like a name.
    has_phrases: bool,
    /// At most half of the values are distinct.
    repeats: bool,
}

impl<'a> Column<'a> {
    fn new(index: usize, values: &'a StringArray) -> Self {
        let has_phrases = sample(values).any(|value| {
            value.contains(' ') && value.split(' ').any(|word| word.starts_with(char::is_lowercase))
        });
        let repeats = values.iter().unique().nth(values.len() / 2).is_none();
        let has_sentences = sample(values).any(is_sentence);
        Self { index, values, has_sentences, has_phrases, repeats }
    }

    fn all(&self, test: impl Fn(&str) -> bool) -> bool {
        sample(self.values).all(test)
    }

    fn is_number(&self) -> bool {
        self.all(|value| value.parse::<f64>().is_ok())
    }

    /// Whether the values are identifiers such as `p225` and `speaker_one`, or repeated numbers.
    fn is_code(&self) -> bool {
        let is_mark = |c: char| c.is_ascii_digit() || c == '_';
        self.all(|value| !value.contains(' ') && value.contains(is_mark))
            && (self.repeats || self.values.len() < SHORT || !self.is_number())
    }

    /// Whether a third of the rows have the same letters, or largely the same words, in both columns.
    fn resembles(&self, other: &Self) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let rows = izip!(self.values, other.values).take(SAMPLE).filter_map(|(a, b)| a.zip(b));
        let share_words = |a: &str, b: &str| {
            let [a, b] = [a, b].map(|text| text.split(' ').collect::<HashSet<_>>());
            !self.repeats
                && !other.repeats
                && a.intersection(&b).count() * 2 >= a.len().max(b.len())
        };
        let is_same = |(a, b): &(&str, &str)| letters(a) == letters(b) || share_words(a, b);
        let same = rows.filter(|(a, _)| !a.is_empty()).filter(is_same).count();
        same * 3 >= self.values.len().min(SAMPLE)
    }
}

fn sample(column: &StringArray) -> impl Iterator<Item = &str> {
    let values = column.iter().flatten().filter(|value| !value.is_empty());
    values.take(SAMPLE)
}

fn is_sentence(value: &str) -> bool {
    // Thai, Japanese and Chinese put no spaces between words.
    let is_unspaced = |c: &char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    value.ends_with(['.', '?', '!', '…', '。', '？', '！', '।', '؟'])
        || value.split_whitespace().nth(3).is_some()
        || value.chars().filter(is_unspaced).nth(6).is_some()
}

fn is_language(value: &str) -> bool {
    let (code, region) = value.split_once(['-', '_']).unwrap_or((value, ""));
    region.len() <= 4 && LANGUAGES.split(' ').any(|known| known.eq_ignore_ascii_case(code))
}

/// Each named column's index and name, or `None` if the values allow more than one reading.
pub(super) fn name_columns(columns: &[StringArray]) -> Option<Vec<(usize, &'static str)>> {
    let Some(first) = columns.first() else { return Some(Vec::new()) };
    let mut named = vec![(0, if sample(first).any(is_audio) { "path" } else { "id" })];
    let filled = columns.iter().enumerate().skip(1).filter(|(_, it)| sample(it).next().is_some());
    let mut rest = filled.map(|(index, values)| Column::new(index, values)).collect_vec();
    if rest.len() > 1 {
        rest.retain(|column| !column.all(is_audio));
    }
    if rest.is_empty() {
        return Some([named[0], (1, "text")].into());
    }
    let is_duration =
        |column: &Column<'_>| column.is_number() && !column.all(|it| !it.contains('.'));
    if let Some(position) = rest.iter().position(is_duration).filter(|_| rest.len() > 1) {
        named.push((rest.remove(position).index, "duration"));
    }
    // A transcript such as "no" or "hi" is also a language code.
    let has_text = rest.len() > 2 || rest.iter().any(|it| it.has_sentences || it.has_phrases);
    if let Some(position) = rest.iter().rposition(|it| it.all(is_language)).filter(|_| has_text) {
        named.push((rest.remove(position).index, "language"));
    }
    let texts = text_columns(&rest)?;
    named.extend(texts.iter().copied().zip(["text", "normalized_text"]));
    rest.retain(|column| !texts.contains(&column.index));
    match rest.as_slice() {
        [] => {}
        [speaker] if speaker.repeats || !speaker.has_phrases && first.len() < SHORT => {
            named.push((speaker.index, "speaker"));
        }
        _ => return None,
    }
    Some(named)
}

/// The indices of the transcript and of its other spellings.
fn text_columns(columns: &[Column<'_>]) -> Option<Vec<usize>> {
    let matching = |test: &dyn Fn(&Column<'_>) -> bool| {
        Some(columns.iter().filter(|column| test(column)).collect_vec()).filter(|it| !it.is_empty())
    };
    let has_twin = |column: &Column<'_>| {
        columns.iter().any(|other| other.index != column.index && other.resembles(column))
    };
    let sentences = matching(&|column| column.has_sentences);
    let is_sure = sentences.is_some();
    let found = sentences
        .or_else(|| matching(&|column| column.has_phrases))
        .or_else(|| matching(&|column| !column.is_code() && has_twin(column)))
        .or_else(|| matching(&|column| columns.len() == 1 || !column.is_code()))?;
    let first = found[0];
    // A name such as "John Smith Jr." looks like a sentence, but repeats where transcripts do not.
    let is_spelling = |other: &&Column<'_>| {
        other.resembles(first)
            || other.repeats == first.repeats
                && (is_sure || !other.repeats && other.has_phrases && other.values.len() >= SHORT)
    };
    if !found[1..].iter().all(is_spelling) {
        return None;
    }
    let is_text = |column: &&Column<'_>| {
        found.iter().any(|text| text.index == column.index) || column.resembles(first)
    };
    Some(columns.iter().filter(is_text).map(|column| column.index).collect())
}
