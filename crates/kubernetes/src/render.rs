//! The objects that run the loop and its broker inside a cluster.

use std::path::{Path, PathBuf};

use crucible_manifest::{BROKER_DEFAULTS_VAR, KubernetesProfile, Profile, Templates};
use serde_json::{Value, json};

use crate::job::literal;

const NAME: &str = "crucible-loop";
const BROKER: &str = "127.0.0.1:7433";
const DATA: &str = "/data";
const PROFILE: &str = "/etc/crucible/profile.toml";
/// In memory, and under `/run`, which no job or agent sees.
const SECRETS: &str = "/run/crucible";

pub struct Deployment<'a> {
    /// Made from `deploy/Containerfile`.
    pub image: &'a str,
    /// What `git clone` is given.
    pub repo: &'a str,
    /// Relative to the repository's root.
    pub manifest: &'a Path,
    pub iterations: u32,
    pub profile: &'a Profile,
    pub caps: &'a [String],
    pub templates: &'a Templates,
}

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("a deployment needs a profile with executor = \"kubernetes\"")]
    NotKubernetes,
    #[error("cannot read {}: {source}", path.display())]
    Profile { path: PathBuf, source: std::io::Error },
    #[error("cannot write YAML: {0}")]
    Yaml(String),
}

/// YAML for `kubectl apply`. It holds no secret.
pub fn render(deployment: &Deployment) -> Result<String, RenderError> {
    let Profile { path: Some(path), kubernetes: Some(settings), .. } = deployment.profile else {
        return Err(RenderError::NotKubernetes);
    };
    let text = std::fs::read(path).and_then(|bytes| {
        crucible_types::decode(&bytes).map(String::from).ok_or_else(|| std::io::ErrorKind::InvalidData.into())
    });
    let profile = text.map_err(|source| RenderError::Profile { path: path.clone(), source })?;

    let namespace = settings.namespace.as_deref();
    let labels = json!({"app.kubernetes.io/name": NAME});
    let object = |version: &str, kind: &str, mut body: Value| {
        body["apiVersion"] = version.into();
        body["kind"] = kind.into();
        body["metadata"] = match (kind.starts_with("Cluster"), namespace) {
            (true, _) => json!({"name": cluster_name(settings), "labels": labels}),
            (false, Some(namespace)) => json!({"name": NAME, "namespace": namespace, "labels": labels}),
            (false, None) => json!({"name": NAME, "labels": labels}),
        };
        body
    };
    let grant = |kind: &str, name: &str, rules: Vec<Value>| {
        let (group, version) = ("rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1");
        let mut account = json!({"kind": "ServiceAccount", "name": NAME});
        if let Some(namespace) = namespace {
            account["namespace"] = namespace.into();
        }
        let binding = json!({"roleRef": {"apiGroup": group, "kind": kind, "name": name}, "subjects": [account]});
        [object(version, kind, json!({"rules": rules})), object(version, &format!("{kind}Binding"), binding)]
    };

    let mut objects = vec![object("v1", "ServiceAccount", json!({"automountServiceAccountToken": false}))];
    objects.extend(grant("Role", NAME, rules(settings)));
    // Nodes tell which GPU and driver a result came from. A cluster-wide binding must name its account's namespace.
    if namespace.is_some() && deployment.templates.job.values().any(|job| job.gpus > 0) {
        objects.extend(grant("ClusterRole", &cluster_name(settings), vec![rule("", "nodes", &["list"])]));
    }
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "50Gi"}}});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(deployment, settings)});
    // Exits 1 to 3 are the loop's own word. Anything else is a crash, after which it resumes.
    let on_exit = json!({"containerName": "loop", "operator": "In", "values": [1, 2, 3]});
    let on_disruption = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let policy =
        json!([{"action": "Ignore", "onPodConditions": on_disruption}, {"action": "FailJob", "onExitCodes": on_exit}]);
    objects.extend([
        object("v1", "ConfigMap", json!({"data": {"profile.toml": profile}})),
        object("v1", "PersistentVolumeClaim", json!({"spec": claim})),
        object("batch/v1", "Job", json!({"spec": {"podFailurePolicy": {"rules": policy}, "template": template}})),
    ]);
    serde_saphyr::to_string_multiple(&objects).map_err(|error| RenderError::Yaml(error.to_string()))
}

