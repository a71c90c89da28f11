//! Puts a profile together from its tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::diagnostics::Diagnostics;
use crate::keys::home_of;
use crate::keys::profile::{Executor, KubernetesKeys, LocalKeys, ProfileKeys, TolerationKeys, VolumeKeys};
use crate::keys::shape::{At, Item, Shape};
use crate::profile::{KubernetesProfile, LocalProfile, Profile, Volume, VolumeSource};
use crate::report::{Report, quote};
use crate::source;

impl Profile {
    /// Reads a profile that must exist. `home` is what `~` stands for.
    pub fn load(path: &Path, home: Option<&Path>) -> Result<Self, Diagnostics> {
        let text = source::read(path)?;
        let (dir, file) = source::locate(path)?;
        let mut report = Report::new(path.display().to_string(), &text, home_of);
        let document = source::parse(&text, &mut report);
        let keys =
            document.and_then(|document| ProfileKeys::read(Item { key: "profile", value: &document }, &mut report));
        let keys = keys.unwrap_or_default().measure.or_default();

        let on_kubernetes = keys.executor.value == Some(Executor::Kubernetes);
        let has_registry =
            keys.kubernetes.is_wrong() || keys.kubernetes.value.as_ref().is_some_and(|keys| keys.registry.given());
        if let Some(span) = keys.executor.span.as_ref().filter(|_| on_kubernetes && !has_registry) {
            let help = "add `registry = \"registry.example.com/team/candidates\"` under [measure.kubernetes]";
            report.error_with(span, "Kubernetes needs a `registry` to push candidates' images to", help);
        }
        let defaults = Self::default();
        let profile = Self {
            path: Some(file),
            caps: keys.caps.items(),
            max_inflight: keys.max_inflight.value.map(|count| count as usize),
            max_gpus: keys.max_gpus.value,
            deadline: keys.deadline.value.unwrap_or(defaults.deadline),
            transport_retries: keys.transport_retries.value.unwrap_or(defaults.transport_retries),
            fingerprint_cmd: keys.fingerprint_cmd.value,
            local: local(keys.local.or_default(), &dir, home, &mut report),
            kubernetes: Some(kubernetes(keys.kubernetes.or_default(), &mut report)).filter(|_| on_kubernetes),
        };
        report.finish(profile)
    }

    /// As [`Profile::load`], but the defaults if there is nothing at `path`.
    pub fn load_or_default(path: &Path, home: Option<&Path>) -> Result<Self, Diagnostics> {
        match path.symlink_metadata() {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            _ => Self::load(path, home),
        }
    }
}

fn local(keys: LocalKeys, dir: &Path, home: Option<&Path>, report: &mut Report<'_>) -> LocalProfile {
    let mut absolute =
        |paths: Vec<At<String>>| paths.iter().filter_map(|path| absolute(path, dir, home, report)).collect();
    LocalProfile {
        writable: absolute(keys.writable.or_default()),
        readable: absolute(keys.readable.or_default()),
        network: keys.network.or_default(),
        pass_env: keys.pass_env.items(),
        isolation: keys.isolation.value,
    }
}

fn absolute(written: &At<String>, dir: &Path, home: Option<&Path>, report: &mut Report<'_>) -> Option<PathBuf> {
    let path = match (Path::new(&written.value).strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => Ok(home.join(rest)),
        (Ok(_), None) => Err("HOME is not set; write the path in full"),
        (Err(_), _) if written.value.starts_with(['~', '$']) => {
            Err("only `~/` is expanded; use that, or write the path in full")
        }
        (Err(_), _) => Ok(dir.join(&written.value)),
    };
    let path =
        path.map_err(|help| report.error_with(&written.span, format!("cannot expand {}", quote(&written.value)), help));
    Some(path.ok()?.components().collect())
}

fn kubernetes(keys: KubernetesKeys, report: &mut Report<'_>) -> KubernetesProfile {
    let mut mounted = HashSet::new();
    KubernetesProfile {
        namespace: keys.namespace.value,
        registry: keys.registry.or_default(),
        queue: keys.queue.value,
        context: keys.context.value,
        pull_secret: keys.pull_secret.value,
        node_selector: keys.node_selector.entries(),
        tolerations: keys.tolerations.or_default().into_iter().map(|keys| toleration(keys, report)).collect(),
        cpu: keys.cpu.value,
        memory: keys.memory.value,
        shm: keys.shm.value,
        volumes: keys.volumes.or_default().into_iter().filter_map(|keys| volume(keys, &mut mounted, report)).collect(),
        queue_timeout: keys.queue_timeout.value,
    }
}

fn toleration(At { value: keys, span }: At<TolerationKeys>, report: &mut Report<'_>) -> Value {
    let exists = keys.operator.value == Some("Exists");
    if exists && keys.value.value.as_ref().is_some_and(|value| !value.is_empty()) {
        report.error(&span, "a toleration with `operator = \"Exists\"` takes no `value`");
    }
    if !exists && !keys.key.given() && !keys.operator.is_wrong() {
        report.error(&span, "a toleration needs a `key`, or else `operator = \"Exists\"`");
    }
    if keys.tolerationSeconds.given() && keys.effect.value != Some("NoExecute") && !keys.effect.is_wrong() {
        report.error(&span, "`tolerationSeconds` needs `effect = \"NoExecute\"`");
    }
    let fields = [
        ("key", json!(keys.key.value)),
        ("operator", json!(keys.operator.value)),
        ("value", json!(keys.value.value)),
        ("effect", json!(keys.effect.value)),
        ("tolerationSeconds", json!(keys.tolerationSeconds.value)),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn volume(
    At { value: keys, span }: At<VolumeKeys>,
    mounted: &mut HashSet<PathBuf>,
    report: &mut Report<'_>,
) -> Option<Volume> {
    if keys.claim.given() == keys.host_path.given() {
        report.error(&span, "a volume takes exactly one of `claim` and `host_path`");
    }
    let mount_path = keys.mount_path.located()?;
    if !mounted.insert(PathBuf::from(&mount_path.value)) {
        report.error(&mount_path.span, format!("two volumes are mounted at {}", quote(&mount_path.value)));
    }
    let source = keys.claim.value.map(VolumeSource::Claim).or(keys.host_path.value.map(VolumeSource::HostPath))?;
    Some(Volume { source, mount_path: mount_path.value, read_only: keys.read_only.value.unwrap_or(true) })
}
