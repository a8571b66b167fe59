//! What a column's name says about a time.

use crate::columns::{Role, Unit};

const ROLES: &[(&str, Role)] = &[
    ("start", Role::Start),
    ("beginning", Role::Start),
    ("begin", Role::Start),
    ("beg", Role::Start),
    ("onset", Role::Start),
    ("offset", Role::Start),
    ("end", Role::End),
    ("stop", Role::End),
    ("finish", Role::End),
    ("duration", Role::Duration),
    ("dur", Role::Duration),
    ("length", Role::Duration),
    ("len", Role::Duration),
];

const PAIRED: &[(&str, Role)] = &[
    ("from", Role::Start),
    ("stime", Role::Start),
    ("xmin", Role::Start),
    ("to", Role::End),
    ("etime", Role::End),
    ("xmax", Role::End),
];

/// Pairs of words that may name a segment's start and end.
#[rustfmt::skip]
const BOUNDS: &[(&str, &str)] = &[
    ("start", "end"), ("start", "stop"), ("begin", "end"), ("from", "to"), ("from", "until"),
    ("from", "till"), ("in", "out"), ("inpoint", "outpoint"), ("on", "off"), ("ton", "toff"),
    ("t1", "t2"), ("time1", "time2"), ("st", "et"), ("st", "ed"), ("st", "en"), ("tb", "te"),
];

/// Words that leave it open whether a pair of [`BOUNDS`] is a position in the row's audio.
const QUALIFIERS: &[&str] =
    &["source", "src", "original", "orig", "line", "timestamp", "timecode", "tc", "mark", "cue"];

/// Words before the role that do not change what the time means.
const PREFIXES: &[&str] = &[
    "",
    "segment",
    "seg",
    "clip",
    "chunk",
    "utterance",
    "utt",
    "event",
    "audio",
    "time",
    "ts",
    "t",
];

/// Words between the role and the unit.
const INFIXES: &[&str] = &["", "time", "timestamp", "ts", "t", "at", "in", "timein"];

/// Clock formats that annotation tools put in a header, without their punctuation.
const CLOCKS: &[&str] = &["hhmmss", "hhmmssms", "hhmmssmmm", "hmmss", "hms", "mmss", "ssmsec"];

/// Words that show a start or an end to be of something other than the row's audio.
const UNRELATED: &[&str] = &[
    "original", "orig", "source", "src", "json", "is", "has", "year", "month", "day", "date",
    "char", "token", "answer", "page", "line", "byte", "lat", "lon",
];

/// A time column's name, as far as it is understood.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeName {
    pub(super) role: Role,
    /// The word that gives the role, such as `onset`.
    pub(super) word: &'static str,
    pub(super) unit: Option<Unit>,
}

/// Parses a name such as `start_ms`, `segmentEnd` or `Begin Time (s)`.
pub(super) fn parse(name: &str) -> Option<TimeName> {
    let name: String = name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    match name.as_str() {
        "tmin" => return parse("start"),
        "tmax" => return parse("end"),
        // These are plurals, not times in seconds.
        "stops" | "onsets" | "offsets" => return None,
        _ => {}
    }
    let unit = |rest: &str| match rest {
        "" => Some(None),
        _ if CLOCKS.contains(&rest) => Some(Some(Unit::Seconds)),
        _ => Unit::named(rest).map(Some),
    };
    PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix)).find_map(|rest| {
        ROLES.iter().find_map(|&(word, role)| {
            let rest = rest.strip_prefix(word)?;
            let unit = INFIXES.iter().find_map(|infix| unit(rest.strip_prefix(infix)?))?;
            Some(TimeName { role, word, unit })
        })
    })
}

/// Parses a name that means a time only beside the segment's other bound, such as `from_ms`.
pub(super) fn parse_paired(name: &str) -> Option<TimeName> {
    let mut words = words(name);
    words.retain(|word| !PREFIXES.contains(&word.as_str()));
    let (first, unit) = match words.as_slice() {
        [first] => (first, None),
        [first, unit] => (first, Some(Unit::named(unit)?)),
        _ => return None,
    };
    let &(word, role) = PAIRED.iter().find(|(word, _)| word == first)?;
    // Without a unit, `from` and `to` may number speakers.
    (unit.is_some() || !matches!(word, "from" | "to")).then_some(TimeName { role, word, unit })
}

/// Whether two names may be those of a segment's start and end, as `in` and `out` may.
pub(super) fn may_be_bounds(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|name| {
        let mut words = words(name);
        words.retain(|word| !is_qualifier(word));
        words.concat()
    });
    BOUNDS.contains(&(first.as_str(), second.as_str()))
}

/// Whether a name may be that of a list of a start and an end, as Whisper's `timestamp` is.
pub(super) fn may_be_interval(name: &str) -> bool {
    let others = ["times", "timestamps", "offsets", "span", "interval", "range", "bounds"];
    words(name).iter().all(|word| is_qualifier(word) || others.contains(&word.as_str()))
}

/// Whether a name may be that of an end or a length, in a table that has a start.
pub(super) fn may_end(name: &str) -> bool {
    let mut words = words(name);
    let has_unit = words.iter().any(|word| word.len() > 1 && Unit::named(word).is_some());
    words.retain(|word| !PREFIXES.contains(&word.as_str()) && Unit::named(word).is_none());
    let rest = words.concat();
    resemblance(name) == Some(Resemblance::Length)
        || rest.is_empty() && has_unit
        || BOUNDS.iter().any(|(_, end)| *end == rest)
}

fn is_qualifier(word: &str) -> bool {
    PREFIXES.contains(&word) || QUALIFIERS.contains(&word) || Unit::named(word).is_some()
}

/// How a name that [`parse`] does not understand resembles a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Resemblance {
    /// As `start_frame` and `speech_begin` do.
    Start,
    /// As `end_frame` and `num_samples` do.
    Length,
    /// As `timestamp` and `dc_offset` do, which often are no position in the audio.
    Weak,
}

pub(super) fn resemblance(name: &str) -> Option<Resemblance> {
    let words = words(name);
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    let begins = |any: &[&str]| {
        words.iter().any(|word| {
            let rest = any.iter().filter_map(|first| word.strip_prefix(first));
            rest.into_iter()
                .any(|rest| ["", "time", "frame", "pos", "idx", "index"].contains(&rest))
        })
    };
    let is = |any: &[&str]| words.len() == 1 && has(any);
    if has(UNRELATED) {
        None
    } else if begins(&["start", "begin"]) || is(&["t0", "from"]) {
        Some(Resemblance::Start)
    } else if begins(&["end", "stop", "dur", "duration", "length", "len"])
        || has(&["samples", "frames"])
        || is(&["t1", "to"])
    {
        Some(Resemblance::Length)
    } else if has(&["time", "timestamp", "timecode", "onset", "offset", "from", "position"])
        || is(&["t", "ts", "st", "xmin", "sec", "second", "seconds", "ms"])
    {
        Some(Resemblance::Weak)
    } else {
        None
    }
}

/// The lowercase words of a name in snake case, in camel case or with spaces.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lowercase) = (String::new(), false);
    for c in name.chars() {
        if c.is_uppercase() && after_lowercase {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
        after_lowercase = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
