//! Runs `install_cmd` on the candidate in its base image, and pushes what that leaves.

use std::ffi::{OsStr, OsString};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::{Duration, SystemTime};

use crucible_broker::{BuildOrder, Fault};
use crucible_manifest::Recipe;
use crucible_types::{Digest, End, JobLog, log_tail};
use oci_client::Reference;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::layer::Placed;
use super::registry::{auth_file, is_loopback};
use crate::{contain, durable};

const MESSAGE_BYTES: usize = 4000;

pub(super) struct Install<'a> {
    pub(super) architecture: &'a str,
    pub(super) order: &'a BuildOrder,
    pub(super) recipe: &'a Recipe,
    pub(super) command: &'a str,
    pub(super) base: &'a Reference,
    pub(super) source: Placed<'a>,
    /// The caller holds this folder's lock, and with it the container's name and the compiler caches.
    pub(super) folder: &'a Path,
    /// The compiler caches are emptied first.
    pub(super) is_afresh: bool,
}

/// A working container. It is named for the state folder, so the next build removes one that a crash left behind.
struct Container(String);

impl Container {
    /// The caller holds the lock of `folder`.
    async fn of(base: &Reference, network: bool, folder: &Path) -> Result<Self, Fault> {
        let container = Self(format!("crucible-{}", Digest::of(folder.as_os_str().as_encoded_bytes()).short()));
        container.remove();
        let proxy = format!("--http-proxy={network}");
        let mut from = logged_in(["from", "--pull=false", "--name", &container.0, &proxy], base, folder)?;
        succeed(from.arg(format!("docker://{base}"))).await?;
        Ok(container)
    }

    fn remove(&self) {
        let mut buildah = std::process::Command::new("buildah");
        let _ = buildah.args(["rm", &self.0]).stdin(Stdio::null()).output();
    }

    /// `buildah run`, up to the command.
    fn run(&self, network: bool, options: &[OsString]) -> Command {
        let mut command = buildah(["run", "--terminal=false", "--pid=private"]);
        command.arg(if network { "--network=host" } else { "--network=none" }).args(options).args(["--", &self.0]);
        command
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.remove();
    }
}

