//! An agent as a run froze it, and one turn of it from an empty home to a report.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crucible_broker::Fault;
use crucible_local::{Host, WorkspaceCommand};
use crucible_manifest::{AgentSettings, Backend, Goal};
use crucible_trees::remove_all;
use crucible_types::{End, Id, JobLog, StateDir, Stop, decode, excerpt, printable};
use jiff::Timestamp;

use crate::claude::Claude;
use crate::codex::Codex;
use crate::command::Command;
use crate::error::read;
use crate::program::{Env, Heard, Program, Variables};
use crate::prompt::Template;
use crate::transcript::Transcript;
use crate::{AgentError, Briefing};

const MAX_TEXT_MIB: u64 = 1;

pub struct Agent {
    program: Box<dyn Program>,
    goal: String,
    template: Template,
    /// `[agent].env`, and the values of `[agent].pass_env`.
    env: Env,
    timeout: Option<Duration>,
    gpus: u32,
    host: Arc<Host>,
    state: StateDir,
}

pub struct Turn<'a> {
    /// Names the turn's log, [`StateDir::job_log`].
    pub id: Id,
    /// Counts from 1.
    pub iter: u32,
    /// Tells its home from those of the turns that run beside it.
    pub seat: usize,
    pub workspace: &'a Path,
    pub prompt: &'a str,
    /// The dollars that it may spend, for an agent that [reports its cost](Agent::reports_cost).
    pub max_cost: Option<f64>,
    /// It gets only the CPU time that jobs leave.
    pub background: bool,
    /// Gets short, printable lines about what the agent is doing.
    pub show: &'a (dyn Fn(&str) + Sync),
    /// Gets those of them that are the agent's own words.
    pub said: &'a (dyn Fn(&str) + Sync),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TurnReport {
    pub end: TurnEnd,
    /// The agent's own last words.
    pub summary: String,
    pub secs: f64,
    /// `None` is unknown, not zero.
    pub cost_usd: Option<f64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TurnEnd {
    Done,
    Failed(String),
    /// The model's provider has refused it for now, and may have said until when.
    Deferred {
        reason: String,
        until: Option<Timestamp>,
    },
    /// The machine failed, not the agent.
    Mishap(String),
    /// By the stop. Running out of `[agent].timeout` is a failure.
    Interrupted,
}

/// Why a turn has no exit status.
#[derive(Debug, thiserror::Error)]
enum Mishap {
    #[error("cannot prepare the agent's home: {0}")]
    Home(io::Error),
    #[error("cannot copy the agent's login: {0}")]
    Lend(io::Error),
    #[error("cannot run the agent: {0}")]
    Host(Fault),
    #[error("cannot write the agent's log: {0}")]
    Log(io::Error),
}

fn read_text(what: &'static str, path: &Path) -> Result<String, AgentError> {
    let text = decode(&read(what, path, MAX_TEXT_MIB)?).map(String::from);
    text.ok_or_else(|| AgentError::NotText { what, path: path.to_owned() })
}

fn short(text: &str) -> String {
    printable(&excerpt(text.trim(), 200))
}

fn chosen_variables(settings: &AgentSettings, engine: &Env) -> Env {
    let passed = settings.pass_env.iter().filter_map(|name| Some((name.into(), engine.get(OsStr::new(name))?.clone())));
    passed.chain(settings.env.iter().map(|(name, value)| (name.into(), value.into()))).collect()
}

impl Agent {
    /// Reads the goal, the template and the script now, so that later edits do not reach the run, and finds the program
    /// and its login. `env` is the engine's. Nothing is written.
    pub fn new(
        settings: &AgentSettings,
        host: Arc<Host>,
        state: StateDir,
        env: &BTreeMap<OsString, OsString>,
    ) -> Result<Self, AgentError> {
        let goal = match &settings.goal {
            Goal::Text(text) => text.clone(),
            Goal::File(path) => read_text("the goal", path)?,
        };
        if goal.trim().is_empty() {
            return Err(AgentError::EmptyGoal);
        }
        let template = match &settings.method_prompt {
            Some(path) => Template::new(read_text("the method prompt", path)?),
            None => Template::default(),
        };
        let chosen = chosen_variables(settings, env);
        let (model, variables) = (settings.model.clone(), Variables { engine: env, chosen: &chosen });
        let program: Box<dyn Program> = match &settings.backend {
            Backend::Command(script) => Box::new(Command::new(script, model, &host.site().checkout, &variables)?),
            Backend::Claude => Box::new(Claude::new(model, &variables)?),
            Backend::Codex => Box::new(Codex::new(model, &variables)?),
        };
        Ok(Self { program, goal, template, env: chosen, timeout: settings.timeout, gpus: settings.gpus, host, state })
    }

