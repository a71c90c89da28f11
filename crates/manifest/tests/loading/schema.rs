//! The schemas, and the manual's pages, against the keys that are really read.

use crucible_manifest::{Profile, manifest_schema, profile_schema};
use serde_json::{Value, json};

use crate::Folder;

const MANIFEST_PAGE: &str = include_str!("../../../../docs/manifest.md");
const PROFILE_PAGE: &str = include_str!("../../../../docs/profile.md");

fn keys(schema: &Value) -> Vec<(&str, &Value)> {
    let own = schema["properties"].as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
    let nested =
        own.clone().map(|(_, value)| value).chain(schema.get("items")).chain(schema.get("additionalProperties"));
    own.chain(nested.flat_map(keys)).collect()
}

fn examples(page: &str) -> Vec<&str> {
    page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

#[test]
fn a_schema_states_shapes() {
    let task = &manifest_schema()["properties"]["measure"]["properties"]["task"]["items"];
    assert_eq!((&task["required"], &task["additionalProperties"]), (&json!(["name", "job"]), &json!(false)));
    assert_eq!(task["properties"]["direction"]["enum"], json!(["lower", "higher"]));
}

#[test]
fn every_key_is_described_and_in_the_manual() {
    for (schema, page) in [(manifest_schema(), MANIFEST_PAGE), (profile_schema(), PROFILE_PAGE)] {
        let keys = keys(&schema);
        assert!(keys.len() > 30);
        for (key, shape) in keys {
            assert!(shape["description"].as_str().is_some_and(|text| text.ends_with('.')), "{key}");
            let spellings = [format!("`{key}`"), format!("{key}]"), format!("{key}.NAME]")];
            assert!(spellings.iter().any(|spelling| page.contains(spelling)), "{key} is not in the manual");
        }
    }
}

#[test]
fn the_manuals_examples_are_true() {
    let folder = Folder::with(&[]);
    let [manifest] = examples(MANIFEST_PAGE)[..] else { panic!() };
    folder.load(manifest).unwrap();
    let message = folder.refusal(manifest.replace("[\"accuracy\"]", "[\"acuracy\"]"));
    assert!(MANIFEST_PAGE.contains(&message), "{message}");

    let load = |text| Profile::load(&folder.write("profile.toml", text), Some(&folder.path)).unwrap();
    let on_kubernetes: Vec<bool> =
        examples(PROFILE_PAGE).into_iter().map(|text| load(text).kubernetes.is_some()).collect();
    assert_eq!(on_kubernetes, [false, true]);
}
