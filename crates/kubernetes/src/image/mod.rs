//! Candidates as images: the base, then the candidate as built, then the reference.
//!
//! What `install_cmd` leaves is an image of its own, so that another reference, or a part of it, is only another layer.

mod buildah;
mod layer;
mod planted;
mod registry;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{BufReader, Seek};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crucible_broker::{Build, BuildOrder, Fault, Job, Origin, Planted};
use crucible_manifest::{KubernetesProfile, Recipe};
use crucible_trees::{Candidate, Store, TreeId};
use crucible_types::{Digest, Id, excerpt};
use oci_client::Reference;
use tokio::sync::Mutex;

use self::buildah::{Install, machine};
use self::layer::{Access, Placed};
use self::registry::{Image, Registry};
use crate::{contain, durable};

pub(crate) const REFERENCE_DIR: &str = "/crucible/reference";
const OWN_DIR: &str = "crucible";
/// Logins expire, so a client is not kept for long.
const CLIENT_AGE: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Images {
    store: Arc<Store>,
    recipe: Recipe,
    repository: Reference,
    architecture: String,
    /// Holds the name of every image that was built here, and the compiler caches.
    folder: PathBuf,
    /// By `base_image` as written. Each is resolved once, so that all results of one process have one substrate.
    bases: Mutex<BTreeMap<String, Base>>,
}

#[derive(Clone)]
struct Base {
    image: Arc<Image>,
    registry: Arc<Registry>,
    connected: Instant,
}

impl Images {
    pub(crate) fn new(
        profile: &KubernetesProfile,
        recipe: &Recipe,
        store: Arc<Store>,
        folder: PathBuf,
    ) -> Result<Self, Fault> {
        base_name(recipe)?;
        src_dir(recipe)?;
        let architecture = profile.node_selector.get("kubernetes.io/arch").map_or("amd64", String::as_str).to_owned();
        let repository = parse("[measure.kubernetes].registry", &profile.registry)?;
        Ok(Self { store, recipe: recipe.clone(), repository, architecture, folder, bases: Mutex::default() })
    }

    async fn base(&self, recipe: &Recipe) -> Result<Base, Fault> {
        let name = base_name(recipe)?;
        let mut bases = self.bases.lock().await;
        let known = bases.get(&name.whole());
        if let Some(base) = known.filter(|base| base.connected.elapsed() < CLIENT_AGE) {
            return Ok(base.clone());
        }
        let registry = Arc::new(Registry::new([&name, &self.repository], self.architecture.clone())?);
        let image = match known {
            Some(base) => base.image.clone(),
            None => Arc::new(registry.describe(&name).await?),
        };
        let base = Base { image, registry, connected: Instant::now() };
        bases.insert(name.whole(), base.clone());
        Ok(base)
    }

    /// The digest of today's base image.
    pub(crate) async fn base_digest(&self) -> Result<String, Fault> {
        Ok(self.base(&self.recipe).await?.image.name.digest().unwrap_or_default().to_owned())
    }

    fn tagged(&self, tag: String) -> Reference {
        Reference::with_tag(self.repository.registry().into(), self.repository.repository().into(), tag)
    }

    /// Holds a token that is in the tags of this candidate's images, once its build has been forgotten.
    fn renewal(&self, candidate: &Candidate) -> PathBuf {
        self.folder.join(format!("renewed-{}", candidate.build_digest().hex()))
    }

    /// A base whose tag has moved makes another image of the same candidate, and so does a build that was forgotten.
    fn tag(&self, name: &str, candidate: Option<&Candidate>, base: &Base) -> Reference {
        let token = candidate.and_then(|candidate| fs::read_to_string(self.renewal(candidate)).ok());
        let renewed = token.map(|token| format!("-{token}")).unwrap_or_default();
        self.tagged(format!("{name}-{}{renewed}", Digest::of_json(&base.image.name.digest()).short()))
    }

    /// The tag of an image that jobs run. It holds this engine's `$CRUCIBLE_CONTAIN`.
    fn tag_for_jobs(&self, digest: Digest, candidate: Option<&Candidate>, base: &Base) -> Reference {
        self.tag(&format!("{}-{}", digest.hex(), Digest::of(crucible_contain::PROGRAM).short()), candidate, base)
    }

    /// No image is deleted, since Jobs may be using it and few registries allow that.
    pub(crate) fn forget(&self, digest: Digest) -> Result<(), Fault> {
        let candidate = self.store.candidate(digest).map_err(from_store)?;
        if candidate.recipe.install_cmd.is_none() {
            return Ok(());
        }
        durable::write(&self.renewal(&candidate), &Id::random().to_string()).map_err(machine)
    }

