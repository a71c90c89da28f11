//! Claude Code, headless, through its streamed JSON.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::AgentError;
use crate::install::Install;
use crate::login::{Format, Login};
use crate::program::{Env, Heard, Launch, Program, Variables, is_temporary};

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
const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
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

/// Logging in with a Console account leaves an API key among the user's other settings.
fn console_key(variables: &Variables) -> Option<String> {
    let settings = std::fs::read(variables.folder(FOLDER_VARIABLE, "").join(".claude.json")).ok()?;
    serde_json::from_slice::<Value>(&settings).ok()?["primaryApiKey"].as_str().map(String::from)
}

impl Claude {
    pub(crate) fn new(model: Option<String>, variables: &Variables) -> Result<Self, AgentError> {
        let install = Install::find("claude", "run `npm install -g @anthropic-ai/claude-code`", variables)?;
        let mut env = variables.pick(&KEYS);
        let mut login = None;
        if env.is_empty() && !CLOUDS.iter().any(|name| variables.chosen.contains_key(OsStr::new(name))) {
            match (Login::find(&LOGIN, &variables.folder(FOLDER_VARIABLE, LOGIN.folder)), console_key(variables)) {
                (Ok(found), _) => login = Some(found),
                (Err(_), Some(key)) => env = Env::from([(KEYS[0].into(), key.into())]),
                (Err(looked_at), None) => {
                    let fix = "run `claude auth login`, or set ANTHROPIC_API_KEY";
                    return Err(AgentError::MissingLogin { program: "claude", looked_at, fix });
                }
            }
        }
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
        let budget = max_cost.map(|dollars| format!("--max-budget-usd={:.6}", dollars.max(1e-6)));
        let mut env = self.env.clone();
        env.insert(FOLDER_VARIABLE.into(), home.join(LOGIN.folder).into());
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
            heard.unavailable = event["error_status"].as_u64().is_none_or(is_temporary);
            let status = event["error_status"].as_u64().map_or("no answer".into(), |status| format!("HTTP {status}"));
            vec![format!("retrying the model ({status}), {} of {}", event["attempt"], event["max_retries"])]
        }
        (Some("rate_limit_event"), _) if event["rate_limit_info"]["status"] == "rejected" => {
            heard.unavailable = true;
            heard.limit_ends =
                event["rate_limit_info"]["resetsAt"].as_i64().and_then(|at| Timestamp::from_second(at).ok());
            Vec::new()
        }
        (Some("assistant"), _) => {
            if event["message"]["usage"]["input_tokens"].as_u64() > Some(0) {
                heard.answered = true;
                heard.unavailable = false;
            }
            // The program reports an error of the API as a message of its own making.
            heard.unavailable |= matches!(event["error"].as_str(), Some("rate_limit" | "overloaded" | "server_error"));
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
        if let Some(status) = result["api_error_status"].as_u64() {
            heard.unavailable = is_temporary(status);
        }
    }
    // A crash can reset the total to zero.
    heard.cost_usd = result["total_cost_usd"].as_f64().filter(|&cost| cost > 0.0 || (cost == 0.0 && !heard.answered));
    // `usage` beside it leaves some requests out, such as the one that broke the budget.
    let tokens = |keys: &[&str]| {
        let models = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        models.flat_map(|model| keys.iter().filter_map(|key| model[key].as_u64())).reduce(u64::saturating_add)
    };
    heard.input_tokens = tokens(&["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"]);
    heard.output_tokens = tokens(&["outputTokens"]);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(events: &[Value]) -> Heard {
        let mut heard = Heard::default();
        events.iter().for_each(|event| drop(hear(event, &mut heard)));
        heard
    }

    #[test]
    fn a_turn_without_a_result_failed_at_an_unknown_cost() {
        let heard = after(&[json!({"type": "system", "subtype": "init"}), json!(["noise"]), Value::Null]);
        assert!(heard.failure.is_some() && heard.cost_usd.is_none());
    }

    #[test]
    fn only_a_limit_or_an_outage_defers_a_turn() {
        let failed = |status: Value| json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": status});
        let limit =
            json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1_800_000_000}});
        let heard = after(&[limit, failed(Value::Null)]);
        assert_eq!((heard.unavailable, heard.limit_ends.map(Timestamp::as_second)), (true, Some(1_800_000_000)));
        assert_eq!(
            [429, 529, 400, 401].map(|status| after(&[failed(json!(status))]).unavailable),
            [true, true, false, false]
        );

        let retry = json!({"type": "system", "subtype": "api_retry", "error_status": null});
        let answer = json!({"type": "assistant", "message": {"usage": {"input_tokens": 9}}});
        let over_budget = json!({"type": "result", "subtype": "error_max_budget_usd", "is_error": true});
        assert!(after(&[retry.clone(), failed(Value::Null)]).unavailable);
        assert!(!after(&[retry, answer, over_budget]).unavailable);
    }

    #[test]
    fn a_cost_of_zero_is_believed_only_if_no_model_answered() {
        let answer = json!({"type": "assistant", "message": {"usage": {"input_tokens": 9}}});
        let crash = json!({"type": "result", "subtype": "error_during_execution", "total_cost_usd": 0});
        assert_eq!(after(&[answer, crash.clone()]).cost_usd, None);
        assert_eq!(after(&[crash]).cost_usd, Some(0.0));
    }
}
