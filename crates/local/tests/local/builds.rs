//! Builds: run once, seen by tasks, never half kept, and never stale.

use std::thread;

use crucible_broker::{Build, Executor, Origin};
use crucible_manifest::Isolation;

use crate::kit::{World, confined, strict, under, under_all, wait_until};
use crate::second_engine::Orders;

fn install(world: &mut World, script: &str) {
    world.recipe.install_cmd = Some(strict(script));
}

fn origin(build: Result<Build, crucible_broker::Fault>) -> Origin {
    match build {
        Ok(Build::Ready { origin, .. }) => origin,
        other => panic!("{other:?}"),
    }
}

#[test]
fn tasks_see_what_the_build_wrote_even_by_absolute_path() {
    under_all(|world| {
        world.write("repo/gone/file", "");
        world.write("repo/redone/old", "");
        install(
            world,
            r#"cp value made; rm -r gone redone; mkdir redone; put redone/new; put value; cp made ~/kept
            ln -s "$PWD/made" link; ln -s ~/kept home-link"#,
        );
        let (engine, first) = world.start();
        world.write("repo/value", "2\n");
        let second = engine.built();
        let look = "cat made link ~/kept home-link value; ls . redone; echo spoilt > made; echo spoilt > ~/kept";
        let listing = ".:\nhome-link\nlink\nmade\nredone\nvalue\n\nredone:\nnew\n";
        for (digest, value) in [(first, "1\n"), (first, "1\n"), (second, "2\n"), (first, "1\n")] {
            assert_eq!(engine.ok(digest, look), format!("{}x\n{listing}", value.repeat(5)));
        }
        assert!(!world.base.join("repo/made").exists() && !world.base.join("home/kept").exists());
    });
}

#[test]
fn a_build_cannot_read_the_reference() {
    confined(|world| {
        world.write("repo/reference/golden", "the answer");
        let (engine, digest) = world.start();
        engine.ok(digest, r#"grep -q answer "$REFERENCE_DIR/golden""#);
        install(world, r#"[ -z "$REFERENCE_DIR$API_TOKEN" ]; fails grep -rqs 'the answer' "$BASE" /run/crucible"#);
        world.start();
    });
}

#[test]
fn a_failed_build_tells_why_and_is_not_kept() {
    under_all(|world| {
        install(
            world,
            r#"[ ! -e half ]; put half; seq 9999; [ -e "$SIDE/fixed" ] || { echo 'k.c:3: oops' >&2; exit 2; }"#,
        );
        let engine = world.engine();
        let digest = engine.snapshot();
        let Ok(Build::Failed { message }) = engine.build(digest) else { panic!() };
        assert!(
            message.starts_with("install_cmd exited with status 2") && message.ends_with("k.c:3: oops"),
            "{message}"
        );
        assert!(message.len() <= 4096 && !engine.executor.is_built(digest).unwrap());
        world.write("side/fixed", "");
        assert_eq!(origin(engine.build(digest)), Origin::Built);
        assert!(engine.executor.is_built(digest).unwrap());
    });
}

#[test]
fn a_digest_asked_for_twice_at_once_is_built_once() {
    under_all(|world| {
        install(world, r#"put "$SIDE/builds"; sleep 0.1"#);
        let digest = world.engine().snapshot();
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| origin(world.engine().build(digest))))));
        assert_eq!((origin(world.engine().build(digest)), world.read("side/builds")), (Origin::Reused, "x\n".into()));
    });
}

