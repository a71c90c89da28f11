//! Callers that are not engines.

use std::io::Read;
use std::thread;

use base64::Engine;
use crucible_manifest::JobTemplate;
use crucible_types::Digest;
use serde_json::{Value, json};

use crate::rig::{HELD, Rig, TOKEN, result_in, wait_until};

fn task(rig: &Rig, command: &str) -> Value {
    json!({ "digest": rig.tool("codegen_build", json!({}))["digest"], "task": command, "job": "sh" })
}

fn with(mut arguments: Value, key: &str, value: impl Into<Value>) -> Value {
    arguments[key] = value.into();
    arguments
}

fn fetched(rig: &Rig, id: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let piece = rig.tool("fetch_trace", json!({ "id": id, "offset": bytes.len() }));
        bytes.extend(base64::prelude::BASE64_STANDARD.decode(piece["base64"].as_str().unwrap()).unwrap());
        if piece["more"] == false {
            return bytes;
        }
    }
}

#[test]
fn the_brokers_own_repository_has_the_digest_that_an_engine_gives_it() {
    let rig = Rig::new();
    for cached in [false, true] {
        let built = rig.tool("codegen_build", json!({}));
        assert_eq!([&built["status"], &built["cached"]], [&json!("built"), &json!(cached)]);
        assert_eq!(built["digest"], json!(rig.candidate()));
    }
}

#[test]
fn a_lent_url_means_the_engines_candidate_and_a_memo_of_its_own() {
    let mut rig = Rig::new();
    let (lent, remote) = (rig.built(), rig.remote());
    rig.write("source/value", "the broker's own");
    for runs in 1..=2 {
        rig.url = remote.lent_url(lent);
        let arguments = task(&rig, "true");
        assert_eq!(arguments["digest"], json!(lent));
        let cached = [(); 2].map(|()| rig.tool("codegen_task", arguments.clone())["cached"].take());
        assert_eq!((json!(cached), rig.runs()), (json!([false, true]), runs));
    }
}

