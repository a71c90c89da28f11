//! What a C library would provide: the entry point, memory, and the functions that the compiler calls.

use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::arch::global_asm;
use core::cell::Cell;
use core::ptr::null_mut;

use crucible_contain::sys::{call, number};

use crate::os;

#[cfg(target_arch = "x86_64")]
global_asm!(".globl _start", "_start:", "mov rdi, rsp", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
global_asm!(".globl _start", "_start:", "mov x0, sp", "bl {}", sym start);

/// The kernel leaves a count on the stack, then the arguments and the variables, each list with a null after it.
unsafe extern "C" fn start(stack: *const *const u8) -> ! {
    let list = |mut next: *const *const u8| {
        let mut texts = Vec::new();
        // SAFETY: the list ends in null, and its texts end in NUL and last as long as the process.
        unsafe {
            while !(*next).is_null() {
                texts.push(core::slice::from_raw_parts(*next, strlen(*next)));
                next = next.add(1);
            }
        }
        texts
    };
    let arguments = list(stack.wrapping_add(1));
    crate::main(&arguments, &list(stack.wrapping_add(arguments.len() + 2)))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    os::write(2, b"contain: out of memory, or an internal error\n");
    os::exit(126)
}

/// Hands out blocks whose sizes are powers of two, and keeps a list of the free ones of each size.
struct Heap {
    free: [Cell<*mut u8>; usize::BITS as usize],
    /// The start and the length of what has never been handed out.
    fresh: Cell<(*mut u8, usize)>,
}

// SAFETY: the program has one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap { free: [const { Cell::new(null_mut()) }; _], fresh: Cell::new((null_mut(), 0)) };

const ALIGNMENT: usize = 16;

fn block_size(layout: Layout) -> usize {
    layout.size().max(ALIGNMENT).next_power_of_two()
}

// SAFETY: blocks never overlap, and each is a multiple of `ALIGNMENT` from the start of a page.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        const READ_AND_WRITE: usize = 3;
        const PRIVATE_AND_ANONYMOUS: usize = 0x22;
        if layout.align() > ALIGNMENT {
            return null_mut();
        }
        let size = block_size(layout);
        let free = &self.free[size.ilog2() as usize];
        if !free.get().is_null() {
            // SAFETY: a free block starts with the address of the next.
            return free.replace(unsafe { *free.get().cast() });
        }
        if self.fresh.get().1 < size {
            let length = size.max(1 << 18);
            // SAFETY: the mapping is new.
            match unsafe { call(number::MMAP, [0, length, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, usize::MAX]) } {
                Ok(address) => self.fresh.set((address as *mut u8, length)),
                Err(_) => return null_mut(),
            }
        }
        let (block, length) = self.fresh.get();
        self.fresh.set((block.wrapping_add(size), length - size));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let next = self.free[block_size(layout).ilog2() as usize].replace(block);
        // SAFETY: the block is no longer in use, and has room for an address.
        unsafe { *block.cast() = next };
    }
}

// The accesses below are volatile, or the compiler would turn each loop into a call of the function that it is in.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller gives two ranges of this length.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: the caller gives two ranges of this length.
    let copy = |index| unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
    if to.addr() <= from.addr() {
        (0..length).for_each(copy)
    } else {
        (0..length).rev().for_each(copy)
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, length: usize) -> *mut u8 {
    // SAFETY: the caller gives a range of this length.
    (0..length).for_each(|index| unsafe { to.add(index).write_volatile(byte as u8) });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: the caller gives two ranges of this length.
    let byte = |range: *const u8, index| i32::from(unsafe { range.add(index).read_volatile() });
    (0..length).map(|index| byte(left, index) - byte(right, index)).find(|&difference| difference != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: both functions ask the same of their callers.
    unsafe { memcmp(left, right, length) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const u8) -> usize {
    // SAFETY: the caller gives a text that ends in NUL.
    (0..).take_while(|&index| unsafe { text.add(index).read_volatile() } != 0).count()
}

/// The precompiled `alloc` names these two. A panic here ends the process, so neither is ever called.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    os::exit(126)
}