fn cluster_name(settings: &KubernetesProfile) -> String {
    format!("{NAME}-{}", settings.namespace.as_deref().unwrap_or_default())
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn rules(settings: &KubernetesProfile) -> Vec<Value> {
    let mut rules = vec![
        rule("batch", "jobs", &["create", "get", "list", "watch", "patch", "delete"]),
        rule("", "pods", &["list", "watch", "patch"]),
        rule("", "pods/log", &["get"]),
        // A WebSocket opens with GET, for which newer servers demand `create` as well.
        rule("", "pods/exec", &["get", "create"]),
        rule("", "events", &["list"]),
    ];
    rules.extend(settings.queue.as_ref().map(|_| rule("kueue.x-k8s.io", "workloads", &["list"])));
    rules
}

fn pod(deployment: &Deployment, settings: &KubernetesProfile) -> Value {
    let checkout = format!("{DATA}/repo");
    let manifest = format!("{checkout}/{}", deployment.manifest.display());
    let variable = |name: &str, value: &str| json!({"name": name, "value": literal(value)});
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let caps = variable("CRUCIBLE_MEASURE_CAPS", &deployment.caps.join(","));
    let container = |name: &str, script: &str, arguments: &[&str], mounts: &[Value]| {
        let command: Vec<_> =
            ["/bin/sh", "-c", script, name].iter().chain(arguments).map(|word| literal(word)).collect();
        let common = [mount("data", DATA), mount("secrets", SECRETS), mount("profile", "/etc/crucible")];
        let mounts: Vec<_> = common.iter().chain(mounts).collect();
        json!({"name": name, "image": deployment.image, "command": command, "volumeMounts": mounts})
    };
    let token = format!("{SECRETS}/token");
    let with_token = format!("export CRUCIBLE_BROKER_TOKEN=\"$(cat {token})\"; exec crucible \"$@\"");
    let crucible = |name: &str, arguments: &[&str], mounts: &[Value]| {
        let state = format!("{DATA}/{name}");
        let common = ["--manifest", &manifest, "--profile", PROFILE, "--state-dir", &state];
        container(name, &with_token, &[arguments, &common].concat(), mounts)
    };
    let optional_secret = |name: &str| json!([{"secretRef": {"name": name, "optional": true}}]);

    let mut clone = container("clone", include_str!("clone.sh"), &[deployment.repo, &checkout, &token], &[]);
    clone["envFrom"] = optional_secret("crucible-git");

    // The account and the registry login are the broker's alone: the agent runs in the other container.
    let account = json!([
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    let mut volumes = vec![
        json!({"name": "data", "persistentVolumeClaim": {"claimName": NAME}}),
        json!({"name": "secrets", "emptyDir": {"medium": "Memory"}}),
        json!({"name": "profile", "configMap": {"name": NAME}}),
        json!({"name": "account", "projected": {"sources": account}}),
    ];
    let mut mounts = vec![mount("account", "/var/run/secrets/kubernetes.io/serviceaccount")];
    let mut env = vec![caps.clone(), variable(BROKER_DEFAULTS_VAR, &deployment.templates.to_broker_defaults())];
    if let Some(secret) = &settings.pull_secret {
        let items = json!([{"key": ".dockerconfigjson", "path": "config.json"}]);
        volumes.push(json!({"name": "login", "secret": {"secretName": secret, "items": items}}));
        mounts.push(mount("login", "/run/docker"));
        env.push(variable("DOCKER_CONFIG", "/run/docker"));
    }
    let builds = deployment.templates.build.install_cmd.is_some();
    if builds {
        volumes.push(json!({"name": "containers", "emptyDir": {}}));
        mounts.push(mount("containers", "/var/lib/containers"));
    }
    let mut broker = crucible("broker", &["broker", "--listen", BROKER], &mounts);
    broker["env"] = env.into();
    broker["restartPolicy"] = "Always".into();
    // A container within a container, which is what keeps `install_cmd` from the reference, takes privileges.
    broker["securityContext"] = json!({"privileged": builds});
    let listens = format!("exec 3<>/dev/tcp/{}", BROKER.replace(':', "/"));
    broker["startupProbe"] =
        json!({"exec": {"command": ["bash", "-c", listens]}, "periodSeconds": 1, "failureThreshold": 120});

    let (iterations, url) = (deployment.iterations.to_string(), format!("http://{BROKER}/mcp"));
    // The broker's state holds a copy of the reference, which the agent must not read.
    volumes.push(json!({"name": "nothing", "emptyDir": {}}));
    let hidden = mount("nothing", &format!("{DATA}/broker"));
    let mut engine = crucible("loop", &["run", "--resume", "--iterations", &iterations, "--broker", &url], &[hidden]);
    engine["env"] = json!([caps]);
    engine["envFrom"] = optional_secret("crucible-agent");

    json!({
        "serviceAccountName": NAME,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "restartPolicy": "Never",
        "imagePullSecrets": settings.pull_secret.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        "initContainers": [clone, broker],
        "containers": [engine],
        "volumes": volumes,
    })
}

#[cfg(test)]
mod tests {
    use crucible_manifest::JobTemplate;
    use k8s_openapi::api::batch::v1::Job;

    use super::*;

    const ODD: &str = "# é: \"x\"\n\n  caps = ['no']  \n---\n";

    fn rendered(settings: Option<KubernetesProfile>, gpus: u32) -> Result<Vec<Value>, RenderError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, ODD).unwrap();
        let job = JobTemplate { command: "echo $(date)".into(), gpus, ..Default::default() };
        let yaml = render(&Deployment {
            image: "loop:1",
            repo: "--upload-pack=$(x)",
            manifest: Path::new("domain/crucible.toml"),
            iterations: 3,
            profile: &Profile { path: Some(file.path().into()), kubernetes: settings, ..Default::default() },
            caps: &["any".into(), "fp8".into()],
            templates: &Templates { job: [("a".into(), job)].into(), ..Default::default() },
        })?;
        Ok(serde_saphyr::from_multiple(&yaml).unwrap())
    }

    fn in_namespace(gpus: u32) -> Vec<Value> {
        rendered(Some(KubernetesProfile { namespace: Some("team".into()), ..Default::default() }), gpus).unwrap()
    }

    #[test]
    fn the_pod_gets_the_profile_and_users_text_unchanged_and_only_the_broker_an_account() {
        let objects = in_namespace(0);
        assert!(objects.iter().all(|object| object["metadata"]["namespace"] == "team"));
        assert_eq!(objects[3]["data"]["profile.toml"], ODD);
        let job: Job = serde_json::from_value(objects[5].clone()).unwrap();
        let pod = json!(job.spec.unwrap().template.spec);
        let (clone, broker, engine) = (&pod["initContainers"][0], &pod["initContainers"][1], &pod["containers"][0]);
        assert_eq!(clone["command"][4], "--upload-pack=$$(x)");
        assert_eq!(engine["env"], json!([{"name": "CRUCIBLE_MEASURE_CAPS", "value": "any,fp8"}]));
        assert!(broker["env"][1]["value"].as_str().unwrap().contains("echo $$(date)"));
        let has_account = |container: &Value| container["volumeMounts"].to_string().contains("serviceaccount");
        assert_eq!([clone, broker, engine].map(has_account), [false, true, false]);
    }

    #[test]
    fn only_gpu_jobs_need_a_right_beyond_the_namespace() {
        let wide = |gpus| in_namespace(gpus).into_iter().find(|object| object["kind"] == "ClusterRole");
        assert_eq!(wide(0), None);
        assert_eq!(wide(1).unwrap()["rules"], json!([rule("", "nodes", &["list"])]));
    }

    #[test]
    fn a_local_profile_is_refused() {
        assert!(matches!(rendered(None, 0), Err(RenderError::NotKubernetes)));
    }
}
