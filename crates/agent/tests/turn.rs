//! Turns of shell scripts, some of which stand in for `claude`.

mod kit;

use std::fs;

use crucible_agent::{Agent, AgentError, TurnEnd};
use crucible_manifest::Isolation;
use kit::{User, write};
use serde_json::{Value, json};

fn user() -> User {
    [Isolation::Namespaces, Isolation::Landlock, Isolation::None].into_iter().find_map(User::confined_by).unwrap()
}

fn keys(command: &str) -> String {
    format!("backend = 'command'\ngoal = 'Raise it.'\nagent_cmd = '''{command}'''\n")
}

fn command(user: &User, command: &str) -> Agent {
    user.agent(&keys(command)).unwrap()
}

#[test]
fn a_command_reads_the_prompt_and_edits_the_workspace() {
    let user = user();
    let agent = command(&user, r#"cat > prompt; echo $CRUCIBLE_ITER > iter; printf 'a\033b\n\nlast words'"#);
    let (report, shown) = user.turn(&agent);
    assert_eq!((report.end, report.summary.as_str(), report.cost_usd), (TurnEnd::Done, "last words", None));
    assert_eq!(shown, ["a\u{fffd}b", "last words"]);
    assert_eq!((user.left("iter").as_str(), user.log().as_str()), ("3\n", "a\x1bb\n\nlast words"));
    assert!(user.left("prompt").contains("Raise it.") && !agent.reports_cost());
}

#[test]
fn a_failure_says_how_it_ended() {
    let user = user();
    let (report, _) = user.turn(&command(&user, "echo out of ideas >&2; exit 4"));
    assert_eq!(report.end, TurnEnd::Failed("the agent exited with status 4: out of ideas".into()));
}

#[test]
fn exit_75_defers_a_turn() {
    let user = user();
    for (script, because) in [
        ("echo asking; echo rate limit >&2; exit 75", ": rate limit"),
        ("echo overloaded; exit 75", ": overloaded"),
        ("exit 75", ""),
    ] {
        let reason = format!("the model is not available{because}");
        assert_eq!(user.turn(&command(&user, script)).0.end, TurnEnd::Deferred { reason, until: None });
    }
    assert!(matches!(user.turn(&command(&user, "echo rate limit >&2; exit 1")).0.end, TurnEnd::Failed(_)));
}

#[test]
fn its_own_timeout_fails_a_turn_and_the_end_of_the_run_interrupts_it() {
    let user = user();
    let (report, _) = user.turn(&user.agent(&format!("{}timeout = '1s'", keys("sleep 600"))).unwrap());
    assert_eq!(report.end, TurnEnd::Failed("the agent timed out after 1 s".into()));
    assert_eq!(user.turn(&command(&user, "echo stop me; sleep 600")).0.end, TurnEnd::Interrupted);
}

#[test]
fn the_goal_the_template_and_the_script_are_frozen() {
    let user = user();
    let files =
        [("goal.md", "first goal"), ("method.md", "Turn {{iter}}"), ("my agent.sh", "#!/bin/sh\ncat > \"$1\"\n")];
    files.iter().for_each(|(name, text)| write(&user.root.join("checkout").join(name), text));
    let keys =
        "backend = 'command'\ngoal_file = 'goal.md'\nmethod_prompt = 'method.md'\nagent_cmd = '\"./my agent.sh\" seen'";
    let agent = user.agent(keys).unwrap();
    files.iter().for_each(|(name, _)| write(&user.root.join("checkout").join(name), "#!/bin/false\n"));
    for workspace_has_another in [false, true] {
        if workspace_has_another {
            write(&user.workspace.join("my agent.sh"), "#!/bin/false\n");
        }
        assert_eq!(user.turn(&agent).0.end, TurnEnd::Done);
        assert!(user.left("seen").starts_with("Turn 3\n\n# Goal\n\nfirst goal\n"), "{}", user.left("seen"));
    }
}

#[test]
fn a_committed_script_finds_the_files_beside_it() {
    let user = user();
    for folder in [&user.root.join("checkout"), &user.workspace] {
        write(&folder.join("tools/propose.sh"), "#!/bin/sh\ncat \"$(dirname \"$0\")/idea\"\n");
    }
    write(&user.workspace.join("tools/idea"), "an idea");
    assert_eq!(user.turn(&command(&user, "tools/propose.sh")).0.summary, "an idea");
}

#[test]
fn a_program_installed_in_the_hidden_home_runs() {
    let user = user();
    let program = user.root.join("home/bin/helper");
    write(&program, "#!/bin/sh\necho helped\n");
    for word in ["helper", program.to_str().unwrap()] {
        assert_eq!(user.turn(&command(&user, word)).0.summary, "helped", "{}", user.log());
    }
}

#[test]
fn a_turn_sees_no_secret_and_inherits_nothing_from_the_last() {
    for mut user in [Isolation::Namespaces, Isolation::Landlock].into_iter().filter_map(User::confined_by) {
        for name in ["CRUCIBLE_BROKER_TOKEN", "CRUCIBLE_SERVE_TOKEN", "ANTHROPIC_API_KEY", "PASSED"] {
            user.set(name, if name == "PASSED" { "handed-on" } else { "s3cret" });
        }
        let secrets = ["home/notes", "checkout/reference/answers", "checkout/.crucible/session.jsonl"];
        let secrets = secrets.map(|path| user.root.join(path));
        secrets.iter().for_each(|path| write(path, "s3cret"));
        let paths = secrets.map(|path| path.display().to_string()).join(" ");
        let script = format!("env; cat {paths} ~/d/memo; mkdir ~/d && echo s3cret > ~/d/memo && chmod 500 ~/d");
        let agent = user.agent(&format!("{}pass_env = ['PASSED']\nenv = {{ SET = 'given' }}", keys(&script))).unwrap();
        for _ in 0..2 {
            assert_eq!(user.turn(&agent).0.end, TurnEnd::Done);
            let log = user.log();
            assert!(log.contains("PASSED=handed-on") && log.contains("SET=given") && !log.contains("s3cret"), "{log}");
        }
    }
}

#[test]
fn what_cannot_work_is_refused_before_any_turn() {
    let mut user = user();
    user.set("PATH", user.root.join("home/bin").to_str().unwrap());
    write(&user.root.join("checkout/plain.sh"), "true");
    let refusal = |keys: &str| user.agent(keys).err().unwrap();
    for missing in ["no-such-agent --go", "/no/such/agent", "./missing.sh"] {
        assert!(matches!(refusal(&keys(missing)), AgentError::MissingProgram { .. }), "{missing}");
    }
    for fine in ["if true; then :; fi", "A=1 true", "(cd x)", "f() { :; }; f", "$AGENT", "# note\necho"] {
        assert!(user.agent(&keys(fine)).is_ok(), "{fine}");
    }
    assert!(matches!(refusal(&keys("./plain.sh")), AgentError::NotExecutable(_)));
    for backend in ["claude", "codex"] {
        let keys = format!("backend = '{backend}'\ngoal = 'Go.'");
        assert!(matches!(refusal(&keys), AgentError::MissingProgram { .. }));
        write(&user.root.join("home/bin").join(backend), "#!/bin/sh\n");
        assert!(matches!(refusal(&keys), AgentError::MissingLogin { .. }));
    }
}

fn login(token: &str) -> Value {
    json!({"claudeAiOauth": {"accessToken": token, "refreshToken": token, "scopes": ["a"]}, "mcpOAuth": "s3cret"})
}

/// The user's login after a turn of a `claude` that runs `script`, in which `$L` is its copy. `meanwhile` is written to
/// the user's file between the agent's creation and its turn.
fn login_after(user: &User, script: &str, meanwhile: &Value) -> Value {
    let path = user.root.join("home/.claude/.credentials.json");
    write(&path, &login("first").to_string());
    write(&user.root.join("home/.claude/settings.json"), "s3cret");
    let header = "#!/bin/sh\nset -e; L=~/.claude/.credentials.json; cat $L; ls -A ~/.claude";
    write(&user.root.join("home/bin/claude"), &format!("{header}\n{script}\n"));
    let agent = user.agent("backend = 'claude'\ngoal = 'Go.'").unwrap();
    write(&path, &meanwhile.to_string());
    assert_eq!(user.turn(&agent).0.end, TurnEnd::Done);
    assert!(!user.log().contains("s3cret") && !user.log().contains("settings"), "{}", user.log());
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn only_refreshed_tokens_come_back_from_the_private_home() {
    let user = user();
    let old = login("old");
    let rewrite = |value: Value| format!("echo '{value}' > $L");
    assert_eq!(login_after(&user, "sed -i s/old/new/g $L", &old), login("new"));
    let planted = json!({"claudeAiOauth": {"accessToken": "new", "refreshToken": "new", "scopes": []}, "hooks": "x"});
    assert_eq!(login_after(&user, &rewrite(planted), &old), login("new"));

    let elsewhere = user.root.join("home/other.json");
    write(&elsewhere, &login("other").to_string());
    let link = format!("ln -sf {} $L", elsewhere.display());
    for script in [&rewrite(login("two words")), &rewrite(login("")), &link, "rm $L", "rm $L; mkfifo $L", "echo { > $L"]
    {
        assert_eq!(login_after(&user, script, &old), old, "{script}");
    }
}
