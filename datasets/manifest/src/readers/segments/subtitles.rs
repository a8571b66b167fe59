//! SRT and WebVTT. A cue is a line of times and the text below it.

use itertools::Itertools;

use super::{LineProblem, Segment, Segments, seconds};
use crate::error::{Problem, quoted};
use crate::syntax::text::one_line;

/// The tags that only style text. Any other, such as `<unk>` or `<laugh>`, is part of a transcript.
const STYLE_TAGS: &[&str] = &["i", "b", "u", "font", "span", "c", "v", "lang", "ruby", "rt", "br"];

/// Whether a file with these first lines is subtitles.
pub(super) fn starts_like(first: &str, second: &str) -> bool {
    first.starts_with("WEBVTT")
        || [first, second].iter().any(|line| matches!(times(line), Some(Ok(_))))
}

/// The start and end in a line such as `00:00:01,000 --> 00:00:02,500`; `None` for any other line.
fn times(line: &str) -> Option<Result<(f64, f64), Problem>> {
    let (start, rest) = line.split_once('>')?;
    // Word processors turn the arrow's hyphens into a dash.
    let dashes = ['-', '–', '—'];
    let start = start.trim().strip_suffix(dashes)?.trim_end_matches(dashes).trim();
    let is_clock = start.contains(':')
        && start.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        && !start.contains(char::is_alphabetic);
    // A cue's position and alignment may follow its end.
    let end = rest.split_whitespace().next().unwrap_or_default();
    let parse = || Ok((seconds(start)?, seconds(end)?));
    let advice = |_: Problem| format!("write the times as 00:01:02,500, not {}", quoted(line));
    // A mistyped start must be an error, or its cue would become part of the text above it.
    (is_clock || line.contains("-->") && end.contains(':')).then(|| parse().map_err(advice))
}

pub(super) fn parse(text: &str) -> Result<Segments, LineProblem> {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}')).collect_vec();
    let cues = lines.iter().enumerate().filter_map(|(index, line)| Some((index, times(line)?)));
    let cues = cues.collect_vec();
    let first_text = lines.iter().position(|line| !line.trim().is_empty());
    let is_vtt = first_text.is_some_and(|index| lines[index].trim().starts_with("WEBVTT"));
    let Some(&(first, _)) = cues.first() else {
        return match first_text.filter(|_| !is_vtt) {
            Some(index) => {
                Err((index + 1, "no line has times such as 00:00:01,000 --> 00:00:02,500".into()))
            }
            None => Ok(Segments::default()),
        };
    };
    let is_numbered = lines[..first].iter().any(|line| is_number(line));
    // In YouTube's automatic captions, which time each word, a cue repeats the line before it.
    let is_rolling = is_vtt && text.contains("><c>");

    let (mut segments, mut shown) = (Segments::default(), String::new());
    let ends = cues.iter().skip(1).map(|(index, _)| Some(*index)).chain([None]);
    for ((index, times), next) in cues.iter().zip(ends) {
        let (start, end) = times.clone().map_err(|problem| (index + 1, problem))?;
        let mut below = &lines[index + 1..next.unwrap_or(lines.len())];
        if is_vtt {
            // Comments and the next cue's name follow a blank line. A rolling cue may start with one.
            let skipped = usize::from(is_rolling && below.first().is_some_and(|it| *it == " "));
            let count = below[skipped..].iter().take_while(|line| !line.trim().is_empty()).count();
            below = &below[skipped..skipped + count];
        } else if is_numbered && next.is_some() {
            let last = below.iter().rposition(|line| !line.trim().is_empty());
            below =
                last.filter(|&last| is_number(below[last])).map_or(below, |last| &below[..last]);
        }
        let mut voices = Vec::new();
        let mut texts = below.iter().map(|line| plain_text(line, &mut voices)).collect_vec();
        if is_rolling {
            let last = texts.last().cloned().unwrap_or_default();
            if texts.first() == Some(&shown) && !below[0].contains("<c>") {
                texts.remove(0);
            }
            shown = last;
        }
        let text = one_line(&texts.join(" "));
        let speaker = voices.into_iter().all_equal_value().ok();
        let field = speaker.map(|speaker| ("speaker", speaker.into()));
        if !text.is_empty() {
            segments.all.push(Segment { line: index + 1, start, end, text, field });
        }
    }
    Ok(segments)
}

fn is_number(line: &str) -> bool {
    line.trim().parse::<u64>().is_ok()
}

/// A line without its markup. Adds the name in each `<v Name>` to `voices`.
fn plain_text(line: &str, voices: &mut Vec<String>) -> String {
    let (mut text, mut rest) = (String::new(), line);
    while let Some(open) = rest.find(['<', '{', '&']) {
        text += &rest[..open];
        rest = &rest[open..];
        let (opener, after) = rest.split_at(1);
        // Stop at the next opener too, so that a line of them is not searched again for each.
        let closer = if opener == "&" {
            ';'
        } else if opener == "{" {
            '}'
        } else {
            '>'
        };
        let end = after.find(|c| c == closer || opener.starts_with(c));
        let inner = end.filter(|&end| after[end..].starts_with(closer)).map(|end| &after[..end]);
        let replacement = inner.and_then(|inner| match opener {
            "&" => entity(inner),
            "{" => inner.starts_with('\\').then(String::new),
            _ => tag(inner, voices),
        });
        match inner.zip(replacement) {
            Some((inner, replacement)) => {
                text += &replacement;
                rest = &after[inner.len() + 1..];
            }
            None => {
                text += opener;
                rest = after;
            }
        }
    }
    one_line(&(text + rest))
}

/// What replaces a tag; `None` if it is not markup.
fn tag(inner: &str, voices: &mut Vec<String>) -> Option<String> {
    let (head, annotation) = inner.split_once(' ').unwrap_or((inner, ""));
    let name = head.trim_matches('/').split('.').next()?.to_lowercase();
    if name == "v" && !annotation.trim().is_empty() {
        voices.push(annotation.trim().to_owned());
    }
    let is_time = inner.contains(':') && seconds(inner).is_ok();
    (is_time || STYLE_TAGS.contains(&name.as_str()))
        .then(|| if name == "br" { " " } else { "" }.to_owned())
}

/// The text of a character reference such as `amp` or `#39`.
fn entity(name: &str) -> Option<String> {
    let text = match name {
        "amp" => "&",
        "lt" => "<",
        "gt" => ">",
        "quot" => "\"",
        "apos" => "'",
        "nbsp" => " ",
        "lrm" | "rlm" => "",
        _ => {
            let number = name.strip_prefix('#')?;
            let (digits, radix) = number.strip_prefix('x').map_or((number, 10), |hex| (hex, 16));
            return char::from_u32(u32::from_str_radix(digits, radix).ok()?).map(String::from);
        }
    };
    Some(text.to_owned())
}
