//! Every key that a manifest or a profile may hold, declared once. Reading and the JSON Schemas both follow from it.

pub(crate) mod cluster;
pub(crate) mod manifest;
pub(crate) mod profile;
pub(crate) mod scalar;
pub(crate) mod shape;
pub(crate) mod table;

use serde_json::{Value, json};

use self::manifest::ManifestKeys;
use self::profile::ProfileKeys;
use self::shape::Shape;
use crate::manifest::MANIFEST_FILE;
use crate::profile::PROFILE_FILE;

/// The JSON Schema of `crucible.toml`, for editors.
pub fn manifest_schema() -> Value {
    document::<ManifestKeys>(MANIFEST_FILE, "What Crucible builds, measures and asks of an agent.")
}

/// The JSON Schema of `crucible.profile.toml`, for editors.
pub fn profile_schema() -> Value {
    document::<ProfileKeys>(PROFILE_FILE, "Facts about the machine or cluster on which Crucible runs jobs.")
}

fn document<S: Shape>(title: &str, description: &str) -> Value {
    let mut schema = S::schema();
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!(title);
    schema["description"] = json!(description);
    schema
}

/// The tables, of either file, that have a key of this name.
pub(crate) fn home_of(key: &str) -> Option<String> {
    let homes = [(MANIFEST_FILE, manifest_schema()), (PROFILE_FILE, profile_schema())].map(|(file, schema)| {
        let mut tables = Vec::new();
        find_key(key, &schema, "", &mut tables);
        (!tables.is_empty()).then(|| format!("{} in {file}", tables.join(" or ")))
    });
    homes.into_iter().flatten().reduce(|manifest, profile| format!("{manifest}, or {profile}"))
}

fn find_key(key: &str, table: &Value, header: &str, found: &mut Vec<String>) {
    let path = header.trim_matches(['[', ']']);
    for (name, schema) in table["properties"].as_object().into_iter().flatten() {
        if name == key {
            found.push(if path.is_empty() { "the top level".to_owned() } else { header.to_owned() });
        }
        let child = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        // The shorthand tables would only repeat the job's keys.
        if *schema.get("properties").unwrap_or(&Value::Null)
            != table["properties"]["job"]["additionalProperties"]["properties"]
        {
            find_key(key, schema, &format!("[{child}]"), found);
        }
        find_key(key, &schema["items"], &format!("[[{child}]]"), found);
        find_key(key, &schema["additionalProperties"], &format!("[{child}.NAME]"), found);
    }
}