    /// Asks the registry, which is the only one that knows.
    pub(crate) async fn find(&self, digest: Digest) -> Result<Option<String>, Fault> {
        let candidate = self.store.candidate(digest).ok();
        let base = self.base(candidate.as_ref().map_or(&self.recipe, |candidate| &candidate.recipe)).await?;
        Ok(base.registry.find(&self.tag_for_jobs(digest, candidate.as_ref(), &base)).await?.map(|image| image.whole()))
    }

    pub(crate) async fn build(&self, order: &BuildOrder) -> Result<Build, Fault> {
        let candidate = self.store.candidate(order.digest).map_err(from_store);
        let made = match self.find(order.digest).await? {
            Some(image) => Ok((image, Origin::Reused)),
            None => self.make(order, candidate.as_ref().map_err(Fault::clone)?).await?,
        };
        let recipe = candidate.as_ref().map_or(&self.recipe, |candidate| &candidate.recipe);
        Ok(match made {
            Ok((image, origin)) => {
                Build::Ready { planted: self.planted(&image, recipe).await?, image: Some(image), origin }
            }
            Err(message) => Build::Failed { message },
        })
    }

    /// Read from the image itself, so it is known also for one that another machine built.
    async fn planted(&self, image: &str, recipe: &Recipe) -> Result<Planted, Fault> {
        if recipe.install_cmd.is_none() {
            return Ok(Planted::new());
        }
        let base = self.base(recipe).await?;
        let image = base.registry.describe(&parse("the image", image)?).await?;
        // The build's layer is the one beneath the reference's.
        let [.., layer, _] = &image.layers[..] else {
            return Err(Fault::Transport(format!("{} lacks the layer of its build", image.name)));
        };
        let memo =
            self.folder.join(format!("planted-{}", Digest::of_json(&(base.image.name.digest(), &layer.digest)).hex()));
        if let Some(known) = fs::read(&memo).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(known);
        }
        let mut file =
            fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder)).map_err(machine)?;
        base.registry.download(&image, layer, file.try_clone().map_err(machine)?).await?;
        file.rewind().map_err(machine)?;
        let archive = flate2::bufread::MultiGzDecoder::new(BufReader::new(file));
        let mut written = planted::read(archive, &Path::new("/").join(src_dir(recipe)?)).map_err(machine)?;
        if !written.others.is_empty() {
            let _turn = self.lock().await?;
            written.planted.extend(buildah::present_in(&base.image.name, &written.others, &self.folder).await?);
        }
        durable::write(&memo, &serde_json::json!(written.planted).to_string()).map_err(machine)?;
        Ok(written.planted)
    }

    /// The image that holds just what the job may see. One of a part is made when it is first needed.
    pub(crate) async fn for_job(&self, job: &Job<'_>, build_limit: Duration) -> Result<String, Fault> {
        let gone = || Fault::Transport(format!("the image of {} was deleted from the registry", job.digest.short()));
        let reference = job.template.reference.as_deref();
        if job.inputs.is_none() && reference.is_none() {
            return self.find(job.digest).await?.ok_or_else(gone);
        }
        let whole = self.store.candidate(job.digest).map_err(from_store)?;
        let part = self.store.part_of(&whole, job.inputs, reference).map_err(from_store)?;
        let order = BuildOrder { id: job.id, digest: part.digest(), limit: build_limit, log: job.log.clone() };
        match self.make(&order, &part).await? {
            Ok((image, _)) => Ok(image),
            Err(message) => Err(Fault::Transport(format!("cannot make the job's image: {message}"))),
        }
    }

    /// The inner error is the candidate's.
    async fn make(&self, order: &BuildOrder, candidate: &Candidate) -> Result<Result<(String, Origin), String>, Fault> {
        let base = self.base(&candidate.recipe).await?;
        let tag = self.tag_for_jobs(order.digest, Some(candidate), &base);
        if let Some(image) = base.registry.find(&tag).await? {
            return Ok(Ok((image.whole(), Origin::Reused)));
        }
        fs::create_dir_all(&self.folder).map_err(machine)?;
        let (image, origin) = match self.assemble(order, candidate, &base, &tag).await? {
            Ok((image, origin)) => (image.whole(), origin),
            Err(message) => return Ok(Err(message)),
        };
        let memo = self.folder.join(format!("image-{}", Digest::of(tag.whole()).hex()));
        let origin = fs::read_to_string(&memo)
            .map_or(origin, |old| Origin::Rebuilt(format!("its image {old} was deleted from the registry")));
        durable::write(&memo, &image).map_err(machine)?;
        Ok(Ok((image, origin)))
    }

    /// Builds of one state folder take turns.
    async fn lock(&self) -> Result<File, Fault> {
        let file = File::create(self.folder.join("build.lock")).map_err(machine)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(TryLockError::Error(error)) => return Err(machine(error)),
            }
        }
    }

    /// The inner error is the candidate's.
    async fn assemble(
        &self,
        order: &BuildOrder,
        candidate: &Candidate,
        base: &Base,
        tag: &Reference,
    ) -> Result<Result<(Reference, Origin), String>, Fault> {
        let (store, recipe, folder) = (&*self.store, &candidate.recipe, &*self.folder);
        let at = src_dir(recipe)?;
        let access = if base.image.runs_as_root() { Access::Root } else { Access::Everyone };
        let source = Placed { store, tree: candidate.source, at: &at, access, modified: None };
        if let Some(path) = source.whiteout().map_err(machine)? {
            return Ok(Err(format!(
                "an image cannot hold a name that starts with .wh.: {}",
                excerpt(&path.to_string_lossy(), 500)
            )));
        }
        let mut origin = Origin::Built;
        let (lower, mut layers) = match &recipe.install_cmd {
            None => (base.image.clone(), vec![source.layer(&at, &[], folder).map_err(machine)?]),
            Some(command) => {
                let installed =
                    self.tag(&format!("installed-{}", candidate.build_digest().hex()), Some(candidate), base);
                let is_there = async || self.base(recipe).await?.registry.find(&installed).await;
                // Another build may have pushed it while this one waited for its turn.
                let turn = if is_there().await?.is_none() { Some(self.lock().await?) } else { None };
                if turn.is_some() && is_there().await?.is_none() {
                    let is_afresh = self.renewal(candidate).exists();
                    let install = Install {
                        architecture: &self.architecture,
                        order,
                        recipe,
                        command,
                        base: &base.image.name,
                        source,
                        folder,
                        is_afresh,
                    };
                    if let Err(message) = install.push_as(&installed).await? {
                        return Ok(Err(message));
                    }
                } else {
                    origin = Origin::Reused;
                }
                (Arc::new(self.base(recipe).await?.registry.describe(&installed).await?), Vec::new())
            }
        };
        // Last, so that the build can neither read the reference nor leave anything beside it.
        let (tree, place) = (candidate.reference.unwrap_or_else(TreeId::empty), Path::new(&REFERENCE_DIR[1..]));
        let reference = Placed { store, tree, at: place, access: Access::ReadOnly, modified: None };
        let tools = contain::files(&self.architecture, &Path::new("/").join(&at), &[]);
        layers.push(reference.layer(Path::new(OWN_DIR), &tools, folder).map_err(machine)?);
        let image =
            self.base(recipe).await?.registry.append(&lower, layers, &format!("/{}", at.display()), tag).await?;
        Ok(Ok((image, origin)))
    }
}

