//! Praat's TextGrids. The long and the short form hold the same numbers and quoted texts in the same
//! order, and differ only in the words between them.

use std::sync::Arc;

use super::{LineProblem, Segment, Segments};
use crate::error::quoted;
use crate::syntax::text::one_line;

const SAVE_AS_TEXT: &str = "this is not a TextGrid in text form; in Praat, use Save as text file";

#[derive(Debug)]
enum Value {
    Number(f64),
    Text(String),
}

/// Reads the values of a file in order.
struct Values<'a> {
    rest: &'a str,
    line: usize,
}

pub(super) fn parse(text: &str) -> Result<Segments, LineProblem> {
    let mut values = Values { rest: text, line: 1 };
    let kinds = values.text().ok().zip(values.text().ok());
    if !kinds.is_some_and(|(file, class)| file.starts_with("ooTextFile") && class == "TextGrid") {
        return Err((1, SAVE_AS_TEXT.into()));
    }
    values.range()?;
    let mut segments = Segments::default();
    for _ in 0..if values.rest.contains("<exists>") { values.count()? } else { 0 } {
        let (class, tier) = (values.text()?, Arc::<str>::from(one_line(&values.text()?)));
        values.range()?;
        let before = segments.all.len();
        for _ in 0..values.count()? {
            if class != "IntervalTier" {
                values.number()?;
                values.text()?;
                segments.points += 1;
                continue;
            }
            let (start, end) = values.range()?;
            let (text, field) = (one_line(&values.text()?), Some(("tier", tier.clone())));
            // A tier covers the whole recording, so its pauses are intervals without text.
            if !text.is_empty() {
                segments.all.push(Segment { line: values.line, start, end, text, field });
            }
        }
        if segments.all.len() > before {
            segments.tiers.push(tier);
        }
    }
    match values.next() {
        None => Ok(segments),
        more => Err(values.unexpected("the end of the file", more)),
    }
}

impl Values<'_> {
    fn next(&mut self) -> Option<Value> {
        let is_gap = |c: char| c.is_whitespace() || c == '=';
        loop {
            self.take(self.rest.find(|c| !is_gap(c)).unwrap_or(self.rest.len()));
            let length = match self.rest.chars().next()? {
                '"' => return self.quoted_text(),
                '!' => self.rest.find('\n'),
                '[' => self.rest.find(']'),
                _ => self.rest.find(is_gap),
            };
            let word = self.take(length.unwrap_or(self.rest.len()));
            if let Some(number) =
                word.replace(',', ".").parse().ok().filter(|n: &f64| n.is_finite())
            {
                return Some(Value::Number(number));
            }
        }
    }

    /// A text in quotes, within which a quote is doubled. `None` if it is never closed.
    fn quoted_text(&mut self) -> Option<Value> {
        let mut end = 0;
        while self.rest[end..].starts_with('"') {
            end += self.rest[end + 1..].find('"')? + 2;
        }
        Some(Value::Text(self.take(end)[1..end - 1].replace("\"\"", "\"")))
    }

    fn take(&mut self, length: usize) -> &str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }

    fn number(&mut self) -> Result<f64, LineProblem> {
        match self.next() {
            Some(Value::Number(number)) => Ok(number),
            other => Err(self.unexpected("a number", other)),
        }
    }

    fn count(&mut self) -> Result<u64, LineProblem> {
        self.number().map(|count| count as u64)
    }

    fn range(&mut self) -> Result<(f64, f64), LineProblem> {
        Ok((self.number()?, self.number()?))
    }

    fn text(&mut self) -> Result<String, LineProblem> {
        match self.next() {
            Some(Value::Text(text)) => Ok(text),
            other => Err(self.unexpected("a text in quotes", other)),
        }
    }

    fn unexpected(&self, expected: &str, found: Option<Value>) -> LineProblem {
        let found = match found {
            Some(Value::Number(number)) => number.to_string(),
            Some(Value::Text(text)) => quoted(&text),
            None => "the end of the file".into(),
        };
        let advice = "correct the quotes or the tier's size, or save the file again from Praat";
        (self.line, format!("expected {expected} and found {found}; {advice}"))
    }
}
