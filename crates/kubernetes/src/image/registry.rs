//! A registry, through its API, with the logins of Docker or Podman.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use crucible_broker::Fault;
use crucible_types::{Digest, guard};
use docker_credential::DockerCredential;
use futures::{Stream, TryStreamExt};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::manifest::{self, ImageIndexEntry, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;

use super::layer::Layer;
use crate::patience::causes;

const LOOKUP: Duration = Duration::from_secs(60);
/// For one layer, which may hold all of CUDA.
const UPLOAD: Duration = Duration::from_secs(2 * 60 * 60);

/// An image of one platform.
#[derive(Clone)]
pub(super) struct Image {
    /// By digest.
    pub(super) name: Reference,
    pub(super) layers: Vec<OciDescriptor>,
    config: Value,
}

impl Image {
    pub(super) fn runs_as_root(&self) -> bool {
        let user = self.config["config"]["User"].as_str().unwrap_or_default();
        matches!(user.split(':').next(), Some("" | "0" | "root"))
    }
}

/// Only such a registry is spoken to in plain HTTP.
pub(super) fn is_loopback(name: &Reference) -> bool {
    let registry = name.registry();
    let host = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(registry, |(host, _)| host);
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub(super) struct Registry {
    client: Client,
    logins: Mutex<BTreeMap<String, RegistryAuth>>,
}

impl Registry {
    /// A client for the registries of these images.
    pub(super) fn new(names: [&Reference; 2], architecture: String) -> Result<Self, Fault> {
        let plain = names.into_iter().filter(|name| is_loopback(name)).map(|name| name.registry().to_owned());
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain.collect()),
            use_monolithic_push: true,
            connect_timeout: Some(Duration::from_secs(10)),
            platform_resolver: Some(Box::new(move |entries: &[ImageIndexEntry]| {
                let fits = |platform: Value| platform["os"] == "linux" && platform["architecture"] == *architecture;
                entries.iter().find(|entry| fits(json!(entry.platform))).map(|entry| entry.digest.clone())
            })),
            ..Default::default()
        };
        let unusable = |error| Fault::Rejected(format!("cannot make a registry client: {}", causes(&error)));
        Ok(Self { client: Client::try_from(config).map_err(unusable)?, logins: Mutex::default() })
    }

    fn login(&self, name: &Reference) -> RegistryAuth {
        let mut logins = guard(&self.logins);
        logins.entry(name.registry().to_owned()).or_insert_with_key(|registry| saved_login(registry)).clone()
    }

    /// The image that a tag names now, by digest.
    pub(super) async fn find(&self, name: &Reference) -> Result<Option<Reference>, Fault> {
        let request = async {
            match self.client.fetch_manifest_digest(name, &self.login(name)).await {
                Ok(digest) => Ok(Some(name.clone_with_digest(digest))),
                Err(error) if is_missing(&error) => Ok(None),
                Err(error) => Err(error),
            }
        };
        within(LOOKUP, "look up", name, request).await
    }

    pub(super) async fn describe(&self, name: &Reference) -> Result<Image, Fault> {
        let request = async {
            let (manifest, digest, config) = self.client.pull_manifest_and_config(name, &self.login(name)).await?;
            let config = Value::Object(serde_json::from_str(&config)?);
            Ok(Image { name: name.clone_with_digest(digest), layers: manifest.layers, config })
        };
        within(LOOKUP, "read", name, request).await
    }

    /// Writes a layer of the image, as the registry holds it, to `file`.
    pub(super) async fn download(
        &self,
        image: &Image,
        layer: &OciDescriptor,
        file: std::fs::File,
    ) -> Result<(), Fault> {
        let request = async {
            let mut file = tokio::fs::File::from_std(file);
            self.client.pull_blob(&image.name, layer, &mut file).await?;
            Ok(tokio::io::AsyncWriteExt::flush(&mut file).await?)
        };
        within(UPLOAD, "read", &image.name, request).await
    }

    /// Pushes `base` with `layers` on top as `tag`, and names the result by digest.
    pub(super) async fn append(
        &self,
        base: &Image,
        layers: Vec<Layer>,
        working_dir: &str,
        tag: &Reference,
    ) -> Result<Reference, Fault> {
        for name in [&base.name, tag] {
            self.client.store_auth_if_needed(name.resolve_registry(), &self.login(name)).await;
        }
        let config = stack(&base.config, &layers, working_dir)
            .ok_or_else(|| Fault::Rejected(format!("{} is not a container image", base.name)))?;
        let mut manifest = OciImageManifest {
            media_type: Some(manifest::OCI_IMAGE_MEDIA_TYPE.into()),
            config: descriptor(manifest::IMAGE_CONFIG_MEDIA_TYPE, Digest::of(&config), config.len() as u64),
            layers: base.layers.iter().map(as_oci).collect(),
            ..Default::default()
        };
        let borrowed = base.layers.iter().map(|layer| within(UPLOAD, "push", tag, self.borrow(base, layer, tag)));
        futures::future::try_join_all(borrowed).await?;
        for layer in layers {
            let blob = descriptor(manifest::IMAGE_LAYER_GZIP_MEDIA_TYPE, layer.digest, layer.size);
            let content = ReaderStream::with_capacity(tokio::fs::File::from_std(layer.file), 1 << 20);
            within(UPLOAD, "push", tag, self.upload(tag, &blob, content)).await?;
            manifest.layers.push(blob);
        }
        let finish = async {
            self.upload(tag, &manifest.config, futures::stream::iter([Ok(Bytes::from(config))])).await?;
            let body = serde_json::to_vec(&manifest)?;
            let name = tag.clone_with_digest(Digest::of(&body).to_string());
            let kind = reqwest::header::HeaderValue::from_static(manifest::OCI_IMAGE_MEDIA_TYPE);
            self.client.push_manifest_raw(tag, body, kind).await.map(|_| name)
        };
        within(LOOKUP, "push", tag, finish).await
    }

    /// Makes a layer of the base image part of `tag`'s repository, without moving its bytes if that can be avoided.
    async fn borrow(&self, base: &Image, layer: &OciDescriptor, tag: &Reference) -> Result<(), Error> {
        let is_near = base.name.registry() == tag.registry();
        if self.client.blob_exists(tag, &layer.digest).await?
            || is_near && self.client.mount_blob(tag, &base.name, &layer.digest).await.is_ok()
        {
            return Ok(());
        }
        self.upload(tag, layer, self.client.pull_blob_stream(&base.name, layer).await?.stream).await
    }

    async fn upload(
        &self,
        tag: &Reference,
        blob: &OciDescriptor,
        content: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static,
    ) -> Result<(), Error> {
        if !self.client.blob_exists(tag, &blob.digest).await? {
            self.client.push_blob_stream(tag, content.err_into(), &blob.digest, Some(blob.size as u64)).await?;
        }
        Ok(())
    }
}

