use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crucible_trees::{Error, FileTimes, Store, TreeId};
use fastrand::Rng;

use crate::kit::{Files, Item, Lab, candidate, history, noise, read, without_privilege, write};

const WORKER_HOME: &str = "TREES_TEST_WORKER_HOME";

/// A project with two durable candidates, and the first one's length of the pack.
fn two_candidates(lab: &Lab) -> (Files, u64) {
    let mut files = history(14, 4).pop().unwrap();
    lab.store.put_candidate(&candidate(lab.tree(&files))).unwrap();
    let len = lab.path("store/objects.pack").metadata().unwrap().len();
    files.insert("chunked".into(), Item::File(noise(14, 70_000)));
    files.insert("d/small".into(), Item::File(b"small".into()));
    write(&lab.root, &files);
    // Old enough for their stamps to be believed, so that healing cannot come from reading everything again.
    std::thread::sleep(Duration::from_millis(40));
    lab.store.put_candidate(&candidate(lab.snapshot())).unwrap();
    (files, len)
}

#[test]
fn any_damage_is_an_error_or_is_healed() {
    let mut lab = Lab::new();
    let (files, first_len) = two_candidates(&lab);
    let tree = lab.snapshot();
    let names = ["store/objects.pack", "store/objects.index"].map(|name| lab.path(name));
    let intact = names.each_ref().map(|path| fs::read(path).unwrap());
    let mut random = Rng::with_seed(14);
    for round in 0..120 {
        let mut copies = intact.clone();
        for bytes in copies.iter_mut().filter(|_| round % 5 != 0) {
            let near_end = bytes.len().saturating_sub(random.usize(1..700));
            let place =
                [random.usize(..bytes.len()), random.usize(..first_len as usize) % bytes.len(), near_end][round % 3];
            match random.u8(..4) {
                0 => bytes.truncate(place),
                1 => bytes[place] ^= 0x10,
                2 => bytes[place..].iter_mut().take(512).for_each(|byte| *byte = 0),
                _ => {}
            }
        }
        if round % 5 == 0 {
            copies[round % 2].clear();
        }
        names.iter().zip(copies).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        lab.store.gc().unwrap();
        let healed = (0..8).any(|_| {
            lab.reopen();
            assert_eq!(lab.snapshot(), tree);
            lab.reopen();
            match lab.store.folder(tree) {
                Ok(folder) => assert!(read(folder.path()) == files),
                Err(Error::Damaged { .. }) => return false,
                Err(other) => panic!("{other}"),
            }
            true
        });
        assert!(healed, "round {round}");
    }
}

#[test]
fn a_torn_end_loses_nothing_that_was_durable() {
    let mut lab = Lab::new();
    let (_, first_len) = two_candidates(&lab);
    let first = history(14, 4).pop().unwrap();
    let digest = candidate(lab.tree(&first)).digest();
    for extra in (0..200).rev() {
        fs::File::options()
            .write(true)
            .open(lab.path("store/objects.pack"))
            .unwrap()
            .set_len(first_len + extra)
            .unwrap();
        lab.reopen();
        fs::write(lab.root.join("new"), extra.to_string()).unwrap();
        let later = lab.snapshot();
        lab.reopen();
        assert_eq!(lab.store.wanted(later).unwrap(), []);
        assert_eq!(lab.store.wanted(lab.store.candidate(digest).unwrap().source).unwrap(), []);
    }
}

fn worker_files(number: u64) -> Files {
    let mut files = history(number, 3).pop().unwrap();
    files.insert("number".into(), Item::File(number.to_string().into()));
    files.insert("noise".into(), Item::File(noise(number, 70_000)));
    files
}

/// Stores and lays out candidates until it is killed, and prints each one that is durable.
fn work(home: &Path) {
    let store = Store::open(home.join("store")).unwrap();
    let root = tempfile::tempdir_in(home).unwrap();
    for number in (0..1000).map(|round| u64::from(std::process::id()) * 1000 + round) {
        write(root.path(), &worker_files(number));
        let tree = store.snapshot(root.path(), &[]).unwrap();
        println!("\ndurable {number} {}", store.put_candidate(&candidate(tree)).unwrap());
        store.layers(tree, &FileTimes::default()).unwrap();
        assert!(read(store.folder(tree).unwrap().path()) == worker_files(number));
    }
}

#[test]
fn processes_share_a_store_and_may_be_killed_at_any_moment() {
    if let Some(home) = std::env::var_os(WORKER_HOME) {
        return work(&PathBuf::from(home));
    }
    let (mut lab, mut random) = (Lab::new(), Rng::with_seed(15));
    for _ in 0..6 {
        let mut workers = [(); 3].map(|()| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(["--nocapture", "processes_share_a_store"]).env(WORKER_HOME, lab.path(""));
            command.stdout(Stdio::piped()).spawn().unwrap()
        });
        let mut reports = Vec::new();
        for worker in &mut workers {
            let lines = BufReader::new(worker.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut lines = lines.filter(|line| line.starts_with("durable "));
            reports.push(lines.next().unwrap());
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
            worker.kill().unwrap();
            assert_eq!(worker.wait().unwrap().code(), None);
            reports.extend(lines.last());
        }
        for report in reports {
            let words: Vec<_> = report.split(' ').collect();
            let tree = lab.store.candidate(words[2].parse().unwrap()).unwrap().source;
            let layers = lab.store.layers(tree, &FileTimes::default()).unwrap();
            assert!(read(layers.dirs()[0]) == worker_files(words[1].parse().unwrap()));
        }
        lab.reopen();
    }
}

#[test]
fn gc_frees_what_never_became_a_candidate_unless_it_still_may() {
    let mut lab = Lab::new();
    let (files, _) = two_candidates(&lab);
    let (kept, pack) = (lab.snapshot(), lab.path("store/objects.pack"));
    let len = || pack.metadata().unwrap().len();
    let needed = len();
    fs::write(lab.root.join("big"), noise(1, 500_000)).unwrap();
    let big = lab.snapshot();
    let with_big = len();
    lab.sh("echo half a record >> ../store/objects.pack; : > ../store/objects.index");
    assert_eq!(Store::open(lab.path("store")).unwrap().gc().unwrap() + lab.store.gc().unwrap(), 0);
    assert_eq!(len(), with_big);
    lab.reopen();
    // A process that another test is starting can have a copy of the old store's lock for a moment.
    let freed = (0..500).map(|_| lab.store.gc().unwrap()).find(|&freed| {
        std::thread::sleep(Duration::from_millis(10));
        freed > 0
    });
    assert_eq!((freed, len()), (Some(with_big - needed), needed));
    assert_eq!((lab.files(kept), lab.snapshot()), (files, big));
    lab.store.put_candidate(&candidate(big)).unwrap();
}

#[test]
fn a_read_only_store_can_be_read() {
    let lab = Lab::new();
    two_candidates(&lab);
    let stored = candidate(lab.snapshot());
    lab.sh("echo half a record >> ../store/objects.pack; chmod -R a-w ../store");
    without_privilege(|| {
        let store = Store::open(lab.path("store")).unwrap();
        assert_eq!(store.candidate(store.resolve(&stored.digest().hex()[..9]).unwrap()).unwrap(), stored);
        let refusal = store.put_candidate(&candidate(TreeId::empty())).unwrap_err().to_string();
        assert!(refusal.contains("objects.pack: Permission denied"), "{refusal}");
    });
}
