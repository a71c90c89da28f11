//! What a build may leave that the harness's own programs would run.

use std::collections::BTreeSet;
use std::path::Path;

/// The paths at which a build wrote start-up code into `$HOME` or a toolchain, or replaced a toolchain's file.
pub type Planted = BTreeSet<String>;

/// Each is read from the top of a home.
const SHELL_SETTINGS: &[&str] = &[
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshenv",
    ".zshrc",
    ".zprofile",
    ".zlogin",
    ".kshrc",
    ".cshrc",
    ".tcshrc",
    ".login",
];
/// Each is in a folder called `etc`, and may be a folder itself.
const SYSTEM_SETTINGS: &[&str] = &["profile", "profile.d", "bash.bashrc", "bashrc", "environment", "zsh", "conda"];

/// Whether a file or a symbolic link at this path would run, or choose what runs, when a program starts. The path may
/// begin with `~`.
pub fn is_start_up_code(path: &Path, is_link: bool) -> bool {
    let text = path.to_string_lossy();
    let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
    let [above @ .., name] = &parts[..] else { return false };
    let is_packages = |part: &&str| matches!(*part, "site-packages" | "dist-packages");
    // Downloads hold files of every name, such as PyTorch's weights, and no program starts from them.
    if above.iter().any(|part| matches!(*part, ".cache" | ".cargo")) && !above.iter().any(is_packages) {
        return false;
    }
    let is_hook = |part: &&str| matches!(part.split('.').next(), Some("sitecustomize" | "usercustomize"));
    let of_python = name.ends_with(".pth") || name.ends_with("._pth") || parts.iter().any(is_hook);
    let of_shell = matches!(above, ["~" | "root"] | ["home", _]) && SHELL_SETTINGS.contains(name);
    let of_system = parts.windows(2).any(|pair| match pair {
        ["etc", name] => SYSTEM_SETTINGS.contains(name) || name.starts_with("ld.so.") || name.starts_with("ld-musl-"),
        _ => pair == [".config", "fish"],
    });
    // Through such a link, Python would find its start-up code in the candidate.
    let leads_to_packages = is_packages(name)
        || matches!(parts[..], [.., ".local"] | [.., ".local", "lib"])
        || above.last() == Some(&"lib") && name.starts_with("python");
    of_python || of_shell || of_system || is_link && leads_to_packages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_up_code_is_known_by_its_path() {
        let start_up = [
            "~/.local/lib/python3.12/site-packages/usercustomize.py",
            "~/.cache/pypoetry/virtualenvs/a/lib/python3.12/site-packages/a.pth",
            "/opt/env/lib/python3.12/sitecustomize/__init__.py",
            "/usr/lib/python3/__pycache__/sitecustomize.cpython-312.pyc",
            "~/.bashrc",
            "/home/user/.profile",
            "/etc/ld.so.preload",
            "/etc/profile.d/a.sh",
        ];
        let harmless = ["~/.cache/torch/hub/checkpoints/resnet.pth", "~/go/pkg/mod/a/.profile", "~/.local/lib"];
        assert_eq!(start_up.iter().find(|path| !is_start_up_code(Path::new(path), false)), None);
        assert_eq!(harmless.iter().find(|path| is_start_up_code(Path::new(path), false)), None);
        assert!(is_start_up_code(Path::new("~/.local/lib"), true));
    }
}
