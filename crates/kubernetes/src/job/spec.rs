//! The Job of one attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use crucible_broker::{Fault, Job as Order};
use crucible_manifest::{JobKind, KubernetesProfile, VolumeSource};
use crucible_types::{Id, MAX_OUT_BYTES};
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};

use super::report::INLINE_BYTES;
use crate::cluster::GPU;
use crate::contain::{self, SHARED};
use crate::image::REFERENCE_DIR;

/// The containers.
pub(super) const COMMAND: &str = "job";
pub(super) const COURIER: &str = "courier";
/// Every pod is born behind this scheduling gate, and it is lifted for one pod of a Job only. So a replacement, which
/// Kubernetes makes whenever a Job is suspended and resumed, cannot run even if no engine is there to stop it.
pub(super) const GATE: &str = "crucible.dev/once";
/// The Job's annotation that holds the UID of that one pod.
pub(super) const CLAIM: &str = "crucible.dev/pod";
pub(super) const QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// An `$OUT` too large for the report waits in its pod this long, plus as long as the command took.
const HOLD_SECS: u64 = 15 * 60;
/// How long an admitted Job may sit on its quota with no engine to lift the gate.
const UNCLAIMED_SECS: u64 = 15 * 60;
/// What the backstop deadlines allow for pulling an image.
const PULL_SECS: u64 = 60 * 60;
/// How long a finished Job waits for an engine.
const KEEP_SECS: u64 = 7 * 24 * 60 * 60;

pub(super) fn name(id: Id) -> String {
    format!("crucible-{id}")
}

pub(super) fn out_path(kind: &JobKind) -> String {
    match kind {
        JobKind::Trace { ext: Some(ext) } => format!("{SHARED}/out/trace.{ext}"),
        JobKind::Trace { ext: None } => format!("{SHARED}/out/trace"),
        JobKind::Metrics | JobKind::Verdict { .. } => format!("{SHARED}/out/out.json"),
    }
}

/// Printed after the command's last byte, since a kubelet takes up to a second to close a finished container's log.
pub(super) fn log_mark(id: Id) -> String {
    format!("\u{1e}end of {id}\n")
}

/// `run.sh` keeps the time limit. Kubernetes counts from before the pull, so its deadline only ends a stuck pod.
fn pod_deadline(limit: Duration) -> u64 {
    limit.as_secs().saturating_mul(2).saturating_add(PULL_SECS + HOLD_SECS).min(i32::MAX as u64)
}

/// The deadline of a queued Job once its pod may run.
pub(super) fn claimed_deadline(limit: Duration) -> u64 {
    UNCLAIMED_SECS + pod_deadline(limit)
}

/// Kubernetes expands `$(NAME)` in arguments and variables, and reads `$$` as `$`.
pub(crate) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn script(text: &str, arguments: &[&str]) -> Vec<String> {
    ["/bin/sh", "-c", text, "crucible"].iter().chain(arguments).map(|word| literal(word)).collect()
}

fn variables(values: BTreeMap<&str, &str>) -> Vec<Value> {
    values.into_iter().map(|(name, value)| json!({"name": name, "value": literal(value)})).collect()
}

/// Requests equal limits, so that a timing does not depend on what else the node is doing.
fn resources<const N: usize>(amounts: [(&str, Option<String>); N]) -> Value {
    let set: BTreeMap<_, _> = amounts.into_iter().filter_map(|(name, amount)| Some((name, amount?))).collect();
    json!({"requests": set, "limits": set})
}

