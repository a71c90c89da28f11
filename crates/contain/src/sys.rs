//! System calls without a C library.

use alloc::vec::Vec;
use core::arch::asm;
use core::fmt;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Crucible runs on x86-64 and AArch64");

/// Picks the value for x86-64 or the one for AArch64.
pub const fn by_architecture(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

/// The numbers of the calls.
pub mod number {
    use super::by_architecture as pick;

    pub const CLONE: usize = pick(56, 220);
    pub const CLOSE: usize = pick(3, 57);
    pub const CLOSE_RANGE: usize = 436;
    pub const DUP3: usize = pick(292, 24);
    pub const EXECVE: usize = pick(59, 221);
    pub const EXIT_GROUP: usize = pick(231, 94);
    pub const FCHMODAT: usize = pick(268, 53);
    pub const FCNTL: usize = pick(72, 25);
    pub const GETDENTS64: usize = pick(217, 61);
    pub const GETPID: usize = pick(39, 172);
    pub const GETPPID: usize = pick(110, 173);
    pub const IOCTL: usize = pick(16, 29);
    pub const KILL: usize = pick(62, 129);
    pub const LANDLOCK_ADD_RULE: usize = 445;
    pub const LANDLOCK_CREATE_RULESET: usize = 444;
    pub const LANDLOCK_RESTRICT_SELF: usize = 446;
    pub const MKDIRAT: usize = pick(258, 34);
    pub const MMAP: usize = pick(9, 222);
    /// AArch64 has only `openat`.
    pub const OPEN: Option<usize> = if cfg!(target_arch = "x86_64") { Some(2) } else { None };
    pub const OPENAT: usize = pick(257, 56);
    pub const OPENAT2: usize = 437;
    pub const PIDFD_SEND_SIGNAL: usize = 424;
    pub const PPOLL: usize = pick(271, 73);
    pub const PRCTL: usize = pick(157, 167);
    pub const PRLIMIT64: usize = pick(302, 261);
    pub const READ: usize = pick(0, 63);
    pub const READLINKAT: usize = pick(267, 78);
    pub const RT_SIGACTION: usize = pick(13, 134);
    pub const RT_SIGPROCMASK: usize = pick(14, 135);
    pub const RT_SIGQUEUEINFO: usize = pick(129, 138);
    pub const RT_TGSIGQUEUEINFO: usize = pick(297, 240);
    pub const SECCOMP: usize = pick(317, 277);
    pub const SETPGID: usize = pick(109, 154);
    pub const SIGNALFD4: usize = pick(289, 74);
    pub const SYMLINKAT: usize = pick(266, 36);
    pub const TGKILL: usize = pick(234, 131);
    pub const TKILL: usize = pick(200, 130);
    pub const TRUNCATE: usize = pick(76, 45);
    pub const UNLINKAT: usize = pick(263, 35);
    pub const WAIT4: usize = pick(61, 260);
    pub const WRITE: usize = pick(1, 64);
}

pub const O_WRONLY: usize = 1;
pub const O_CREAT: usize = 0o100;
pub const O_TRUNC: usize = 0o1000;
pub const O_DIRECTORY: usize = by_architecture(0o200_000, 0o40_000);
pub const O_NOFOLLOW: usize = by_architecture(0o400_000, 0o100_000);
pub const O_CLOEXEC: usize = 0o2_000_000;
pub const O_PATH: usize = 0o10_000_000;
/// Stands for the working folder where a call takes a folder's descriptor.
pub const CWD: usize = -100_isize as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const PERM: Self = Self(1);
    pub const NOENT: Self = Self(2);
    pub const SRCH: Self = Self(3);
    pub const INTR: Self = Self(4);
    pub const NOEXEC: Self = Self(8);
    pub const NOMEM: Self = Self(12);
    pub const ACCES: Self = Self(13);
    pub const BUSY: Self = Self(16);
    pub const EXIST: Self = Self(17);
    pub const NOTDIR: Self = Self(20);
    pub const INVAL: Self = Self(22);
    pub const NFILE: Self = Self(23);
    pub const MFILE: Self = Self(24);
    pub const NOSPC: Self = Self(28);
    pub const NOSYS: Self = Self(38);
    pub const OPNOTSUPP: Self = Self(95);
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match *self {
            Self::PERM => "operation not permitted",
            Self::NOENT => "no such file or directory",
            Self::ACCES => "permission denied",
            Self::BUSY => "already in use",
            Self::NOTDIR => "not a directory",
            Self::NFILE | Self::MFILE => "too many open files",
            Self::NOSPC => "no space left on device",
            Self::NOSYS => "not implemented",
            Self::OPNOTSUPP => "not enabled",
            Self(other) => return write!(out, "os error {other}"),
        })
    }
}

