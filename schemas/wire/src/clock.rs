//! The counter that stamps records. Only the agent turns its ticks into nanoseconds.

/// Reads the CPU's cycle counter, unfenced: a call is far longer than the reordering window.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Whether the kernel trusts the cycle counter to be steady and equal on all CPUs.
/// Where it does not, ticks are nanoseconds of `CLOCK_MONOTONIC`.
pub fn cycles_are_steady() -> bool {
    let sources =
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    sources.is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}
