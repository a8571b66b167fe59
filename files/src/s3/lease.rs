//! A lock in a bucket: an empty object that its holder keeps fresh.
//!
//! A claimant writes its own object and then looks for others that it cannot stand beside. Of two
//! who claim at once, at least one sees the other. Ages are by the server's clock alone.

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

/// Others take a lease this old for that of a dead process.
const LIFE: Duration = Duration::from_secs(20);

/// Its holder stops trusting it earlier, which leaves time for the step that follows a check.
const TRUSTED: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Lease {
    object: Object,
    /// When it was last written, by a clock that runs on while the machine sleeps.
    renewed: Arc<Mutex<SystemTime>>,
    renewer: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub(crate) fn try_new(folder: &Path, is_exclusive: bool) -> io::Result<Option<Self>> {
        let at =
            |path: &Path| Object::at(path)?.ok_or(io::Error::from(io::ErrorKind::InvalidInput));
        let (own, rivals) = match is_exclusive {
            false => (folder.join("shared"), folder.join("exclusive")),
            true => (folder.join("exclusive"), folder.to_owned()),
        };
        let (object, rivals) = (at(&own.join(Uuid::new_v4().to_string()))?, at(&rivals)?);
        let renewed = Arc::new(Mutex::new(SystemTime::now()));
        // No outage is noted: one who may only read goes on without a lease.
        let store = Arc::clone(&object.bucket.store);
        RUNTIME
            .block_on(store.put(&object.key, PutPayload::new()))
            .map_err(|error| describe(&error))?;
        let mut lease = Self { object, renewed, renewer: None };

        let now = lease.object.head()?.last_modified;
        let all = async { store.list(Some(&rivals.key)).try_collect::<Vec<_>>().await };
        let is_live =
            |other: &ObjectMeta| (now - other.last_modified).to_std().unwrap_or_default() < LIFE;
        for other in rivals.ask(all)?.iter().filter(|other| other.location != lease.object.key) {
            if is_live(other) {
                return Ok(None);
            }
            rivals.ask(store.delete(&other.location))?;
        }
        let (stop, stopped) = oneshot::channel();
        let renewing = renew(lease.object.clone(), Arc::clone(&lease.renewed), stopped);
        lease.renewer = Some((stop, RUNTIME.spawn(renewing)));
        Ok(Some(lease))
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        if is_trusted(&self.renewed) {
            return Ok(());
        }
        Err(io::Error::other(
            "the lock could not be kept up, and another process may have it; run the command \
             again, which keeps the finished work",
        ))
    }
}

fn is_trusted(renewed: &Mutex<SystemTime>) -> bool {
    locked(renewed).elapsed().unwrap_or_default() < TRUSTED
}

async fn renew(
    object: Object,
    renewed: Arc<Mutex<SystemTime>>,
    mut stopped: oneshot::Receiver<()>,
) {
    while tokio::time::timeout(RENEW_EVERY, &mut stopped).await.is_err() {
        let (started, put) =
            (SystemTime::now(), object.bucket.store.put(&object.key, PutPayload::new()));
        // Once it has lapsed it still shows others that we live, but is never trusted again.
        if matches!(tokio::time::timeout(RENEW_EVERY, put).await, Ok(Ok(_))) && is_trusted(&renewed)
        {
            *locked(&renewed) = started;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let renewer = self.renewer.take().map(|(_stop, renewer)| renewer);
        // A renewal in flight would bring it back.
        renewer.into_iter().for_each(|renewer| drop(RUNTIME.block_on(renewer)));
        // One that cannot be released runs out.
        let release = self.object.bucket.store.delete(&self.object.key);
        let _ = RUNTIME.block_on(async { tokio::time::timeout(2 * RENEW_EVERY, release).await });
    }
}
