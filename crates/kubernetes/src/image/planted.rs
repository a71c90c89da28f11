//! Finds what a build left in its image that the harness's own programs would run.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crucible_broker::{Planted, is_start_up_code};
use tar::Archive;

/// No toolchain lives in these, or the runtime provides them anew.
const TRANSIENT: &[&str] =
    &["/crucible", "/dev", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/proc", "/run", "/sys", "/tmp", "/var"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Written {
    /// Start-up code, and what the build deleted of the base.
    pub(super) planted: Planted,
    /// The other files, each of which replaces a toolchain's if the base has that path.
    pub(super) others: Vec<String>,
}

/// Reads the layer that a build made, as a plain archive. `tree` is the candidate's own folder.
pub(super) fn read(layer: impl Read, tree: &Path) -> io::Result<Written> {
    let mut written = Written::default();
    for entry in Archive::new(layer).entries()? {
        let entry = entry?;
        let kind = entry.header().entry_type();
        let path: PathBuf = Path::new("/").join(entry.path()?).components().collect();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let deleted = name.strip_prefix(".wh.").map(|name| match name {
            ".wh..opq" => path.with_file_name(""),
            name => path.with_file_name(name),
        });
        let place = deleted.as_ref().unwrap_or(&path);
        if kind.is_dir() || place.starts_with(tree) || TRANSIENT.iter().any(|folder| place.starts_with(folder)) {
            continue;
        }
        let is_cached = place.iter().any(|part| part == ".cache" || part == ".npm")
            || place.ancestors().any(|above| above.ends_with(".cargo/registry") || above.ends_with("cargo/registry"));
        let text = place.display().to_string();
        // The base is asked about one path a line.
        if is_start_up_code(place, kind.is_symlink()) || text.contains('\n') || deleted.is_some() && !is_cached {
            written.planted.insert(text);
        } else if !is_cached {
            written.others.push(text);
        }
    }
    Ok(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_tells_what_was_planted_outside_the_candidate() {
        let mut layer = tar::Builder::new(Vec::new());
        for path in ["src/a.pth", "root/.bashrc", "bin/.wh.sort", "usr/bin/cc", "tmp/a.pth", "root/.cache/a", ".wh.src"]
        {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            layer.append_data(&mut header, path, io::empty()).unwrap();
        }
        let written = read(&layer.into_inner().unwrap()[..], Path::new("/src")).unwrap();
        let planted = ["/bin/sort".into(), "/root/.bashrc".into()].into();
        assert_eq!(written, Written { planted, others: vec!["/usr/bin/cc".into()] });
    }
}