async fn within<T>(
    limit: Duration,
    verb: &str,
    name: &Reference,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let answer = tokio::time::timeout(limit, request).await.map_err(|_| "the registry did not answer".to_owned());
    let answer = answer.and_then(|answer| answer.map_err(|error| causes(&error)));
    answer.map_err(|why| Fault::Transport(format!("cannot {verb} {name}: {}", why.trim())))
}

fn is_missing(error: &Error) -> bool {
    use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
    match error {
        Error::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| matches!(error.code, ManifestUnknown | NameUnknown | NotFound))
        }
        Error::ServerError { code, .. } => *code == 404,
        _ => false,
    }
}

fn saved_login(registry: &str) -> RegistryAuth {
    let docker_key = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    let podman = docker_credential::get_podman_credential(registry);
    match podman.or_else(|_| docker_credential::get_credential(docker_key)) {
        Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        // Azure, which is who issues these, takes one as the password of this user.
        Ok(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
        }
        Err(_) => RegistryAuth::Anonymous,
    }
}

/// The login for this image's registry, as `containers-auth.json` spells it.
pub(super) fn auth_file(name: &Reference) -> String {
    let auths = match saved_login(name.registry()) {
        RegistryAuth::Basic(user, password) => {
            json!({name.registry(): {"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))}})
        }
        RegistryAuth::Anonymous | RegistryAuth::Bearer(_) => json!({}),
    };
    json!({"auths": auths}).to_string()
}

fn descriptor(media_type: &str, digest: Digest, size: u64) -> OciDescriptor {
    OciDescriptor { media_type: media_type.into(), digest: digest.to_string(), size: size as i64, ..Default::default() }
}

/// Docker's layers are OCI's under other names, and a manifest may not mix the two.
fn as_oci(layer: &OciDescriptor) -> OciDescriptor {
    let media_type = match layer.media_type.as_str() {
        manifest::IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE => manifest::IMAGE_LAYER_GZIP_MEDIA_TYPE,
        manifest::IMAGE_DOCKER_LAYER_TAR_MEDIA_TYPE => manifest::IMAGE_LAYER_MEDIA_TYPE,
        other => other,
    };
    OciDescriptor { media_type: media_type.into(), ..layer.clone() }
}

/// The configuration of `base` with `layers` on top.
fn stack(base: &Value, layers: &[Layer], working_dir: &str) -> Option<Vec<u8>> {
    let mut config = base.clone();
    config.pointer_mut("/rootfs/diff_ids")?.as_array_mut()?.extend(layers.iter().map(|layer| json!(layer.diff_id)));
    if let Some(history) = config["history"].as_array_mut().filter(|history| !history.is_empty()) {
        history.extend(layers.iter().map(|_| json!({"created_by": "crucible"})));
    }
    let mut settings = config["config"].as_object().cloned().unwrap_or_default();
    settings.insert("WorkingDir".into(), working_dir.into());
    // A runtime would put an empty volume over whatever the candidate has at such a path.
    settings.remove("Volumes");
    config["config"] = settings.into();
    serde_json::to_vec(&config).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_alone() {
        let plain = |name: &str| is_loopback(&name.parse().unwrap());
        assert!(["127.0.0.1:5000/a", "localhost/a", "localhost:1/a/b"].into_iter().all(plain));
        assert!(
            !["127.0.0.1.example.com/a", "localhost.example.com:5000/a", "10.0.0.1/a", "debian"].into_iter().any(plain)
        );
    }

    #[test]
    fn stacking_keeps_what_the_base_sets() {
        let digest = Digest::of("");
        let layer = Layer { file: tempfile::tempfile().unwrap(), size: 0, digest, diff_id: digest };
        let base = json!({"config": {"Env": ["A=1"]}, "rootfs": {"diff_ids": ["x"]}, "history": [{}]});
        let config: Value = serde_json::from_slice(&stack(&base, &[layer], "/src").unwrap()).unwrap();
        assert_eq!(config["config"], json!({"Env": ["A=1"], "WorkingDir": "/src"}));
        assert_eq!(config["rootfs"]["diff_ids"], json!(["x", digest]));
        assert_eq!(config["history"].as_array().unwrap().len(), 2);
        assert_eq!(stack(&json!({}), &[], "/src"), None);
    }
}
