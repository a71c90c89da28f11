//! All of the crate's unsafe code: the system calls that `rustix` does not offer safely.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, WaitOptions, waitpid};

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|&result| result >= 0).ok_or_else(io::Error::last_os_error)
}

/// Has `$function`, an `extern "C" fn()`, called before `main` in every program that links this crate.
macro_rules! before_main {
    ($function:path) => {
        // SAFETY: the section holds pointers to C functions, which the C runtime calls once libc is ready.
        #[unsafe(link_section = ".init_array")]
        #[used]
        static BEFORE_MAIN: extern "C" fn() = $function;
    };
}
pub(crate) use before_main;

/// Ends this process without running the destructors of the program that it was diverted from.
pub(crate) fn exit() -> ! {
    // SAFETY: always allowed.
    unsafe { libc::_exit(0) }
}

/// Runs `body` in a new process that borrows this one's memory, so the cost does not grow with that memory.
///
/// Returns when the process has ended, with what `body` returned, or has called `exec`, with `None`. It has its own
/// copy of the descriptors, so `body` must not drop or return any. The caller reaps it.
pub(crate) fn vfork<T>(namespaces: c_int, mut body: impl FnMut() -> T) -> io::Result<(Pid, Option<T>)> {
    extern "C" fn enter(call: *mut c_void) -> c_int {
        // SAFETY: this is the pointer made below, to a value of the suspended thread.
        unsafe { (*call.cast::<&mut dyn FnMut()>())() };
        0
    }
    let mut result = None;
    let mut call: &mut dyn FnMut() = &mut || result = Some(body());
    let mut stack = Box::<[u128]>::new_uninit_slice(6 << 10);
    let flags = namespaces | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: with CLONE_VFORK this thread sleeps for as long as the child uses its memory, so the child simply stands
    // in for it, on an aligned 96 KiB stack that outlives the call.
    let pid =
        checked(unsafe { libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut call).cast()) })?;
    Ok((Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidData)?, result))
}

/// Runs `body` in a process that lives for a moment. `None` if that was killed.
pub(crate) fn in_a_process<T>(namespaces: c_int, body: impl FnMut() -> T) -> io::Result<Option<T>> {
    let (pid, result) = vfork(namespaces, body)?;
    // It fails only if `SIGCHLD` is ignored, and then there is nothing to reap.
    _ = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
    Ok(result)
}

/// Returns the child's id in the parent, and `None` in the child. Only for a keeper that has one thread.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with a single thread, no lock can be held in the copy.
    checked(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// Starts the command as the child of a new copy of this program, which is returned. The copy is run as `name`, with
/// only `variable` set. It adopts orphans, has `theirs` as its stdin, and finds the command's id there, after all that
/// was sent through `ours` before.
pub(crate) fn spawn_under_keeper(
    command: &mut Command,
    name: &str,
    variable: &str,
    ours: &UnixStream,
    theirs: UnixStream,
) -> io::Result<Child> {
    let (name, variable) = (CString::new(name)?, CString::new(variable)?);
    let (ours_fd, theirs_fd) = (ours.as_raw_fd(), theirs.as_raw_fd());
    let divide = move || {
        // SAFETY: both descriptors are open until `spawn` returns, both lists end in null, and this process has one
        // thread.
        unsafe {
            checked(libc::setsid())?;
            checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong))?;
            let child = checked(libc::fork())? as i32;
            if child == 0 {
                return checked(libc::setpgid(0, 0)).map(drop);
            }
            libc::write(ours_fd, child.to_le_bytes().as_ptr().cast(), size_of::<i32>());
            libc::dup2(theirs_fd, 0);
            let (argv, env) = ([name.as_ptr(), null()], [variable.as_ptr(), null()]);
            libc::execve(c"/proc/self/exe".as_ptr(), argv.as_ptr(), env.as_ptr());
            let error = io::Error::last_os_error();
            libc::kill(child, libc::SIGKILL);
            Err(error)
        }
    };
    // SAFETY: the closure only makes system calls. It allocates nothing and takes no lock.
    unsafe { command.pre_exec(divide) }.spawn()
}

