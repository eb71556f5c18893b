//! x86-64.

use std::arch::asm;

/// Relocations that store a symbol's address: `R_X86_64_64` and `R_X86_64_GLOB_DAT`.
pub const ADDRESS_RELOCATIONS: [u32; 2] = [1, 6];

/// How far behind each export's entry its IFUNC resolver stands.
pub const RESOLVER_OFFSET: usize = 64;

/// A stub pushes so many argument registers, and one more word, below the return address and the caller's arguments.
pub const ARGUMENT_REGISTERS: usize = 6;
pub const RETURN_ADDRESS_SLOT: usize = 7;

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

#[inline(always)]
pub fn thread_word() -> usize {
    let word;
    // SAFETY: reads the thread-local word.
    unsafe {
        asm!("mov {0}, [rip + tracecap_thread@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) word, options(nostack, readonly, preserves_flags));
    }
    word
}

pub fn set_thread_word(word: usize) {
    // SAFETY: writes the thread-local word.
    unsafe {
        asm!("mov {0}, [rip + tracecap_thread@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) word, options(nostack, preserves_flags));
    }
}
