//! pyenv ends every `pip install` by rewriting its shims, and fails the install where they are read-only. A hook of the
//! kind that pyenv provides for makes that step optional.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::grants::Grant;

pub(crate) const HOOK_PATH: &str = "PYENV_HOOK_PATH";
const HOOK: &str = "pyenv-rehash() { PYENV_REHASH_TIMEOUT=0 command pyenv-rehash 2>/dev/null || true; }
export -f pyenv-rehash
";

/// The folder for [`HOOK_PATH`], if pyenv is among the grants.
pub(crate) fn hooks(area: &Path, grants: &[Grant]) -> io::Result<Option<PathBuf>> {
    if !grants.iter().any(|grant| grant.path.join("pyenv.d").exists() || grant.name.ends_with(".pyenv")) {
        return Ok(None);
    }
    let (dir, file) = (area.join("pyenv"), area.join("pyenv/exec/crucible.bash"));
    if !fs::read(&file).is_ok_and(|text| text == HOOK.as_bytes()) {
        fs::create_dir_all(dir.join("exec"))?;
        let mut new = tempfile::NamedTempFile::new_in(&dir)?;
        new.write_all(HOOK.as_bytes())?;
        new.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        new.persist(file)?;
    }
    Ok(Some(dir))
}
