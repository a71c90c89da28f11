//! Says why a job has not started, in the cluster's own words where it has any.

use k8s_openapi::api::core::v1::Event;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::Value;

use super::situation::Wait;
use crate::patience::ask;

/// Workloads and events only add detail, so an account that may not read them still gets a reason.
pub(super) async fn explain(client: &Client, job_uid: &str, wait: &Wait) -> String {
    let (what, detail) = match wait {
        Wait::Admission { queue: Some(queue) } => {
            (format!("waiting in queue {queue}"), admission(client, job_uid).await)
        }
        Wait::Admission { queue: None } => ("the Job is suspended".into(), admission(client, job_uid).await),
        Wait::Pod => ("waiting for a pod".into(), latest_event(client, job_uid).await),
        Wait::Node(why) => ("waiting for a node".into(), why.clone()),
        Wait::Containers { pod_uid } => ("pulling the image and starting".into(), latest_event(client, pod_uid).await),
    };
    detail.map_or(what.clone(), |detail| format!("{what}: {detail}"))
}

async fn admission(client: &Client, job_uid: &str) -> Option<String> {
    let params = ListParams::default().labels(&format!("kueue.x-k8s.io/job-uid={job_uid}"));
    for version in ["v1beta2", "v1beta1"] {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kueue.x-k8s.io", version, "Workload"));
        let workloads = Api::<DynamicObject>::default_namespaced_with(client.clone(), &kind);
        match ask(async { Ok(workloads.list(&params).await) }).await.ok()? {
            Ok(listed) => return listed.iter().find_map(|workload| unreserved(&workload.data)),
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(_) => return None,
        }
    }
    Some("Kueue does not seem to be installed".into())
}

/// Kueue gives one reason for a full queue and for a request that can never fit, so its message is passed on.
fn unreserved(workload: &Value) -> Option<String> {
    let mut conditions = workload["status"]["conditions"].as_array()?.iter();
    let refusal = conditions.find(|it| it["type"] == "QuotaReserved" && it["status"] == "False")?;
    refusal["message"].as_str().map(str::to_owned)
}

async fn latest_event(client: &Client, uid: &str) -> Option<String> {
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let events = ask(Api::<Event>::default_namespaced(client.clone()).list(&params)).await.ok()?;
    events.into_iter().max_by_key(|event| event.last_timestamp.clone())?.message
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kueues_reason_for_not_admitting_is_passed_on() {
        let workload = |status, reason, message| {
            let condition = json!({"type": "QuotaReserved", "status": status, "reason": reason, "message": message});
            json!({"status": {"conditions": [condition]}})
        };
        for (reason, message) in [("Inadmissible", "LocalQueue gpu doesn't exist"), ("Pending", "insufficient quota")] {
            assert_eq!(unreserved(&workload("False", reason, message)).as_deref(), Some(message));
        }
        assert_eq!(unreserved(&workload("True", "QuotaReserved", "reserved")), None);
        assert_eq!(unreserved(&json!({})), None);
    }
}
