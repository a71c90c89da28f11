//! One Kubernetes Job for each attempt: made or adopted, attended, and deleted.

mod attend;
mod collect;
mod log;
mod report;
mod situation;
mod spec;
mod view;
mod waiting;

use std::path::PathBuf;

use crucible_broker::{Fault, Job as Order, Watch};
use crucible_manifest::KubernetesProfile;
use crucible_types::{Id, JobLog, Measurement};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client};

use self::attend::Attendance;
use self::log::Splicer;
pub(crate) use self::spec::literal;
use crate::durable;
use crate::patience::persist;
use crate::stop::unless_stopped;

#[derive(Clone)]
pub(crate) struct Jobs {
    pub(crate) client: Client,
    /// Holds a file for each Job that was made and not released. It tells a Job that was deleted while no engine
    /// watched from one that never was, which would otherwise run again unseen.
    pub(crate) folder: PathBuf,
}

impl Jobs {
    fn api(&self) -> Api<Job> {
        Api::default_namespaced(self.client.clone())
    }

    fn marker(&self, id: Id) -> PathBuf {
        self.folder.join(format!("job-{id}"))
    }

    /// `image` is awaited only if there is no Job to adopt.
    pub(crate) async fn run(
        &self,
        order: &Order<'_>,
        profile: &KubernetesProfile,
        image: impl Future<Output = Result<String, Fault>>,
        watch: &Watch<'_>,
    ) -> Result<Measurement, Fault> {
        let mut log = Splicer::new(JobLog::new(order.log.clone()), spec::log_mark(order.id));
        let work = async {
            let job = self.adopt_or_create(order, profile, image).await?;
            let queue_timeout = profile.queue_timeout;
            let attendance = Attendance { client: &self.client, order, watch, queue_timeout, job };
            attendance.attend(&mut log).await.map_err(|fault| match fault {
                // Credentials that expire stop no Job.
                Fault::Rejected(why) => Fault::Lost(why),
                fault => fault,
            })
        };
        let result = unless_stopped(&watch.stop, work).await;
        // A log that cannot be written is no reason to lose a measurement.
        let _ = log.finish().and_then(JobLog::finish);
        result
    }

    async fn adopt_or_create(
        &self,
        order: &Order<'_>,
        profile: &KubernetesProfile,
        image: impl Future<Output = Result<String, Fault>>,
    ) -> Result<Job, Fault> {
        let (api, name, marker) = (self.api(), spec::name(order.id), self.marker(order.id));
        let job = match persist(|| api.get_opt(&name)).await? {
            Some(job) => job,
            None if marker.exists() => {
                return Err(Fault::Transport("the Job was deleted while no engine watched".into()));
            }
            None => {
                let job = spec::job(order, &image.await?, profile)?;
                let create = async || match api.create(&PostParams::default(), &job).await {
                    Err(kube::Error::Api(status)) if status.is_already_exists() => api.get(&name).await,
                    created => created,
                };
                persist(create).await.map_err(|fault| match fault {
                    Fault::Transport(why) => Fault::Rejected(format!("the cluster refused the Job: {why}")),
                    fault => fault,
                })?
            }
        };
        // The gate keeps the command from starting before this is on disk.
        durable::write(&marker, "")
            .map_err(|error| Fault::Lost(format!("cannot write {}: {error}", marker.display())))?;
        Ok(job)
    }

    /// Deletes the Job with its pods. If the cluster stays away, the Job's own time to live does it.
    pub(crate) async fn delete(self, id: Id) {
        let (api, name, params) = (self.api(), spec::name(id), DeleteParams::background());
        let _ = persist(|| api.delete(&name, &params)).await;
    }

    /// From now on, this id may make a new Job.
    pub(crate) fn forget(&self, id: Id) {
        let _ = std::fs::remove_file(self.marker(id));
    }
}