    pub fn goal(&self) -> &str {
        &self.goal
    }

    /// `command`, `claude` or `codex`.
    pub fn name(&self) -> &'static str {
        self.program.name()
    }

    /// Whether turns can be given a budget in dollars. One that is cut short still has an unknown cost.
    pub fn reports_cost(&self) -> bool {
        self.program.reports_cost()
    }

    pub fn prompt(&self, iter: u32, briefing: &Briefing) -> String {
        self.template.render(&self.goal, iter, briefing)
    }

    /// Lets the agent edit the workspace, and returns once no process of it is left.
    pub fn turn(&self, turn: &Turn, stop: &Stop) -> TurnReport {
        let started = Instant::now();
        let show = |text: &str| (turn.show)(&short(text));
        let (mut heard, mut complaint) = (Heard::default(), String::new());
        let end = self.host.work_area().map_err(Mishap::Home).and_then(|area| {
            // Always the same place, so that the next turn clears what a crash left.
            let home = area.join(format!("agent-home-{}", turn.seat));
            let end = self.run(turn, &home, stop, &show, &mut heard, &mut complaint);
            if let Err(error) = remove_all(&home) {
                show(&format!("cannot remove {}: {error}", home.display()));
            }
            end
        });
        let because =
            |reason: &str| if reason.is_empty() { String::new() } else { format!(": {}", excerpt(reason, 500)) };
        let is_deferred = matches!(end, Ok(End::Exit(code)) if self.program.is_deferred(code, &heard));
        let end = match (end, heard.failure) {
            (Ok(End::Exit(0)), None) => TurnEnd::Done,
            _ if stop.is_raised() => TurnEnd::Interrupted,
            (_, failure) if is_deferred => {
                let said =
                    failure.unwrap_or_else(|| if complaint.is_empty() { heard.summary.clone() } else { complaint });
                let reason = format!("the model is not available{}", because(said.trim()));
                TurnEnd::Deferred { reason, until: heard.limit_ends }
            }
            (Ok(End::Exit(_)), Some(failure)) => TurnEnd::Failed(format!("the agent failed{}", because(&failure))),
            (Ok(end), _) => TurnEnd::Failed(format!("the agent {end}{}", because(&complaint))),
            (Err(mishap), _) => TurnEnd::Mishap(mishap.to_string()),
        };
        TurnReport {
            end,
            summary: excerpt(heard.summary.trim(), 2000),
            secs: started.elapsed().as_secs_f64(),
            cost_usd: heard.cost_usd,
            input_tokens: heard.input_tokens,
            output_tokens: heard.output_tokens,
        }
    }

    /// `complaint` is left holding the last line of standard error.
    fn run(
        &self,
        turn: &Turn,
        home: &Path,
        stop: &Stop,
        show: &dyn Fn(&str),
        heard: &mut Heard,
        complaint: &mut String,
    ) -> Result<End, Mishap> {
        let launch = remove_all(home)
            .and_then(|()| DirBuilder::new().mode(0o700).create(home))
            .and_then(|()| self.program.prepare(home, turn.workspace, turn.max_cost))
            .map_err(Mishap::Home)?;
        let mut loan = self.program.login().map(|login| login.lend(home)).transpose().map_err(Mishap::Lend)?;
        let mut env = self.env.clone();
        env.extend(launch.env);
        env.insert("CRUCIBLE_ITER".into(), turn.iter.to_string().into());
        let command = WorkspaceCommand {
            dir: turn.workspace,
            argv: launch.argv,
            stdin: turn.prompt.as_bytes(),
            env,
            pass_env: &[],
            gpus: self.gpus,
            network: true,
            home,
            readable: launch.readable,
            limit: self.timeout,
            background: turn.background,
        };

        let log = RefCell::new(JobLog::new(self.state.job_log(turn.id)));
        let mut stdout = Transcript::new(&log, |line| {
            for text in self.program.hear(line, heard) {
                show(&text);
                if text == heard.summary {
                    (turn.said)(&short(&text));
                }
            }
            // At once, in case the engine dies before the turn ends. A failure shows when it is tried again below.
            let _ = loan.as_mut().map(|loan| loan.bring_back());
        });
        let mut stderr = Transcript::new(&log, |line| {
            *complaint = excerpt(line, 500);
            show(line);
        });
        let end = self.host.run_in_workspace(command, &mut stdout, &mut stderr, stop);
        stdout.finish();
        stderr.finish();
        if let Some(Err(error)) = loan.as_mut().map(|loan| loan.bring_back()) {
            show(&format!("cannot save the refreshed login, so you may have to log in again: {error}"));
        }
        log.into_inner().finish().map_err(Mishap::Log)?;
        end.map_err(Mishap::Host)
    }
}
