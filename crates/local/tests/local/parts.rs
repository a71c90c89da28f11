//! An attempt that rests on part of the candidate or the reference sees only that.

use std::thread;

use crucible_broker::{Build, Fault, Job};
use crucible_manifest::{Isolation, JobTemplate};

use crate::kit::{quiet, strict, template, under, under_all};

fn paths(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

#[test]
fn a_task_with_inputs_sees_only_those_and_needs_no_build() {
    under_all(|world| {
        ["repo/a/x", "repo/a/y", "repo/b/x"].into_iter().for_each(|name| world.write(name, ""));
        world.recipe.install_cmd = Some(r#"[ -e "$SIDE/fixed" ] && : > a/made && : > ~/made"#.into());
        let engine = world.engine();
        let (digest, look) = (engine.snapshot(), template(&strict("fails ls ~/made; echo $(find . -type f | sort)")));
        let seen = |inputs: &[&str]| {
            engine.run_job(Job { inputs: Some(&paths(inputs)), ..engine.job(digest, &look) }, &quiet()).ok()
        };
        assert!(matches!(engine.build(digest), Ok(Build::Failed { .. })));
        assert_eq!(seen(&["a/x", "b/", "absent"]), "./a/x ./b/x\n");
        world.write("side/fixed", "");
        engine.ok(engine.built(), "ls a/made ~/made");
        assert_eq!(seen(&[]) + &seen(&["a"]), "\n./a/x ./a/y\n");
    });
}

#[test]
fn a_job_sees_its_part_of_the_reference_and_a_new_reference_builds_nothing() {
    under_all(|world| {
        world.write("repo/reference/lib/helper", "");
        world.recipe.install_cmd = Some(r#"echo "$LEVEL" | tee made >> "$SIDE/builds""#.into());
        world.recipe.env.insert("LEVEL".into(), "3".into());
        let (engine, digest) = world.start();
        let look = template(r#"echo $LEVEL $(cat made; cd "$REFERENCE_DIR"; find . -type f | sort)"#);
        let part = |names| JobTemplate { reference: Some(paths(names)), ..look.clone() };
        assert_eq!(engine.run(digest, &look).ok(), "3 ./golden ./lib/helper\n");
        assert_eq!(engine.run(digest, &part(&["lib"])).ok(), "3 ./lib/helper\n");
        let refused = engine.run(digest, &part(&["lib", "lost.sh"])).result;
        assert!(matches!(&refused, Err(Fault::Rejected(why)) if why.contains("`lost.sh`")), "{refused:?}");
        world.write("repo/reference/lib/new", "");
        assert_eq!(engine.run(engine.built(), &part(&["lib"])).ok(), "3 ./lib/helper ./lib/new\n");
        assert_eq!(world.read("side/builds"), "3\n");
    });
}

#[test]
fn a_narrowed_digest_changes_only_with_its_part() {
    under(&[Isolation::None], |world| {
        let narrowed = |world: &crate::kit::World| {
            let (engine, inputs, reference) = (world.engine(), paths(&["a"]), paths(&["golden"]));
            let digest = engine.snapshot();
            assert_eq!(engine.store.narrow(digest, None, None).unwrap(), digest);
            [(Some(&inputs[..]), None), (None, Some(&reference[..]))]
                .map(|(inputs, reference)| engine.store.narrow(digest, inputs, reference).unwrap())
        };
        let mut last = narrowed(world);
        let mut expect = |world: &crate::kit::World, changed: [bool; 2]| {
            let now = narrowed(world);
            assert_eq!([now[0] != last[0], now[1] != last[1]], changed);
            last = now;
        };
        for (file, changed) in [("b", [false, true]), ("a/x", [true, true]), ("reference/other", [true, false])] {
            world.write(&format!("repo/{file}"), "new");
            expect(world, changed);
        }
        world.recipe.install_cmd = Some("make".into());
        expect(world, [false, true]);
    });
}

#[test]
fn jobs_of_several_candidates_share_one_executor() {
    under_all(|world| {
        world.recipe.install_cmd = Some(r#"cp value made; ln -s "$PWD/made" link"#.into());
        let engine = world.engine();
        let digests = [1, 2, 3].map(|value| {
            world.write("repo/value", &value.to_string());
            (engine.snapshot(), value.to_string())
        });
        thread::scope(|scope| {
            for (digest, value) in &digests {
                scope.spawn(|| {
                    engine.build(*digest).unwrap();
                    (0..10).for_each(|_| assert_eq!(engine.ok(*digest, "cat value made link"), value.repeat(3)));
                });
            }
        });
    });
}
