//! The limits that this process is under, and hands on to every command.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit};

const CGROUPS: &str = "/sys/fs/cgroup";

/// Those that can make a command fail: its cgroups' memory and swap, then every ulimit, soft and hard.
pub fn inherited_limits() -> Vec<Option<u64>> {
    let groups = own_groups();
    let memory = |files| tightest(Path::new(CGROUPS), &groups, "memory", files);
    let of_groups = [["memory.max", "memory.limit_in_bytes"], ["memory.swap.max", "memory.memsw.limit_in_bytes"]];
    let ulimits = ulimits().into_iter().flat_map(|limit| [limit.current, limit.maximum]);
    of_groups.map(memory).into_iter().chain(ulimits).collect()
}

pub(crate) fn ulimits() -> [Rlimit; 16] {
    use Resource::*;
    [As, Core, Cpu, Data, Fsize, Locks, Memlock, Msgqueue, Nice, Nofile, Nproc, Rss, Rtprio, Rttime, Sigpending, Stack]
        .map(getrlimit)
}

/// The text in which this process's cgroup counts its kills for lack of memory, if it has one.
pub(crate) fn own_oom_kills() -> Option<String> {
    let groups = own_groups();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    fs::read_to_string(Path::new(CGROUPS).join(group).join("memory.events")).ok()
}

/// The most threads that can exist here, by the tightest of the limits.
pub(crate) fn thread_ceiling() -> u64 {
    let of_machine = ["/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"].map(|file| number(file.as_ref()));
    let own =
        [tightest(Path::new(CGROUPS), &own_groups(), "pids", ["pids.max"; 2]), getrlimit(Resource::Nproc).current];
    of_machine.into_iter().chain(own).flatten().min().unwrap_or(u64::MAX)
}

fn own_groups() -> String {
    fs::read_to_string("/proc/self/cgroup").unwrap_or_default()
}

/// The least limit of the `groups` and those above them. Its file has one name in version 2 and one in version 1.
fn tightest(mount: &Path, groups: &str, controller: &str, [unified, legacy]: [&str; 2]) -> Option<u64> {
    let groups = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Some((mount.to_owned(), path, unified)),
        [_, names, path] if names.split(',').any(|name| name == controller) => Some((mount.join(names), path, legacy)),
        _ => None,
    });
    let least = groups.filter_map(|(top, path, file)| {
        let above = Path::new(path.trim_start_matches('/')).ancestors();
        above.filter_map(|group| number(&top.join(group).join(file))).min()
    });
    least.min()
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_in_either_version() {
        let mount = std::env::temp_dir().join(format!("cgroups-{}", crucible_types::Id::random()));
        let files = [("new", "900"), ("a/new", "500"), ("a/b/new", "max"), ("memory/old", "70"), ("pids/old", "1")];
        for (file, limit) in files.map(|(file, limit)| (mount.join(file), limit)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        let found = ["0::/a/b\n", "0::/\n", "5:pids:/\n4:memory:/not/shown\n", ""]
            .map(|groups| tightest(&mount, groups, "memory", ["new", "old"]));
        fs::remove_dir_all(mount).unwrap();
        assert_eq!(found, [Some(500), Some(900), Some(70), None]);
    }
}
