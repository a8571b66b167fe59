//! A lock in a bucket: an empty object that the holder rewrites periodically.
//!
//! A process writes its own lease object and then lists the conflicting leases. If two processes do
//! this at once, at least one sees the other. Ages are measured only with the server's clock.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt, PutPayload};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::Object;
use super::bucket::RUNTIME;
use super::errors::describe;
use crate::locked;

const RENEW_EVERY: Duration = Duration::from_secs(3);

/// Other processes assume that the holder of a lease this old has died.
const EXPIRES_AFTER: Duration = Duration::from_secs(20);

/// The holder treats its lease as lost earlier, to leave time for the step that follows a check.
const VALID_FOR: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Lease {
    object: Object,
    /// The last renewal, in wall-clock time because that advances while the machine sleeps.
    renewed: Arc<Mutex<SystemTime>>,
    renewer: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub(crate) fn try_new(folder: &Path, is_exclusive: bool) -> io::Result<Option<Self>> {
        let at =
            |path: &Path| Object::at(path)?.ok_or(io::Error::from(io::ErrorKind::InvalidInput));
        let (own, others) = match is_exclusive {
            false => (folder.join("shared"), folder.join("exclusive")),
            true => (folder.join("exclusive"), folder.to_owned()),
        };
        let (object, others) = (at(&own.join(Uuid::new_v4().to_string()))?, at(&others)?);
        let renewed = Arc::new(Mutex::new(SystemTime::now()));
        // A failure here is not an outage, because a read-only user continues without a lease.
        let store = Arc::clone(&object.bucket.store);
        RUNTIME
            .block_on(store.put(&object.key, PutPayload::new()))
            .map_err(|error| describe(&error))?;
        let mut lease = Self { object, renewed, renewer: None };

        let now = lease.object.head()?.last_modified;
        let all = async { store.list(Some(&others.key)).try_collect::<Vec<_>>().await };
        let is_live = |other: &ObjectMeta| {
            (now - other.last_modified).to_std().unwrap_or_default() < EXPIRES_AFTER
        };
        for other in others.send(all)?.iter().filter(|other| other.location != lease.object.key) {
            if is_live(other) {
                return Ok(None);
            }
            others.send(store.delete(&other.location))?;
        }
        let (stop, stopped) = oneshot::channel();
        let renewing = renew(lease.object.clone(), Arc::clone(&lease.renewed), stopped);
        lease.renewer = Some((stop, RUNTIME.spawn(renewing)));
        Ok(Some(lease))
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        if is_valid(&self.renewed) {
            return Ok(());
        }
        Err(io::Error::other(
            "the lock could not be renewed, and another process may have it; run the command \
             again, which keeps the finished work",
        ))
    }
}

fn is_valid(renewed: &Mutex<SystemTime>) -> bool {
    locked(renewed).elapsed().unwrap_or_default() < VALID_FOR
}

async fn renew(
    object: Object,
    renewed: Arc<Mutex<SystemTime>>,
    mut stopped: oneshot::Receiver<()>,
) {
    while tokio::time::timeout(RENEW_EVERY, &mut stopped).await.is_err() {
        let (started, put) =
            (SystemTime::now(), object.bucket.store.put(&object.key, PutPayload::new()));
        // A lapsed lease is still renewed, to show that this process is alive, but stays invalid.
        if matches!(tokio::time::timeout(RENEW_EVERY, put).await, Ok(Ok(_))) && is_valid(&renewed) {
            *locked(&renewed) = started;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let renewer = self.renewer.take().map(|(_stop, renewer)| renewer);
        // Wait for any renewal in flight, which would recreate the deleted object.
        renewer.into_iter().for_each(|renewer| drop(RUNTIME.block_on(renewer)));
        // A lease that cannot be deleted expires by itself.
        let release = self.object.bucket.store.delete(&self.object.key);
        let _ = RUNTIME.block_on(async { tokio::time::timeout(2 * RENEW_EVERY, release).await });
    }
}
