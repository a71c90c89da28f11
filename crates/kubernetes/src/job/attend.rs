//! Sees one Job through, from wherever it stands, to a measurement or a fault.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use crucible_broker::{Fault, Job as Order, Watch};
use crucible_types::{JobLog, Measurement, Out};
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::collect::collect;
use super::log::Splicer;
use super::report::Report;
use super::situation::{Situation, Wait, assess, is_unstarted};
use super::spec::{self, CLAIM, GATE};
use super::view::{View, pods_of};
use super::waiting::explain;
use crate::patience::{ask, persist};

/// How often a waiting job is asked why. One that starts sooner never is.
const EXPLAIN_EVERY: Duration = Duration::from_secs(3);
/// How long a measurement waits for the rest of its log.
const LOG_GRACE: Duration = Duration::from_secs(30);
/// How often the log of a finished courier is read before its report counts as lost.
const REPORT_READS: u32 = 4;

pub(super) struct Attendance<'a> {
    pub(super) client: &'a Client,
    pub(super) order: &'a Order<'a>,
    pub(super) watch: &'a Watch<'a>,
    pub(super) queue_timeout: Option<Duration>,
    pub(super) job: Job,
}

impl Attendance<'_> {
    fn jobs(&self) -> Api<Job> {
        Api::default_namespaced(self.client.clone())
    }

    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }

    pub(super) async fn attend(&self, log: &mut Splicer<JobLog>) -> Result<Measurement, Fault> {
        let (announce, announced) = oneshot::channel::<String>();
        let is_over = Cell::new(false);
        let follow = async {
            if let Ok(pod) = announced.await {
                log.follow(&self.pods(), &pod, || is_over.get()).await;
            }
        };
        let (mut follow, mut measure) = (pin!(follow.fuse()), pin!(self.measure(announce)));
        let measurement = tokio::select! {
            measurement = &mut measure => measurement?,
            () = &mut follow => return measure.await,
        };
        is_over.set(true);
        let _ = timeout(LOG_GRACE, follow).await;
        Ok(measurement)
    }

    /// Announces the pod once its log can be read.
    async fn measure(&self, announce: oneshot::Sender<String>) -> Result<Measurement, Fault> {
        let mut view = View::new(self.jobs(), self.pods(), &self.job);
        let (pod, uid) = self.start(&mut view).await?;
        let _ = announce.send(pod.clone());
        let pods = self.pods();
        let read = |pause| {
            let (pods, pod) = (&pods, &pod);
            async move {
                if pause {
                    sleep(Duration::from_millis(500)).await;
                }
                collect(pods, pod, self.order).await
            }
        };
        let mut collecting = pin!(read(false).fuse());
        let (mut collected, mut reads_since_end) = (None, 0);
        loop {
            let ended = match self.assess(&view, Some(&uid)) {
                Some(Situation::Broken(why)) => return Err(Fault::Transport(why)),
                Some(Situation::Killed { end, secs, .. }) => return Ok(Measurement { end, out: Out::Missing, secs }),
                Some(Situation::Started { ended, .. }) => ended,
                Some(Situation::Waiting(_) | Situation::Gated { .. }) | None => false,
            };
            // The container's status comes up to a second after the report, and only adds whether memory ran out.
            let is_final = |(report, _): &mut (Report, Out)| ended || report.out_of_memory.is_some();
            if let Some((report, out)) = collected.take_if(is_final) {
                return Ok(Measurement { end: report.end(), out, secs: report.secs });
            }
            if collected.is_none() && collecting.is_terminated() {
                reads_since_end += u32::from(ended);
                if reads_since_end == REPORT_READS {
                    return Err(Fault::Transport("the pod ended, and its node has no report of it".into()));
                }
                collecting.set(read(true).fuse());
            }
            tokio::select! {
                news = view.advance() => news?,
                result = &mut collecting => collected = result?,
            }
        }
    }

    fn assess(&self, view: &View, claimed: Option<&str>) -> Option<Situation> {
        view.now().map(|(job, pods)| assess(job, pods, claimed, self.order.limit))
    }

    /// Waits until the command has started. Answers with the name and the UID of its pod.
    async fn start(&self, view: &mut View) -> Result<(String, String), Fault> {
        let since = Instant::now();
        let job_uid = self.job.uid().unwrap_or_default();
        let mut claimed = self.job.annotations().get(CLAIM).cloned();
        let mut lifted = false;
        let mut said = None;
        let mut ticks = tokio::time::interval_at((since + EXPLAIN_EVERY).into(), EXPLAIN_EVERY);
        let mut explaining = pin!(Fuse::terminated());
        loop {
            let wait = match self.assess(view, claimed.as_deref()) {
                Some(Situation::Broken(why)) => return Err(Fault::Transport(why)),
                Some(Situation::Started { pod, .. } | Situation::Killed { pod, .. }) => {
                    if said.is_some() {
                        (self.watch.waiting)(None);
                    }
                    return Ok((pod, claimed.unwrap_or_default()));
                }
                Some(Situation::Gated { uid, .. }) if claimed.is_none() => {
                    claimed = persist(|| self.claim(&uid)).await?;
                    continue;
                }
                Some(Situation::Gated { pod, .. }) if !lifted => {
                    self.lift_gate(&pod).await?;
                    lifted = true;
                    continue;
                }
                Some(Situation::Gated { .. }) => Some(Wait::Node(None)),
                Some(Situation::Waiting(wait)) => Some(wait),
                None => None,
            };
            tokio::select! {
                news = view.advance() => news?,
                _ = ticks.tick(), if explaining.is_terminated() => if let Some(wait) = wait {
                    let job_uid = &job_uid;
                    explaining.set(async move { explain(self.client, job_uid, &wait).await }.fuse());
                },
                why = &mut explaining => {
                    if let Some(limit) = self.queue_timeout.filter(|&limit| since.elapsed() >= limit)
                        && self.has_not_started().await
                    {
                        return Err(Fault::Transport(format!("queue_timeout of {limit:?} passed, {why}")));
                    }
                    if said.as_ref() != Some(&why) {
                        (self.watch.waiting)(Some(why.clone()));
                        said = Some(why);
                    }
                }
            }
        }
    }

    /// Asks afresh, because a watch in an outage shows the past.
    async fn has_not_started(&self) -> bool {
        let owned = ListParams::default().labels(&pods_of(&self.job));
        ask(self.pods().list(&owned)).await.is_ok_and(|pods| pods.iter().all(is_unstarted))
    }

    /// Writes on the Job that this pod is the one, unless another is. Answers with the UID that stands there, or with
    /// `None` if the Job changed meanwhile.
    async fn claim(&self, uid: &str) -> kube::Result<Option<String>> {
        let (jobs, name) = (self.jobs(), self.job.name_any());
        let job = jobs.get(&name).await?;
        if let Some(claimed) = job.annotations().get(CLAIM) {
            return Ok(Some(claimed.clone()));
        }
        let deadline = job.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
        let patch = json!({
            "metadata": {"resourceVersion": job.resource_version(), "annotations": {CLAIM: uid}},
            "spec": {"activeDeadlineSeconds": deadline.map(|_| spec::claimed_deadline(self.order.limit))},
        });
        match jobs.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(None),
            patched => patched.map(|_| Some(uid.to_owned())),
        }
    }

    async fn lift_gate(&self, pod: &str) -> Result<(), Fault> {
        let patch = Patch::Strategic(json!({"spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}}));
        let (pods, params) = (self.pods(), PatchParams::default());
        persist(|| pods.patch(pod, &params, &patch)).await.map(drop)
    }
}
