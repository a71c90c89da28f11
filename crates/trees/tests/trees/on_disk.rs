use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::time::UNIX_EPOCH;

use crucible_trees::{FileTimes, Layers, Mirror};

use crate::kit::{Files, Lab, candidate, history, paths, read, sh};

/// The file that an overlay of these layers shows at `path`.
fn through(layers: &Layers, path: &Path) -> Option<PathBuf> {
    for dir in layers.dirs() {
        let mut above: Vec<_> = path.ancestors().map(|above| dir.join(above)).collect();
        above.reverse();
        let first = above.iter().find_map(|at| Some((at, at.symlink_metadata().ok().filter(|found| !found.is_dir())?)));
        match first {
            Some((at, found)) => {
                return (*at == dir.join(path) && !found.file_type().is_char_device()).then(|| at.clone());
            }
            None if dir.join(path).is_dir() => return None,
            None => {}
        }
    }
    None
}

fn modified(path: &Path) -> SystemTime {
    path.symlink_metadata().unwrap().modified().unwrap()
}

#[test]
fn a_base_that_nobody_holds_is_rolled_forward() {
    let mut lab = Lab::new();
    let mut bases = Vec::new();
    for (step, files) in history(6, 40).iter().enumerate() {
        if step % 7 == 0 {
            lab.reopen();
        }
        let layers = lab.store.layers(lab.tree(files), &FileTimes::default()).unwrap();
        assert_eq!(read(layers.dirs()[0]), *files);
        bases.extend(layers.dirs().into_iter().map(Path::to_owned));
    }
    bases.dedup();
    assert_eq!(bases.len(), 1);
}

#[test]
fn a_base_that_is_held_stays_and_gets_a_delta() {
    let (lab, all) = (Lab::new(), history(7, 30));
    let held = lab.store.layers(lab.tree(&all[15]), &FileTimes::default()).unwrap();
    for files in &all {
        let layers = lab.store.layers(lab.tree(files), &FileTimes::default()).unwrap();
        for path in all[15].keys().chain(files.keys()) {
            let content = |path: PathBuf| {
                (
                    path.read_link().map_err(|_| fs::read(&path).unwrap()),
                    path.symlink_metadata().unwrap().mode() & 0o100,
                )
            };
            let expected = files.contains_key(path).then(|| content(lab.root.join(path)));
            assert_eq!(through(&layers, path).map(content), expected, "{path:?}");
        }
    }
    assert_eq!(read(held.dirs()[0]), all[15]);
    assert_eq!(fs::read_dir(lab.path("store/tmp")).unwrap().count(), 0);
}

#[test]
fn damage_to_shared_folders_is_repaired() {
    let mut lab = Lab::new();
    lab.sh("mkdir d; echo 1 >d/a; echo 1 >b");
    let tree = lab.snapshot();
    let damage = "echo 2 >d/a; rm b; touch extra";
    sh(lab.store.layers(tree, &FileTimes::default()).unwrap().dirs()[0], damage);
    sh(lab.store.folder(tree).unwrap().path(), damage);
    assert_eq!(lab.files(tree), read(&lab.root));
    lab.reopen();
    assert_eq!(read(lab.store.layers(tree, &FileTimes::default()).unwrap().dirs()[0]), read(&lab.root));
}

#[test]
fn gc_frees_what_is_not_held_and_loses_nothing() {
    let (lab, all) = (Lab::new(), history(8, 9));
    let digest = lab.store.put_candidate(&candidate(lab.tree(&all[8]))).unwrap();
    let held = lab.store.folder(lab.tree(&all[4])).unwrap();
    let source = || lab.store.candidate(digest).unwrap().source;
    let free = lab.store.folder(source()).unwrap().path().to_owned();
    sh(&lab.path("store"), "mkdir -p tmp/left-by-a-crash/x");
    assert!(lab.store.gc().unwrap() > 0);
    assert!(!free.exists() && !lab.path("store/tmp/left-by-a-crash").exists());
    assert_eq!(read(held.path()), all[4]);
    assert_eq!(lab.files(source()), all[8]);
}

#[test]
fn a_mirror_follows_any_succession_of_trees_and_edits() {
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(9));
    for files in history(9, 30) {
        let mut mirror = Mirror::open(lab.store.clone(), &lab.path("mirror")).unwrap().unwrap();
        assert!(Mirror::open(lab.store.clone(), &lab.path("mirror")).unwrap().is_none());
        mirror.reset(lab.tree(&files), &FileTimes::default(), &[]).unwrap();
        assert_eq!(read(mirror.path()), files);
        assert_eq!(mirror.changed().unwrap(), paths(&[]));
        if random.bool() {
            let mut edited: Files = files;
            crate::kit::mutate(&mut random, &mut edited);
            crate::kit::write(mirror.path(), &edited);
        }
    }
}

