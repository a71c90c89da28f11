//! A Job and its pods, kept current by two watches.

use std::collections::BTreeMap;

use crucible_broker::Fault;
use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};

use crate::patience::{Outage, Trouble};

/// The objects of one watch, by UID.
struct Mirror<K> {
    /// `None` until the first listing is whole.
    current: Option<BTreeMap<String, K>>,
    listing: BTreeMap<String, K>,
}

impl<K: ResourceExt> Mirror<K> {
    fn new() -> Self {
        Self { current: None, listing: BTreeMap::new() }
    }

    fn apply(&mut self, event: Event<K>) {
        let uid = |object: &K| object.uid().unwrap_or_default();
        match event {
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => drop(self.listing.insert(uid(&object), object)),
            Event::InitDone => self.current = Some(std::mem::take(&mut self.listing)),
            Event::Apply(object) => drop(self.current.get_or_insert_default().insert(uid(&object), object)),
            Event::Delete(object) => drop(self.current.get_or_insert_default().remove(&uid(&object))),
        }
    }
}

enum Change {
    Job(Box<Event<Job>>),
    Pod(Box<Event<Pod>>),
}

/// A label selector.
pub(super) fn pods_of(job: &Job) -> String {
    format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default())
}

pub(super) struct View {
    job_uid: String,
    jobs: Mirror<Job>,
    pods: Mirror<Pod>,
    changes: BoxStream<'static, Result<Change, Fault>>,
}

impl View {
    pub(super) fn new(jobs: Api<Job>, pods: Api<Pod>, job: &Job) -> Self {
        let job_uid = job.uid().unwrap_or_default();
        let named = watcher::Config::default().fields(&format!("metadata.name={}", job.name_any()));
        let owned = watcher::Config::default().labels(&pods_of(job));
        let changes = stream::select(
            patient(watcher(jobs, named).boxed()).map(|event| Ok(Change::Job(Box::new(event?)))),
            patient(watcher(pods, owned).boxed()).map(|event| Ok(Change::Pod(Box::new(event?)))),
        );
        Self { job_uid, jobs: Mirror::new(), pods: Mirror::new(), changes: changes.boxed() }
    }

    /// Waits for news. Dropping the wait loses nothing.
    pub(super) async fn advance(&mut self) -> Result<(), Fault> {
        match self.changes.next().await.unwrap_or_else(|| Err(Fault::Lost("the watch ended".into())))? {
            Change::Job(event) => self.jobs.apply(*event),
            Change::Pod(event) => self.pods.apply(*event),
        }
        Ok(())
    }

    /// `None` until both watches have listed.
    pub(super) fn now(&self) -> Option<(Option<&Job>, impl Iterator<Item = &Pod>)> {
        Some((self.jobs.current.as_ref()?.get(&self.job_uid), self.pods.current.as_ref()?.values()))
    }
}

fn patient<K: Send + 'static>(
    events: BoxStream<'static, watcher::Result<Event<K>>>,
) -> impl stream::Stream<Item = Result<Event<K>, Fault>> {
    stream::unfold((events, Outage::default()), |(mut events, mut outage)| async move {
        let next = loop {
            let trouble = match events.next().await? {
                Ok(event) => break Ok(event),
                Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => error.into(),
                Err(error) => Trouble::Unreachable(error.to_string()),
            };
            if let Err(fault) = outage.endure(trouble).await {
                break Err(fault);
            }
        };
        Some((next, (events, outage)))
    })
}
