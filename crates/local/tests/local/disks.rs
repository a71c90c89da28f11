//! State folders on awkward file systems. Each test mounts its own, in a namespace, and is skipped without those.

use std::process::Command;

use crucible_manifest::Isolation;

use crate::kit::{strict, under, under_all};
use crate::second_engine::Orders;

fn with_mounts(mounts: &str) -> Option<String> {
    let allowed = Command::new("unshare").args(["-Urm", "mount", "-t", "tmpfs", "none", "/tmp"]).output();
    let wrapper = format!(r#"mkdir -p disk; exec unshare -Urm sh -ec '{mounts}; exec "$@"' sh "$@""#);
    allowed.is_ok_and(|done| done.status.success()).then_some(wrapper)
}

#[test]
fn a_full_disk_is_the_machines_fault() {
    let Some(wrapper) = with_mounts("mount -t tmpfs -o size=8m none disk") else { return };
    under_all(|world| {
        let fill = "head -c 20000000 /dev/zero > big 2>/dev/null";
        let orders = Orders { state: Some("disk".into()), ..Orders::scripts(&[fill, "exit 1"]) };
        let results = orders.results(world, &wrapper);
        assert!(results[0].starts_with("Err(Transport(\"no space") && results[1] == "Ok(Exit(1)) ", "{results:?}");
        world.recipe.install_cmd = Some(fill.into());
        assert!(orders.results(world, &wrapper)[0].starts_with("build Transport"));
    });
}

#[test]
fn the_state_may_be_on_overlayfs() {
    let overlay = "mount -t tmpfs none disk; mkdir disk/l disk/u disk/w disk/m
        mount -t overlay -o lowerdir=disk/l,upperdir=disk/u,workdir=disk/w,userxattr none disk/m";
    let Some(wrapper) = with_mounts(overlay) else { return };
    under(&[Isolation::Namespaces], |world| {
        world.write("repo/gone", "");
        world.write("home/.local/bin/tool", "1\n");
        world.recipe.install_cmd = Some(strict(r#"rm gone; put made; ln -s "$PWD/made" link; put ~/kept"#));
        let job = r#"[ "$PWD" = "$BASE/repo" ]; fails ls gone; fails ls "$BASE/disk/m/state"
            cat link ~/kept ~/.local/bin/tool "$REFERENCE_DIR/golden"; put made; put ~/kept"#;
        let orders = Orders { state: Some("disk/m/state".into()), ..Orders::scripts(&[job, job]) };
        assert_eq!(orders.results(world, &wrapper), ["Ok(Exit(0)) x x 1 1"; 2]);
    });
}

#[test]
fn a_failure_on_a_disk_that_was_filling_up_is_the_machines_fault() {
    let Some(wrapper) = with_mounts("mount -t tmpfs -o size=40m none disk") else { return };
    under_all(|world| {
        let swell = r#"head -c 36000000 /dev/zero > "$TMPDIR/big"; sleep 0.3; rm "$TMPDIR/big""#;
        let orders = Orders { state: Some("disk".into()), ..Orders::scripts(&[&format!("{swell}; exit 1"), swell]) };
        let results = orders.results(world, &wrapper);
        assert!(results[0].starts_with("Err(Transport(\"no space") && results[1] == "Ok(Exit(0)) ", "{results:?}");
    });
}

#[test]
fn the_limits_change_with_any_ulimit_and_never_with_free_space() {
    under(&[Isolation::Namespaces], |world| {
        let orders = Orders { state: Some("disk".into()), limits: true, ..Orders::default() };
        let limits = |size: &str, ulimit: &str| {
            let wrapper = with_mounts(&format!("mount -t tmpfs -o size={size} none disk; {ulimit}"))?;
            orders.results(world, &wrapper).pop()
        };
        let Some(tight) = limits("40m", "true") else { return };
        assert_eq!(limits("2g", "true").unwrap(), tight);
        for ulimit in [
            "ulimit -v 90000000",
            "ulimit -d 90000000",
            "ulimit -f 900000",
            "ulimit -t 900",
            "ulimit -n 99",
            "ulimit -s 4000",
        ] {
            assert_ne!(limits("40m", ulimit).unwrap(), tight, "{ulimit}");
        }
    });
}

#[test]
fn builds_are_freed_before_a_small_disk_is_full_except_those_that_are_named() {
    let Some(wrapper) = with_mounts("mount -t tmpfs -o size=100m none disk") else { return };
    under_all(|world| {
        world.recipe.install_cmd = Some("head -c 10000000 /dev/zero > made".into());
        let orders = Orders { state: Some("disk".into()), candidates: 15, ..Orders::default() };
        let results = orders.results(world, &wrapper);
        assert_eq!(results[..3], ["built true", "built false", "built false"], "{results:?}");
        assert_eq!(results[14..], ["built true"], "{results:?}");
    });
}