pub(super) fn job(order: &Order, image: &str, profile: &KubernetesProfile) -> Result<Job, Fault> {
    let template = order.template;
    let (out, tmp) = (out_path(&template.kind), format!("{SHARED}/tmp"));
    // CUDA images ask the NVIDIA runtime for every GPU of the node.
    let no_gpus = ("NVIDIA_VISIBLE_DEVICES", "void");
    let mut env = BTreeMap::from([("TMPDIR", tmp.as_str())]);
    env.extend(template.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    env.extend([("CRUCIBLE_TASK", order.task), ("OUT", &out), ("REFERENCE_DIR", REFERENCE_DIR)]);
    let contain = contain::program_path();
    env.insert(crucible_contain::VARIABLE, &contain);
    env.extend(order.case.map(|case| ("CRUCIBLE_CASE", case)));
    env.extend((template.gpus == 0).then_some(no_gpus));

    let shared = json!({"name": "shared", "mountPath": SHARED});
    let mut mounts = vec![shared.clone(), json!({"name": "shm", "mountPath": "/dev/shm"})];
    let mut volumes = vec![
        json!({"name": "shared", "emptyDir": {}}),
        json!({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": profile.shm}}),
    ];
    for (index, volume) in profile.volumes.iter().enumerate() {
        let name = format!("volume-{index}");
        mounts.push(json!({"name": name, "mountPath": volume.mount_path, "readOnly": volume.read_only}));
        volumes.push(match &volume.source {
            VolumeSource::Claim(claim) => json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}),
            VolumeSource::HostPath(path) => json!({"name": name, "hostPath": {"path": path}}),
        });
    }

    // Without capabilities, not even root can write the reference, which another user owns.
    let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let limit = order.limit.as_millis().min(i64::MAX as u128 / 2).to_string();
    let gpus = (template.gpus > 0).then(|| template.gpus.to_string());
    let command = json!({
        "name": COMMAND,
        "image": image,
        "command": script(include_str!("run.sh"), &[SHARED, &limit, &log_mark(order.id), &template.command]),
        "env": variables(env),
        "resources": resources([("cpu", profile.cpu.clone()), ("memory", profile.memory.clone()), (GPU, gpus)]),
        "volumeMounts": mounts,
        "securityContext": confined,
    });
    let most = if matches!(template.kind, JobKind::Trace { .. }) { i64::MAX as u64 } else { MAX_OUT_BYTES };
    let [inline, most, hold] = [INLINE_BYTES, most, HOLD_SECS].map(|number| number.to_string());
    // A queue admits only what it has quota for, so the courier asks for no resource that the command does not.
    let beside = |asked: &Option<String>, amount: &str| asked.as_ref().map(|_| amount.to_owned());
    let courier = json!({
        "name": COURIER,
        "image": image,
        "command": script(include_str!("courier.sh"), &[SHARED, &out, &inline, &most, &hold]),
        "env": variables([no_gpus].into()),
        "resources": resources([("cpu", beside(&profile.cpu, "200m")), ("memory", beside(&profile.memory, "64Mi"))]),
        "volumeMounts": [shared],
        "securityContext": confined,
    });

    let labels = BTreeMap::from([("app.kubernetes.io/managed-by", "crucible")]);
    let mut job_labels = labels.clone();
    job_labels.extend(profile.queue.as_deref().map(|queue| (QUEUE, queue)));
    let job = json!({
        "metadata": {
            "name": name(order.id),
            "labels": job_labels,
            "annotations": {"crucible.dev/task": order.task, "crucible.dev/digest": order.digest},
        },
        "spec": {
            "backoffLimit": 0,
            "suspend": profile.queue.is_some(),
            "activeDeadlineSeconds": profile.queue.as_ref().map(|_| UNCLAIMED_SECS),
            "ttlSecondsAfterFinished": KEEP_SECS,
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
                },
                "spec": {
                    "restartPolicy": "Never",
                    "schedulingGates": [{"name": GATE}],
                    "activeDeadlineSeconds": pod_deadline(order.limit),
                    "terminationGracePeriodSeconds": 1,
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "imagePullSecrets": profile.pull_secret.as_ref().map(|name| [json!({"name": name})]),
                    "nodeSelector": profile.node_selector,
                    "tolerations": profile.tolerations,
                    "containers": [command, courier],
                    "volumes": volumes,
                },
            },
        },
    });
    serde_json::from_value(job).map_err(|error| Fault::Rejected(format!("[measure.kubernetes] makes no Job: {error}")))
}

#[cfg(test)]
mod tests {
    use crucible_manifest::JobTemplate;
    use crucible_types::Digest;

    use super::*;

    fn spec(task: &str, template: &JobTemplate, profile: &KubernetesProfile) -> Result<Value, Fault> {
        let (log, artifact, limit) = ("log".into(), "out".into(), Duration::from_secs(60));
        let order = Order {
            id: Id(0xab),
            digest: Digest::of(""),
            task,
            case: None,
            pair: None,
            inputs: None,
            exclusive: false,
            template,
            limit,
            log,
            artifact,
        };
        job(&order, "image", profile).map(|job| json!(job))
    }

    #[test]
    fn a_queued_gpu_job_is_suspended_labelled_and_never_retried() {
        let profile = KubernetesProfile { queue: Some("gpu".into()), ..Default::default() };
        let job = spec("a", &JobTemplate { gpus: 2, ..Default::default() }, &profile).unwrap();
        assert_eq!(job["metadata"]["name"], "crucible-00000000000000ab");
        assert_eq!(job["metadata"]["labels"][QUEUE], "gpu");
        assert_eq!((&job["spec"]["suspend"], &job["spec"]["backoffLimit"]), (&json!(true), &json!(0)));
        let pod = &job["spec"]["template"]["spec"];
        assert_eq!(pod["automountServiceAccountToken"], false);
        assert_eq!(pod["containers"][0]["resources"]["limits"], json!({GPU: "2"}));
        assert_eq!(pod["containers"][1]["resources"]["limits"], json!({}));
    }

    #[test]
    fn users_text_is_not_expanded_and_cannot_move_out() {
        let env = [("OUT".to_owned(), "/elsewhere".to_owned())].into();
        let template = JobTemplate { command: "echo $(OUT) $$".into(), env, ..Default::default() };
        let job = spec("$(OUT)", &template, &KubernetesProfile::default()).unwrap();
        let container = &job["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["command"].as_array().unwrap().last().unwrap(), "echo $$(OUT) $$$$");
        let env = container["env"].as_array().unwrap();
        assert!(env.contains(&json!({"name": "CRUCIBLE_TASK", "value": "$$(OUT)"})));
        assert!(env.contains(&json!({"name": "OUT", "value": "/crucible/run/out/out.json"})));
    }

    #[test]
    fn a_malformed_toleration_is_the_profiles_mistake() {
        let profile = KubernetesProfile { tolerations: vec![json!({"key": 1})], ..Default::default() };
        assert!(matches!(spec("a", &JobTemplate::default(), &profile), Err(Fault::Rejected(_))));
    }
}
