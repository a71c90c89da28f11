//! Claude Code, headless, through its streamed JSON.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use serde_json::Value;

use crate::AgentError;
use crate::install::Install;
use crate::login::{Format, Login};
use crate::program::{Env, Heard, Launch, Program, Variables};

const LOGIN: Format = Format {
    folder: ".claude",
    file: ".credentials.json",
    keys: &["claudeAiOauth"],
    secrets: &["/claudeAiOauth/accessToken"],
    refreshed: &[
        "/claudeAiOauth/accessToken",
        "/claudeAiOauth/refreshToken",
        "/claudeAiOauth/expiresAt",
        "/claudeAiOauth/refreshTokenExpiresAt",
    ],
};
const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// A cloud's credentials open far more than a model, so they go in only where the manifest hands them on.
const CLOUDS: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

const ARGUMENTS: [&str; 7] = [
    "--print",
    "--output-format=stream-json",
    "--verbose",
    "--no-session-persistence",
    // Nobody is there to ask, and our sandbox is the boundary.
    "--permission-mode=bypassPermissions",
    // The workspace's hooks and servers are whatever the last turn left there.
    "--setting-sources=user",
    "--strict-mcp-config",
];

pub(crate) struct Claude {
    install: Install,
    model: Option<String>,
    env: Env,
    login: Option<Login>,
}

impl Claude {
    pub(crate) fn new(model: Option<String>, variables: &Variables) -> Result<Self, AgentError> {
        let install = Install::find("claude", "run `npm install -g @anthropic-ai/claude-code`", variables)?;
        let mut env = variables.pick(&KEYS);
        let login = if !env.is_empty() || CLOUDS.iter().any(|name| variables.chosen.contains_key(OsStr::new(name))) {
            None
        } else {
            let fix = "run `claude auth login`, or set ANTHROPIC_API_KEY";
            let found = Login::find(&LOGIN, &variables.folder("CLAUDE_CONFIG_DIR", LOGIN.folder));
            Some(found.map_err(|looked_at| AgentError::MissingLogin { program: "claude", looked_at, fix })?)
        };
        env.extend(variables.pick(&["ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"]));
        // Without the first, it refuses to skip its prompts for root.
        env.extend(["IS_SANDBOX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"].map(|name| (name.into(), "1".into())));
        Ok(Self { install, model, env, login })
    }
}

impl Program for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    fn prepare(&self, home: &Path, _workspace: &Path, max_cost: Option<f64>) -> io::Result<Launch> {
        let model = self.model.as_ref().map(|model| format!("--model={model}"));
        let budget = max_cost.map(|dollars| format!("--max-budget-usd={dollars}"));
        let mut env = self.env.clone();
        env.insert("CLAUDE_CONFIG_DIR".into(), home.join(LOGIN.folder).into());
        Ok(self.install.launch(ARGUMENTS.map(String::from).into_iter().chain(model).chain(budget), env))
    }

    fn hear(&self, line: &str, heard: &mut Heard) -> Vec<String> {
        hear(&serde_json::from_str(line).unwrap_or_default(), heard)
    }
}

fn hear(event: &Value, heard: &mut Heard) -> Vec<String> {
    match (event["type"].as_str(), event["subtype"].as_str()) {
        (Some("system"), Some("init")) => {
            heard.failure = Some("it ended before it gave a result".into());
            Vec::new()
        }
        (Some("system"), Some("api_retry")) => {
            let status = event["error_status"].as_u64().map_or("no answer".into(), |status| format!("HTTP {status}"));
            vec![format!("retrying the model ({status}), {} of {}", event["attempt"], event["max_retries"])]
        }
        (Some("assistant"), _) => {
            heard.answered |= event["message"]["usage"]["input_tokens"].as_u64() > Some(0);
            let blocks = event["message"]["content"].as_array().into_iter().flatten();
            blocks.filter_map(|block| describe(block, heard)).collect()
        }
        (Some("result"), subtype) => {
            conclude(event, subtype.unwrap_or("unknown"), heard);
            Vec::new()
        }
        _ => Vec::new(),
    }
}

fn describe(block: &Value, heard: &mut Heard) -> Option<String> {
    if let Some(text) = block["text"].as_str() {
        heard.summary = text.to_owned();
        return Some(text.to_owned());
    }
    let subject = ["command", "file_path", "pattern", "url", "query", "description"];
    let subject = subject.iter().find_map(|key| block["input"][key].as_str()).unwrap_or_default();
    Some(format!("{} {subject}", block["name"].as_str()?))
}

fn conclude(result: &Value, subtype: &str, heard: &mut Heard) {
    let text = result["result"].as_str().or(result["errors"][0].as_str()).filter(|text| !text.is_empty());
    // An error of the API still has the subtype `success`.
    if subtype == "success" && result["is_error"] != true {
        heard.failure = None;
        heard.summary = text.unwrap_or(&heard.summary).to_owned();
    } else {
        heard.failure = Some(text.unwrap_or(subtype).to_owned());
    }
    // A crash can reset the total to zero.
    heard.cost_usd = result["total_cost_usd"].as_f64().filter(|&cost| cost > 0.0 || (cost == 0.0 && !heard.answered));
    let tokens =
        |keys: &[&str]| keys.iter().filter_map(|key| result["usage"][key].as_u64()).reduce(u64::saturating_add);
    heard.input_tokens = tokens(&["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
    heard.output_tokens = tokens(&["output_tokens"]);
}
