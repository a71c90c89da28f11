//! Ordinary toolchains work with no set-up, and bring nothing else of the home with them.

use std::path::Path;

use crucible_manifest::Isolation;

use crate::kit::{World, confined, strict, under, under_all};

fn put_first_in_path(world: &mut World, dir: &Path) {
    let rest = world.site.env[std::ffi::OsStr::new("PATH")].clone();
    world.set("PATH", std::env::join_paths([dir.into()].into_iter().chain(std::env::split_paths(&rest))).unwrap());
}

#[test]
fn a_program_on_the_path_brings_its_libraries_and_not_its_neighbours() {
    confined(|world| {
        world.sh(r#"mkdir -p home/kit/bin home/kit/lib home/real/.cargo/bin; ln -s real/.cargo home/.cargo; cd home
            printf '#!/bin/sh\ncat "${0%%/*}/../lib/data"' > kit/bin/tool; chmod +x kit/bin/tool; echo found > kit/lib/data
            echo 1 | tee kit/notes .cargo/credentials.toml .cargo/bin/cargo; echo 'token = "1"' > .cargo/config.toml"#);
        for dir in ["home/kit/bin", "home", "repo/reference", ""] {
            put_first_in_path(world, &world.base.join(dir));
        }
        world.set("PYTHONPATH", world.base.join("home"));
        let (engine, digest) = world.start();
        let script = r#"tool; cat ~/.cargo/bin/cargo "$BASE/home/.cargo/bin/cargo"
            for file in kit/notes .cargo/credentials.toml .cargo/config.toml .ssh/key ../repo/reference/golden
            do fails cat "$BASE/home/$file"; done"#;
        assert_eq!(engine.ok(digest, script), "found\n1\n1\n");
    });
}

#[test]
fn an_editable_install_imports_the_candidate_and_never_the_checkout() {
    under_all(|world| {
        world.as_real_user();
        world.write("repo/src/kernel.py", "WHO = 'candidate'");
        world.sh(r#"cd repo; git init -q; echo .venv > .gitignore; python3 -m venv --without-pip .venv
            site=$(echo .venv/lib/*/site-packages); echo "$PWD/src" > "$site/kernel.pth"; : > "$site/library.py""#);
        let (engine, digest) = world.start();
        world.write("repo/src/kernel.py", "WHO = 'checkout'");
        let import = "-c 'import kernel, library; print(kernel.WHO)'";
        assert_eq!(engine.ok(digest, &format!(".venv/bin/python {import}")), "candidate\n");
        put_first_in_path(world, &world.base.join("repo/.venv/bin"));
        assert_eq!(world.engine().ok(digest, &format!("python {import}")), "candidate\n");
    });
}

#[test]
fn what_a_build_installs_into_a_toolchain_reaches_only_its_own_tasks() {
    under(&[Isolation::Namespaces], |world| {
        world.write("home/env/pyvenv.cfg", "");
        world.write("home/.cargo/registry/old", "");
        world.set("VIRTUAL_ENV", world.base.join("home/env"));
        world.recipe.cache = vec!["~/.cargo".into()];
        world.recipe.install_cmd = Some(strict(r#"cat value | tee -a "$VIRTUAL_ENV/new" ~/.cargo/registry/new"#));
        let (engine, first) = world.start();
        world.write("repo/value", "2\n");
        let look = r#"cat "$VIRTUAL_ENV/new" ~/.cargo/registry/old ~/.cargo/registry/new"#;
        assert_eq!(engine.ok(engine.built(), look) + &engine.ok(first, look), "2\n1\n2\n1\n1\n");
        assert_eq!(world.read("home/env/new") + &world.read("home/.cargo/registry/new"), "");
    });
}

#[test]
fn a_c_program_finds_its_library_through_an_rpath() {
    under_all(|world| {
        world.write("repo/lib.c", "int answer(void) { return 42; }");
        world.write("repo/main.c", "int answer(void); int main(void) { return answer() != 42; }");
        world.recipe.install_cmd =
            Some(r#"cc -shared -fPIC -o liba.so lib.c && cc main.c -L. -la -Xlinker -rpath -Xlinker "$PWD""#.into());
        let (engine, digest) = world.start();
        engine.ok(digest, "cd /usr; \"$OLDPWD/a.out\"");
    });
}

/// Goes through the user's own pyenv, if there is one.
#[test]
fn pip_installs_although_its_python_is_read_only() {
    confined(|world| {
        world.as_real_user();
        world.sh(r#"mkdir -p wheel/k-1.dist-info; cd wheel; : > k.py; : > k-1.dist-info/RECORD
            printf 'Metadata-Version: 2.1\nName: k\nVersion: 1\n' > k-1.dist-info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > k-1.dist-info/WHEEL
            python3 -m zipfile -c ../repo/k-1-py3-none-any.whl k.py k-1.dist-info"#);
        let (engine, digest) = world.start();
        engine.ok(
            digest,
            "python3 -c 'import pip' || exit 0; python3 -m pip install --no-index -t deps k-*.whl; ls deps/k.py",
        );
    });
}
