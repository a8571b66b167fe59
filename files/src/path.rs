//! Paths that may be URLs. The standard library would treat `s3://` as a folder named `s3:`.

use std::io;
use std::path::{Path, PathBuf};

/// Has only one slash, because Python's `Path` collapses `//` to `/`.
const SCHEME: &str = "s3:/";

/// Whether a path names something in a bucket.
pub fn is_remote(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

/// The bucket of a URL and the parts of its key, with `.` and `..` applied.
pub(crate) fn split_url(path: &Path) -> Option<(&str, Vec<&str>)> {
    let mut given = path.to_str()?.strip_prefix(SCHEME)?.trim_start_matches('/').split('/');
    let (bucket, mut parts) = (given.next()?, Vec::new());
    for part in given {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Some((bucket, parts))
}

fn normalize_url(path: &Path) -> Option<PathBuf> {
    let (bucket, mut parts) = split_url(path)?;
    parts.insert(0, bucket);
    Some(format!("{SCHEME}/{}", parts.join("/")).into())
}

/// Resolves `path` against `folder`, and drops `.` components and a trailing slash.
pub fn within(folder: &Path, path: &Path) -> PathBuf {
    let joined = if is_remote(path) { path.to_owned() } else { folder.join(path) };
    normalize_url(&joined).unwrap_or_else(|| joined.components().collect())
}

/// A path that does not depend on the working directory.
pub fn absolute(path: &Path) -> PathBuf {
    normalize_url(path)
        .or_else(|| std::path::absolute(path).ok())
        .unwrap_or_else(|| path.to_owned())
}

/// The canonical form of a path: absolute, with symlinks followed as far as the path exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = absolute(path);
    let follow =
        |start: &Path| Some(within(&start.canonicalize().ok()?, path.strip_prefix(start).ok()?));
    let followed = path.ancestors().filter(|_| !is_remote(&path)).find_map(follow);
    followed.unwrap_or(path)
}

/// Splits a URL of any kind into its scheme and the rest.
fn split_scheme(path: &Path) -> Option<(&str, &str)> {
    let (scheme, rest) = path.to_str()?.split_once(":/")?;
    let is_scheme = scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    is_scheme.then(|| (scheme, rest.trim_start_matches('/')))
}

/// Refuses a URL that contains a password or a signature, before the URL can be stored or printed.
pub fn refuse_credentials(path: &Path) -> io::Result<()> {
    let Some((_, rest)) = split_scheme(path).filter(|(scheme, _)| *scheme != "file") else {
        return Ok(());
    };
    let host = rest.split('/').next().unwrap_or_default();
    // A password may contain a slash, so also look for the colon that precedes the password.
    let has_user = host.contains('@') || (host.contains(':') && rest.contains('@'));
    let query = rest.split_once('?').map_or(String::new(), |(_, query)| query.to_lowercase());
    if has_user || ["signature=", "sig=", "token="].iter().any(|word| query.contains(word)) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "a URL holds credentials; write s3://BUCKET/KEY, and give those in AWS_ACCESS_KEY_ID \
             and AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL",
        ));
    }
    Ok(())
}

/// Refuses credentials, and any URL other than `s3://`, which would be mistaken for a folder name.
pub fn check_url(path: &Path) -> io::Result<()> {
    refuse_credentials(path)?;
    if split_scheme(path).is_none() || is_remote(path) {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::InvalidInput,
        "of URLs only s3://BUCKET/KEY is read; name an S3-compatible server in AWS_ENDPOINT_URL, \
         or mount the store as a folder",
    ))
}
