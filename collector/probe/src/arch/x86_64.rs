//! All that depends on the CPU: entry stubs, the argument frame and the thread pointer.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("the probe has entry stubs only for x86-64");

use std::arch::{asm, global_asm};

/// Relocations that store a symbol's address: `R_X86_64_64` and `R_X86_64_GLOB_DAT`.
pub const ADDRESS_RELOCATIONS: [u32; 2] = [1, 6];

/// How far behind each export's entry its IFUNC resolver stands.
pub const RESOLVER_OFFSET: usize = 64;

/// A call's arguments as machine words. An `int` has junk in its upper half.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const usize);

impl Frame {
    const REGISTERS: usize = 6;

    #[inline(always)]
    pub fn word(self, index: usize) -> usize {
        let slot = if index < Self::REGISTERS { index } else { index + 2 };
        // SAFETY: a stub pushed the registers and one more word below the return address and the
        // caller's stack arguments, and wrappers ask only for arguments that the function has.
        unsafe { self.0.add(slot).read() }
    }

    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: as above.
        unsafe { self.0.add(Self::REGISTERS + 1).read() }
    }
}

/// Defines the export `$name`, which calls `$handler(frame, next, entry)` and then runs `$leave`.
macro_rules! stub {
    ($name:ident, $handler:path, $($leave:literal),*) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "2:",
                ".cfi_startproc",
                "push rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "push rdi",
                ".cfi_def_cfa_offset 64",
                "mov rdi, rsp",
                "lea rsi, [rip + 3f]",
                "lea rdx, [rip + 2b]",
                "call {handler}",
                $($leave,)*
                ".skip {offset} - (. - 2b), 0xcc",
                "lea rdi, [rip + 2b]",
                "mov rsi, [rsp]",
                "jmp {resolve}",
                ".cfi_endproc",
                ".pushsection .bss", ".balign 8", "3:", ".zero 8", ".popsection",
                handler = sym $handler,
                resolve = sym $crate::loader::resolve_export,
                offset = const $crate::arch::RESOLVER_OFFSET,
            )
        }
    };
}

/// An export whose handler calls the real function and returns its result.
macro_rules! wrap {
    ($name:ident, $handler:path) => {
        stub!($name, $handler, "add rsp, 56", ".cfi_def_cfa_offset 8", "ret");
    };
}

/// An export that jumps, with its arguments untouched, to the address that its handler returns.
macro_rules! precede {
    ($name:ident, $handler:path) => {
        stub!(
            $name,
            $handler,
            "mov r11, rax",
            "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax",
            ".cfi_def_cfa_offset 8",
            "jmp r11"
        );
    };
}

// Rust's thread-locals cost a call to `__tls_get_addr` in a shared library. A preloaded one may use the
// initial-exec model, which costs a load.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl tracecap_thread",
    ".hidden tracecap_thread",
    "tracecap_thread: .zero 8",
    ".popsection"
);

#[inline(always)]
pub fn thread_word() -> usize {
    let word;
    // SAFETY: reads the thread-local word defined above.
    unsafe {
        asm!("mov {0}, [rip + tracecap_thread@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) word, options(nostack, readonly, preserves_flags));
    }
    word
}

pub fn set_thread_word(word: usize) {
    // SAFETY: writes the thread-local word defined above.
    unsafe {
        asm!("mov {0}, [rip + tracecap_thread@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) word, options(nostack, preserves_flags));
    }
}
