//! Gives a build or a job its `$CRUCIBLE_CONTAIN`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crucible_contain::{PROGRAM, PROGRAM_NAME, REFUSAL_NAME, RULES_NAME, Rules};
use crucible_sandbox::{Isolation, View};
use crucible_trees::remove_all;
use crucible_types::excerpt;

use crate::grants::Kind;
use crate::ground::Ground;
use crate::host::Host;
use crate::layout::{self, Layout};

/// What a contained command is to be kept from, or given, beyond what holds for all.
pub(crate) enum Containment {
    /// With the reference's path, as the job sees it.
    Job { reference: PathBuf },
    /// With the cache folders that are in the home, relative to it.
    Build { caches: Vec<PathBuf> },
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().to_owned()
}

impl Containment {
    /// `tmp` and `out` are the job's folders as it sees them.
    pub(crate) fn rules(&self, host: &Host, ground: &Ground, layout: &Layout, tmp: &Path, out: &Path) -> Rules {
        let mut rules = Rules {
            unconfined: host.isolation == Isolation::None,
            landlock_cap: host.kernel.landlock_cap,
            signals_are_guarded: host.kernel.is_guarded,
            tree: bytes(&layout.dir),
            scratch: bytes(tmp),
            refusal: bytes(&out.join(REFUSAL_NAME)),
            hidden: vec![bytes(out)],
            ..Rules::default()
        };
        match self {
            Self::Job { reference } => rules.hidden.push(bytes(reference)),
            Self::Build { caches } => {
                rules.caches = caches.iter().map(|name| bytes(name)).collect();
                // A cache belongs to a stage and names the command's home, which must not move with the slot.
                if !layout.mounts {
                    rules.scratch = bytes(&layout.home);
                }
            }
        }
        for (name, grant) in layout::in_home(&ground.paths, &ground.grants) {
            let list = if grant.kind == Kind::Cache { &mut rules.omitted } else { &mut rules.toolchains };
            list.push(bytes(&name));
        }
        rules
    }
}

/// A slot's copy of the program, with its rules.
pub(crate) struct Installation {
    pub(crate) dir: PathBuf,
    /// What the rules that are there were made from.
    current: Option<(Rules, Option<View>)>,
}

impl Installation {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self { dir, current: None }
    }

    /// `walls` is the job's view, if Landlock enforces it. The job then cannot list the folders above what it may read.
    pub(crate) fn update(&mut self, rules: Rules, walls: Option<&View>) -> io::Result<()> {
        let program = self.dir.join(PROGRAM_NAME);
        // Without isolation, a job may have changed anything.
        let was_safe = self.current.is_some() && !rules.unconfined;
        let is_executable = || fs::metadata(&program).is_ok_and(|found| found.permissions().mode() & 0o100 != 0);
        if !was_safe && !(is_executable() && fs::read(&program).is_ok_and(|found| found == PROGRAM)) {
            remove_all(&self.dir)?;
            fs::create_dir_all(&self.dir)?;
            fs::write(&program, PROGRAM)?;
            fs::set_permissions(&program, Permissions::from_mode(0o755))?;
        }
        if was_safe && self.current.as_ref().is_some_and(|(known, view)| *known == rules && view.as_ref() == walls) {
            return Ok(());
        }
        self.current = None;
        let shown = walls.map(View::shown).unwrap_or_default();
        let readable = shown.iter().map(|(path, _)| bytes(path)).filter(|path| !rules.hidden.contains(path)).collect();
        let file = self.dir.join(RULES_NAME);
        // Some file systems write a file to disk at once if it replaces another's content.
        remove_all(&file)?;
        fs::write(file, Rules { readable, ..rules.clone() }.to_bytes())?;
        self.current = Some((rules, walls.cloned()));
        Ok(())
    }
}

/// Why the kernel could not contain a command, if the program said so in the folder of `$OUT`.
pub(crate) fn refusal(out: &Path) -> Option<String> {
    const MOST_BYTES: usize = 500;
    let file = out.join(REFUSAL_NAME);
    fs::symlink_metadata(&file).ok().filter(|found| found.is_file() && found.len() <= MOST_BYTES as u64)?;
    fs::read_to_string(file).ok().map(|text| excerpt(text.trim_end(), MOST_BYTES).to_string())
}