#[test]
fn a_build_cut_short_by_kill_9_starts_afresh() {
    under_all(|world| {
        install(world, r#"put half; [ -e "$SIDE/up" ] || { : > "$SIDE/up"; sleep 100; }"#);
        let mut engine = Orders::default().command(world, r#"exec "$@""#).spawn().unwrap();
        wait_until(|| world.base.join("side/up").exists());
        engine.kill().and_then(|()| engine.wait()).unwrap();
        let engine = world.engine();
        let digest = engine.snapshot();
        assert_eq!(origin(engine.build(digest)), Origin::Built);
        assert_eq!(engine.ok(digest, "cat half"), "x\n");
    });
}

#[test]
fn gc_frees_what_is_unused_and_the_tree_is_then_rebuilt() {
    under_all(|world| {
        install(world, "head -c 3000000 /dev/zero > made");
        let ((engine, digest), other) = (world.start(), world.engine());
        thread::scope(|scope| {
            scope.spawn(|| {
                engine.ok(digest, r#": > "$SIDE/up"; until [ -e "$SIDE/go" ]; do sleep 0.01; done; [ -s made ]"#)
            });
            wait_until(|| world.base.join("side/up").exists());
            let freed = other.executor.gc();
            world.write("side/go", "");
            assert!(freed.unwrap() < 3_000_000 && other.executor.is_built(digest).unwrap());
        });
        let collect =
            || assert!(engine.executor.gc().unwrap() >= 3_000_000 && !engine.executor.is_built(digest).unwrap());
        collect();
        assert!(matches!(origin(engine.build(digest)), Origin::Rebuilt(_)));
        collect();
        engine.ok(digest, "[ -s made ]");
    });
}

#[test]
fn a_passed_variable_or_a_new_fingerprint_makes_a_build_stale() {
    under(&[Isolation::None], |world| {
        install(world, r#"echo "$FLAGS" > made"#);
        world.profile.local.pass_env.push("FLAGS".into());
        let mut identities = Vec::new();
        for flags in ["-O1", "-O2"] {
            world.set("FLAGS", flags);
            let (engine, digest) = world.start();
            assert_eq!(engine.ok(digest, "cat made").trim(), flags);
            identities.push(engine.executor.substrate().unwrap().identity);
            engine.executor.fingerprinted(digest);
            assert!(!engine.executor.is_built(digest).unwrap());
        }
        assert_ne!(identities[0], identities[1]);
    });
}

#[test]
fn a_cache_passes_from_build_to_build_and_never_backwards() {
    under_all(|world| {
        world.recipe.cache = vec!["out/target".into(), "~/.cache/tool".into()];
        install(
            world,
            r#"[ ! -e out/other ] && [ ! -e ~/other ]; mkdir -p out/target ~/.cache/tool; put out/other; put ~/other
            for dir in out/target ~/.cache/tool; do
                cat value >> "$dir/history"; [ -e "$dir/first" ] || cp value "$dir/first"
                rm -f "$dir"/only-*; : > "$dir/only-$(cat value)"
            done
            [ "$(cat value)" != bad ]"#,
        );
        let look = r#"for dir in out/target ~/.cache/tool; do (cd "$dir"; echo $(cat first history) only-*; put history); done"#;
        let (engine, first) = world.start();
        let edit = |value: &str| {
            world.write("repo/value", &format!("{value}\n"));
            engine.snapshot()
        };
        let second = edit("2");
        origin(engine.build(second));
        assert_eq!(engine.ok(first, look), "1 1 only-1\n".repeat(2));
        assert!(matches!(engine.build(edit("bad")), Ok(Build::Failed { .. })));
        let third = edit("3");
        origin(engine.build(third));
        assert_eq!(engine.ok(third, look), "1 1 2 3 only-3\n".repeat(2));
        assert_eq!(engine.ok(second, look), "1 1 2 only-2\n".repeat(2));
    });
}

#[test]
fn a_link_in_place_of_a_cache_folder_leads_nowhere() {
    confined(|world| {
        world.recipe.cache = vec!["out/.ssh".into()];
        install(world, r#"fails cat out/.ssh/key; rm -rf out; ln -s "$BASE/home" out"#);
        let (engine, _) = world.start();
        world.write("repo/value", "2\n");
        engine.built();
    });
}

/// Edits of equal size, back and forth and within one second, are what a judgement by file times would miss.
#[test]
fn cargo_recompiles_every_edit_and_nothing_else() {
    under_all(|world| {
        world.as_real_user();
        let package = |name: &str| format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
        world.write("repo/Cargo.toml", &(package("app") + "[dependencies]\ndep = { path = \"dep\" }\n"));
        world.write("repo/dep/Cargo.toml", &package("dep"));
        world.write("repo/dep/src/lib.rs", "pub const BASE: u32 = 10;");
        world.recipe.cache = vec!["target".into()];
        world.profile.local.writable.clear();
        install(world, "cargo build --offline 2> compiled || { cat compiled; exit 1; }");
        let engine = world.engine();
        let mut digests = Vec::new();
        for (round, number) in [1, 2, 1].into_iter().enumerate() {
            world.write("repo/src/main.rs", &format!("fn main() {{ println!(\"{{}}\", dep::BASE + {number}) }}"));
            world.write("repo/value", &round.to_string());
            digests.push((engine.built(), number));
            assert_eq!(engine.ok(digests[round].0, "cat compiled").contains("Compiling dep"), round == 0);
        }
        for (digest, number) in digests {
            assert_eq!(engine.ok(digest, "target/debug/app"), format!("1{number}\n"));
        }
    });
}

#[test]
fn outputs_in_a_writable_folder_are_older_than_another_candidates_files() {
    under_all(|world| {
        let make = r#"[ "$SIDE/made" -nt value ] || cp value "$SIDE/made"; cat "$SIDE/made""#;
        world.write("side/made", "of unknown origin\n");
        let (engine, first) = world.start();
        world.write("repo/value", "2\n");
        let second = engine.built();
        assert_eq!([first, second, first].map(|digest| engine.ok(digest, make)).concat(), "1\n2\n1\n");
    });
}