pub(crate) fn unshare(namespaces: c_int) -> io::Result<()> {
    assert_eq!(namespaces & libc::CLONE_FILES, 0);
    // SAFETY: only unsharing the descriptor table could invalidate what Rust holds.
    checked(unsafe { libc::unshare(namespaces) }).map(drop)
}

/// A list of C strings as `exec` takes it.
pub(crate) struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    pub(crate) fn new(owned: Vec<CString>) -> Self {
        Self { pointers: owned.iter().map(|text| text.as_ptr()).chain([null()]).collect(), _owned: owned }
    }
}

pub(crate) fn exec(program: &CStr, argv: &Strings, env: &Strings) -> io::Result<Infallible> {
    // SAFETY: both lists end in null, and point into strings that they own.
    unsafe { libc::execve(program.as_ptr(), argv.pointers.as_ptr(), env.pointers.as_ptr()) };
    Err(io::Error::last_os_error())
}

fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|&signal| _ = libc::sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

/// Blocks exactly these signals.
pub(crate) fn block_signals(signals: &[c_int]) {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set(signals), null_mut()) };
}

/// A descriptor that is readable when a child has ended, provided that `SIGCHLD` is blocked.
pub(crate) fn child_signals() -> io::Result<OwnedFd> {
    // SAFETY: the set is valid, and the descriptor is new.
    unsafe {
        let fd = libc::signalfd(-1, &signal_set(&[libc::SIGCHLD]), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
        checked(fd).map(|_| OwnedFd::from_raw_fd(fd))
    }
}

/// Lets go of what a new process inherits unasked: ignored signals, and descriptors above stderr.
/// Only for the start of the keeper, before it has opened anything.
pub(crate) fn disinherit() {
    // SAFETY: no handler is installed, and nothing in this process owns those descriptors.
    unsafe {
        (1..=libc::SIGRTMAX()).for_each(|signal| _ = libc::signal(signal, libc::SIG_DFL));
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            (3..1024).for_each(|fd| _ = libc::close(fd));
        }
    }
}

/// Leaves the session's keyring, which may hold the user's tickets. A kernel without keyrings has nothing to leave.
pub(crate) fn leave_keyring() {
    // SAFETY: a null name asks for a new anonymous keyring.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, null::<c_char>()) };
}

/// Makes a mount read-only, and with `recursive` all the mounts beneath it.
pub(crate) fn make_read_only(mount: BorrowedFd, recursive: bool) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the kernel only reads the path and `size` bytes of `change`.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const change, size) })
        .map(drop)
}

/// Brings up the loopback of the network namespace that `socket` is in.
pub(crate) fn raise_loopback(socket: BorrowedFd) -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: (libc::IFF_UP | libc::IFF_RUNNING) as _ };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// Connects to an address of any family, given as its bytes.
pub(crate) fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    // SAFETY: the kernel copies that many bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _) }).map(drop)
}

/// A pseudo-terminal: its master, which never blocks, and its other side.
pub(crate) fn new_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/ptmx", flags | OFlags::NONBLOCK, Mode::empty())?;
    // SAFETY: neither call takes a pointer, and the descriptor that the second returns is new.
    unsafe {
        checked(libc::unlockpt(master.as_raw_fd()))?;
        let other = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits());
        checked(other).map(|_| (master, OwnedFd::from_raw_fd(other)))
    }
}

/// The version of Landlock that the kernel enforces, or `cap` if that is older.
pub(crate) fn landlock_abi(cap: Option<u8>) -> io::Result<u8> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no attributes and makes no descriptor.
    let abi = checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, null::<c_void>(), 0usize, VERSION) })?;
    match abi.min(cap.unwrap_or(u8::MAX).into()) {
        0 => Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP)),
        abi => Ok(abi as u8),
    }
}

/// Puts this process under a ruleset. Unlike the `landlock` crate's call, it leaves the ruleset for the next process.
pub(crate) fn landlock_restrict(ruleset: BorrowedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32) }).map(drop)
}

/// Makes this process give way at once to any other that wakes. Where that is refused, its priority still holds.
pub(crate) fn schedule_when_idle() {
    // SAFETY: the parameter is plain data, for which zero is the only priority that this policy takes.
    unsafe {
        let parameter: libc::sched_param = std::mem::zeroed();
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &raw const parameter);
    }
}
