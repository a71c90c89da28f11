//! `broker`: the in-process broker, served over MCP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crucible_broker::{Fault, InProcess, Setup};
use crucible_manifest::{BROKER_DEFAULTS_VAR, JudgeSettings, MANIFEST_FILE, Manifest, Oracles, Templates};
use crucible_mcp::{Server, ServerConfig};

use crate::args::Broker;
use crate::exit::Exit;
use crate::project::{Context, Project, current_dir};
use crate::show;
use crate::signals::stop_on_signal;

pub(super) fn broker(context: &Context, args: &Broker) -> Result<Exit> {
    let token = context.broker_token()?;
    let mut project = Project::new(context, manifest(context)?)?;
    project.profile.max_inflight = context.options.max_inflight.map(usize::from).or(project.profile.max_inflight);
    stop_on_signal(&context.stop, false)?;
    let (state, store) = project.stored()?;
    let candidates = project.candidates(None)?;
    let server = Server::start(ServerConfig {
        listen: args.listen,
        token,
        broker: Arc::new(InProcess::new(Setup { served: true, ..project.setup()? })),
        store,
        state,
        templates: project.manifest.templates.clone(),
        reference: candidates.reference,
        caps: project.caps(),
        own_candidate: Box::new(move || candidates.working_tree().map_err(|error| Fault::Transport(error.to_string()))),
    })?;
    show::to_stdout(&format!("The broker is at {}", server.url()))?;
    context.stop.wait(Duration::MAX);
    Ok(Exit::Done)
}

/// `--manifest` wins over the variable, and the variable over the templates of a manifest that is merely near.
fn manifest(context: &Context) -> Result<Manifest> {
    let Some(defaults) = context.var(BROKER_DEFAULTS_VAR).filter(|_| context.options.manifest.is_none()) else {
        return Ok(Manifest::load_for_broker(&context.manifest_path()?)?);
    };
    let templates = Templates::from_broker_defaults(defaults)?;
    Ok(match context.find_manifest()? {
        Some(path) => Manifest { templates, ..Manifest::load_for_broker(&path)? },
        None => {
            // As if they were a manifest in this folder.
            let dir = current_dir()?;
            Manifest {
                path: dir.join(MANIFEST_FILE),
                text: String::new(),
                repo: dir.clone(),
                reference_dir: Some(dir.join("reference")).filter(|path| path.is_dir()),
                dir,
                judge: JudgeSettings::default(),
                agent: None,
                agent_files: Vec::new(),
                templates,
                oracles: Oracles::None,
                warnings: Vec::new(),
            }
        }
    })
}
