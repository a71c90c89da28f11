//! Each case is a state that a real cluster was seen in.

use serde_json::{Value, json};

use super::*;

fn job(suspend: bool, conditions: &[(&str, &str, &str)]) -> Job {
    let conditions: Vec<_> =
        conditions.iter().map(|(kind, status, why)| json!({"type": kind, "status": status, "reason": why})).collect();
    let spec = json!({"suspend": suspend, "template": {}});
    serde_json::from_value(
        json!({"metadata": {"labels": {QUEUE: "q"}}, "spec": spec, "status": {"conditions": conditions}}),
    )
    .unwrap()
}

fn active() -> Job {
    job(false, &[])
}

fn failed(reason: &str) -> Job {
    job(false, &[("Failed", "True", reason)])
}

fn complete() -> Job {
    job(false, &[("Complete", "True", "CompletionsReached")])
}

fn running() -> Value {
    json!({"running": {}})
}

fn ended(reason: &str, code: i32, minutes: u32) -> Value {
    let (start, finish) = ("2030-01-01T00:00:00Z", format!("2030-01-01T00:{minutes:02}:00Z"));
    json!({"terminated": {"reason": reason, "exitCode": code, "startedAt": start, "finishedAt": finish}})
}

/// The claimed pod, on a node, with its containers in these states.
fn pod(phase: &str, command: Value, courier: Value) -> Value {
    let statuses = [json!({"name": COMMAND, "state": command}), json!({"name": COURIER, "state": courier})];
    json!({
        "metadata": {"name": "first", "uid": "1"},
        "spec": {"nodeName": "node"},
        "status": {"phase": phase, "containerStatuses": statuses},
    })
}

fn finished() -> Value {
    pod("Succeeded", ended("Completed", 0, 1), ended("Completed", 0, 1))
}

fn gated(uid: &str) -> Value {
    json!({"metadata": {"name": "new", "uid": uid}, "spec": {"schedulingGates": [{"name": GATE}]}})
}

fn evicted(mut pod: Value) -> Value {
    pod["status"]["conditions"] =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]);
    pod
}

fn see(job: &Job, pods: &[Value], claimed: Option<&str>) -> Situation {
    let pods: Vec<Pod> = pods.iter().map(|pod| serde_json::from_value(pod.clone()).unwrap()).collect();
    assess(Some(job), &pods, claimed, Duration::from_secs(600))
}

#[track_caller]
fn assert_broken(job: &Job, pods: &[Value], cause: &str) {
    let seen = see(job, pods, Some("1"));
    assert!(matches!(&seen, Situation::Broken(why) if why.contains(cause)), "{seen:?}");
}

fn killed(end: End, secs: f64) -> Situation {
    Situation::Killed { pod: "first".into(), end, secs }
}

#[test]
fn the_report_decides_success_and_exit_codes_whatever_the_phase_says() {
    let started = |ended| Situation::Started { pod: "first".into(), ended };
    assert_eq!(see(&active(), &[pod("Running", running(), running())], Some("1")), started(false));
    assert_eq!(see(&active(), &[pod("Pending", ended("Completed", 0, 1), running())], Some("1")), started(true));
    assert_eq!(see(&complete(), &[finished()], Some("1")), started(true));
}

#[test]
fn a_container_without_a_shell_is_not_the_candidates_failure() {
    let unstarted = ended("StartError", 128, 0);
    assert_broken(&failed("BackoffLimitExceeded"), &[pod("Failed", unstarted.clone(), unstarted)], "StartError");
}

#[test]
fn a_container_killed_from_outside_is_transport() {
    assert_broken(&active(), &[pod("Running", ended("Error", 137, 1), running())], "status 137");
    assert_broken(&active(), &[pod("Running", running(), ended("OOMKilled", 137, 1))], "courier");
}

#[test]
fn the_pods_deadline_is_measured_only_if_the_command_had_its_time() {
    let expired = |minutes| {
        let mut pod = pod("Failed", ended("Error", 137, minutes), ended("Error", 137, minutes));
        pod["status"]["reason"] = json!("DeadlineExceeded");
        pod
    };
    let job = failed("BackoffLimitExceeded");
    assert_eq!(see(&job, &[expired(10)], Some("1")), killed(End::TimedOut(600.0), 600.0));
    assert_broken(&job, &[expired(9)], "DeadlineExceeded");
}

