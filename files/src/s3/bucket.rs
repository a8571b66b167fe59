//! The connection to a bucket.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use lance_io::object_store::{
    ObjectStore as LanceStore, ObjectStoreParams, StorageOptionsAccessor,
};
use object_store::ObjectStore;
use object_store::aws::AmazonS3;
use tokio::sync::OnceCell;
use url::Url;

use super::errors::{describe, scrub};
use super::odd_keys;
use crate::path::split_url;
use crate::{Runtime, locked, outage};

/// After a request exhausts its retries, other requests fail immediately for this long. Otherwise a
/// scan of a million files would wait through the retries for each file.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(2);

/// Separate from the engine's runtime, whose threads may all be blocked on S3 requests.
pub(super) static RUNTIME: Runtime = Runtime::new("wavefeed-s3", None);

static BUCKETS: LazyLock<Mutex<HashMap<String, Arc<Bucket>>>> = LazyLock::new(Mutex::default);

pub(super) struct Bucket {
    pub(super) store: Arc<dyn ObjectStore>,
    name: String,
    /// Connected when a listing first meets a key that `store` cannot represent.
    lister: OnceCell<AmazonS3>,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl Bucket {
    /// Connects through Lance, so that the same environment variables and profiles apply to both.
    pub(super) fn named(name: &str) -> io::Result<Arc<Self>> {
        let mut buckets = locked(&BUCKETS);
        if let Some(bucket) = buckets.get(name) {
            return Ok(Arc::clone(bucket));
        }
        let (uri, params) = (format!("s3://{name}"), lance_params());
        let (store, _) = RUNTIME
            .block_on(LanceStore::from_uri_and_params(Arc::default(), &uri, &params))
            .map_err(|error| {
                outage::mark(uri.as_ref(), io::Error::other(scrub(&error.to_string())))
            })?;
        let bucket = Self {
            store: Arc::clone(&store.inner),
            name: name.to_owned(),
            lister: OnceCell::new(),
            last_failure: Mutex::default(),
        };
        Ok(Arc::clone(buckets.entry(name.to_owned()).or_insert(Arc::new(bucket))))
    }

    /// Runs a listing, in which an odd key does not hide the other keys.
    pub(super) async fn list<T>(
        &self,
        list: impl AsyncFn(&dyn ObjectStore) -> object_store::Result<T>,
    ) -> object_store::Result<T> {
        match list(&*self.store).await {
            Err(object_store::Error::InvalidPath { .. }) => {
                list(self.lister.get_or_try_init(|| odd_keys::lister(&self.name)).await?).await
            }
            listed => listed,
        }
    }

    /// Waits for a request. Every failure is an outage, except for a missing or changed object.
    pub(super) fn send<T>(
        &self,
        path: &Path,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        let failure = locked(&self.last_failure).clone();
        if let Some((_, problem)) = failure.filter(|(time, _)| time.elapsed() < FAIL_FAST_PERIOD) {
            return Err(outage::mark(path, io::Error::other(problem)));
        }
        RUNTIME.block_on(request).map_err(|error| match describe(&error) {
            error
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
            {
                error
            }
            refused if refused.kind() == io::ErrorKind::PermissionDenied => {
                outage::mark(path, refused)
            }
            unanswered => {
                *locked(&self.last_failure) = Some((Instant::now(), unanswered.to_string()));
                outage::mark(path, unanswered)
            }
        })
    }
}

impl std::fmt::Debug for Bucket {
    /// Omits the store, which would print its credentials.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bucket").finish_non_exhaustive()
    }
}

/// The S3 options for Lance, in addition to those from the environment.
pub fn lance_params() -> ObjectStoreParams {
    let options = [
        // Has an effect only if the user configured an http:// endpoint.
        ("allow_http", "true"),
        ("client_max_retries", "10"),
        ("client_retry_timeout", "60"),
        // Lance's throttle would slow to one request a second and detect an outage minutes late.
        ("lance_aimd_max_retries", "0"),
    ];
    let options = options.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let accessor = StorageOptionsAccessor::with_static_options(options.into());
    ObjectStoreParams {
        storage_options_accessor: Some(Arc::new(accessor)),
        ..ObjectStoreParams::default()
    }
}

/// Converts a path to the form that Lance takes: UTF-8, and percent-encoded if it is a URL.
pub fn lance_uri(path: &Path) -> io::Result<String> {
    let uri = match split_url(path) {
        Some((bucket, parts)) => Url::parse(&format!("s3://{bucket}/")).ok().and_then(|mut url| {
            url.path_segments_mut().ok()?.pop_if_empty().extend(parts);
            Some(url.into())
        }),
        None => path.to_str().map(str::to_owned),
    };
    uri.ok_or_else(|| io::Error::other("a dataset's path must be a URL or UTF-8 text"))
}