impl Install<'_> {
    /// The inner error is the candidate's, in the compiler's words.
    pub(super) async fn push_as(mut self, tag: &Reference) -> Result<Result<(), String>, Fault> {
        let container = Container::of(self.base, self.recipe.network, self.folder).await?;

        let root = Path::new("/").join(self.source.at);
        let as_root = ["--user=0".into(), "--workingdir=/".into()];
        succeed(container.run(false, &as_root).args(["rm", "-rf"]).arg(&root)).await?;
        let caches = self.caches(&container, &root).await?;
        let mut archive = tempfile::Builder::new().suffix(".tar").tempfile_in(self.folder).map_err(machine)?;
        self.source.write_tar(&mut archive).map_err(machine)?;
        succeed(buildah(["add", "--quiet", &container.0]).arg(archive.path()).arg("/")).await?;
        drop(archive);

        let mut options = vec!["--cap-drop=all".into(), "--workingdir".into(), root.clone().into()];
        for (name, value) in &self.recipe.env {
            options.push(format!("--env={name}={value}").into());
        }
        for (kept, inside) in &caches {
            let volume = [kept.as_os_str(), inside.as_os_str()].join(OsStr::new(":"));
            options.extend(["--volume".into(), volume]);
        }
        let lent = self.folder.join("contain");
        options.extend(self.lend_contain(&lent, &root).map_err(machine)?);
        let end = self.install(container.run(self.recipe.network, &options)).await;
        if !caches.is_empty() {
            durable::write(&self.last_build(), "").map_err(machine)?;
        }
        let end = end?;
        let refusal = lent.join("run/out").join(crucible_contain::REFUSAL_NAME);
        if refusal.symlink_metadata().is_ok_and(|found| found.is_file()) {
            return Err(Fault::Transport(ending(&log_tail(&refusal, 1), 500).into()));
        }
        if !end.is_success() {
            // A compiler that finds the disk full exits as it does for a syntax error.
            let probe = ["dd", "if=/dev/zero", "of=/.crucible-probe", "bs=1048576", "count=16"];
            succeed(container.run(false, &as_root).args(probe)).await?;
            return Ok(Err(complaint(end, &self.order.log)));
        }
        // Tasks see what the build wrote in the candidate, also where that was a cache.
        for (kept, inside) in caches.iter().filter(|(_, inside)| inside.starts_with(&root)) {
            succeed(buildah(["copy", "--quiet", &container.0]).args([kept, inside])).await?;
        }
        let mut commit = logged_in(["commit", "--disable-compression=false"], tag, self.folder)?;
        succeed(commit.arg(&container.0).arg(format!("docker://{tag}"))).await?;
        Ok(Ok(()))
    }

    /// Sets `$CRUCIBLE_CONTAIN` up in `dir`, and returns the options that show it to the build.
    fn lend_contain(&self, dir: &Path, root: &Path) -> io::Result<[OsString; 3]> {
        crucible_trees::remove_all(dir)?;
        for (folder, mode) in [("tools", 0o755), ("run", 0o755), ("run/tmp", 0o777), ("run/out", 0o777)] {
            std::fs::create_dir_all(dir.join(folder))?;
            std::fs::set_permissions(dir.join(folder), PermissionsExt::from_mode(mode))?;
        }
        let caches: Vec<_> = self.recipe.cache.iter().filter_map(|path| path.strip_prefix("~/")).collect();
        for file in contain::files(self.architecture, root, &caches) {
            let path = dir.join("tools").join(file.name);
            std::fs::write(&path, file.content)?;
            std::fs::set_permissions(path, PermissionsExt::from_mode(file.mode))?;
        }
        let volume = |name: &str, inside: String| {
            OsString::from_iter([OsStr::new("--volume="), dir.join(name).as_os_str(), OsStr::new(&inside)])
        };
        Ok([
            volume("tools", format!(":{}:ro", contain::DIR)),
            volume("run", format!(":{}", contain::SHARED)),
            format!("--env={}={}", crucible_contain::VARIABLE, contain::program_path()).into(),
        ])
    }

    /// A file as old as the newest thing in the caches.
    fn last_build(&self) -> PathBuf {
        self.folder.join("last-build")
    }

    /// Each compiler cache's folder here and in the container. With any, every source is made newer than all that
    /// they hold, so no edit is missed.
    async fn caches(&mut self, container: &Container, root: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Fault> {
        if self.recipe.cache.is_empty() {
            return Ok(Vec::new());
        }
        let all = self.folder.join("cache");
        let now = SystemTime::now();
        let is_in_the_past =
            self.last_build().metadata().and_then(|file| file.modified()).is_ok_and(|last| last <= now);
        if self.is_afresh || !is_in_the_past {
            crucible_trees::remove_all(&all).map_err(machine)?;
        }
        // An archive holds whole seconds.
        let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.source.modified = Some(since_epoch.as_secs() + 1);
        let next_second = tokio::time::sleep(Duration::from_secs(since_epoch.as_secs() + 1) - since_epoch);
        let home = succeed(container.run(false, &[]).args(["/bin/sh", "-c", r#"printf %s "$HOME""#])).await?;
        next_second.await;

        let home = Path::new("/").join(&*String::from_utf8_lossy(&home.stdout));
        let prepare = |path: &String| {
            let kept = all.join(Digest::of_json(&(self.base.digest(), self.recipe, path)).short());
            std::fs::create_dir_all(&kept)?;
            std::fs::set_permissions(&kept, PermissionsExt::from_mode(0o777))?;
            Ok((kept, path.strip_prefix("~/").map_or_else(|| root.join(path), |path| home.join(path))))
        };
        self.recipe.cache.iter().map(prepare).collect::<io::Result<_>>().map_err(machine)
    }

    async fn install(&self, mut run: Command) -> Result<End, Fault> {
        run.args(["/bin/sh", "-c", include_str!("build.sh"), "crucible", self.command]);
        let mut child =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(absent)?;
        let (lifeline, mut printed) = (child.stdin.take(), child.stdout.take());
        let mut log = JobLog::new(self.order.log.clone());
        let copy = async {
            let mut buffer = vec![0; 64 << 10];
            while let Some(printed) = &mut printed
                && let read @ 1.. = printed.read(&mut buffer).await?
            {
                log.write_all(&buffer[..read])?;
            }
            Ok(())
        };
        let ended =
            tokio::time::timeout(self.order.limit, async { tokio::try_join!(child.wait_with_output(), copy) }).await;
        drop(lifeline);
        log.finish().map_err(machine)?;
        let Ok(ended) = ended else { return Ok(End::TimedOut(self.order.limit.as_secs_f64())) };
        let (output, ()) = ended.map_err(machine)?;
        let said = String::from_utf8_lossy(&output.stderr);
        let status = said.lines().rev().find_map(|line| line.strip_prefix("install_cmd exited ")?.parse().ok());
        status.map(End::Exit).ok_or_else(|| failure(&output))
    }
}

/// A command that talks to the registry of `name`, with the login that we use ourselves. That is in a file without
/// a name, so no crash leaves it behind.
fn logged_in<const N: usize>(arguments: [&str; N], name: &Reference, folder: &Path) -> Result<Command, Fault> {
    let mut logins = tempfile::tempfile_in(folder).map_err(machine)?;
    logins.write_all(auth_file(name).as_bytes()).map_err(machine)?;
    let mut command = buildah(arguments);
    command.args(["--quiet", "--authfile=/dev/stdin", &format!("--tls-verify={}", !is_loopback(name))]).stdin(logins);
    Ok(command)
}

/// Those of the paths that the base image has. The caller holds the lock of `folder`.
pub(super) async fn present_in(base: &Reference, paths: &[String], folder: &Path) -> Result<Vec<String>, Fault> {
    const SCRIPT: &str = r#"while IFS= read -r p; do [ ! -e "$p" ] && [ ! -L "$p" ] || printf '%s\n' "$p"; done"#;
    let mut list = tempfile::tempfile_in(folder).map_err(machine)?;
    list.write_all((paths.join("\n") + "\n").as_bytes()).and_then(|()| list.rewind()).map_err(machine)?;
    let container = Container::of(base, false, folder).await?;
    let mut run = container.run(false, &["--user=0".into(), "--workingdir=/".into()]);
    let output = succeed(run.args(["/bin/sh", "-c", SCRIPT]).stdin(list)).await?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect())
}

fn buildah<const N: usize>(arguments: [&str; N]) -> Command {
    let mut command = Command::new("buildah");
    // Its `chroot` isolation has no process or network namespace.
    command.args(arguments).env_remove("BUILDAH_ISOLATION").stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn succeed(command: &mut Command) -> Result<Output, Fault> {
    let output = command.output().await.map_err(absent)?;
    if output.status.success() { Ok(output) } else { Err(failure(&output)) }
}

fn failure(output: &Output) -> Fault {
    let said = String::from_utf8_lossy(&output.stderr);
    Fault::Transport(format!("buildah failed ({}): {}", output.status, ending(said.trim(), 1000)))
}

fn absent(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Fault::Rejected("install_cmd needs buildah on Kubernetes, and it is not on PATH".into())
        }
        _ => machine(error),
    }
}

pub(super) fn machine(error: io::Error) -> Fault {
    Fault::Transport(format!("cannot build the image on this machine: {error}"))
}

fn complaint(end: End, log: &Path) -> String {
    format!("install_cmd {end}\n{}", ending(&log_tail(log, 40), MESSAGE_BYTES)).trim_end().to_owned()
}

fn ending(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
