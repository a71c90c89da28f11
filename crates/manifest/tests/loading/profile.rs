//! Profiles, right and wrong.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crucible_manifest::{Diagnostics, Isolation, Profile, VolumeSource};
use serde_json::json;

use crate::Folder;

fn load(folder: &Folder, text: &str) -> Result<Profile, Diagnostics> {
    Profile::load(&folder.write("crucible.profile.toml", text), Some(Path::new("/home/user")))
}

const EVERY_KEY: &str = r#"
[measure]
caps = ["any", "fp8-tc"]
executor = "kubernetes"
max_inflight = 4
max_gpus = 0
deadline = "2d"
transport_retries = 0
fingerprint_cmd = "pip freeze"

[measure.local]
writable = ["/data/./scratch/", "out"]
readable = ["~/sets", "~"]
network = true
pass_env = ["HF_HOME"]
isolation = "landlock"

[measure.kubernetes]
namespace = "measure"
registry = "http://127.0.0.1:5000/team/candidates/"
queue = "gpu"
context = "admin@lab"
pull_secret = "pull.me"
node_selector = { "nvidia.com/gpu.product" = "H100" }
tolerations = [{ key = "nvidia.com/gpu", operator = "Exists", effect = "NoExecute", tolerationSeconds = 5 }]
cpu = "500m"
memory = "1.5Gi"
shm = "1e9"
volumes = [{ claim = "sets", mount_path = "/sets" }, { host_path = "/a", mount_path = "/b", read_only = false }]
queue_timeout = "6h"
"#;

#[test]
fn every_key_reaches_its_field() {
    let folder = Folder::with(&[]);
    let profile = load(&folder, &format!("\u{feff}{}", EVERY_KEY.replace('\n', "\r\n"))).unwrap();
    assert_eq!(profile.caps, ["any", "fp8-tc"]);
    assert_eq!((profile.max_inflight, profile.max_gpus, profile.transport_retries), (Some(4), Some(0), 0));
    assert_eq!(profile.deadline, Duration::from_secs(2 * 86_400));
    assert_eq!(profile.local.writable, [PathBuf::from("/data/scratch"), folder.path.join("out")]);
    assert_eq!(profile.local.readable, ["/home/user/sets", "/home/user"].map(PathBuf::from));
    assert_eq!((profile.local.network, profile.local.isolation), (true, Some(Isolation::Landlock)));

    let cluster = profile.kubernetes.unwrap();
    assert_eq!(cluster.registry, "127.0.0.1:5000/team/candidates");
    assert_eq!(cluster.node_selector["nvidia.com/gpu.product"], "H100");
    let toleration =
        json!({"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5});
    assert_eq!(cluster.tolerations, [toleration]);
    assert!(matches!(&cluster.volumes[0].source, VolumeSource::Claim(name) if name == "sets"));
    assert_eq!((cluster.volumes[0].read_only, cluster.volumes[1].read_only), (true, false));
}

#[test]
fn only_the_default_profile_may_be_missing() {
    let folder = Folder::with(&[]);
    let gone = folder.path.join("gone.toml");
    assert!(Profile::load(&gone, None).is_err());
    assert_eq!(Profile::load_or_default(&gone, None).unwrap().path, None);

    let empty = load(&folder, "[measure.kubernetes]\nnamespace = 'unused'").unwrap();
    assert_eq!(format!("{empty:?}"), format!("{:?}", Profile { path: empty.path.clone(), ..Profile::default() }));
}

#[test]
fn mistakes() {
    let folder = Folder::with(&[]);
    for (text, expected) in [
        ("cap = ['any']", "did you mean `caps`?"),
        ("caps = ['']", "a capability's name"),
        ("max_inflight = 0", "from 1 to"),
        ("executor = 'kubernetes'", "needs a `registry`"),
        ("score_task = 'a'", "belongs under [measure] in crucible.toml"),
        ("local.readable = ['$HOME/sets']", "only `~/` is expanded"),
        ("local.pass_env = ['HOME']", "a private folder"),
        ("local.isolation = 'namespace'", "did you mean `namespaces`?"),
        ("kubernetes.namespace = 'Team_A'", "lower-case"),
        ("kubernetes.registry = 'http://example.com/a'", "loopback only"),
        ("kubernetes.registry = 'example.com/a:latest'", "no tag"),
        ("kubernetes.registry = 'example.com:port/a'", "a host and"),
        ("kubernetes.memory = '16GB'", "\"16Gi\""),
        ("kubernetes.memory = '512m'", "\"512Mi\""),
        ("kubernetes.cpu = '0'", "above zero"),
        ("kubernetes.node_selector = { 'a b' = 'c' }", "a label's key"),
        ("kubernetes.tolerations = [{ value = 'a' }]", "needs a `key`"),
        ("kubernetes.tolerations = [{ operator = 'Exists', value = 'a' }]", "takes no `value`"),
        ("kubernetes.tolerations = [{ key = 'a', tolerationSeconds = 1 }]", "NoExecute"),
        ("kubernetes.volumes = [{ mount_path = '/a' }]", "exactly one of"),
        (
            "kubernetes.volumes = [{ claim = 'a', mount_path = '/a' }, { claim = 'b', mount_path = '/a/' }]",
            "two volumes",
        ),
    ] {
        let message = load(&folder, &format!("[measure]\n{text}")).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("crucible.profile.toml:2:"), "{text}\n{message}");
        assert_eq!(message.matches("error:").count(), 1, "{message}");
    }
    let path = folder.write("homeless.toml", "[measure.local]\nreadable = ['~/sets']");
    assert!(Profile::load(&path, None).unwrap_err().to_string().contains("HOME is not set"));
}
