//! Audacity's label tracks: a start, an end and a label on each line, separated by tabs.

use super::{LineProblem, Segment, Segments, seconds};
use crate::error::{Problem, quoted};
use crate::paths::is_audio;
use crate::syntax::text::one_line;

/// Whether a line belongs to a label. A line after a backslash holds only a frequency range.
fn is_label(line: &str) -> bool {
    !matches!(line.trim_start().chars().next(), None | Some('\\'))
}

fn label(line: &str) -> Result<(f64, f64, &str), Problem> {
    let mut fields = line.trim().splitn(3, '\t');
    match (fields.next(), fields.next()) {
        (Some(start), Some(end)) => {
            Ok((seconds(start)?, seconds(end)?, fields.next().unwrap_or_default().trim()))
        }
        _ => Err(format!("expected a start, an end and a label, between tabs: {}", quoted(line))),
    }
}

/// Whether the first of these lines is a label. A transcript never starts with two times and tabs.
pub(crate) fn is_label_track<'a>(mut lines: impl Iterator<Item = &'a str>) -> bool {
    let first = lines.find(|line| is_label(line)).and_then(|line| label(line).ok());
    first.is_some_and(|(start, end, text)| start <= end && !text.split('\t').any(is_audio))
}

pub(super) fn parse(text: &str) -> Result<Segments, LineProblem> {
    let mut segments = Segments::default();
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| is_label(text)) {
        let (start, end, text) = label(text).map_err(|problem| (line, problem))?;
        if start == end {
            segments.points += 1;
            continue;
        }
        let text = one_line(text);
        let field = (!text.is_empty()).then(|| ("label", text.clone()));
        segments.all.push(Segment { line, start, end, text, field });
    }
    Ok(segments)
}
