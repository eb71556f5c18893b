//! All that depends on the CPU: entry stubs, the argument frame and the thread pointer. A new CPU is one file.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[macro_use]
mod native;

pub use native::{ADDRESS_RELOCATIONS, RESOLVER_OFFSET, set_thread_word, thread_word};
use native::{ARGUMENT_REGISTERS, RETURN_ADDRESS_SLOT};

/// A call's arguments as machine words. An `int` has junk in its upper half.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const usize);

impl Frame {
    #[inline(always)]
    pub fn word(self, index: usize) -> usize {
        let slot = if index < ARGUMENT_REGISTERS {
            index
        } else {
            RETURN_ADDRESS_SLOT + 1 + index - ARGUMENT_REGISTERS
        };
        // SAFETY: a stub laid the frame out so, and wrappers ask only for arguments that the function has.
        unsafe { self.0.add(slot).read() }
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: as above.
        unsafe { self.0.add(RETURN_ADDRESS_SLOT).read() }
    }
}

// Rust's thread-locals cost a call to `__tls_get_addr` in a shared library. A preloaded one may use the
// initial-exec model, which costs a load.
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".balign 8",
    ".globl tracecap_thread",
    ".hidden tracecap_thread",
    "tracecap_thread: .zero 8",
    ".popsection"
);
