//! The connection to the cluster, and what the cluster has.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use crucible_broker::Fault;
use crucible_manifest::KubernetesProfile;
use crucible_types::Digest;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};

use crate::patience::{Trouble, ask, causes};

pub(crate) const GPU: &str = "nvidia.com/gpu";
/// What NVIDIA's feature discovery, and GKE, write on a node.
const GPU_LABELS: [&str; 4] = [
    "nvidia.com/gpu.product",
    "nvidia.com/cuda.driver-version.full",
    "nvidia.com/cuda.driver.major",
    "cloud.google.com/gke-accelerator",
];
/// Assumed of a cluster whose nodes we may not list.
const USUAL_GPUS: u32 = 8;

pub(crate) struct Cluster {
    /// Its default namespace is the one where Jobs go.
    pub(crate) client: Client,
    pub(crate) identity: Digest,
}

pub(crate) struct Gpus {
    /// The most that one node has.
    pub(crate) most: u32,
    /// Models and drivers.
    pub(crate) kinds: String,
}

impl Cluster {
    /// Reads the kubeconfig or, failing that, the pod's own account. Sends nothing.
    pub(crate) async fn configure(profile: &KubernetesProfile) -> Result<Self, Fault> {
        let unusable = |error: &(dyn std::error::Error + 'static)| {
            Fault::Rejected(format!("no Kubernetes cluster is configured; see KUBECONFIG: {}", causes(error)))
        };
        let options = KubeConfigOptions { context: profile.context.clone(), ..Default::default() };
        let config = match Kubeconfig::read() {
            Ok(file) => Config::from_custom_kubeconfig(file, &options).await,
            Err(error) => Config::incluster().map_err(|_| error),
        };
        let mut config = config.map_err(|error| unusable(&error))?;
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Longer than a watch lasts. It ends a connection whose other end vanished.
        config.read_timeout = Some(Duration::from_secs(330));
        config.reset_reader_on_write = true;
        if let Some(namespace) = &profile.namespace {
            config.default_namespace.clone_from(namespace);
        }
        // Tunnels and pods know one cluster by different addresses, and different clusters by the same one.
        let identity = match config.root_cert.as_ref().and_then(|roots| roots.first()) {
            Some(authority) => Digest::of(authority),
            None => Digest::of(config.cluster_url.to_string()),
        };
        Ok(Self { client: Client::try_from(config).map_err(|error| unusable(&error))?, identity })
    }

    /// The GPUs of the nodes that the profile selects. `memo` keeps their kinds, so that a pool which has shrunk to
    /// nothing still finds its results in the cache.
    pub(crate) async fn gpus(&self, profile: &KubernetesProfile, memo: &Path) -> Result<Gpus, Fault> {
        let selector: Vec<_> = profile.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let selector = ListParams::default().labels(&selector.join(","));
        let api = Api::<Node>::all(self.client.clone());
        let listing = async {
            match api.list(&selector).await {
                Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
                listed => listed.map(|nodes| Some(nodes.items)),
            }
        };
        let nodes = ask(listing).await.map_err(|trouble| match trouble {
            Trouble::Unreachable(why) => Fault::Transport(format!("cannot reach the cluster: {why}")),
            Trouble::Refused(why) | Trouble::Answered(why) => Fault::Rejected(format!("the cluster refused: {why}")),
        })?;
        let mut gpus = nodes.map_or(Gpus { most: USUAL_GPUS, kinds: String::new() }, |nodes| survey(&nodes));
        if gpus.kinds.is_empty() {
            gpus.kinds = std::fs::read_to_string(memo).unwrap_or_default();
        } else {
            // `check` works without a state folder, and then there is no cache to keep.
            let _ = crate::durable::write(memo, &gpus.kinds);
        }
        Ok(gpus)
    }
}

fn survey(nodes: &[Node]) -> Gpus {
    let count = |node: &Node| node.status.as_ref()?.allocatable.as_ref()?.get(GPU)?.0.parse::<u32>().ok();
    let labels = nodes.iter().flat_map(|node| node.labels()).filter(|(key, _)| GPU_LABELS.contains(&key.as_str()));
    let kinds: BTreeSet<_> = labels.map(|(key, value)| format!("{key}={value}\n")).collect();
    Gpus { most: nodes.iter().filter_map(count).max().unwrap_or(0), kinds: kinds.into_iter().collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(product: &str, gpus: &str) -> Node {
        let labels = json!({GPU_LABELS[0]: product, "kubernetes.io/hostname": gpus});
        serde_json::from_value(json!({"metadata": {"labels": labels}, "status": {"allocatable": {GPU: gpus}}})).unwrap()
    }

    #[test]
    fn more_nodes_of_a_kind_are_the_same_substrate_and_another_kind_is_not() {
        let (one, two) =
            (survey(&[node("H100", "4")]), survey(&[node("H100", "4"), Node::default(), node("H100", "8")]));
        assert_eq!((one.most, two.most), (4, 8));
        assert_eq!(one.kinds, two.kinds);
        assert_ne!(one.kinds, survey(&[node("A100", "4")]).kinds);
    }
}
