//! What is part of the toolchain, what is only a limit, and what is neither.

use std::collections::BTreeSet;

use crucible_broker::{Executor, Substrate};
use crucible_manifest::Isolation;

use crate::kit::{World, under, under_all};

/// Defines `tool FILE TEXT`, which installs a program.
const TOOL: &str = r#"tool() { mkdir -p "${1%/*}"; printf '#!/bin/sh\necho %s\n' "$2" > "$1"; chmod +x "$1"; }"#;

fn with_path(world: &mut World, folders: &[&str]) {
    let own = folders.iter().map(|folder| world.base.join(folder));
    world.set("PATH", std::env::join_paths(own.chain(["/usr/bin".into(), "/bin".into()])).unwrap());
}

/// The names of the parts that a script changes, as one host sees it.
fn changed_by(world: &World, script: &str) -> Vec<String> {
    let host = world.host();
    let before = host.substrate();
    world.sh(&format!("{TOOL}\n{script}"));
    differences(&before, &host.substrate())
}

fn differences(before: &Substrate, after: &Substrate) -> Vec<String> {
    let names: BTreeSet<_> = before.toolchain.keys().chain(after.toolchain.keys()).collect();
    let changed = names.into_iter().filter(|name| before.toolchain.get(*name) != after.toolchain.get(*name));
    let changed: Vec<_> = changed.cloned().collect();
    assert_eq!(before.identity == after.identity, changed.is_empty());
    changed
}

#[test]
fn a_compiler_replaced_in_place_builds_anew_in_the_same_engine() {
    under_all(|world| {
        with_path(world, &["kit/bin"]);
        world.set("CC", "my-cc -O2");
        world.recipe.install_cmd = Some("$CC > made".into());
        world.sh(&format!("{TOOL}; tool kit/bin/my-cc 1"));
        let (engine, digest) = world.start();
        assert_eq!(engine.ok(digest, "cat made"), "1\n");
        assert!(changed_by(world, "tool kit/bin/unrelated 1; tool kit/bin/my-cc 1").is_empty());
        assert_eq!(changed_by(world, "tool kit/bin/my-cc 2"), ["my-cc"]);
        engine.executor.substrate().unwrap();
        assert_eq!(engine.ok(engine.built(), "cat made"), "2\n");
    });
}

#[test]
fn another_terminal_changes_only_the_limits_and_no_secret_is_shown() {
    under(&[Isolation::None], |world| {
        world.profile.local.pass_env.push("API_TOKEN".into());
        world.set("LD_LIBRARY_PATH", "/opt/a:/opt/b");
        let mut last = world.host().substrate();
        assert!(last.toolchain.contains_key("$API_TOKEN") && !format!("{last:?}").contains("secret"));
        let longer_path = "/no/such/folder:/usr/local/bin:/usr/bin:/bin";
        for (name, value, is_toolchain, is_limit) in [
            ("TERM", "another", false, false),
            ("PATH", longer_path, false, true),
            ("LC_ALL", "C", false, true),
            ("TZ", "Asia/Tokyo", false, true),
            ("LD_LIBRARY_PATH", "/opt/a:/opt/a:/opt/b", false, true),
            ("LD_LIBRARY_PATH", "/opt/b:/opt/a", true, true),
            ("CUDA_HOME", "/opt/cuda", true, true),
            ("API_TOKEN", "another", true, false),
        ] {
            world.set(name, value);
            let now = world.host().substrate();
            assert_eq!(differences(&last, &now), Vec::from_iter(is_toolchain.then(|| format!("${name}"))));
            assert_eq!(now.limits != last.limits, is_limit, "{name}");
            last = now;
        }
    });
}

#[test]
fn what_counts_is_the_program_behind_a_shim() {
    under(&[Isolation::None], |world| {
        with_path(world, &["home/.pyenv/shims", "home/.cargo/bin", "home/.asdf/shims", "cached", "kit/bin"]);
        world.sh(&format!(
            r#"{TOOL}; tool kit/bin/gcc 1; tool kit/bin/ccache 1; mkdir cached; ln -s ../kit/bin/ccache cached/gcc; cd home
            tool .pyenv/shims/python shim; echo 3.9 > .pyenv/version
            for version in 3.9.2 3.9.10 3.12.1; do tool .pyenv/versions/$version/bin/python $version; done
            tool .cargo/bin/rustup shim; ln .cargo/bin/rustup .cargo/bin/rustc
            tool .rustup/toolchains/stable-x86/bin/rustc 1; tool .rustup/toolchains/nightly-x86/bin/rustc 1
            echo 'default_toolchain = "stable-x86"' > .rustup/settings.toml
            tool .asdf/shims/node shim; tool .asdf/installs/nodejs/20.1.0/bin/node 1; echo nodejs 20.1.0 > .tool-versions"#
        ));
        for (script, changed) in [
            ("tool home/.pyenv/shims/python rehashed; tool home/.pyenv/versions/3.9.2/bin/python new", None),
            ("tool home/.pyenv/versions/3.9.10/bin/python new", Some("python")),
            ("echo 3.12.1 > repo/.python-version", Some("python")),
            ("tool home/.rustup/toolchains/nightly-x86/bin/rustc 2", None),
            ("tool home/.rustup/toolchains/stable-x86/bin/rustc 2", Some("rustc")),
            ("echo 'channel = \"nightly\"' > repo/rust-toolchain.toml", Some("rustc")),
            ("tool home/.asdf/installs/nodejs/20.1.0/bin/node 2", Some("node")),
            ("tool kit/bin/gcc 2", Some("gcc")),
        ] {
            assert_eq!(changed_by(world, script), Vec::from_iter(changed), "{script}");
        }
    });
}

#[test]
fn a_package_counts_and_its_compiled_files_do_not() {
    under(&[Isolation::None], |world| {
        world.sh("python3 -m venv --without-pip env");
        with_path(world, &["env/bin"]);
        world.set("PYTHONPATH", world.base.join("repo"));
        for (script, changes) in [
            ("mkdir k k-1.dist-info; echo 1 > k/__init__.py", true),
            ("mkdir __pycache__ k/__pycache__", false),
            ("mv k-1.dist-info k-2.dist-info", true),
            ("echo 22 > k/__init__.py", true),
            ("echo 1 > ../../../../repo/kernel.py", false),
        ] {
            let changed = changed_by(world, &format!("cd env/lib/*/site-packages; {script}"));
            assert_eq!(changed.len(), usize::from(changes), "{script}: {changed:?}");
            assert!(changed.iter().all(|name| name.starts_with("the Python packages in")));
        }
    });
}