#[test]
fn the_jobs_deadline_leaves_nothing_to_measure() {
    assert_broken(&failed("DeadlineExceeded"), &[], "DeadlineExceeded");
    assert!(matches!(see(&failed("DeadlineExceeded"), &[gated("1")], None), Situation::Broken(_)));
}

#[test]
fn running_out_of_memory_is_measured_even_if_the_job_is_complete() {
    for (job, phase, code) in [(failed("BackoffLimitExceeded"), "Failed", 137), (complete(), "Succeeded", 0)] {
        let pod = pod(phase, ended("OOMKilled", code, 1), ended("Completed", 0, 1));
        assert_eq!(see(&job, &[pod], Some("1")), killed(End::OutOfMemory, 60.0));
    }
}

#[test]
fn an_image_that_cannot_be_pulled_is_transport_while_the_job_stays_active() {
    for reason in ["ErrImagePull", "ImagePullBackOff"] {
        let waiting = json!({"waiting": {"reason": reason}});
        assert_broken(&active(), &[pod("Pending", waiting.clone(), waiting)], reason);
    }
}

#[test]
fn an_eviction_is_transport_even_if_the_pod_succeeds() {
    assert_broken(&active(), &[evicted(pod("Running", running(), running()))], "evicted");
    assert_broken(&complete(), &[evicted(finished())], "evicted");
    assert_broken(&failed("PodFailurePolicy"), &[], "deleted");
    let mut pressed = pod("Failed", running(), running());
    pressed["status"]["reason"] = json!("Evicted");
    assert_broken(&active(), &[pressed], "Evicted");
}

#[test]
fn a_preemption_is_transport_at_every_moment_and_its_replacement_stays_gated() {
    let (live, resumed) = (pod("Running", running(), running()), job(false, &[("Suspended", "False", "JobResumed")]));
    let mut leaving = finished();
    leaving["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    assert_broken(&job(true, &[]), &[live], "preempted");
    assert_broken(&job(true, &[]), &[], "preempted");
    assert_broken(&resumed, &[leaving, gated("2")], "preempted");
    assert_broken(&resumed, &[gated("2")], "preempted");
}

#[test]
fn a_suspension_that_comes_too_late_costs_nothing() {
    assert!(matches!(see(&job(true, &[]), &[finished()], Some("1")), Situation::Started { ended: true, .. }));
}

#[test]
fn the_gate_is_lifted_only_for_an_admitted_job() {
    let lift = Situation::Gated { pod: "new".into(), uid: "1".into() };
    let queued = Situation::Waiting(Wait::Admission { queue: Some("q".into()) });
    assert_eq!(see(&job(true, &[]), &[gated("1")], None), queued);
    assert_eq!(see(&active(), &[], None), Situation::Waiting(Wait::Pod));
    assert_eq!(see(&active(), &[gated("1")], None), lift);
    assert_eq!(see(&active(), &[gated("1")], Some("1")), lift, "an engine died between the claim and the gate");
}

#[test]
fn a_pod_says_what_it_waits_for() {
    let message = "0/1 nodes are available: 1 Insufficient nvidia.com/gpu.";
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    let homeless = json!({"metadata": {"uid": "1"}, "status": {"conditions": [condition]}});
    assert_eq!(see(&active(), &[homeless], Some("1")), Situation::Waiting(Wait::Node(Some(message.into()))));
    let creating = json!({"waiting": {"reason": "ContainerCreating"}});
    let pulling = Situation::Waiting(Wait::Containers { pod_uid: "1".into() });
    assert_eq!(see(&active(), &[pod("Pending", creating.clone(), creating)], Some("1")), pulling);
}

#[test]
fn a_deleted_job_is_transport() {
    assert!(matches!(assess(None, [], None, Duration::MAX), Situation::Broken(_)));
}
