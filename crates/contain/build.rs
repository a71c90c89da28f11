//! Compiles `program/` into a static executable that needs no C library, so that it runs in any image.
//!
//! Cargo cannot give one target its own way to panic and to link, so this calls the compiler itself.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=program");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rustc-check-cfg=cfg(in_program)");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let library = out.join("libcrucible_contain.rlib");

    let mut rustc = compiler();
    rustc.args(["src/lib.rs", "--crate-name=crucible_contain", "--crate-type=rlib", "--cfg=in_program"]);
    succeed(rustc.arg("-o").arg(&library));

    let mut rustc = compiler();
    rustc.args(["program/main.rs", "--crate-name=contain", "--extern=crucible_contain", "-Clto", "-Cstrip=symbols"]);
    rustc.args(["-Clink-arg=-nostartfiles", "-Clink-arg=-nostdlib", "-Clink-arg=-static"]);
    succeed(rustc.arg("-L").arg(&out).arg("-o").arg(out.join("contain")));
}

fn compiler() -> Command {
    // Under `cargo clippy` the wrapper is the linter.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut words = wrapper.into_iter().chain(env::var_os("RUSTC"));
    let mut command = Command::new(words.next().expect("Cargo sets RUSTC"));
    command.args(words).args(["--edition=2024", "-Cpanic=abort", "-Copt-level=s", "-Crelocation-model=static"]);
    command.args(["--target", &env::var("TARGET").expect("Cargo sets TARGET")]);
    command.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    command
}

fn succeed(command: &mut Command) {
    let status = command.status().expect("the compiler starts");
    assert!(status.success(), "{command:?} failed");
}