#[test]
fn a_mirror_recovers_from_anything_and_touches_nothing_else() {
    let lab = Lab::new();
    lab.sh("mkdir -p d locked swapped ../outside; echo 1 | tee same d/quiet d/mode d/linked locked/f swapped/f ../outside/f");
    let tree = lab.snapshot();
    let mut mirror = Mirror::open(lab.store.clone(), &lab.path("mirror")).unwrap().unwrap();
    mirror.reset(tree, &FileTimes::default(), &[]).unwrap();
    let look = |mirror: &Mirror| sh(mirror.path(), "find . -printf '%p %y %m %T@\n' | sort; stat -c '%i %z' same");
    let before = look(&mirror);
    sh(
        mirror.path(),
        "echo 2 >d/quiet; touch -r same d/quiet; chmod 4777 d/mode; ln -f ../../outside/f d/linked; mkfifo pipe
         rm -r swapped; ln -s ../../outside swapped; mkdir -p junk/x; chmod 0 junk/x junk
         python3 -c 'import os\nfor _ in range(3000): os.mkdir(\"n\"); os.chdir(\"n\")'",
    );
    assert_eq!(mirror.changed().unwrap(), paths(&["d/linked", "d/mode", "d/quiet", "junk", "n", "pipe", "swapped"]));
    sh(mirror.path(), "chmod 0 locked/f locked .");
    mirror.reset(tree, &FileTimes::default(), &[]).unwrap();
    assert_eq!(look(&mirror), before);
    assert_eq!(read(mirror.path()), read(&lab.root));
    assert_eq!(lab.sh("ls ../outside; cat ../outside/f"), "f\n1\n");
}

#[test]
fn a_kept_cache_sees_every_edit_and_no_other_change() {
    let lab = Lab::new();
    let mut mirror = Mirror::open(lab.store.clone(), &lab.path("mirror")).unwrap().unwrap();
    let mut times = FileTimes::default();
    let mut build = |edit: &str, compile: bool| {
        lab.sh(edit);
        times = serde_json::from_str(&serde_json::to_string(&times).unwrap()).unwrap();
        times.advance(&lab.store, lab.snapshot(), UNIX_EPOCH);
        mirror.reset(lab.snapshot(), &times, &paths(&["out/cache"])).unwrap();
        let layers = lab.store.layers(lab.snapshot(), &times).unwrap();
        for path in paths(&["src/a", "src/b"]) {
            assert_eq!(modified(&through(&layers, &path).unwrap()), modified(&mirror.path().join(path)));
        }
        // Outputs are stamped by a clock that can be a tick behind.
        let make = "test ! -e out/log; sleep 0.05; mkdir -p out/cache; touch out/log; cd src
            for f in a b; do if [ ! -e ../out/cache/$f ] || [ $f -nt ../out/cache/$f ]; then cp $f ../out/cache; printf $f; fi; done";
        if compile { sh(mirror.path(), make) } else { String::new() }
    };
    assert_eq!(build("mkdir src; echo 1 | tee src/a src/b", true), "ab");
    assert_eq!(build("echo 2 >src/a", true), "a");
    assert_eq!(build("echo 2 >src/b", true), "b");
    assert_eq!(build("echo 1 >src/a", true), "a");
    build("echo 3 >src/b", false);
    assert_eq!(build("touch README", true), "b");
    assert_eq!(build("rm README", true), "");
}

#[test]
fn a_stale_program_in_the_tree_is_older_than_its_source() {
    let lab = Lab::new();
    lab.sh("echo 'int main;' >kernel.c; printf 'ELF\\0' >kernel");
    let folder = lab.store.folder(lab.snapshot()).unwrap();
    let [program, source] = ["kernel", "kernel.c"].map(|name| modified(&folder.path().join(name)));
    assert!(program < source && source < modified(&lab.root));
}

#[test]
fn a_kept_folder_may_also_hold_files_of_the_tree() {
    let lab = Lab::new();
    let mut mirror = Mirror::open(lab.store.clone(), &lab.path("mirror")).unwrap().unwrap();
    let mut after = |edit: &str, job: &str| {
        lab.sh(edit);
        mirror.reset(lab.snapshot(), &FileTimes::default(), &paths(&["build"])).unwrap();
        sh(mirror.path(), &format!("find . -type f | sort | xargs; {job}"))
    };
    after("mkdir -p build/d; touch build/rules build/d/old", "touch build/a.o litter");
    assert_eq!(after("rm build/d/old", ""), "./build/a.o ./build/rules\n");
    assert_eq!(after("rm build/rules", ""), "./build/a.o\n");
}

#[test]
fn against_outputs_of_unknown_origin_every_file_is_new() {
    let lab = Lab::new();
    lab.sh("mkdir d; touch d/f ../output");
    let mut times = FileTimes::unknown();
    times.advance(&lab.store, lab.snapshot(), UNIX_EPOCH);
    let layers = lab.store.layers(lab.snapshot(), &times).unwrap();
    assert!(modified(&through(&layers, "d/f".as_ref()).unwrap()) > modified(&lab.path("output")));
}

#[test]
fn a_history_of_times_is_not_written_out_again_for_each_tree() {
    use std::os::unix::fs::MetadataExt;
    let lab = Lab::new();
    lab.sh("mkdir d; touch d/still d/a d/b");
    let mut times = FileTimes::unknown();
    let mut after = |edit: &str| {
        lab.sh(edit);
        times.advance(&lab.store, lab.snapshot(), UNIX_EPOCH);
        let layers = lab.store.layers(lab.snapshot(), &times).unwrap();
        assert_eq!(layers.dirs().len(), 1);
        let written = |name| layers.dirs()[0].join(name).metadata().map(|file| (file.ctime(), file.ctime_nsec()));
        ["d/still", "d/a"].map(|name| written(name).unwrap())
    };
    let before = after("true");
    let edited = after("sleep 0.02; echo 1 > d/a");
    assert!(edited[0] == before[0] && edited[1] > before[1]);
    assert_eq!(after("sleep 0.02; echo 1 > d/b"), edited);
}
