use std::collections::HashMap;
use std::path::Component;

use crucible_trees::{Error, MAX_BUNDLE_BYTES, Store, TreeId};
use crucible_types::Digest;
use fastrand::Rng;

use crate::kit::{Item, Lab, candidate, history, noise};

/// Moves a tree, and counts the bytes.
fn transfer(to: &Store, tree: TreeId, mut send: impl FnMut(&[Digest]) -> Vec<u8>) -> Result<usize, Error> {
    let mut total = 0;
    loop {
        let wanted = to.wanted(tree)?;
        if wanted.is_empty() {
            return Ok(total);
        }
        let bundle = send(&wanted);
        assert!((1..=MAX_BUNDLE_BYTES).contains(&bundle.len()));
        total += bundle.len();
        to.receive(&bundle)?;
    }
}

/// A sender that makes up its objects.
#[derive(Default)]
struct Forger(HashMap<Digest, Vec<u8>>);

impl Forger {
    fn add(&mut self, kind: &str, bytes: &[u8]) -> Digest {
        let id = Digest::of([format!("{kind} {}\0", bytes.len()).as_bytes(), bytes].concat());
        self.frame(id, kind, 0, bytes.len() as u64, bytes)
    }

    fn frame(&mut self, id: Digest, kind: &str, form: u8, size: u64, payload: &[u8]) -> Digest {
        let kind = ["blob", "tree", "candidate", "chunk", "list"].iter().position(|name| *name == kind).unwrap() as u8;
        let len = (payload.len() as u32).to_le_bytes();
        self.0.insert(id, [&id.0[..], &[kind, form], &size.to_le_bytes(), &len, payload].concat());
        id
    }

    fn folder(&mut self, entries: &[(&str, &str, Digest)]) -> Digest {
        let lines = entries.iter().map(|(mode, name, id)| [format!("{mode} {name}\0").as_bytes(), &id.0].concat());
        self.add("tree", &lines.collect::<Vec<_>>().concat())
    }

    fn upload(&self, lab: &Lab, root: Digest) -> Result<TreeId, Error> {
        let tree = root.to_string().parse().unwrap();
        transfer(&lab.store, tree, |wanted| wanted.iter().flat_map(|id| self.0[id].clone()).collect()).map(|_| tree)
    }
}

#[test]
fn only_what_is_lacking_travels() {
    let (from, to) = (Lab::new(), Lab::new());
    let mut files = history(11, 20).pop().unwrap();
    files.insert("huge".into(), Item::File(noise(1, 5 << 20)));
    files.insert("zeros".into(), Item::File(vec![0; 300_000]));
    files.extend((0..3000).map(|n| (format!("flat/file-{n}").into(), Item::File(vec![n as u8]))));
    let send = |tree| transfer(&to.store, tree, |wanted| from.store.send(wanted).unwrap()).unwrap();
    let tree = from.tree(&files);
    assert!(matches!(to.store.put_candidate(&candidate(tree)), Err(Error::Damaged { .. })));
    assert!(send(tree) > 5 << 20);
    assert!(to.files(tree) == files);
    assert_eq!(send(tree), 0);
    from.sh("echo edit >flat/file-1500");
    assert!(send(from.snapshot()) < 20_000);
    to.store.put_candidate(&candidate(from.snapshot())).unwrap();
}

#[test]
fn a_tree_that_could_escape_or_cannot_exist_is_refused() {
    let (lab, mut forger) = (Lab::new(), Forger::default());
    let file = forger.add("blob", b"../../..");
    let folder = forger.folder(&[("100644", "f", file)]);
    let long = "x".repeat(256);
    let names = ["..", ".", "", "/etc", "a/b", ".git", ".GIT", &long];
    let mut bad: Vec<_> = names.iter().map(|name| vec![("40000", *name, folder)]).collect();
    bad.extend([
        vec![("120000", "a", file), ("100644", "a.c", file), ("40000", "a", folder)],
        vec![("100644", "a", file), ("100644", "a", file)],
        vec![("100644", "b", file), ("100644", "a", file)],
        vec![("104755", "a", file)],
        vec![("100644", "a", folder)],
        vec![("40000", "a", file)],
        vec![("120000", "a", forger.add("blob", b""))],
        vec![("120000", "a", forger.add("blob", b"a\0b"))],
    ]);
    for entries in bad {
        let root = forger.folder(&entries);
        assert!(matches!(forger.upload(&lab, root), Err(Error::Refused(_))), "{entries:?}");
        assert!(lab.store.put_candidate(&candidate(root.to_string().parse().unwrap())).is_err());
    }
    assert_eq!(lab.list(forger.upload(&lab, folder).unwrap()), "f");
}