#[test]
fn a_reply_tells_how_the_job_ended() {
    let rig = Rig::new();
    let run = |command| rig.tool("codegen_task", task(&rig, command));
    let mut reply = run(r#"echo said; echo '{"metric": "fast", "spread": NaN}' > "$OUT""#);
    assert_eq!(rig.tool("fetch_log", json!({ "id": reply["id"].take() }))["text"], "said\n");
    let expected = json!({
        "status": "measured", "id": null, "digest": rig.candidate(), "cached": false, "note": null, "exit_code": 0,
        "secs": 0.5, "output": { "metric": "fast", "spread": null }, "artifact_bytes": null, "log_tail": "said",
    });
    assert_eq!(reply, expected);
    for (command, note) in
        [("exit 3", "status 3"), ("true", "$OUT is missing"), (r#"echo 1 > "$OUT""#, "not an object")]
    {
        let reply = run(command);
        assert!(reply["status"] == "job_failed" && reply["note"].as_str().unwrap().contains(note), "{reply}");
    }
    let large = run(r#"printf '{"pad": "%03000000d"}' 0 > "$OUT""#);
    assert_eq!([&large["status"], &large["output"]], [&json!("measured"), &Value::Null]);
    assert_eq!(fetched(&rig, &large["id"]), format!(r#"{{"pad": "{}"}}"#, "0".repeat(3_000_000)).as_bytes());
}

#[test]
fn the_memo_holds_measurements_until_anything_that_they_depend_on_changes() {
    let mut rig = Rig::new();
    let failing = task(&rig, "exit 1");
    let runs_after = |rig: &Rig, arguments: &Value| (rig.tool("codegen_task", arguments.clone()), rig.runs()).1;
    assert_eq!([runs_after(&rig, &failing), runs_after(&rig, &failing)], [1, 1]);
    assert_eq!(runs_after(&rig, &with(failing.clone(), "task", "exit  1")), 2);
    let again = with(failing.clone(), "id", "again");
    assert_eq!([runs_after(&rig, &again), runs_after(&rig, &again)], [3, 3]);
    let newest = rig.tool("codegen_task", again.clone())["id"].take();
    let served = rig.tool("codegen_task", failing.clone());
    assert_eq!((&served["id"], &served["cached"], rig.runs()), (&newest, &json!(true), 3));

    rig.shell.substrate.lock().unwrap().identity = Digest::of("a new driver");
    rig.tool("describe_broker", json!({}));
    assert_eq!(runs_after(&rig, &failing), 4);
    rig.start();
    assert_eq!([runs_after(&rig, &failing), runs_after(&rig, &again)], [5, 6]);
}

#[test]
fn the_memo_never_holds_a_transport_failure() {
    let rig = Rig::new();
    let flaky = task(&rig, r#"test -e go || exit 75; echo '{}' > "$OUT""#);
    assert_eq!(rig.tool("codegen_task", flaky.clone())["status"], "error");
    rig.release();
    assert_eq!(rig.tool("codegen_task", flaky.clone())["status"], "measured");
    rig.write("jobs/ran", "");
    std::fs::remove_file(rig.path("jobs/go")).unwrap();
    assert_eq!(rig.tool("codegen_task", with(flaky.clone(), "id", "again"))["status"], "error");
    assert_eq!((rig.tool("codegen_task", flaky)["status"].as_str(), rig.runs()), (Some("measured"), 1));
}

#[test]
fn a_long_call_has_a_pulse_and_its_job_outlives_it() {
    let rig = Rig::new();
    let params = json!({ "name": "codegen_task", "arguments": task(&rig, HELD) });
    let pulsing = || {
        let mut response = rig.post("tools/call", params.clone()).send().unwrap();
        let mut first = [0; 3];
        response.read_exact(&mut first).unwrap();
        assert_eq!(&first, b":\n\n");
        response
    };
    drop(pulsing());
    let second = pulsing();
    rig.release();
    assert_eq!(result_in(&std::io::read_to_string(second).unwrap())["structuredContent"]["status"], "measured");
    assert_eq!(rig.runs(), 1);
}

#[test]
fn any_caller_can_see_a_job_and_cancel_it() {
    let rig = Rig::new();
    thread::scope(|scope| {
        let caller = scope.spawn(|| rig.tool("codegen_task", task(&rig, HELD)));
        wait_until(|| rig.runs() == 1);
        let listed = rig.tool("codegen_jobs", json!({}));
        assert_eq!(listed["templates"]["trace"], json!({ "kind": "trace", "gpus": 0 }));
        assert_eq!(listed["jobs"][0]["task"], HELD);
        assert_eq!(rig.tool("cancel_job", json!({ "id": listed["jobs"][0]["id"] }))["status"], "ended");
        assert!(rig.path("jobs/killed").exists());
        assert_eq!(caller.join().unwrap()["status"], "error");
    });
}

#[test]
fn shorthand_tools_exist_with_their_templates() {
    let rig = Rig::with(|templates, _| {
        let command = r#"printf "$CRUCIBLE_TASK" > "$OUT""#.into();
        templates.job.insert("profile".into(), JobTemplate { command, ..templates.job["trace"].clone() });
    });
    let listed = result_in(&rig.post("tools/list", json!({})).send().unwrap().text().unwrap());
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        names[..6],
        ["codegen_build", "codegen_task", "codegen_profile", "codegen_jobs", "fetch_log", "fetch_trace"]
    );
    assert_eq!(listed["tools"][1]["inputSchema"]["required"], json!(["digest", "task", "job"]));

    let digest = json!({ "digest": rig.built() });
    let reply = rig.tool("codegen_profile", digest.clone());
    assert_eq!((reply["status"].as_str(), &fetched(&rig, &reply["id"])[..]), (Some("profiled"), &b"profile"[..]));
    assert_eq!(rig.tool("codegen_benchmark", digest)["status"], "rejected");
}

#[test]
fn mistakes_are_rejected_with_their_cause() {
    let rig = Rig::with(|_, substrate| substrate.max_gpus = 0);
    let good = task(&rig, "true");
    for (tool, arguments, cause) in [
        ("codegen_task", with(good.clone(), "command", "id"), "unknown field `command`"),
        ("codegen_build", json!({ "install_cmd": "id" }), "unknown field `install_cmd`"),
        ("codegen_task", with(good.clone(), "job", "shell"), "it has `gpu`, `sh`, `trace`"),
        ("codegen_task", with(good.clone(), "job", "gpu"), "needs 1 GPUs"),
        ("codegen_task", with(good.clone(), "task", "a\0"), "no NUL"),
        ("codegen_task", with(good.clone(), "digest", Digest::of("").to_string()), "has not built"),
        ("codegen_task", with(good, "digest", "latest"), "is not a digest"),
        ("fetch_log", json!({ "id": "../.gitignore" }), "is not an id"),
        ("fetch_trace", json!({ "id": "0000000000000000" }), "has no trace"),
        ("codegen_walk", json!({}), "has no tool"),
    ] {
        let reply = rig.tool(tool, arguments);
        assert!(reply["status"] == "rejected" && reply["message"].as_str().unwrap().contains(cause), "{reply}");
    }
    assert_eq!(rig.runs(), 0);
}

#[test]
fn the_token_admits_under_any_host_name_but_never_from_a_web_page() {
    let rig = Rig::new();
    let status = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().status().as_u16();
    let list = || rig.post("tools/list", json!({}));
    assert_eq!(status(rig.anonymous("{}")), 401);
    assert_eq!(status(rig.anonymous("{}").bearer_auth(&TOKEN[1..])), 401);
    assert_eq!(status(list().header("Host", "broker.measure.svc:8849")), 200);
    assert_eq!(status(list().header("Origin", "https://example.com")), 403);
    assert_eq!(status(rig.anonymous(vec![b' '; (4 << 20) + 1]).bearer_auth(TOKEN)), 413);
}
