//! Gives utterances and speakers the keys that Kaldi needs: single words, no two alike, and such
//! that sorting by utterance also sorts by speaker.

use std::collections::HashMap;

use itertools::Itertools;

use crate::names::Taken;

/// It sorts before every other character that a key may have.
const LOWEST: char = '!';

pub(super) struct Utterance {
    pub(super) id: String,
    pub(super) speaker: Option<String>,
}

/// The two keys of each utterance.
pub(super) struct Keys {
    pub(super) utterances: Vec<String>,
    pub(super) speakers: Vec<String>,
}

impl Keys {
    /// The ids themselves if they are in order. Otherwise each gets its speaker in front, with the
    /// usual dash unless that too breaks the order, as it can with the speakers `a` and `a-b`.
    pub(super) fn of(utterances: &[Utterance]) -> Self {
        let mut usual = [None, Some('-')].into_iter().map(|it| Self::with(utterances, it));
        usual.find(Self::is_in_order).unwrap_or_else(|| Self::with(utterances, Some(LOWEST)))
    }

    fn with(all: &[Utterance], separator: Option<char>) -> Self {
        let word = |text: &str| {
            let is_lowest = |c| c == LOWEST && separator == Some(LOWEST);
            text.replace(|c: char| c.is_whitespace() || c.is_control() || is_lowest(c), "_")
        };
        let (mut taken_ids, mut taken_speakers) = (Taken::default(), Taken::default());
        let (mut utterances, mut speakers, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for Utterance { id, speaker } in all {
            let mut new_speaker = |name| taken_speakers.take(word(name), '_', str::to_owned);
            let speaker = match speaker {
                Some(name) => known.entry(name).or_insert_with(|| new_speaker(name)).clone(),
                // In Kaldi, an utterance without a speaker is a speaker of its own.
                None => new_speaker(id),
            };
            let prefix = separator.map_or(String::new(), |it| format!("{speaker}{it}"));
            utterances.push(taken_ids.take(prefix + &word(id), '_', str::to_owned));
            speakers.push(speaker);
        }
        Self { utterances, speakers }
    }

    fn is_in_order(&self) -> bool {
        self.utterances.iter().zip(&self.speakers).sorted().map(|(_, speaker)| speaker).is_sorted()
    }
}