pub type Result<T> = core::result::Result<T, Errno>;

/// Makes a system call. Missing arguments are zero.
///
/// # Safety
///
/// The arguments must be what the call expects, and the call must leave this program's memory and descriptors sound.
pub unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result<usize> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&given);
    let result: usize;
    // SAFETY: this is the kernel's calling convention, and the caller answers for the rest.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result, in("rdi") all[0], in("rsi") all[1], in("rdx") all[2],
            in("r10") all[3], in("r8") all[4], in("r9") all[5], lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") all[0] => result, in("x1") all[1], in("x2") all[2],
            in("x3") all[3], in("x4") all[4], in("x5") all[5], options(nostack),
        );
    }
    match result as isize {
        error @ -4095..0 => Err(Errno(-error as i32)),
        _ => Ok(result),
    }
}

/// The text with a NUL after it.
pub fn terminated(text: &[u8]) -> Vec<u8> {
    [text, b"\0"].concat()
}

pub fn kill(process: i32, signal: i32) -> Result<()> {
    // SAFETY: the call takes no pointer.
    unsafe { call(number::KILL, [process as usize, signal as usize]) }.map(drop)
}

/// An open descriptor, which is closed when this is dropped.
pub struct Fd(pub usize);

/// A name in a folder.
pub struct Entry {
    pub name: Vec<u8>,
    /// It is a folder, or the file system does not say.
    pub may_be_folder: bool,
}

impl Fd {
    /// `path` is relative to the descriptor `folder`. The result is not inherited by other programs.
    pub fn open(folder: usize, path: &[u8], flags: usize) -> Result<Self> {
        let path = terminated(path);
        // SAFETY: the path ends in NUL, and the descriptor is new.
        unsafe { call(number::OPENAT, [folder, path.as_ptr() as usize, flags | O_CLOEXEC, 0o644]) }.map(Self)
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        // SAFETY: the kernel writes within the buffer.
        unsafe { call(number::READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }
    }

    /// All that is in this folder.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        const UNKNOWN: u8 = 0;
        const FOLDER: u8 = 4;
        let (mut entries, mut buffer) = (Vec::new(), [0u8; 4096]);
        loop {
            // SAFETY: the kernel writes within the buffer.
            let filled = unsafe { call(number::GETDENTS64, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
            if filled == 0 {
                return Ok(entries);
            }
            // A record has its length at byte 16, its kind at byte 18, and then its name.
            let mut rest = &buffer[..filled];
            while !rest.is_empty() {
                let (record, after) = rest.split_at(u16::from_ne_bytes([rest[16], rest[17]]).into());
                let name = record[19..].split(|&byte| byte == 0).next().unwrap_or_default();
                if name != b"." && name != b".." {
                    entries.push(Entry { name: name.into(), may_be_folder: matches!(record[18], UNKNOWN | FOLDER) });
                }
                rest = after;
            }
        }
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        _ = unsafe { call(number::CLOSE, [self.0]) };
    }
}

pub fn read_file(path: &[u8]) -> Result<Vec<u8>> {
    let (file, mut content, mut buffer) = (Fd::open(CWD, path, 0)?, Vec::new(), [0; 2048]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(content),
            read => content.extend_from_slice(&buffer[..read]),
        }
    }
}

pub fn list(folder: &[u8]) -> Result<Vec<Entry>> {
    Fd::open(CWD, folder, O_DIRECTORY)?.entries()
}
