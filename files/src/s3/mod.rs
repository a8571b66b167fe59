//! Objects in an S3 bucket.

mod bucket;
mod errors;
mod lease;
mod odd_keys;
mod reader;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use bucket::{lance_params, lance_uri};
use bytes::Bytes;
pub use errors::scrub;
use futures::{StreamExt, TryStreamExt};
pub(crate) use lease::Lease;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
pub(crate) use reader::Reader;
use tokio::io::AsyncWriteExt;

use self::bucket::{Bucket, RUNTIME};
use crate::path::split_url;
use crate::{check_allowed, check_url, is_remote};

/// An object or a prefix, which may not exist.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    bucket: Arc<Bucket>,
    key: Key,
    path: PathBuf,
}

impl Object {
    /// Returns `None` for a local path.
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        if !is_remote(path) {
            return Ok(None);
        }
        check_url(path)?;
        check_allowed(path)?;
        let invalid =
            || io::Error::new(io::ErrorKind::InvalidInput, "it is not of the form s3://BUCKET/KEY");
        let (bucket, parts) =
            split_url(path).filter(|url| !url.0.is_empty()).ok_or_else(invalid)?;
        let key = Key::parse(parts.join("/")).map_err(|_| invalid())?;
        Ok(Some(Self { bucket: Bucket::named(bucket)?, key, path: path.to_owned() }))
    }

    pub(crate) fn head(&self) -> io::Result<ObjectMeta> {
        if self.key.is_root() {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.send(self.bucket.store.head(&self.key))
    }

    pub(crate) fn get(&self) -> io::Result<Bytes> {
        self.send(async { self.bucket.store.get(&self.key).await?.bytes().await })
    }

    /// Reads the part of `range` that exists. Fails if the object's ETag is no longer `if_match`.
    pub(crate) fn get_range(
        &self,
        range: Range<u64>,
        if_match: Option<String>,
    ) -> io::Result<(Bytes, ObjectMeta)> {
        let (store, start) = (&self.bucket.store, range.start);
        let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };
        self.send(async {
            match store.get_opts(&self.key, options).await {
                Ok(found) => {
                    let meta = found.meta.clone();
                    Ok((found.bytes().await?, meta))
                }
                // A range past the end gives the same error as an outage, so check the size.
                Err(error @ object_store::Error::Generic { .. }) => {
                    match store.head(&self.key).await? {
                        meta if meta.size <= start => Ok((Bytes::new(), meta)),
                        _ => Err(error),
                    }
                }
                Err(error) => Err(error),
            }
        })
    }

    pub(crate) fn put(&self, bytes: &[u8]) -> io::Result<()> {
        self.send(self.bucket.store.put(&self.key, bytes.to_vec().into())).map(drop)
    }

    pub(crate) fn delete(&self) -> io::Result<()> {
        self.send(self.bucket.store.delete(&self.key))
    }

    pub(crate) fn has_children(&self) -> io::Result<bool> {
        let first =
            async |store: &dyn ObjectStore| store.list(Some(&self.key)).next().await.transpose();
        Ok(self.send(self.bucket.list(first))?.is_some() || self.key.is_root())
    }

    /// The names directly under this prefix. Objects have a size, and prefixes do not.
    pub(crate) fn children(&self) -> io::Result<Vec<(String, Option<u64>)>> {
        let list = async |store: &dyn ObjectStore| store.list_with_delimiter(Some(&self.key)).await;
        let listed = self.send(self.bucket.list(list))?;
        let folders = listed.common_prefixes.iter().map(|key| (key, None));
        let objects = listed.objects.iter().map(|object| (&object.location, Some(object.size)));
        Ok(folders
            .chain(objects)
            .filter_map(|(key, size)| Some((self.relative_key(key)?, size)))
            .collect())
    }

    /// The keys of all objects under this prefix, relative to the prefix.
    pub(crate) fn descendants(&self) -> io::Result<Vec<String>> {
        let all = async |store: &dyn ObjectStore| {
            store.list(Some(&self.key)).try_collect::<Vec<_>>().await
        };
        Ok(self
            .send(self.bucket.list(all))?
            .iter()
            .filter_map(|object| self.relative_key(&object.location))
            .collect())
    }

    /// A key relative to this prefix. `None` for the folder marker that S3 consoles create.
    fn relative_key(&self, key: &Key) -> Option<String> {
        let rest = key.as_ref().strip_prefix(self.key.as_ref())?.trim_start_matches('/');
        (!rest.is_empty()).then(|| rest.to_owned())
    }

    fn send<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.bucket.send(&self.path, request)
    }
}

/// A multipart upload. The object appears only when the upload is finished.
#[derive(Debug)]
pub(crate) struct Upload {
    object: Object,
    parts: Box<BufWriter>,
    closed: bool,
}

impl Upload {
    pub(crate) fn new(object: Object) -> Self {
        let parts = BufWriter::new(Arc::clone(&object.bucket.store), object.key.clone());
        Self { object, parts: Box::new(parts.with_max_concurrency(2)), closed: false }
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let sent = self.object.send(self.parts.put(Bytes::copy_from_slice(bytes)));
        sent.inspect_err(|_| self.closed = true)
    }

    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.closed = true;
        let generic =
            |cause: io::Error| object_store::Error::Generic { store: "S3", source: cause.into() };
        self.object.send(async { self.parts.shutdown().await.map_err(generic) })
    }

    pub(crate) fn abort(mut self) -> io::Result<()> {
        if self.closed {
            Ok(())
        } else {
            RUNTIME.block_on(self.parts.abort()).map_err(io::Error::from)
        }
    }
}