fn from_store(error: crucible_trees::Error) -> Fault {
    if error.is_callers_mistake() { Fault::Rejected(error.to_string()) } else { Fault::Transport(error.to_string()) }
}

fn parse(key: &str, name: &str) -> Result<Reference, Fault> {
    name.parse().map_err(|error| Fault::Rejected(format!("{key} `{name}` is not the name of an image: {error}")))
}

fn base_name(recipe: &Recipe) -> Result<Reference, Fault> {
    let missing = || Fault::Rejected("the kubernetes executor needs [measure.build].base_image in the manifest".into());
    parse("[measure.build].base_image", recipe.base_image.as_deref().ok_or_else(missing)?)
}

/// Relative to the image's root.
fn src_dir(recipe: &Recipe) -> Result<PathBuf, Fault> {
    let written = recipe.src_dir.as_deref().unwrap_or("/workspace");
    let path: PathBuf = Path::new(written).components().filter(|part| *part != Component::RootDir).collect();
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || path.as_os_str().is_empty() || path.starts_with(OWN_DIR) {
        return Err(Fault::Rejected(format!(
            "[measure.build].src_dir `{written}` must be a folder of its own, outside /{OWN_DIR}"
        )));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_candidate_gets_a_folder_of_its_own() {
        let place = |path: &str| src_dir(&Recipe { src_dir: Some(path.into()), ..Default::default() }).ok();
        assert_eq!(place("/opt//src/"), Some("opt/src".into()));
        assert_eq!(["/", "/crucible/reference", "/a/../crucible"].map(place), [None, None, None]);
    }
}
