//! A validated `crucible.profile.toml`: facts about the substrate.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub const PROFILE_FILE: &str = "crucible.profile.toml";

#[derive(Clone, Debug)]
pub struct Profile {
    /// `None` when there is no such file and these are the defaults.
    pub path: Option<PathBuf>,
    pub caps: Vec<String>,
    /// Unset, the executor chooses.
    pub max_inflight: Option<usize>,
    pub max_gpus: Option<u32>,
    pub deadline: Duration,
    pub transport_retries: u32,
    pub fingerprint_cmd: Option<String>,
    pub local: LocalProfile,
    /// Set exactly when `executor = "kubernetes"`.
    pub kubernetes: Option<KubernetesProfile>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            path: None,
            caps: Vec::new(),
            max_inflight: None,
            max_gpus: None,
            deadline: Duration::from_secs(90 * 60),
            transport_retries: 2,
            fingerprint_cmd: None,
            local: LocalProfile::default(),
            kubernetes: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LocalProfile {
    /// Absolute, with `~` expanded.
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub network: bool,
    pub pass_env: Vec<String>,
    /// Unset, the strongest that the machine allows.
    pub isolation: Option<Isolation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Namespaces,
    Landlock,
    None,
}

#[derive(Clone, Debug, Default)]
pub struct KubernetesProfile {
    /// Unset, the context's own.
    pub namespace: Option<String>,
    pub registry: String,
    pub queue: Option<String>,
    pub context: Option<String>,
    pub pull_secret: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    /// As Kubernetes spells them.
    pub tolerations: Vec<serde_json::Value>,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub shm: Option<String>,
    pub volumes: Vec<Volume>,
    pub queue_timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub source: VolumeSource,
    pub mount_path: String,
    pub read_only: bool,
}

#[derive(Clone, Debug)]
pub enum VolumeSource {
    Claim(String),
    HostPath(String),
}
