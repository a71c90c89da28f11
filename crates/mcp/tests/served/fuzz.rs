//! Seeded damage to requests and uploads.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crucible_types::{Digest, Id};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, TOKEN};

fn damaged(random: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = random.usize(at..=bytes.len().min(at + 8));
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => drop(bytes.splice(at..end, *b"../")),
            2 => bytes[at..end].fill(0xff),
            _ => bytes[at..end].fill_with(|| random.u8(..)),
        }
    }
    bytes
}

#[test]
fn any_arguments_get_a_reply_that_blames_no_machine() {
    let rig = Rig::with(|templates, _| templates.job.values_mut().for_each(|job| job.command = "true".into()));
    let digest = rig.built();
    let (tree, id) = (rig.store.candidate(digest).unwrap().source, Id(7));
    let follow = json!({ "log_offset": u64::MAX });
    let valid = [
        ("codegen_build", json!({ "digest": digest, "tree": tree, "id": Id(8), "follow": follow })),
        ("codegen_task", json!({ "digest": digest, "task": "t", "job": "sh", "id": id, "exclusive": true })),
        ("attach_job", json!({ "id": id, "follow": follow })),
        ("fetch_log", json!({ "id": id, "offset": 0, "base64": false })),
        ("fetch_trace", json!({ "id": id, "offset": 0 })),
        ("upload_tree", json!({ "tree": tree, "bundle": "" })),
    ];
    assert_eq!(rig.tool(valid[1].0, valid[1].1.clone())["status"], "job_failed");
    let odd =
        json!([null, true, -1, 1.5, u64::MAX, "", "\0", "../..", "é".repeat(40_000), [], {}, digest, Digest::of("")]);
    let mut random = Rng::with_seed(4);
    for _ in 0..300 {
        let (tool, mut arguments) = random.choice(&valid).unwrap().clone();
        let value = random.choice(arguments.as_object_mut().unwrap().values_mut()).unwrap();
        *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        let reply = rig.tool(tool, arguments.clone());
        assert!(reply["status"].is_string() && reply["status"] != "error", "{tool} {arguments}: {reply}");
    }
}

#[test]
fn a_damaged_request_is_the_callers_mistake() {
    let rig = Rig::new();
    let params = json!({ "name": "fetch_log", "arguments": { "id": Id(7) }, "_meta": { "progressToken": 1 } });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let mut random = Rng::with_seed(5);
    let bodies = (0..300).map(|_| damaged(&mut random, request.clone().into_bytes()));
    for body in bodies.chain(["[".repeat(100_000).into_bytes()]) {
        let status = rig.anonymous(body.clone()).bearer_auth(TOKEN).send().unwrap().status();
        assert!(!status.is_server_error(), "{status}: {}", String::from_utf8_lossy(&body));
    }
    assert_eq!(rig.tool("codegen_jobs", json!({}))["status"], "jobs");
}

#[test]
fn damaged_uploads_cannot_change_what_a_tree_holds() {
    let rig = Rig::new();
    (0..12).for_each(|number| rig.write(&format!("source/{}/{number}", "d/".repeat(number % 4)), number.to_string()));
    let tree = rig.store.candidate(rig.candidate()).unwrap().source;
    let upload =
        |bundle: &[u8]| rig.tool("upload_tree", json!({ "tree": tree, "bundle": BASE64_STANDARD.encode(bundle) }));
    let wanted = |mut reply: Value| serde_json::from_value::<Vec<Digest>>(reply["objects"].take()).unwrap();
    let mut random = Rng::with_seed(6);
    let mut lacking = wanted(rig.tool("codegen_build", json!({ "tree": tree })));
    while !lacking.is_empty() {
        let bundle = rig.store.send(&lacking).unwrap();
        for _ in 0..60 {
            let reply = upload(&damaged(&mut random, bundle.clone()));
            assert!(reply["status"] == "wanted" || reply["status"] == "rejected", "{reply}");
        }
        lacking = wanted(upload(&bundle));
    }
    assert_eq!(rig.tool("codegen_build", json!({ "tree": tree }))["digest"], json!(rig.candidate()));
    let received = rig.shell.store.folder(tree).unwrap();
    assert_eq!(rig.store.snapshot_folder(received.path()).unwrap(), tree);
    assert_eq!(fs::read_dir(rig.path("")).unwrap().count(), 5, "something was written beside the broker's state");
}
