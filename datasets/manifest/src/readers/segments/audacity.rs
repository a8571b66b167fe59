//! Audacity's label tracks: a start, an end and a label on each line, separated by tabs.

use super::{LineProblem, Segment, Segments, seconds};
use crate::error::{Problem, quoted};
use crate::paths::is_audio;
use crate::syntax::text::one_line;

fn label(line: &str) -> Result<(f64, f64, String), Problem> {
    let mut fields = line.trim().splitn(3, '\t');
    let Some((start, end)) = fields.next().zip(fields.next()) else {
        return Err(format!(
            "expected a start, an end and a label, between tabs: {}",
            quoted(line)
        ));
    };
    let text = fields.next().unwrap_or_default().trim();
    // Audacity writes no quotes. A spreadsheet adds them to every field, or to those that need them.
    let inner = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|inner| {
        (start.starts_with('"') || inner.contains(['"', ',', '\t']))
            && !inner.replace("\"\"", "").contains('"')
    });
    let text = inner.map_or_else(|| text.to_owned(), |inner| inner.replace("\"\"", "\""));
    Ok((seconds(start.trim_matches('"'))?, seconds(end.trim_matches('"'))?, one_line(&text)))
}

/// Whether a line is a label. A line of a transcript never starts with two times and a tab.
pub(crate) fn is_label(line: &str) -> bool {
    let fits =
        |(start, end, text): (f64, f64, String)| start <= end && !text.split('\t').any(is_audio);
    line.contains('\t') && label(line).is_ok_and(fits)
}

pub(super) fn parse(text: &str) -> Result<Segments, LineProblem> {
    let mut segments = Segments::default();
    for (line, text) in (1..).zip(text.lines()) {
        // A line after a backslash holds only the frequency range of the label above it.
        if matches!(text.trim_start().chars().next(), None | Some('\\')) {
            continue;
        }
        let (start, end, text) = label(text).map_err(|problem| (line, problem))?;
        if start == end {
            segments.points += 1;
            continue;
        }
        let field = (!text.is_empty()).then(|| ("label", text.as_str().into()));
        segments.all.push(Segment { line, start, end, text, field });
    }
    Ok(segments)
}
