//! Templates on their way to a broker as JSON.

use crucible_manifest::{JobKind, Templates};
use serde_json::{Value, json};

use crate::manifest::{EVERY_KEY, furnished};

#[test]
fn templates_come_back_as_they_left() {
    let mut templates = furnished().load(EVERY_KEY).unwrap().templates;
    let mut odd = templates.job["oracle"].clone();
    odd.command = "printf '''a\r\nb\"\"\" \\ \u{7f}'".into();
    templates.job.insert("a.b \"é\"".into(), odd);

    let text = templates.to_broker_defaults();
    let value: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&value["job"]["profile"]["kind"], value.get("task")), (&json!("trace"), None));
    assert_eq!(Templates::from_broker_defaults(&text).unwrap(), templates);
}

#[test]
fn a_measure_table_turned_into_json_by_hand_is_read() {
    let text = json!({"gpus": 1, "score_task": "time", "build": null, "profile": {"command": "x", "timeout": "10m"}});
    let job = &Templates::from_broker_defaults(&text.to_string()).unwrap().job["profile"];
    assert_eq!((job.gpus, &job.kind), (1, &JobKind::Trace { ext: None }));
}

#[test]
fn mistakes_are_those_of_a_manifest() {
    for (text, expected) in [
        ("[]", "not a JSON object"),
        ("{}", "needs a job template"),
        (r#"{"job": {"a": {"comand": "x"}}}"#, "did you mean `command`?"),
        (r#"{"job": {"a": {"command": "x", "env": {"OUT": "y"}}}}"#, "cannot name the variable"),
        (r#"{"job": {"a": {"command": "x"}}, "task": []}"#, "not given tasks"),
        (r#"{"build": {"cache": [null]}}"#, "not a [measure] table"),
    ] {
        let message = Templates::from_broker_defaults(text).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("BROKER_CODEGEN_TOOLS_DEFAULTS"), "{message}");
    }
}
