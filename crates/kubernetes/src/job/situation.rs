//! What the state of a Job and its pods means for an attempt. Pure.
//!
//! A Job's own verdict is never believed: it is late, and it says `Complete` after a preemption, after an eviction
//! that ended in exit 0, and after a child ran out of memory.

use std::time::Duration;

use crucible_types::End;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStateTerminated, Pod, PodCondition};
use kube::ResourceExt;

use super::spec::{COMMAND, COURIER, GATE, QUEUE};

/// Reasons for which a container waits and will go on waiting.
const CANNOT_START: [&str; 9] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "ImageInspectError",
    "InvalidImageName",
    "RegistryUnavailable",
    "SignatureValidationFailed",
    "CreateContainerConfigError",
    "CreateContainerError",
];

#[derive(Debug, PartialEq)]
pub(super) enum Situation {
    Waiting(Wait),
    /// This pod is behind the gate, and no other has been let through.
    Gated {
        pod: String,
        uid: String,
    },
    /// The command started, and the rest is in the courier's report.
    Started {
        pod: String,
        ended: bool,
    },
    /// A measured failure that leaves no report.
    Killed {
        pod: String,
        end: End,
        secs: f64,
    },
    /// The substrate failed.
    Broken(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Admission {
        queue: Option<String>,
    },
    Pod,
    /// With the scheduler's words, if it has tried.
    Node(Option<String>),
    Containers {
        pod_uid: String,
    },
}

/// `claimed` is the UID of the one pod that may run the command.
pub(super) fn assess<'a>(
    job: Option<&Job>,
    pods: impl IntoIterator<Item = &'a Pod>,
    claimed: Option<&str>,
    limit: Duration,
) -> Situation {
    let Some(job) = job.filter(|job| job.metadata.deletion_timestamp.is_none()) else {
        return Situation::Broken("the Job was deleted".into());
    };
    let suspended = job.spec.as_ref().and_then(|spec| spec.suspend) == Some(true);
    let mut pods = pods.into_iter();
    let Some(claimed) = claimed else {
        return match (failure(job), pods.find(|pod| pod.metadata.deletion_timestamp.is_none())) {
            (Some(why), _) => Situation::Broken(format!("the Job failed before its command started: {why}")),
            _ if suspended => Situation::Waiting(Wait::Admission { queue: job.labels().get(QUEUE).cloned() }),
            (None, Some(pod)) => Situation::Gated { pod: pod.name_any(), uid: pod.uid().unwrap_or_default() },
            (None, None) => Situation::Waiting(Wait::Pod),
        };
    };
    let pod = pods.find(|pod| pod.metadata.uid.as_deref() == Some(claimed));
    let disruption = pod.and_then(|pod| condition(pod, "DisruptionTarget", "True"));
    match (pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()), disruption) {
        (_, Some(why)) => Situation::Broken(format!("the pod was evicted: {}", words(&why.reason, &why.message))),
        (Some(pod), None) if !suspended || phase(pod) == "Succeeded" => of_pod(pod, limit),
        _ if suspended || was_suspended(job) => Situation::Broken("the Job was preempted and lost its pod".into()),
        _ => Situation::Broken(match failure(job) {
            Some(why) => format!("the pod was deleted: {why}"),
            None => "the pod was deleted, or its node was lost".into(),
        }),
    }
}

fn of_pod(pod: &Pod, limit: Duration) -> Situation {
    let name = pod.name_any();
    let states = [state(pod, COMMAND), state(pod, COURIER)];
    let ended = states[0].and_then(|state| state.terminated.as_ref());
    let secs = ended.map_or(0.0, lasted);
    match ended {
        Some(end) if end.reason.as_deref() == Some("OOMKilled") => {
            return Situation::Killed { pod: name, end: End::OutOfMemory, secs };
        }
        // `run.sh` exits 0 whatever the command did, so any other status is not the command's.
        Some(end) if end.exit_code == 0 => {}
        Some(_) if secs >= limit.as_secs_f64() && reason(pod) == Some("DeadlineExceeded") => {
            return Situation::Killed { pod: name, end: End::TimedOut(limit.as_secs_f64()), secs };
        }
        Some(end) => {
            let why = pod_failure(pod).unwrap_or_else(|| words(&end.reason, &end.message));
            return Situation::Broken(format!("the container ended with status {}: {why}", end.exit_code));
        }
        None if phase(pod) == "Failed" => {
            return Situation::Broken(format!("the pod failed: {}", pod_failure(pod).unwrap_or_default()));
        }
        None => {}
    }
    let mut waiting = states.iter().flatten().filter_map(|state| state.waiting.as_ref());
    if let Some(stuck) = waiting.find(|wait| wait.reason.as_deref().is_some_and(|why| CANNOT_START.contains(&why))) {
        return Situation::Broken(format!("the pod cannot start: {}", words(&stuck.reason, &stuck.message)));
    }
    if states.iter().all(|state| state.is_some_and(|state| state.running.is_some() || state.terminated.is_some())) {
        let failed = states[1].and_then(|state| state.terminated.as_ref()).filter(|end| end.exit_code != 0);
        return match failed {
            Some(end) => Situation::Broken(format!("the pod's courier ended: {}", words(&end.reason, &end.message))),
            None => Situation::Started { pod: name, ended: ended.is_some() },
        };
    }
    let (spec, uid) = (pod.spec.as_ref(), pod.uid().unwrap_or_default());
    if spec.into_iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).any(|gate| gate.name == GATE) {
        Situation::Gated { pod: name, uid }
    } else if spec.is_some_and(|spec| spec.node_name.is_some()) {
        Situation::Waiting(Wait::Containers { pod_uid: uid })
    } else {
        Situation::Waiting(Wait::Node(condition(pod, "PodScheduled", "False").and_then(|why| why.message.clone())))
    }
}

pub(super) fn is_unstarted(pod: &Pod) -> bool {
    state(pod, COMMAND).is_none_or(|state| state.waiting.is_some())
}

fn failure(job: &Job) -> Option<String> {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let failed = conditions.find(|it| matches!(it.type_.as_str(), "FailureTarget" | "Failed") && it.status == "True");
    failed.map(|why| words(&why.reason, &why.message))
}

fn was_suspended(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    failure(job).is_none() && conditions.any(|it| it.type_ == "Suspended")
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn reason(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.reason.as_deref()
}

fn pod_failure(pod: &Pod) -> Option<String> {
    pod.status.as_ref().filter(|status| status.reason.is_some()).map(|status| words(&status.reason, &status.message))
}

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == kind && it.status == status)
}

fn state<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerState> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|it| it.name == container)?.state.as_ref()
}

fn lasted(end: &ContainerStateTerminated) -> f64 {
    // A container that never ran is said to have started in 1970.
    let times = end.started_at.as_ref().filter(|start| start.0.as_second() > 0).zip(end.finished_at.as_ref());
    times.map_or(0.0, |(start, finish)| finish.0.duration_since(start.0).as_secs_f64().max(0.0))
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    [reason, message].into_iter().flatten().map(|text| text.trim()).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests;
