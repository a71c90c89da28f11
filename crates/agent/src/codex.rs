//! Codex, headless, through its streamed JSON.

use std::io;
use std::path::Path;

use jiff::ZonedDateTime;
use serde_json::Value;

use crate::install::Install;
use crate::login::{Format, Login};
use crate::program::{Env, Heard, Launch, Program, Variables};
use crate::{AgentError, codex_failure};

const LOGIN: Format = Format {
    folder: ".codex",
    file: "auth.json",
    keys: &["auth_mode", "OPENAI_API_KEY", "tokens", "last_refresh"],
    secrets: &["/OPENAI_API_KEY", "/tokens/access_token"],
    refreshed: &["/tokens/id_token", "/tokens/access_token", "/tokens/refresh_token", "/last_refresh"],
};

const ARGUMENTS: [&str; 6] = [
    "exec",
    "--json",
    "--ephemeral",
    "--skip-git-repo-check",
    "--ignore-rules",
    // Nobody is there to ask, and its own sandbox cannot start inside ours.
    "--dangerously-bypass-approvals-and-sandbox",
];

/// The first two would hand an unattended agent whatever is connected to the user's account, such as their mail. With
/// the last, a turn that cannot reach its model would wait for ever.
const FEATURES: &str = "\
features.apps = false
features.plugins = false
features.unbounded_connection_retries = false
";

pub(crate) struct Codex {
    install: Install,
    model: Option<String>,
    env: Env,
    base_url: Option<String>,
    login: Option<Login>,
}

impl Codex {
    pub(crate) fn new(model: Option<String>, variables: &Variables) -> Result<Self, AgentError> {
        let install = Install::find("codex", "run `npm install -g @openai/codex`", variables)?;
        let stored = Login::find(&LOGIN, &variables.folder("CODEX_HOME", LOGIN.folder));
        let (key, login) = match (variables.get("CODEX_API_KEY"), stored, variables.get("OPENAI_API_KEY")) {
            (Some(key), ..) | (None, Err(_), Some(key)) => (Some(key), None),
            (None, Ok(login), _) => (None, Some(login)),
            (None, Err(looked_at), None) => {
                let fix = "run `codex login`, or set CODEX_API_KEY";
                return Err(AgentError::MissingLogin { program: "codex", looked_at, fix });
            }
        };
        let env = key.map(|key| ("CODEX_API_KEY".into(), key.clone())).into_iter().collect();
        let base_url = variables.get("OPENAI_BASE_URL").map(|url| url.to_string_lossy().into_owned());
        Ok(Self { install, model, env, base_url, login })
    }

    fn config(&self, workspace: &Path) -> String {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let mut config = FEATURES.to_owned();
        if let Some(url) = &self.base_url {
            // Only OpenAI's own servers can be counted on to read compressed requests.
            config += &format!("features.enable_request_compression = false\nopenai_base_url = {}\n", quoted(url));
        }
        // A trusted project's `.codex` starts hooks and servers, and this one is whatever the last turn left there.
        config += &format!("[projects.{}]\ntrust_level = \"untrusted\"\n", quoted(&workspace.to_string_lossy()));
        config
    }
}

impl Program for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    fn prepare(&self, home: &Path, workspace: &Path, _max_cost: Option<f64>) -> io::Result<Launch> {
        let folder = home.join(LOGIN.folder);
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("config.toml"), self.config(workspace))?;
        let mut env = self.env.clone();
        env.insert("CODEX_HOME".into(), folder.into());
        let model = self.model.as_ref().map(|model| format!("--model={model}"));
        Ok(self.install.launch(ARGUMENTS.map(String::from).into_iter().chain(model).chain(["-".into()]), env))
    }

    fn hear(&self, line: &str, heard: &mut Heard) -> Vec<String> {
        hear(&serde_json::from_str(line).unwrap_or_default(), heard).into_iter().collect()
    }
}

fn hear(event: &Value, heard: &mut Heard) -> Option<String> {
    let text = |value: &Value| value.as_str().map(String::from);
    let item = &event["item"];
    match (event["type"].as_str()?, item["type"].as_str()) {
        ("turn.started", _) => heard.failure = Some("it ended before it gave a result".into()),
        ("turn.failed", _) => {
            let message = text(&event["error"]["message"]).unwrap_or_else(|| "it gave no reason".into());
            heard.unavailable = codex_failure::will_pass(&message);
            heard.limit_ends = codex_failure::reset(&message, &ZonedDateTime::now());
            heard.failure = Some(message);
        }
        ("turn.completed", _) => {
            heard.failure = None;
            heard.input_tokens = event["usage"]["input_tokens"].as_u64();
            heard.output_tokens = event["usage"]["output_tokens"].as_u64();
        }
        ("item.completed", Some("agent_message")) => {
            heard.summary = text(&item["text"])?;
            return Some(heard.summary.clone());
        }
        ("item.completed", Some("file_change")) => {
            let paths: Vec<&str> =
                item["changes"].as_array()?.iter().filter_map(|edit| edit["path"].as_str()).collect();
            return Some(format!("Edit {}", paths.join(", ")));
        }
        ("item.started", Some("command_execution")) => return text(&item["command"]),
        // Neither ends the turn.
        ("item.completed", Some("error")) => return text(&item["message"]),
        ("error", _) => return text(&event["message"]),
        _ => {}
    }
    None
}
