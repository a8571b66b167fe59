//! S3 error messages, with any credentials that the server echoed removed.

use std::io::{self, ErrorKind};
use std::sync::LazyLock;

use object_store::Error;
use regex::Regex;

const SECRETS: [&str; 3] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"];

/// A shorter value is not a real secret, and could match an ordinary word in the message.
const SHORTEST_SECRET: usize = 8;

/// An error response may quote the whole signed request, so only its error code is kept.
static ERROR_RESPONSE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)(<\?xml.*?)?<Error.*?<Code>(?<code>\w*)</Code>.*").expect("a valid pattern")
});

static USER_IN_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("a valid pattern"));

/// Lance adds the error's variant name and its source code location to each message.
static LANCE_WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"LanceError\(\w+\): |(Wrapped|Cloned) error: |,? (location: )?\S+\.rs:\d+(:\d+)?")
        .expect("a valid pattern")
});

/// Removes credentials and Lance's wrapping from a storage library's error message.
pub fn scrub(message: &str) -> String {
    let message = LANCE_WRAPPING.replace_all(message, "");
    let message =
        USER_IN_URL.replace_all(&ERROR_RESPONSE.replace(&message, "$code"), "://").into_owned();
    let secrets = SECRETS.iter().filter_map(|name| std::env::var(name).ok());
    secrets
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .fold(message, |message, secret| message.replace(&secret, "…"))
}

pub(super) fn describe(error: &Error) -> io::Error {
    let message = scrub(&error.to_string());
    let (kind, problem) = match error {
        _ if message.contains("NoSuchBucket") => {
            (ErrorKind::PermissionDenied, "there is no such bucket; check its name".to_owned())
        }
        Error::NotFound { .. } => (ErrorKind::NotFound, "there is no such object".to_owned()),
        Error::Precondition { .. } => {
            (ErrorKind::InvalidData, "the object changed while it was read".to_owned())
        }
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => (
            ErrorKind::PermissionDenied,
            format!(
                "access is denied; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or AWS_PROFILE ({message})"
            ),
        ),
        _ => (ErrorKind::Other, format!("the store does not answer as it should ({message})")),
    };
    io::Error::new(kind, problem)
}
