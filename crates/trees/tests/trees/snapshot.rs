use std::fs;

use crucible_trees::{Candidate, Error, Repo, Store};

use crate::kit::{Item, Lab, candidate, history, noise, read, write};

#[test]
fn a_snapshot_holds_the_files_with_or_without_git_wherever_they_lie() {
    let (plain, tracked) = (Lab::new(), Lab::git(""));
    for (step, files) in history(1, 30).iter().enumerate() {
        let tree = plain.tree(files);
        assert_eq!(plain.files(tree), *files);
        // In between, the index is behind: it has files that are gone, or are folders now.
        assert_eq!(tracked.tree(files), tree);
        if step % 3 == 0 {
            tracked.sh("git add -A");
        }
    }
}

#[test]
fn git_decides_what_counts_and_is_left_as_it_was() {
    let lab = Lab::git(
        "echo 1 >kept.log; touch gone was-file; save; printf '*.log\nout/\n' >.gitignore; echo mine >.git/info/exclude
         rm gone was-file; mkdir out was-file; touch new mine new.log out/x was-file/a.log was-file/b; mkfifo pipe",
    );
    let before = read(&lab.root.join(".git"));
    assert_eq!(lab.list(lab.snapshot()), ".gitignore kept.log new was-file/b");
    lab.rev("HEAD");
    assert_eq!(read(&lab.root.join(".git")), before);
}

