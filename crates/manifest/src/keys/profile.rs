//! The keys of `crucible.profile.toml`.

use super::cluster::{Bytes, Label, LabelKey, LabelValue, ObjectName, Quantity, QueueName, Registry};
use super::scalar::{AbsolutePath, Capability, Command, Count, FilePath, Gpus, Name, Time, Variable, choice};
use super::shape::{List, Map};
use super::table::table;
use crate::profile::Isolation;

table!(ProfileKeys {
    /// Where jobs run, and within which limits.
    measure: SubstrateKeys,
});

table!(SubstrateKeys {
    /// What this machine or cluster offers to tasks' `needs`. With none, nothing is measured.
    caps: List<Capability>,
    /// Whether jobs run on this machine or on Kubernetes. Default: "local".
    executor: ExecutorWord,
    /// The most jobs that run at once. Default: this machine's cores, or 8 on Kubernetes.
    max_inflight: Count<1, 100_000>,
    /// The most GPUs in use at once; a job that asks for more is unrunnable. Default: the GPUs found.
    max_gpus: Gpus,
    /// The time limit of every job, from the start of its command. Default: "90m".
    deadline: Time,
    /// How often an attempt is retried when the machine or cluster failed it. Default: 2.
    transport_retries: Count<0, 100>,
    /// A shell command such as "pip freeze". When its output changes, earlier results are no longer served.
    fingerprint_cmd: Command,
    /// What jobs on this machine may reach.
    local: LocalKeys,
    /// The cluster, for executor = "kubernetes".
    kubernetes: KubernetesKeys,
});

table!(LocalKeys {
    /// Paths that jobs and builds may really write. `~` is the user's home; a relative path starts at the profile.
    writable: List<FilePath>,
    /// Paths that jobs and builds may read although they are otherwise hidden.
    readable: List<FilePath>,
    /// Whether jobs may use the network. Default: false.
    network: bool,
    /// Variables that jobs take over from Crucible's environment, besides those of toolchains.
    pass_env: List<Variable<true>>,
    /// How jobs are confined. Default: "namespaces" where the machine allows it, else "landlock".
    isolation: IsolationWord,
});

table!(KubernetesKeys {
    /// The namespace of the Jobs. Default: the context's.
    namespace: Label,
    /// The repository that candidates' images are pushed to, such as "registry.example.com/team/candidates".
    registry: Registry,
    /// The Kueue LocalQueue that admits the Jobs. Default: none.
    queue: QueueName,
    /// The kubeconfig context. Default: the current one.
    context: Name,
    /// The Secret with which pods pull images.
    pull_secret: ObjectName,
    /// Labels that a job's node must have.
    node_selector: Map<LabelKey, LabelValue>,
    /// Taints that a job's pod tolerates, spelt as in a pod's spec.
    tolerations: List<TolerationKeys>,
    /// CPUs for each job, such as "4" or "500m".
    cpu: Quantity,
    /// Memory for each job, such as "16Gi".
    memory: Bytes,
    /// The size of each job's /dev/shm, such as "2Gi".
    shm: Bytes,
    /// Volumes mounted into each job.
    volumes: List<VolumeKeys>,
    /// How long a job may wait to start before the attempt counts as a transport failure.
    queue_timeout: Time,
});

table!(#[allow(non_snake_case)] TolerationKeys {
    /// The taint's key. Without it, "Exists" tolerates every taint.
    key: LabelKey,
    /// Whether the taint's value must match. Default: "Equal".
    operator: OperatorWord,
    /// The taint's value, for "Equal".
    value: LabelValue,
    /// The taint's effect. Default: any.
    effect: EffectWord,
    /// How long the pod stays on a node after a "NoExecute" taint appears. Default: for ever.
    tolerationSeconds: Count<0, { u32::MAX }>,
});

table!(VolumeKeys {
    /// The name of a PersistentVolumeClaim.
    claim: ObjectName,
    /// A path on the node, in place of a claim.
    host_path: AbsolutePath,
    /// Where the job sees the volume.
    mount_path: AbsolutePath = required,
    /// Whether the job is kept from writing to it. Default: true.
    read_only: bool,
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Executor {
    Local,
    Kubernetes,
}

choice!(ExecutorWord -> Executor { "local" => Executor::Local, "kubernetes" => Executor::Kubernetes });
choice!(IsolationWord -> Isolation {
    "namespaces" => Isolation::Namespaces,
    "landlock" => Isolation::Landlock,
    "none" => Isolation::None,
});
choice!(OperatorWord -> &'static str { "Equal" => "Equal", "Exists" => "Exists" });
choice!(EffectWord -> &'static str {
    "NoSchedule" => "NoSchedule",
    "PreferNoSchedule" => "PreferNoSchedule",
    "NoExecute" => "NoExecute",
});
