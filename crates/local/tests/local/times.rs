//! Outputs that are kept from one candidate to the next never pass for the next one's, whatever the clock says.

use crucible_broker::Executor;

use crate::kit::{World, strict, under_all};

/// Compiles and links by file times, as `make` does, in the folder `$dir`.
const MAKE: &str = r#"mkdir -p "$dir"
    [ "$dir/object" -nt value ] || cp value "$dir/object"
    [ "$dir/program" -nt "$dir/object" ] || cp "$dir/object" "$dir/program""#;

fn edit(world: &World, value: &str) {
    world.write("repo/value", value);
}

#[test]
fn a_cache_from_before_the_clock_was_set_back_hides_no_edit() {
    under_all(|world| {
        world.profile.local.writable.clear();
        world.recipe.cache = vec!["out".into()];
        let ahead = "[ $(cat value) != 1 ] || { touch -d '1 hour' out/object; touch -d '61 minutes' out/program; }";
        world.recipe.install_cmd = Some(strict(&format!("dir=out; {MAKE}; {ahead}")));
        let (engine, _) = world.start();
        edit(world, "2");
        assert_eq!(engine.ok(engine.built(), "cat out/program"), "2");
    });
}

#[test]
fn an_edit_is_newer_than_outputs_from_the_future_in_a_writable_folder() {
    under_all(|world| {
        let make = r#"[ "$SIDE/made" -nt value ] || cp value "$SIDE/made"; cat "$SIDE/made""#;
        let (engine, first) = world.start();
        engine.ok(first, make);
        world.sh("touch -d '1 hour' side/made");
        edit(world, "2");
        assert_eq!(engine.ok(engine.built(), make), "2");
    });
}

#[test]
fn a_candidate_is_new_again_after_another_engine_had_the_writable_folder() {
    under_all(|world| {
        let make = r#"[ "$SIDE/made" -nt value ] || cp value "$SIDE/made"; cat "$SIDE/made""#;
        let (engine, first) = world.start();
        engine.ok(first, make);
        edit(world, "2");
        let (other, second) = world.start();
        assert_eq!(other.ok(second, make) + &engine.ok(first, make), "21\n");
    });
}

#[test]
fn the_store_may_be_lost_while_a_writable_folder_stays() {
    under_all(|world| {
        let make = r#"[ "$SIDE/made" -nt value ] || cp value "$SIDE/made"; cat "$SIDE/made""#;
        let (engine, first) = world.start();
        engine.ok(first, make);
        drop(engine);
        crucible_trees::remove_all(&world.site.state.trees()).unwrap();
        edit(world, "2");
        let (engine, second) = world.start();
        assert_eq!(engine.ok(second, make), "2");
    });
}

#[test]
fn a_forgotten_build_is_made_again_without_any_earlier_output() {
    under_all(|world| {
        world.recipe.cache = vec!["out".into()];
        let compile = |dir: &str| format!(r#"[ {dir}/made -nt value ] || cat "$SIDE/hidden" > {dir}/made"#);
        let script = format!(r#"mkdir -p out; sleep 0.02; {}; {}"#, compile("out"), compile("\"$SIDE\""));
        world.recipe.install_cmd = Some(strict(&script));
        world.write("side/hidden", "1");
        let (engine, digest) = world.start();
        let look = r#"cat out/made "$SIDE/made""#;
        for (before, after) in [("1", "2"), ("2", "3")] {
            world.write("side/hidden", after);
            assert_eq!(engine.ok(engine.built(), look), before.repeat(2));
            engine.executor.forget_build(digest).unwrap();
            assert!(!engine.executor.is_built(digest).unwrap());
            assert_eq!(engine.ok(engine.built(), look), after.repeat(2));
        }
    });
}