#[test]
fn an_edit_is_seen_though_it_keeps_size_and_time() {
    let lab = Lab::git("echo 0 >f; touch -d 2020-01-01 f; save; git update-index --assume-unchanged f");
    let path = lab.root.join("f");
    let time = path.metadata().unwrap().modified().unwrap();
    for round in 0..100 {
        fs::write(&path, format!("{}\n", round % 10)).unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
        if round % 25 == 0 {
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
        assert_eq!(lab.cat(lab.snapshot(), "f"), format!("{}\n", round % 10));
    }
}

#[test]
fn exclusions_hold_through_links_and_cover_the_store() {
    let lab = Lab::new();
    lab.sh(
        "mkdir -p ref sub; touch ref/x refx sub/real.toml sub/y; ln -s sub/real.toml m.toml; ln -s project ../alias",
    );
    let store = Store::open(lab.root.join("state")).unwrap();
    let exclude = ["alias/ref", "project/m.toml", "project/not/there", ""].map(|name| lab.path(name));
    let tree = store.snapshot(&lab.path("alias"), &exclude).unwrap();
    assert_eq!(
        read(store.folder(tree).unwrap().path()).into_keys().collect::<Vec<_>>(),
        crate::kit::paths(&["refx", "sub/y"])
    );
}

#[test]
fn submodules_and_nested_repositories_count_with_their_edits() {
    let lab = Lab::git(
        "git init -q ../lib; (cd ../lib; echo 1 >f; echo junk >.gitignore; save); git submodule -q add ../lib sub
         git submodule -q add ../lib bare; save; rm bare/.git .gitmodules
         echo 2 >sub/f; touch sub/new sub/junk; git init -q nested; echo junk >nested/.gitignore; touch nested/n nested/junk",
    );
    let tree = lab.snapshot();
    assert_eq!(lab.list(tree), "bare/.gitignore bare/f nested/.gitignore nested/n sub/.gitignore sub/f sub/new");
    assert_eq!(lab.cat(tree, "sub/f"), "2\n");
}

#[test]
fn the_root_may_be_a_subfolder_a_linked_worktree_or_ignored() {
    let lab = Lab::git(
        "mkdir -p in out/deep; printf 'out/\n*.o\n' >.gitignore; touch in/a in/a.o out/deep/b out/deep/b.o; save
         git worktree add -q ../linked; touch ../linked/in/c",
    );
    let list = |name| lab.list(lab.store.snapshot(&lab.path(name), &[]).unwrap());
    assert_eq!([list("project/in"), list("linked/in"), list("project/out/deep")], ["a", "a c", "b b.o"]);
    assert!(Repo::discover(&lab.path("project/out/deep")).unwrap().is_none());
    assert!(Repo::discover(&lab.path("linked/in")).unwrap().unwrap().top().ends_with("linked"));
    assert_eq!(lab.list(lab.store.snapshot_rev(&lab.path("linked/in"), "HEAD", &[]).unwrap()), "a");
}

#[test]
fn files_of_every_size_come_back() {
    let lab = Lab::new();
    let sizes = [0, 1, 65_536, 65_537, 300_000, (4 << 20) + 1];
    let files = sizes.iter().map(|&size| (size.to_string().into(), Item::File(noise(size as u64, size)))).collect();
    assert!(lab.files(lab.tree(&files)) == files);
}

#[test]
fn an_edit_in_a_huge_flat_folder_stores_little() {
    let lab = Lab::new();
    write(&lab.root, &(0..4000).map(|n| (format!("file-{n}.c").into(), Item::File(Vec::new()))).collect());
    lab.snapshot();
    let size = || lab.path("store/objects.pack").metadata().unwrap().len();
    let before = size();
    lab.sh("echo edit >file-2000.c; touch file-1000a.c");
    lab.snapshot();
    assert!(size() - before < before / 8, "{before} grew to {}", size());
}

#[test]
fn the_reference_holds_all_that_its_links_reach() {
    let lab = Lab::git(
        "mkdir -p ref/__pycache__ ref/sub data; echo '*.npy' >.gitignore; touch ref/__pycache__/x ref/w.npy
         echo 1 >data/d; echo 1 >single; ln -s ../data ref/data; ln -s \"$PWD/single\" ref/single
         ln -s ../w.npy ref/sub/inner; ln -s ../nowhere ref/dangling; ln -s ../single data/out",
    );
    let snapshot = || lab.store.snapshot_folder(&lab.root.join("ref"));
    let first = snapshot().unwrap();
    assert_eq!(lab.list(first), "data/d data/out single sub/inner w.npy");
    assert_eq!(lab.files(first).values().filter(|item| matches!(item, Item::Link(_))).count(), 1);
    lab.sh("echo 2 >single");
    assert_eq!(lab.store.changes(first, snapshot().unwrap()).unwrap().len(), 2);
    lab.sh("ln -s ../ref data/back");
    assert!(matches!(snapshot(), Err(Error::LinkLoop { .. })));
}

#[test]
fn a_digest_covers_content_modes_reference_and_recipe() {
    let mut lab = Lab::new();
    lab.sh("echo hello >f");
    let plain = candidate(lab.snapshot());
    lab.sh("chmod +x f");
    let mut built = plain.clone();
    built.recipe.install_cmd = Some("make".into());
    let all = [candidate(lab.snapshot()), Candidate { reference: Some(plain.source), ..plain.clone() }, built, plain];
    let digests = all.each_ref().map(|candidate| lab.store.put_candidate(candidate).unwrap());
    lab.reopen();
    for (candidate, digest) in all.iter().zip(digests) {
        assert_eq!(candidate.digest(), digest);
        assert_eq!(lab.store.candidate(digest).unwrap(), *candidate);
        assert_eq!(lab.store.resolve(&digest.short()).unwrap(), digest);
        assert_eq!(lab.store.resolve(&digest.to_string()).unwrap(), digest);
    }
    // Logs name digests, so the way that they are computed must never change.
    let tree = lab.sh("chmod -x f; git init -q --object-format=sha256; git add f; git write-tree");
    let json = format!(r#"{{"source":"sha256:{}","reference":null,"recipe":{{}}}}"#, tree.trim());
    assert_eq!(digests[3], crucible_types::Digest::of(format!("candidate {}\0{json}", json.len())));
}

#[test]
fn a_prefix_must_name_one_candidate() {
    let lab = Lab::new();
    let mut firsts: Vec<_> = (0..17)
        .map(|n| {
            fs::write(lab.root.join("f"), n.to_string()).unwrap();
            lab.store.put_candidate(&candidate(lab.snapshot())).unwrap().hex()[..1].to_owned()
        })
        .collect();
    firsts.sort();
    let shared = &firsts.windows(2).find(|pair| pair[0] == pair[1]).unwrap()[0];
    assert!(matches!(lab.store.resolve(shared), Err(Error::AmbiguousDigest { .. })));
    for prefix in ["", "sha256:", "zz", &lab.snapshot().to_string()] {
        assert!(matches!(lab.store.resolve(prefix), Err(Error::UnknownDigest { .. })));
    }
}
