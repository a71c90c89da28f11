//! `deploy render`: a run as Kubernetes objects.

use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};
use crucible_kubernetes::Deployment;
use crucible_manifest::{Manifest, Oracles};
use crucible_trees::Repo;

use crate::args::Render;
use crate::exit::{Exit, done};
use crate::project::Context;

pub(super) fn render(context: &Context, args: Render) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let manifest = &project.manifest;
    let checkout =
        Repo::discover(&manifest.dir)?.context("the pod clones the project, so it must be in a git repository")?;
    let repo =
        args.repo.or_else(|| origin(checkout.top())).context("name the git URL for the pod to clone with --repo")?;
    let caps = if matches!(manifest.oracles, Oracles::Graph(_)) { project.required_caps()? } else { project.caps() };
    done(&crucible_kubernetes::render(&Deployment {
        image: &args.image,
        repo: &repo,
        manifest: manifest.path.strip_prefix(checkout.top()).context("the manifest is outside its repository")?,
        iterations: args.iterations,
        profile: &project.profile,
        caps: &caps,
        templates: &manifest.templates,
    })?)
}

/// An origin with a password or a token in it is not offered, since the objects are no place for one.
fn origin(checkout: &Path) -> Option<String> {
    let output = Command::new("git").args(["remote", "get-url", "origin"]).current_dir(checkout).output().ok()?;
    let url = String::from_utf8(output.stdout).ok()?.trim().to_owned();
    (output.status.success() && !(url.starts_with("http") && url.contains('@'))).then_some(url)
}
