//! Filters on system calls, and the listener through which a supervisor answers for some of them.

use alloc::vec::Vec;

use crate::sys::{self, Errno, Fd, Result, by_architecture, number};

#[derive(Clone, Copy)]
pub enum Action {
    Allow,
    Fail(Errno),
    /// The call waits for the [`Listener`].
    Ask,
}

/// The first rule that matches a call decides. A call that none matches is allowed.
#[derive(Clone, Copy)]
pub struct Rule {
    call: u32,
    /// The index of an argument, a mask for its low 32 bits, and what those must be.
    condition: Option<(u32, u32, u32)>,
    action: Action,
}

impl Rule {
    pub fn new(call: usize, action: Action) -> Self {
        Self { call: call as u32, condition: None, action }
    }

    pub fn when(self, argument: u32, mask: u32, value: u32) -> Self {
        Self { condition: Some((argument, mask, value)), ..self }
    }
}

/// A code, the jumps for true and for false, and a constant.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

fn compile(rules: &[Rule]) -> Vec<Instruction> {
    const ARCHITECTURE: u32 = by_architecture(0xc000_003e, 0xc000_00b7) as u32;
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    let load = |offset| Instruction(0x20, 0, 0, offset);
    let skip_unless = |value, count| Instruction(0x15, 0, count, value);
    let finish = |action| match action {
        Action::Allow => Instruction(6, 0, 0, 0x7fff_0000),
        Action::Ask => Instruction(6, 0, 0, 0x7fc0_0000),
        Action::Fail(Errno(error)) => Instruction(6, 0, 0, 0x5_0000 | error as u32),
    };
    // The calls of 32-bit programs have other numbers, and would pass every rule.
    let mut program = Vec::from([
        load(4),
        skip_unless(ARCHITECTURE, 2),
        load(0),
        Instruction(0x35, 0, 1, FIRST_X32_CALL),
        finish(Action::Fail(Errno::NOSYS)),
    ]);
    for &Rule { call, condition, action } in rules {
        match condition {
            None => program.extend([skip_unless(call, 1), finish(action)]),
            Some((argument, mask, value)) => program.extend([
                skip_unless(call, 5),
                load(16 + 8 * argument),
                Instruction(0x54, 0, 0, mask),
                skip_unless(value, 1),
                finish(action),
                load(0),
            ]),
        }
    }
    program.push(finish(Action::Allow));
    program
}

/// Puts this thread, and all that it starts, under the rules. There is a listener if any of them asks.
pub fn install(rules: &[Rule]) -> Result<Option<Listener>> {
    const SET_MODE_FILTER: usize = 1;
    /// Without this, older kernels slow a filtered process down against speculation, which would change its timings.
    const SPEC_ALLOW: usize = 4;
    const NEW_LISTENER: usize = 8;
    /// A call that the supervisor has begun on is not interrupted. Linux has this from 5.19.
    const WAIT_KILLABLE: usize = 32;
    let program = compile(rules);
    let header = [program.len(), program.as_ptr() as usize];
    // SAFETY: the header is a length and the address of that many instructions, which the kernel only reads.
    let set = |flags| unsafe { sys::call(number::SECCOMP, [SET_MODE_FILTER, flags, header.as_ptr() as usize]) };
    if !rules.iter().any(|rule| matches!(rule.action, Action::Ask)) {
        return set(SPEC_ALLOW).map(|_| None);
    }
    let listener = set(SPEC_ALLOW | NEW_LISTENER | WAIT_KILLABLE).or_else(|_| set(SPEC_ALLOW | NEW_LISTENER));
    let listener = Listener(Fd(listener?));
    // From Linux 6.6 the caller can hand its processor straight to the supervisor.
    const SET_FLAGS: usize = 0x4008_2104;
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: this request takes no pointer.
    _ = unsafe { sys::call(number::IOCTL, [listener.0.0, SET_FLAGS, SYNC_WAKE_UP]) };
    Ok(Some(listener))
}

pub struct Listener(pub Fd);

/// A call that waits for its answer, as the kernel describes it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Request {
    id: u64,
    pub thread: i32,
    flags: u32,
    pub call: u32,
    architecture: u32,
    address: u64,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel makes the call. This is sound only if the decision read nothing that the caller can still change.
    Proceed,
    /// The supervisor has made the call, or refuses it.
    Done(Result<()>),
}

impl Listener {
    /// Waits for a call. It fails if the caller is interrupted first.
    pub fn receive(&self) -> Result<Request> {
        let mut request = Request::default();
        // SAFETY: this request writes one `Request`.
        unsafe { sys::call(number::IOCTL, [self.0.0, 0xc050_2100, &raw mut request as usize]) }.map(|_| request)
    }

    /// Whether the caller still waits, so that its id cannot have passed to another thread.
    pub fn is_waiting(&self, request: &Request) -> bool {
        // SAFETY: this request reads one id.
        unsafe { sys::call(number::IOCTL, [self.0.0, 0x4008_2102, &raw const request.id as usize]) }.is_ok()
    }

    /// A caller that has gone needs no answer.
    pub fn answer(&self, request: &Request, answer: Answer) {
        /// The id, the result, the negated error and the flags.
        #[repr(C)]
        struct Response(u64, i64, i32, u32);
        let response = match answer {
            Answer::Proceed => Response(request.id, 0, 0, 1),
            Answer::Done(Ok(())) => Response(request.id, 0, 0, 0),
            Answer::Done(Err(Errno(error))) => Response(request.id, 0, -error, 0),
        };
        // SAFETY: this request reads one `Response`.
        _ = unsafe { sys::call(number::IOCTL, [self.0.0, 0xc018_2101, &raw const response as usize]) };
    }
}
