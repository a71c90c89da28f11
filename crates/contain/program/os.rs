//! Safe forms of the system calls that only the program makes.

use alloc::vec::Vec;
use core::ffi::CStr;

use crucible_contain::sys::{CWD, Errno, Fd, O_CLOEXEC, Result, call, number, terminated};

/// In what [`poll`] returns.
pub(crate) const READABLE: i16 = 1;
const SIGCHLD: usize = 17;
const SIGNAL_SET_BYTES: usize = 8;

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    [folder.strip_suffix(b"/").unwrap_or(folder), b"/", name].concat()
}

pub(crate) fn parent(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0).max(1)]
}

/// Whether `path` is `folder` or lies beneath it.
pub(crate) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    folder == b"/" || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
}

/// For calls whose arguments are all numbers, and that close nothing which is still in use.
fn plain<const N: usize>(number: usize, arguments: [usize; N]) -> Result<usize> {
    // SAFETY: no argument is an address.
    unsafe { call(number, arguments) }
}

/// For calls that take a folder's descriptor, a path and a number.
fn at(number: usize, folder: usize, path: &[u8], last: usize) -> Result<()> {
    let path = terminated(path);
    // SAFETY: the path ends in NUL, and is only read.
    unsafe { call(number, [folder, path.as_ptr() as usize, last]) }.map(drop)
}

pub(crate) fn make_folder(path: &[u8]) -> Result<()> {
    at(number::MKDIRAT, CWD, path, 0o755)
}

/// Gives a folder's owner every right to it.
pub(crate) fn open_up(folder: usize, name: &[u8]) -> Result<()> {
    at(number::FCHMODAT, folder, name, 0o700)
}

/// Removes a file, or an empty folder.
pub(crate) fn unlink(folder: usize, name: &[u8]) -> Result<()> {
    const IS_FOLDER: Errno = Errno(21);
    const AT_REMOVEDIR: usize = 0x200;
    match at(number::UNLINKAT, folder, name, 0) {
        Err(IS_FOLDER) => at(number::UNLINKAT, folder, name, AT_REMOVEDIR),
        result => result,
    }
}

pub(crate) fn make_link(target: &[u8], link: &[u8]) -> Result<()> {
    let (target, link) = (terminated(target), terminated(link));
    // SAFETY: both paths end in NUL, and are only read.
    unsafe { call(number::SYMLINKAT, [target.as_ptr() as usize, CWD, link.as_ptr() as usize]) }.map(drop)
}

pub(crate) fn read_link(path: &[u8]) -> Result<Vec<u8>> {
    let (path, mut target) = (terminated(path), [0u8; 4096]);
    let arguments = [CWD, path.as_ptr() as usize, target.as_mut_ptr() as usize, target.len()];
    // SAFETY: the path ends in NUL, and the kernel writes within the buffer.
    unsafe { call(number::READLINKAT, arguments) }.map(|length| target[..length].into())
}

/// For short messages, whose loss nothing could report.
pub(crate) fn write(fd: usize, bytes: &[u8]) {
    // SAFETY: the kernel reads within the bytes.
    _ = unsafe { call(number::WRITE, [fd, bytes.as_ptr() as usize, bytes.len()]) };
}

/// Zero if the descriptor is open only for reading.
pub(crate) fn access_mode(fd: usize) -> Result<usize> {
    const F_GETFL: usize = 3;
    plain(number::FCNTL, [fd, F_GETFL]).map(|flags| flags & 3)
}

/// Makes `place` stand for the same open file as `fd`.
pub(crate) fn replace(place: &Fd, fd: &Fd) -> Result<()> {
    plain(number::DUP3, [fd.0, place.0, O_CLOEXEC]).map(drop)
}

/// After this, the process must end without using or dropping any other descriptor that it had.
pub(crate) fn close_all_but(mut kept: [Option<usize>; 2]) {
    kept.sort_unstable();
    let mut from = 0;
    for end in kept.into_iter().flatten().chain([u32::MAX as usize]) {
        if from < end && plain(number::CLOSE_RANGE, [from, end - 1]).is_err() {
            (from..end.min(1024)).for_each(|fd| _ = plain(number::CLOSE, [fd]));
        }
        from = end + 1;
    }
}

/// Waits until something happens on a descriptor, and returns the events of each.
pub(crate) fn poll(fds: [Option<&Fd>; 2]) -> [i16; 2] {
    /// The descriptor, the events asked for and the events seen.
    #[repr(C)]
    struct Polled(i32, i16, i16);
    let mut polled = fds.map(|fd| Polled(fd.map_or(-1, |fd| fd.0 as i32), READABLE, 0));
    // SAFETY: the kernel writes within the list.
    _ = unsafe { call(number::PPOLL, [polled.as_mut_ptr() as usize, polled.len()]) };
    polled.map(|polled| polled.2)
}

pub(crate) fn exit(status: i32) -> ! {
    loop {
        _ = plain(number::EXIT_GROUP, [status as usize]);
    }
}

pub(crate) fn own_id() -> i32 {
    plain(number::GETPID, []).unwrap_or(0) as i32
}

pub(crate) fn parent_id() -> i32 {
    plain(number::GETPPID, []).unwrap_or(0) as i32
}

fn clone(flags: usize) -> Result<Option<i32>> {
    plain(number::CLONE, [flags | SIGCHLD]).map(|id| (id != 0).then_some(id as i32))
}

/// Returns the child's id, and `None` in the child.
pub(crate) fn fork() -> Result<Option<i32>> {
    clone(0)
}

/// The same, but the parent sleeps, and the two share their descriptors, until the child runs a program or ends.
pub(crate) fn fork_sharing_descriptors() -> Result<Option<i32>> {
    const CLONE_FILES: usize = 0x400;
    const CLONE_VFORK: usize = 0x4000;
    clone(CLONE_FILES | CLONE_VFORK)
}

