//! 64-bit Arm.

use std::arch::asm;

/// Relocations that store a symbol's address: `R_AARCH64_ABS64` and `R_AARCH64_GLOB_DAT`.
pub const ADDRESS_RELOCATIONS: [u32; 2] = [257, 1025];

/// How far behind each export's entry its IFUNC resolver stands.
pub const RESOLVER_OFFSET: usize = 96;

/// A stub stores so many argument registers, then x8, a gap, and the frame record, below the caller's arguments.
pub const ARGUMENT_REGISTERS: usize = 8;
pub const RETURN_ADDRESS_SLOT: usize = 11;

/// Defines the export `$name`, which calls `$handler(frame, next, entry)` and then runs `$leave`.
macro_rules! stub {
    ($name:ident, $handler:path, $($leave:literal),*) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "2:",
                ".cfi_startproc",
                "stp x0, x1, [sp, -96]!",
                ".cfi_def_cfa_offset 96",
                "stp x2, x3, [sp, 16]", "stp x4, x5, [sp, 32]", "stp x6, x7, [sp, 48]", "str x8, [sp, 64]",
                "stp x29, x30, [sp, 80]",
                ".cfi_offset x30, -8",
                "mov x0, sp",
                "adrp x1, 3f", "add x1, x1, :lo12:3f",
                "adr x2, 2b",
                "bl {handler}",
                "ldr x30, [sp, 88]",
                ".cfi_restore x30",
                $($leave,)*
                ".skip {offset} - (. - 2b), 0",
                "adr x0, 2b",
                "mov x1, x30",
                "b {resolve}",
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
        stub!($name, $handler, "add sp, sp, 96", ".cfi_def_cfa_offset 0", "ret");
    };
}

/// An export that jumps, with its arguments untouched, to the address that its handler returns.
macro_rules! precede {
    ($name:ident, $handler:path) => {
        stub!(
            $name,
            $handler,
            "mov x16, x0",
            "ldp x2, x3, [sp, 16]; ldp x4, x5, [sp, 32]; ldp x6, x7, [sp, 48]; ldr x8, [sp, 64]",
            "ldp x0, x1, [sp], 96",
            ".cfi_def_cfa_offset 0",
            "br x16"
        );
    };
}

#[inline(always)]
fn thread_slot() -> *mut usize {
    let slot;
    // SAFETY: only works out an address.
    unsafe {
        asm!(
            "adrp {slot}, :gottprel:tracecap_thread",
            "ldr {slot}, [{slot}, :gottprel_lo12:tracecap_thread]",
            "mrs {base}, tpidr_el0",
            "add {slot}, {slot}, {base}",
            slot = out(reg) slot,
            base = out(reg) _,
            options(nostack, readonly, preserves_flags),
        );
    }
    slot
}

#[inline(always)]
pub fn thread_word() -> usize {
    // SAFETY: this thread's own word.
    unsafe { thread_slot().read() }
}

pub fn set_thread_word(word: usize) {
    // SAFETY: this thread's own word.
    unsafe { thread_slot().write(word) }
}
