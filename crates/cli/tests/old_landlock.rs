//! What `landlock` isolation closes with seccomp, on the version of Landlock that Ubuntu 24.04 has.

mod kit;

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use kit::{Project, Running, task};

fn project(script: &str) -> Project {
    Project::with([task("a").does("python3 probe.py > \"$SIDE/said\"; metric 1")], |project| {
        project.local = "isolation = \"landlock\"\n".into();
        project.env.insert("CRUCIBLE_LANDLOCK_ABI".into(), "4".into());
        project.write("probe.py", script);
    })
}

fn said(project: &Project) -> String {
    assert_eq!(project.measure().exit, 0);
    fs::read_to_string(project.side.join("said")).unwrap()
}

#[test]
fn a_job_reaches_nothing_of_the_users() {
    const PROBE: &str = r#"
import fcntl, os, resource, signal, socket
file, listener, name, port, other = open("targets").read().split("\n")
other = int(other)
os.symlink(file, "to-file")
os.symlink(listener, "to-listener")
tries = {
    "mode": lambda: os.chmod(file, 0),
    "mode through a link": lambda: os.chmod("to-file", 0),
    "mode through a descriptor": lambda: os.chmod(f"/proc/self/fd/{os.open(file, os.O_PATH)}", 0),
    "times": lambda: os.utime(file, (1, 1)),
    "owner": lambda: os.chown(file, -1, os.getgid()),
    "attribute": lambda: os.setxattr(file, "user.a", b"b"),
    "socket": lambda: socket.socket(socket.AF_UNIX).connect(listener),
    "socket through a link": lambda: socket.socket(socket.AF_UNIX).connect("to-listener"),
    "abstract socket": lambda: socket.socket(socket.AF_UNIX).connect("\0" + name),
    "port": lambda: socket.socket().connect(("127.0.0.1", int(port))),
    "signal": lambda: os.kill(other, signal.SIGTERM),
    "signal through a descriptor": lambda: signal.pidfd_send_signal(os.pidfd_open(other), signal.SIGTERM),
    "owner of signals": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, other),
    "limits": lambda: resource.prlimit(other, resource.RLIMIT_CORE, (0, 0)),
}
for what, attempt in tries.items():
    try:
        attempt()
        print(what)
    except OSError:
        pass
print("tried", len(tries))
"#;
    let project = project(PROBE);
    let (file, socket) = (project.temp.path().join("home/file"), project.temp.path().join("home/socket"));
    fs::write(&file, "").unwrap();
    let name = format!("crucible-test-{}", std::process::id());
    let _by_path = UnixListener::bind(&socket).unwrap();
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let by_port = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut other = Running(Command::new("sleep").arg("100").spawn().unwrap());
    let (port, pid) = (by_port.local_addr().unwrap().port(), other.0.id());
    project.write("targets", &format!("{}\n{}\n{name}\n{port}\n{pid}", file.display(), socket.display()));

    let facts = || fs::metadata(&file).map(|found| (found.mode(), found.mtime())).unwrap();
    let before = facts();
    assert_eq!(said(&project), "tried 14\n");
    assert_eq!((facts(), other.0.try_wait().unwrap()), (before, None));
    let checked = project.run(&["check"]).expect(0, &["datagrams to Unix sockets"]);
    assert!(!checked.out.contains("signals") && !checked.out.contains("file modes"), "{}", checked.out);
}

#[test]
fn a_job_still_does_all_that_to_its_own() {
    const PROBE: &str = r#"
import multiprocessing, os, shutil, signal, socket, subprocess, tempfile
open("a", "w").close()
os.chmod("a", 0o751)
os.utime("a", ns=(1, 2_000_000_003))
os.symlink("/etc/passwd", "link")
os.utime("link", (5, 6), follow_symlinks=False)
shutil.copy2("a", os.environ["HOME"])
subprocess.run("cp -p ~/a b && tar cf t b && rm b && tar xf t && chmod u-x b", shell=True, check=True)
print(oct(os.stat("b").st_mode), os.stat("a").st_mtime_ns, os.lstat("link").st_mtime)
os.fchmod(os.memfd_create("m"), 0o600)
with tempfile.TemporaryFile() as nameless:
    os.fchmod(nameless.fileno(), 0o600)
for address in "own", f"\0crucible-test-own-{os.getpid()}":
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    client.connect(address)
    client.send(b"heard")
    print(server.accept()[0].recv(9).decode())
for end in os.kill, os.killpg:
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    end(child.pid, signal.SIGTERM)
    print(child.wait())
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    print(manager.list(pool.map(abs, [-1, -2])))
"#;
    assert_eq!(said(&project(PROBE)), "0o100651 2000000003 6.0\nheard\nheard\n-15\n-15\n[1, 2]\n");
}
