//! A workspace's `.git`: one commit, its objects, and nothing else.
//!
//! Objects are spread over packs by their ids, and a pack is named after its members. A reset therefore rewrites only
//! the few packs that gain or lose an object, and no earlier version of a file stays behind.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crucible_types::Digest;
use rayon::prelude::*;

use super::git_files::{self, Index};
use crate::disk::{self, Dir, Key, Stamps};
use crate::error::{Error, Result};
use crate::mirror::FILES;
use crate::objects::Kind;
use crate::store::Store;
use crate::times::LONG_AGO;
use crate::tree::{self, TreeId};

/// A larger file has a pack to itself, so that it is not copied again for its neighbours' sake.
const SHARED_PACK_BYTES: u64 = 1 << 20;
const OBJECTS_PER_PACK: usize = 128;
const MAX_SHARED_PACKS: usize = 256;

const CONFIG: &str = "[core]\nrepositoryformatversion = 1\nfilemode = true\n[extensions]\nobjectformat = sha256\n\
    [user]\nname = Agent\nemail = agent@localhost\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
/// The objects are the files' own bytes, so the tree's attributes must convert nothing.
const ATTRIBUTES: &str = "* -text !eol !filter !ident !working-tree-encoding\n";

/// Makes the repository for a workspace that was just reset to `tree`, with these stamps.
pub(super) fn write(store: &Store, home: &Path, tree: TreeId, stamps: &Stamps) -> Result<()> {
    let mut contents = Contents { store, stamps, index: Index::default(), shared: Vec::new(), large: Vec::new() };
    contents.add(tree, Key::ROOT, &mut Vec::new())?;
    let Contents { index, shared, large, .. } = contents;

    let git = Dir::open(&home.join(FILES))?.claim(".git".as_ref())?;
    let objects = keep_only(&git, "objects")?;
    let packs = keep_only(&objects, "pack")?;
    let commit = git_files::commit(tree).map_err(Error::Output)?;
    let name = commit.id.hex();
    put(&git, "HEAD", b"ref: refs/heads/main\n")?;
    put(&git, "config", CONFIG.as_bytes())?;
    put(&git.claim("info".as_ref())?, "attributes", ATTRIBUTES.as_bytes())?;
    put(&git.claim("refs".as_ref())?.claim("heads".as_ref())?, "main", format!("{name}\n").as_bytes())?;
    put(&objects.claim(name[..2].as_ref())?, &name[2..], &commit.loose)?;
    disk::parallel(|| {
        let (index, packs) = rayon::join(
            || put(&git, "index", &index.finish()),
            || write_packs(store, home, &packs, &deal(shared, large)),
        );
        index.and(packs)
    })
}

/// Empties `dir` but for the folder `name`, and enters that.
fn keep_only(dir: &Dir, name: &str) -> Result<Dir> {
    dir.clear_attributes()?;
    dir.names()?.iter().filter(|other| *other != name).try_for_each(|other| dir.remove(other))?;
    dir.claim(name.as_ref())
}

fn put(dir: &Dir, name: &str, bytes: &[u8]) -> Result<()> {
    dir.about("write", name.as_ref(), dir.create(name.as_ref(), 0o644)?.write_all(bytes))
}

struct Contents<'a> {
    store: &'a Store,
    stamps: &'a Stamps,
    index: Index,
    shared: Vec<Digest>,
    large: Vec<Digest>,
}

impl Contents<'_> {
    fn add(&mut self, tree: TreeId, key: Key, path: &mut Vec<u8>) -> Result<()> {
        // The store has no record of the empty tree until it is given one.
        self.shared.push(if tree == TreeId::empty() { self.store.objects.put(Kind::Tree, &[])? } else { tree.0 });
        let len = path.len();
        for entry in tree::in_git_order(&self.store.entries(tree)?) {
            let key = key.child(&entry.name);
            path.truncate(len);
            path.extend_from_slice(entry.name.as_bytes());
            if let Some(below) = entry.node.tree() {
                path.push(b'/');
                self.add(below, key, path)?;
            } else {
                let known = self.stamps.get(key).unwrap_or_default();
                self.index.add(path, entry.node, &known);
                if known.stamp.size > SHARED_PACK_BYTES { &mut self.large } else { &mut self.shared }
                    .push(entry.node.id);
            }
        }
        Ok(())
    }
}

/// The members of each pack, sorted.
fn deal(shared: Vec<Digest>, mut large: Vec<Digest>) -> Vec<Vec<Digest>> {
    let count = (shared.len() / OBJECTS_PER_PACK).next_power_of_two().min(MAX_SHARED_PACKS);
    let mut packs = vec![Vec::new(); count];
    for id in shared {
        packs[usize::from(id.0[0]) % count].push(id);
    }
    packs.retain(|members| !members.is_empty());
    packs.par_iter_mut().for_each(|members| {
        members.sort_unstable();
        members.dedup();
    });
    large.sort_unstable();
    large.dedup();
    packs.extend(large.into_iter().map(|id| vec![id]));
    packs
}

fn write_packs(store: &Store, home: &Path, dir: &Dir, packs: &[Vec<Digest>]) -> Result<()> {
    let mut stamps = Stamps::load(home.join("pack-stamps"));
    let names = packs.par_iter().map(|members| ensure_pack(store, dir, &stamps, members));
    let names: HashSet<_> = names.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    dir.clear_attributes()?;
    dir.names()?.iter().filter(|name| !names.contains(*name)).try_for_each(|name| dir.remove(name))?;
    stamps.save(disk::now())
}

/// The names of the pack and its index, which are written unless they are there untouched.
fn ensure_pack(store: &Store, dir: &Dir, stamps: &Stamps, members: &[Digest]) -> Result<[OsString; 2]> {
    let id = Digest::of(members.iter().map(|member| member.0).collect::<Vec<_>>().as_flattened());
    let names = ["pack", "idx"].map(|extension| OsString::from(format!("pack-{}.{extension}", id.hex())));
    // Their time is set far back, so a write shows even within the tick in which they were made.
    let is_untouched = |name: &OsStr| {
        Ok::<_, Error>(dir.meta(name)?.is_some_and(|meta| stamps.recall(dir.key.child(name), &meta).is_some()))
    };
    if is_untouched(&names[0])? && is_untouched(&names[1])? {
        return Ok(names);
    }
    let [pack, index] = names.each_ref().map(|name| dir.remove(name).and_then(|()| dir.create(name, 0o444)));
    match git_files::pack(store, members, pack?, index?) {
        Err(Error::Output(cause)) => dir.about("write", &names[0], Err(cause))?,
        written => written?,
    }
    for name in &names {
        dir.set_time(name, LONG_AGO)?;
        dir.meta(name)?.inspect(|meta| stamps.learn(dir.key.child(name), meta, id));
    }
    Ok(names)
}
