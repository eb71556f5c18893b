//! The counter that stamps records. Only the agent turns its ticks into nanoseconds.

/// Reads the CPU's cycle counter, unfenced: a call is far longer than the reordering window.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Reads the generic timer, scaled to a few gigahertz, since the probe's thresholds are in ticks.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub fn cycles() -> u64 {
    let (count, rate): (u64, u64);
    // SAFETY: Linux lets every program read both registers.
    unsafe {
        core::arch::asm!("mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) count, out(reg) rate, options(nomem, nostack, preserves_flags))
    };
    count << ((rate as u32).leading_zeros() % 32)
}

/// Whether the kernel trusts the cycle counter to be steady and equal on all CPUs.
/// Where it does not, ticks are nanoseconds of `CLOCK_MONOTONIC`.
pub fn cycles_are_steady() -> bool {
    let sources =
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    cfg!(target_arch = "aarch64")
        || sources.is_ok_and(|sources| sources.split_whitespace().any(|source| source == "tsc"))
}
