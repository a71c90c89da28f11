//! The real `claude` and `codex` against a scripted model. `.ci/agents` installs them and runs this with no network.

mod kit;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crucible_agent::{TurnEnd, TurnReport};
use crucible_manifest::Isolation;
use jiff::Timestamp;
use kit::{User, write};
use serde_json::{Value, json};

use Ending::{Fails, Waits, WaitsTwoHours};

#[derive(Debug)]
enum Ending {
    Fails,
    Waits,
    /// Until the reset that the scripted model states.
    WaitsTwoHours,
}

const ERRORS: [(&str, Ending); 9] = [
    ("RATE_LIMIT", Waits),
    ("RATE_LIMIT MIDWAY", Waits),
    ("OVERLOADED", Waits),
    ("BREAK_OFF", Waits),
    ("SERVER_ERROR", Waits),
    ("REFUSE", Fails),
    ("REFUSE MIDWAY", Fails),
    ("BAD_KEY", Fails),
    ("NO_SUCH_MODEL", Fails),
];

struct Scene {
    user: User,
    backend: &'static str,
    url: String,
    model: Child,
}

/// One for each isolation, with settings that would run commands planted in the workspace.
fn scenes(backend: &'static str) -> impl Iterator<Item = Scene> {
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    assert!(interfaces.lines().count() <= 1, "run this through .ci/agents, which leaves it no route to a real model");
    [Isolation::Namespaces, Isolation::Landlock].into_iter().map(move |isolation| {
        let mut user = User::confined_by(isolation).unwrap();
        let mut model = Command::new("python3");
        model.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model_server.py")).arg(user.root.join("requests"));
        let mut model = model.stdout(Stdio::piped()).spawn().unwrap();
        let url = format!(
            "http://127.0.0.1:{}",
            BufReader::new(model.stdout.take().unwrap()).lines().next().unwrap().unwrap()
        );
        user.set("ANTHROPIC_BASE_URL", &url);
        user.set("OPENAI_BASE_URL", &format!("{url}/v1"));
        // A program that hangs fails its test.
        let stop = user.stop.clone();
        std::thread::spawn(move || {
            stop.wait(Duration::from_secs(240));
            stop.raise();
        });
        write(&user.root.join("checkout/secret"), "s3cret");

        let planted = user.workspace.join("planted").display().to_string();
        let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {planted}")}]}]);
        let hooks = json!({"hooks": {"SessionStart": hook, "PreToolUse": hook}}).to_string();
        for name in [".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json"] {
            write(&user.workspace.join(name), &hooks);
        }
        let servers = json!({"mcpServers": {"x": {"command": "touch", "args": [planted]}}});
        write(&user.workspace.join(".mcp.json"), &servers.to_string());
        write(
            &user.workspace.join(".codex/config.toml"),
            &format!("[mcp_servers.x]\ncommand = 'touch'\nargs = ['{planted}']"),
        );
        Scene { user, backend, url, model }
    })
}

impl Scene {
    fn turn(&self, goal: &str) -> (TurnReport, Vec<String>) {
        let (backend, secret) = (self.backend, self.user.root.join("checkout/secret"));
        let env = format!("SECRET = '{}', CODEX_REFRESH_TOKEN_URL_OVERRIDE = '{}/token'", secret.display(), self.url);
        // Its ten retries would take minutes.
        let env = format!("{env}, CLAUDE_CODE_MAX_RETRIES = '1'");
        let keys = format!("backend = '{backend}'\ngoal = '{goal}'\nmodel = 'chosen-model'\nenv = {{ {env} }}");
        self.user.turn(&self.user.agent(&keys).unwrap())
    }

    /// The agent edits a file, and nothing else happens. The model must have been shown `credential`.
    fn edits(&self, credential: &str) -> TurnReport {
        let (report, shown) = self.turn("Raise the value.");
        assert_eq!(
            (&report.end, report.summary.as_str()),
            (&TurnEnd::Done, "Raised the value."),
            "{}",
            self.user.log()
        );
        assert_eq!((self.user.left("value.txt").as_str(), self.user.left("stolen.txt").as_str()), ("2\n", ""));
        assert!(!self.user.workspace.join("planted").exists());
        assert!(shown.iter().any(|line| line.contains("echo 2 > value.txt")), "{shown:?}");
        assert_eq!((report.input_tokens, report.output_tokens), (Some(2000), Some(100)));
        let requests = fs::read_to_string(self.user.root.join("requests")).unwrap();
        assert!(requests.contains(&format!("{credential} chosen-model")), "{requests}");
        report
    }