pub(crate) fn exec(program: &[u8], words: &[&[u8]], environment: &[Vec<u8>]) -> Errno {
    let program = terminated(program);
    let words: Vec<_> = words.iter().map(|word| terminated(word)).collect();
    let environment: Vec<_> = environment.iter().map(|entry| terminated(entry)).collect();
    let addresses = |list: &[Vec<u8>]| list.iter().map(|text| text.as_ptr() as usize).chain([0]).collect::<Vec<_>>();
    let (argv, envp) = (addresses(&words), addresses(&environment));
    // SAFETY: every text ends in NUL and both lists in null, and all of them outlive the call.
    let result =
        unsafe { call(number::EXECVE, [program.as_ptr() as usize, argv.as_ptr() as usize, envp.as_ptr() as usize]) };
    result.err().unwrap_or(Errno::INVAL)
}

/// Collects a child that has ended, with its status. It fails if there are no children.
pub(crate) fn wait(blocks: bool) -> Result<Option<(i32, i32)>> {
    const WNOHANG: usize = 1;
    const EVERY_KIND: usize = 0x4000_0000;
    let (mut status, flags) = (0i32, if blocks { EVERY_KIND } else { EVERY_KIND | WNOHANG });
    // SAFETY: the kernel writes one status.
    let id = unsafe { call(number::WAIT4, [usize::MAX, &raw mut status as usize, flags]) }?;
    Ok((id != 0).then_some((id as i32, status)))
}

pub(crate) fn leave_group() {
    _ = plain(number::SETPGID, [0, 0]);
}

pub(crate) fn signal_when_orphaned(signal: i32) -> Result<()> {
    const PR_SET_PDEATHSIG: usize = 1;
    plain(number::PRCTL, [PR_SET_PDEATHSIG, signal as usize]).map(drop)
}

pub(crate) fn forbid_core_dumps() {
    const PR_SET_DUMPABLE: usize = 4;
    _ = plain(number::PRCTL, [PR_SET_DUMPABLE, 0]);
}

pub(crate) fn set_name(name: &CStr) -> Result<()> {
    const PR_SET_NAME: usize = 15;
    // SAFETY: the name ends in NUL, and is only read.
    unsafe { call(number::PRCTL, [PR_SET_NAME, name.as_ptr() as usize]) }.map(drop)
}

pub(crate) fn adopt_orphans() -> Result<()> {
    const PR_SET_CHILD_SUBREAPER: usize = 36;
    plain(number::PRCTL, [PR_SET_CHILD_SUBREAPER, 1]).map(drop)
}

pub(crate) fn renounce_privilege() -> Result<()> {
    const PR_SET_NO_NEW_PRIVS: usize = 38;
    plain(number::PRCTL, [PR_SET_NO_NEW_PRIVS, 1]).map(drop)
}

/// Blocks exactly these signals, and returns those that were blocked before.
pub(crate) fn block_signals(mask: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut before = 0u64;
    let arguments = [SIG_SETMASK, &raw const mask as usize, &raw mut before as usize, SIGNAL_SET_BYTES];
    // SAFETY: the kernel reads one set and writes another.
    _ = unsafe { call(number::RT_SIGPROCMASK, arguments) };
    before
}

pub(crate) fn restore_default(signal: i32) {
    let default = [0usize; 4];
    // SAFETY: the kernel reads one action, in which zero stands for the default.
    _ = unsafe { call(number::RT_SIGACTION, [signal as usize, default.as_ptr() as usize, 0, SIGNAL_SET_BYTES]) };
}

pub(crate) fn signal_reader(mask: u64) -> Result<Fd> {
    // SAFETY: the kernel reads one set, and the descriptor is new.
    unsafe { call(number::SIGNALFD4, [usize::MAX, &raw const mask as usize, SIGNAL_SET_BYTES, O_CLOEXEC]) }.map(Fd)
}

/// The signal's number, and whether a process sent it and not the kernel.
pub(crate) fn next_signal(reader: &Fd) -> Option<(i32, bool)> {
    let mut record = [0; 128];
    reader.read(&mut record).ok()?;
    let [signal, _, code, ..] = record.as_chunks().0 else { return None };
    Some((i32::from_ne_bytes(*signal), i32::from_ne_bytes(*code) <= 0))
}

pub(crate) fn landlock_version() -> Result<u8> {
    const VERSION: usize = 1;
    plain(number::LANDLOCK_CREATE_RULESET, [0, 0, VERSION]).map(|version| version.min(255) as u8)
}

pub(crate) fn landlock_ruleset(file_rights: u64, scopes: u64) -> Result<Fd> {
    // An older kernel accepts the fields that it does not know, as long as they are zero.
    let attributes = [file_rights, 0, scopes];
    // SAFETY: the kernel reads the attributes, and the descriptor is new.
    unsafe { call(number::LANDLOCK_CREATE_RULESET, [attributes.as_ptr() as usize, size_of_val(&attributes)]) }.map(Fd)
}

pub(crate) fn landlock_add(ruleset: &Fd, beneath: &Fd, rights: u64) -> Result<()> {
    const PATH_BENEATH: usize = 1;
    let rule = [rights, beneath.0 as u64];
    // SAFETY: the kernel reads the rights and the low half of the descriptor.
    unsafe { call(number::LANDLOCK_ADD_RULE, [ruleset.0, PATH_BENEATH, rule.as_ptr() as usize]) }.map(drop)
}

pub(crate) fn landlock_restrict(ruleset: &Fd) -> Result<()> {
    plain(number::LANDLOCK_RESTRICT_SELF, [ruleset.0]).map(drop)
}
