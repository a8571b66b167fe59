//! Parts of messages that quote the user's text.

use std::borrow::Cow;

/// The similarity given to a name and its prefix, such as `hop_length` and `hop`. It ranks `hop`
/// above `window_length`, and below a name that differs by a typo.
const PREFIX_SIMILARITY: f64 = 0.7;

/// ``did you mean `speaker`? `` if a known name is similar to the given one, or else empty.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    let scored = known.into_iter().map(|name| (similarity(&given, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.6.., name)) => format!("did you mean `{name}`? "),
        _ => String::new(),
    }
}

fn similarity(a: &str, b: &str) -> f64 {
    let extends = |long: &str, short: &str| {
        long.strip_prefix(short).is_some_and(|rest| rest.starts_with('_'))
    };
    let spelling = strsim::normalized_damerau_levenshtein(a, b);
    if extends(a, b) || extends(b, a) { spelling.max(PREFIX_SIMILARITY) } else { spelling }
}

/// Escapes control characters, so that the text is safe to print to a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