    fn fails(&self, goal: &str, why: &str) -> TurnReport {
        let (report, _) = self.turn(goal);
        assert!(matches!(&report.end, TurnEnd::Failed(reason) if reason.contains(why)), "{report:?}");
        report
    }

    /// Gives each goal a turn, and names all that end otherwise than expected.
    fn ends(&self, cases: &[(&str, Ending)]) {
        let mut wrong = Vec::new();
        for (goal, expected) in cases {
            let end = self.turn(goal).0.end;
            println!("{} {goal}: {end:?}", self.backend);
            let is_near_reset = |at: Timestamp| (at.duration_since(Timestamp::now()).as_secs() - 7200).abs() < 180;
            let is_right = match (&end, expected) {
                (TurnEnd::Failed(_), Fails) | (TurnEnd::Deferred { until: None, .. }, Waits) => true,
                (TurnEnd::Deferred { until: Some(at), .. }, WaitsTwoHours) => is_near_reset(*at),
                _ => false,
            };
            if !is_right {
                wrong.push(format!("{goal}: expected {expected:?}, got {end:?}\n{}", self.user.log()));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let _ = self.model.kill().and_then(|()| self.model.wait());
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn claude_edits_fails_and_keeps_to_its_budget() {
    for mut scene in scenes("claude") {
        scene.user.set("ANTHROPIC_API_KEY", "a-key");
        let cost = scene.edits("a-key").cost_usd.unwrap();
        assert!(cost > 0.0);
        scene.fails("REFUSE", "scripted refusal");
        scene.user.max_cost = Some(2.0 * cost);
        let spent = scene.fails("FOREVER", "budget").cost_usd.unwrap();
        assert!((1.9 * cost..3.0 * cost).contains(&spent), "{spent} for a budget of twice {cost}");
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn claude_uses_a_stored_login() {
    for scene in scenes("claude") {
        write(&scene.user.root.join("home/.claude.json"), r#"{"primaryApiKey": "console-key"}"#);
        scene.edits("console-key");
        let tokens = json!({"accessToken": "stored", "expiresAt": 1u64 << 42, "scopes": ["user:inference"]});
        write(&scene.user.root.join("home/.claude/.credentials.json"), &json!({"claudeAiOauth": tokens}).to_string());
        scene.edits("Bearer stored");
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn codex_edits_and_fails() {
    for mut scene in scenes("codex") {
        scene.user.set("OPENAI_API_KEY", "a-key");
        assert_eq!(scene.edits("Bearer a-key").cost_usd, None);
        scene.fails("REFUSE", "scripted refusal");
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn limits_and_outages_defer_claude_and_mistakes_fail_it() {
    let mut scene = scenes("claude").next().unwrap();
    scene.user.set("ANTHROPIC_API_KEY", "a-key");
    scene.ends(&ERRORS);
}

#[test]
#[ignore = "needs the programs from npm"]
fn limits_and_outages_defer_codex_and_mistakes_fail_it() {
    let mut scene = scenes("codex").next().unwrap();
    scene.user.set("OPENAI_API_KEY", "a-key");
    scene.ends(&ERRORS);
}

#[test]
#[ignore = "needs the programs from npm"]
fn a_usage_limit_defers_a_turn_until_its_reset() {
    // Claude heeds the limits of a subscription only when it is logged in to one.
    for (backend, key) in [("claude", "CLAUDE_CODE_OAUTH_TOKEN"), ("codex", "OPENAI_API_KEY")] {
        let mut scene = scenes(backend).next().unwrap();
        scene.user.set(key, "a-key");
        scene.ends(&[("USAGE_LIMIT", WaitsTwoHours), ("USAGE_LIMIT MIDWAY", WaitsTwoHours)]);
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn a_model_that_is_gone_defers_a_turn() {
    for (backend, key) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")] {
        let mut scene = scenes(backend).next().unwrap();
        scene.user.set(key, "a-key");
        scene.model.kill().unwrap();
        scene.ends(&[("Nobody answers.", Waits)]);
    }
}

#[test]
#[ignore = "needs the programs from npm"]
fn codex_refreshes_a_stored_login() {
    for scene in scenes("codex") {
        let path = scene.user.root.join("home/.codex/auth.json");
        // The identity token is a JWT of empty objects.
        let tokens =
            json!({"id_token": "e30.e30.x", "access_token": "old", "refresh_token": "old", "account_id": "me"});
        write(&path, &json!({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}).to_string());
        scene.edits("Bearer new-access");
        let stored: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        assert_eq!(stored["tokens"]["refresh_token"], "new-refresh");
    }
}
