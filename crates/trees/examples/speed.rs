//! Times the store against `git status`, and weighs it against the repository.
//!
//! `cargo run --release -p crucible-trees --example speed -- [FILES [FILES_PER_FOLDER [CANDIDATES]]]`

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crucible_trees::{Candidate, FileTimes, Repo, Store, TreeId, Workspace};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 21;

fn main() -> Result<()> {
    let number = |place, default| std::env::args().nth(place).map_or(Ok(default), |text| text.parse::<usize>());
    let (files, per_folder, candidates) = (number(1, 20_000)?, number(2, 100)?, number(3, 0)?);
    let file = |n: usize| PathBuf::from(format!("d{}/f{}.c", n % files / per_folder, n % files));
    let temp = tempfile::tempdir()?;
    let (root, state) = (temp.path().join("repo"), temp.path().join("state"));
    make_repository(&root, (0..files).map(file))?;

    let mut clock = Clock::default();
    let store = Arc::new(Store::open(&state)?);
    let mut workspace = Workspace::open(store.clone(), &state.join("workspace"))?;
    let first = clock.time("first snapshot", || Ok(store.snapshot(&root, &[])?))?;
    clock.time("first layers", || Ok(store.layers(first, &FileTimes::default())?))?;
    clock.time("first revision", || Ok(store.snapshot_rev(&root, "HEAD", &[])?))?;
    clock.time("first reset", || Ok(workspace.reset(first)?))?;
    let repo = Repo::discover(&root)?.ok_or("no repository")?;
    let (mut best, mut parent) = (first, repo.resolve("HEAD")?);
    for round in 0..ROUNDS {
        edit(&root.join(file(round * 997)))?;
        clock.time("git status", || run(&root, "git status --porcelain"))?;
        clock.time("edit to layers, new process", || {
            let store = Store::open(&state)?;
            publish(&store, store.snapshot(&root, &[])?)
        })?;
        clock.time("HEAD again, new process", || Ok(Store::open(&state)?.snapshot_rev(&root, "HEAD", &[])?))?;
    }
    for round in 0..ROUNDS.max(candidates) {
        clock.time("turn: reset", || Ok(workspace.reset(best)?))?;
        edit(&workspace.path().join(file(round * 991)))?;
        let next = clock.time("turn: capture", || Ok(workspace.capture()?))?;
        clock.time("turn: digest and layers", || publish(&store, next))?;
        if round < ROUNDS {
            parent = Some(clock.time("turn: commit", || Ok(repo.commit(&store, parent.as_deref(), best, next, "x")?))?);
            clock.time("git status", || run(&root, "git status --porcelain"))?;
        }
        best = next;
    }
    clock.report();
    let size = |dir: &Path| Ok::<f64, Box<dyn Error>>(run(dir, "du -s --exclude=./.git . | cut -f1")?.trim().parse()?);
    println!("state after {} candidates: {:.2}x the files", ROUNDS.max(candidates), size(&state)? / size(&root)?);
    Ok(())
}

fn make_repository(root: &Path, files: impl Iterator<Item = PathBuf>) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for path in files.map(|file| root.join(file)) {
        let lines =
            (0..random.usize(5..100)).map(|n| format!("int f{n}(int x) {{ return x * {}; }}\n", random.u16(..)));
        fs::create_dir_all(path.parent().ok_or("no folder")?)?;
        fs::write(path, lines.collect::<String>())?;
    }
    let commit = "git -c user.name=b -c user.email=b@example.com -c gc.auto=0 commit -qm files";
    // The pause lets git trust its index, as it does in a repository that is not brand new.
    run(root, &format!("git init -q && sleep 1 && git add -A && {commit} && git status -s && sync -f .")).map(drop)
}

fn edit(path: &Path) -> Result<()> {
    Ok(fs::write(path, fs::read_to_string(path)? + "// one more line\n")?)
}

fn publish(store: &Store, source: TreeId) -> Result<()> {
    store.put_candidate(&Candidate { source, reference: None, recipe: Default::default() })?;
    Ok(store.layers(source, &FileTimes::default()).map(drop)?)
}

fn run(dir: &Path, script: &str) -> Result<String> {
    let output = Command::new("sh").args(["-c", script]).current_dir(dir).output()?;
    if output.status.success() { Ok(String::from_utf8(output.stdout)?) } else { Err(format!("{output:?}").into()) }
}

#[derive(Default)]
struct Clock(Vec<(&'static str, Vec<Duration>)>);

impl Clock {
    fn time<T>(&mut self, name: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let result = work();
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, times)) => times.push(start.elapsed()),
            None => self.0.push((name, vec![start.elapsed()])),
        }
        result
    }

    fn report(mut self) {
        self.0.iter_mut().for_each(|(_, times)| times.sort());
        let medians = || self.0.iter().map(|(name, times)| (*name, times[times.len() / 2].as_secs_f64() * 1e3));
        let floor = medians().find(|(name, _)| *name == "git status").map_or(f64::NAN, |(_, median)| median);
        medians().for_each(|(name, median)| println!("{name:30}{median:9.1} ms{:8.2}x", median / floor));
    }
}
