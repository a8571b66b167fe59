//! Infers the columns of a pipe-separated list from their values, since each corpus has its own
//! column order.

use std::collections::HashSet;

use arrow::array::{Array, StringArray};
use itertools::{Itertools, izip};

use crate::paths::is_audio;
use crate::splits::split_in_name;
use crate::table::times::parse_seconds;

/// The codes of ISO 639-1, and other names that speech synthesis tools use for common languages.
const LANGUAGES: &str = "aa ab ae af ak am an ar as av ay az ba be bg bh bi bm bn bo br bs ca \
    ce ch co cr cs cu cv cy da de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu \
    gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko \
    kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl \
    nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn \
    so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo \
    xh yi yo za zh zu jp ara ben ces cmn dan deu ell eng fas fin fra heb hin hun ind ita jpn kor \
    nld nor pol por ron rus spa swe tha tur ukr und vie yue zho arabic cantonese chinese dutch \
    english french german hindi italian japanese korean mandarin polish portuguese russian \
    spanish";

/// The lowercase words in names such as "Jan de Vries".
const PARTICLES: &str = "al bin da de del della den der di dos du el ibn la le ten ter van von y";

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
        let others = || sample(values).filter(|value| !is_name_with_particle(value));
        let has_phrases = others().any(|value| {
            value.contains(' ') && value.split(' ').any(|word| word.starts_with(char::is_lowercase))
        });
        let repeats = values.iter().unique().nth(values.len() / 2).is_none();
        let has_sentences = others().any(is_sentence);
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

    /// Whether the values may be speakers, and not times or splits.
    fn may_be_speaker(&self) -> bool {
        let is_time = |value: &str| {
            value.contains(['.', ',', ':']) && parse_seconds(&value.replace(',', ".")).is_ok()
        };
        let is_subset = |value: &str| value.split('-').next().is_some_and(is_split);
        !sample(self.values).any(|value| is_time(value) || split_in_name(value) == Some(value))
            && !self.all(is_subset)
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

fn is_name_with_particle(value: &str) -> bool {
    let words = value.split(' ').collect_vec();
    let [first, middle @ .., last] = words.as_slice() else { return false };
    let is_capitalized = |word: &str| word.starts_with(char::is_uppercase);
    let is_particle = |word: &&str| PARTICLES.split(' ').any(|particle| particle == *word);
    is_capitalized(first)
        && is_capitalized(last)
        && last.ends_with(char::is_alphabetic)
        && middle.iter().any(is_particle)
        && middle.iter().all(|word| is_particle(word) || is_capitalized(word))
}

fn is_split(value: &str) -> bool {
    split_in_name(value).is_some_and(|split| split.eq_ignore_ascii_case(value))
}

fn is_language(value: &str) -> bool {
    let (code, region) = value.split_once(['-', '_']).unwrap_or((value, ""));
    // A value such as `ss_01` is a speaker, and 419 is the region code of Latin America.
    let is_region = region == "419" || region.len() <= 4 && region.chars().all(char::is_alphabetic);
    is_region && LANGUAGES.split(' ').any(|known| known.eq_ignore_ascii_case(code))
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
    // Numbers that differ between the rows of one file are the times of segments.
    let varies = |column: &Column<'_>| {
        let rows = || izip!(first, column.values).take(SAMPLE);
        rows().unique().count() > rows().map(|(path, _)| path).unique().count()
    };
    // "Val" and "Dev" are also given names.
    let holds_splits =
        |it: &Column<'_>| it.all(is_split) && !it.all(|it| matches!(it, "Val" | "Dev"));
    if let Some(position) = rest.iter().position(holds_splits).filter(|_| rest.len() > 1) {
        named.push((rest.remove(position).index, "split"));
    }
    let is_duration =
        |column: &Column<'_>| column.is_number() && !column.all(|it| !it.contains('.'));
    if let Some(position) = rest.iter().position(is_duration).filter(|_| rest.len() > 1) {
        if varies(&rest[position]) {
            return None;
        }
        named.push((rest.remove(position).index, "duration"));
    }
    // A transcript such as "no" or "hi" is also a language code.
    let has_text = rest.len() > 2 || rest.iter().any(|it| it.has_sentences || it.has_phrases);
    if let Some(position) = rest.iter().rposition(|it| it.all(is_language)).filter(|_| has_text) {
        named.push((rest.remove(position).index, "language"));
    }
    let texts = text_columns(&rest)?;
    named.extend(texts.iter().copied().zip(["text", "normalized_text"]));
    // Short phrases that repeat may be names, and the other column may hold one-word transcripts.
    let may_be_names =
        rest.iter().any(|it| texts.contains(&it.index) && it.repeats && !it.has_sentences);
    rest.retain(|column| !texts.contains(&column.index));
    match rest.as_slice() {
        [] => {}
        [other] if !other.may_be_speaker() || may_be_names && !other.is_code() => return None,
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
