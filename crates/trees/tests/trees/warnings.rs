//! What a snapshot must not pass over in silence.

use std::process::Command;

use crate::kit::{Lab, without_privilege};

#[test]
fn submodules_pointers_and_outward_links_are_told_of_once() {
    let mut lab = Lab::git(
        r#"git init -q ../inner; (cd ../inner; echo 1 > file; save); git submodule -q add ../inner sub
        mkdir d; echo 1 > plain; ln -s ../plain d/inward; echo '*.bin filter=lfs' > .gitattributes; save"#,
    );
    assert_eq!((lab.snapshot(), lab.store.take_warnings()), (lab.rev("HEAD"), Vec::new()));
    lab.sh(r#"git submodule -q deinit sub; ln -s ../../inner d/outward; ln -s /etc/hosts d/rooted
        printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 5\n' 0 > d/data.bin; save"#);
    for take in [Lab::snapshot, |lab: &Lab| lab.rev("HEAD")] {
        lab.reopen();
        take(&lab);
        let warnings = lab.store.take_warnings();
        let expected = ["/sub is not checked out", "/d/outward (and 1 more) leads out", "/d/data.bin is a Git LFS"];
        assert_eq!(warnings.len(), 3, "{warnings:?}");
        assert!(warnings.iter().zip(expected).all(|(said, part)| said.contains(part)), "{warnings:?}");
        take(&lab);
        assert_eq!(lab.store.take_warnings(), [""; 0]);
    }
}

#[test]
fn an_unreadable_folder_is_an_error_unless_it_is_left_out() {
    // The store's threads are shared by a whole process, so root can only bind them in a new one.
    if rustix::process::geteuid().is_root() && std::env::var_os("TREES_TEST_BOUND").is_none() {
        return without_privilege(|| {
            let mut again = Command::new(std::env::current_exe().unwrap());
            let done = again.arg("an_unreadable_folder_is_an_error").env("TREES_TEST_BOUND", "").output().unwrap();
            assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stdout));
        });
    }
    let lab = Lab::git(
        "echo ignored/ > .gitignore; save; mkdir -p new/shut new/ignored; : > new/shut/file; chmod 0 new/shut new/ignored",
    );
    let refusal = lab.store.snapshot(&lab.root, &[]).unwrap_err().to_string();
    assert!(refusal.contains("project/new/shut: Permission denied"), "{refusal}");
    assert_eq!(lab.list(lab.store.snapshot(&lab.root, &[lab.root.join("new/shut")]).unwrap()), ".gitignore");
}
