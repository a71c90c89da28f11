//! Whether a broker would measure what this engine's manifest means.

use std::collections::BTreeSet;

use crucible_manifest::Templates;
use crucible_trees::TreeId;
use crucible_types::{excerpt, printable};
use serde::Serialize;

use crate::wire::{self, Description};

/// Each way in which the broker differs from the engine, as a phrase.
pub(super) fn differences(
    broker: &Description,
    templates: &Templates,
    reference: Option<TreeId>,
    caps: &[String],
) -> Vec<String> {
    if broker.version != wire::VERSION {
        return vec!["it is another version of Crucible".into()];
    }
    let mut found = Vec::new();
    for name in templates.job.keys().chain(broker.templates.job.keys()).collect::<BTreeSet<_>>() {
        let shown = printable(&excerpt(name, 100));
        found.extend(match (templates.job.get(name), broker.templates.job.get(name)) {
            (Some(ours), Some(theirs)) => {
                keys_that_differ(ours, theirs).map(|keys| format!("the job template `{shown}` differs in {keys}"))
            }
            (Some(_), None) => Some(format!("it lacks the job template `{shown}`")),
            (None, _) => Some(format!("it has a job template `{shown}`, which this manifest lacks")),
        });
    }
    let recipe = keys_that_differ(&templates.build, &broker.templates.build);
    found.extend(recipe.map(|keys| format!("the build recipe differs in {keys}")));
    match (reference, broker.reference) {
        (Some(_), None) => found.push("it has no reference folder".into()),
        (None, Some(_)) => found.push("it has a reference folder, and this manifest has none".into()),
        (ours, theirs) if ours != theirs => found.push("the files of the reference folder differ".into()),
        _ => {}
    }
    let lacking = caps.iter().filter(|cap| *cap != "any" && !broker.caps.contains(cap));
    found.extend(lacking.map(|cap| format!("its caps lack `{}`", printable(cap))));
    found
}

fn keys_that_differ<T: Serialize + PartialEq>(ours: &T, theirs: &T) -> Option<String> {
    (ours != theirs).then(|| {
        let [ours, theirs] = [ours, theirs].map(|side| serde_json::to_value(side).unwrap_or_default());
        let keys = [&ours, &theirs].into_iter().filter_map(|side| side.as_object()).flat_map(|side| side.keys());
        let keys: BTreeSet<_> = keys.filter(|key| ours[key] != theirs[key]).collect();
        keys.into_iter().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(" and ")
    })
}