#[test]
fn bombs_are_refused() {
    let (lab, mut forger) = (Lab::new(), Forger::default());
    let (small, large) = (forger.add("blob", b"x"), forger.add("blob", &[0; 200_000]));
    let mut nest = |file, names: &[&str], levels| {
        let bottom = forger.folder(&[("100644", "f", file)]);
        (0..levels)
            .fold(bottom, |id, _| forger.folder(&names.iter().map(|name| ("40000", *name, id)).collect::<Vec<_>>()))
    };
    let long = "x".repeat(200);
    let mut bombs = vec![
        nest(small, &["a", "b"], 64),
        nest(large, &["a", "b"], 20),
        nest(small, &["a"], 500),
        nest(small, &[&long], 20),
    ];
    let endless = forger.frame(Digest::of("endless"), "blob", 2, u64::MAX, &[0; 32]);
    bombs.push(forger.folder(&[("100644", "f", endless)]));
    for bomb in bombs {
        assert!(matches!(forger.upload(&lab, bomb), Err(Error::Limit { .. })));
    }
}

#[test]
fn chunks_must_add_up_to_their_object() {
    let (lab, mut forger) = (Lab::new(), Forger::default());
    let chunk = forger.add("chunk", &[1; 1000]);
    let list = forger.add("list", &chunk.0);
    let circle = forger.frame(Digest::of("circle"), "list", 2, 32, &Digest::of("circle").0);
    for (size, list) in [(1000, list), (2000, list), (1000, chunk), (1 << 30, circle)] {
        let file = forger.frame(Digest::of("something else"), "blob", 2, size, &list.0);
        let root = forger.folder(&[("100644", "f", file)]);
        assert!(matches!(forger.upload(&lab, root), Err(Error::Refused(_))));
    }
}

#[test]
fn garbled_bundles_never_yield_another_tree() {
    let from = Lab::new();
    let mut files = history(12, 10).pop().unwrap();
    files.insert("chunked".into(), Item::File(noise(12, 70_000)));
    let tree = from.tree(&files);
    for seed in 0..40 {
        let (mut to, mut random) = (Lab::new(), Rng::with_seed(seed));
        for _ in 0..20 {
            let wanted = to.store.wanted(tree);
            let Ok(mut bundle) = from.store.send(wanted.as_deref().unwrap_or_default()) else { break };
            let reach = [46, bundle.len()][random.usize(..2)];
            let place = random.usize(..=reach);
            match (random.u8(..4), bundle.get_mut(place)) {
                (0, Some(byte)) => *byte ^= 1 << random.u8(..8),
                (1, _) => bundle.truncate(place),
                _ => {}
            }
            for error in wanted.err().into_iter().chain(to.store.receive(&bundle).err()) {
                assert!(matches!(error, Error::Refused(_) | Error::Limit { .. }), "seed {seed}: {error}");
            }
        }
        to.reopen();
        transfer(&to.store, tree, |wanted| from.store.send(wanted).unwrap()).unwrap();
        assert!(to.files(tree) == files);
    }
}

#[test]
fn a_made_up_tree_is_refused_or_stays_in_its_folder() {
    let (lab, mut forger, mut random) = (Lab::new(), Forger::default(), Rng::with_seed(13));
    let files = [forger.add("blob", b".."), forger.add("blob", lab.root.to_str().unwrap().as_bytes())];
    let mut folders = vec![forger.folder(&[("100644", "f", files[0])])];
    for _ in 0..400 {
        let mut entry = |_| {
            let name = *random.choice(&["a", "a", "a.c", "b", "c", "d", "..", "a/f"]).unwrap();
            let mode = *random.choice(&["40000", "40000", "120000", "100644"]).unwrap();
            (mode, name, *random.choice(if mode == "40000" { &folders[..] } else { &files }).unwrap())
        };
        let root = forger.folder(&[0, 1].map(&mut entry));
        if let Ok(tree) = forger.upload(&lab, root) {
            let layers = lab.store.layers(tree, &Default::default()).unwrap();
            let written: Vec<_> = crate::kit::read(layers.dirs()[0]).into_keys().collect();
            let listed: Vec<_> =
                lab.store.changes(TreeId::empty(), tree).unwrap().into_iter().map(|c| c.path).collect();
            assert_eq!(written, listed);
            assert!(written.iter().flat_map(|path| path.components()).all(|part| matches!(part, Component::Normal(_))));
            folders.extend(Some(root).filter(|_| written.len() < 8));
        }
    }
    assert!(folders.len() > 20);
    assert_eq!(lab.sh("ls -A . ../store/bases/0"), ".:\n\n../store/bases/0:\nfiles\nstamps\ntree\n");
}
