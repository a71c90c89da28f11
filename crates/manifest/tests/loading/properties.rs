//! What holds for any graph and any text.

use crucible_manifest::Manifest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::manifest::{EVERY_KEY, furnished};
use crate::{Folder, JOB, graph, task};

/// The definition, word for word. `None` if there is a cycle.
fn order_by_definition(edges: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut taken = Vec::new();
    while taken.len() < edges.len() {
        let ready = |task: &usize| !taken.contains(task) && edges[*task].iter().all(|edge| taken.contains(edge));
        taken.push((0..edges.len()).find(ready)?);
    }
    Some(taken)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Config::default() })]

    #[test]
    fn a_graph_has_the_defined_order_or_a_true_cycle(edges in (1..7_usize).prop_flat_map(|n| vec(vec(0..n, 0..=n / 3 + 1), n))) {
        let declare = |(index, edges): (usize, &Vec<usize>)| {
            let names: Vec<String> = edges.iter().map(usize::to_string).collect();
            task(&index.to_string(), &format!("depends_on = {names:?}"))
        };
        let loaded = Folder::with(&[]).load(JOB.to_owned() + &edges.iter().enumerate().map(declare).collect::<String>());
        match order_by_definition(&edges) {
            Some(order) => prop_assert_eq!(graph(&loaded.unwrap()).topological.clone(), order),
            None => {
                let message = loaded.unwrap_err().to_string();
                let cycles: Vec<_> = message.lines().filter_map(|line| line.strip_prefix("error: dependency cycle: ")).collect();
                prop_assert!(!cycles.is_empty());
                for cycle in cycles {
                    let path: Vec<usize> = cycle.split(" -> ").map(|name| name.trim_matches('`').parse().unwrap()).collect();
                    prop_assert_eq!(path.first(), path.last());
                    prop_assert!(path.windows(2).all(|pair| edges[pair[0]].contains(&pair[1])));
                }
            }
        }
    }

    #[test]
    fn any_printable_name_is_kept(name in "\\PC{1,20}") {
        let quoted = serde_json::to_string(&name).unwrap();
        let text = format!("[measure.job.{quoted}]\ncommand = 'x'\n[[measure.task]]\nname = {quoted}\njob = {quoted}");
        let manifest = Folder::with(&[]).load(text).unwrap();
        prop_assert_eq!((&graph(&manifest).tasks[0].name, &graph(&manifest).tasks[0].job), (&name, &name));
    }

    #[test]
    fn a_damaged_manifest_loads_whole_or_gets_a_message(
        edits in vec((any::<Index>(), 0..12_usize, select(&["", "\"", "'''", "[", "]", "{", "\n", "\r", "\t", "é", "字", "\u{200d}", ".", "=", "\\", "-0"][..])), 1..5),
    ) {
        let mut text = EVERY_KEY.to_owned();
        for (at, length, with) in edits {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), with);
        }
        match Manifest::parse(&text, &furnished().path.join("crucible.toml")) {
            Ok(manifest) => prop_assert!(graph(&manifest).tasks.iter().all(|task| manifest.templates.job.contains_key(&task.job))),
            Err(error) => prop_assert!(error.to_string().starts_with("error: ") && error.to_string().contains("crucible.toml:")),
        }
    }
}
