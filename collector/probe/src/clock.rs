//! The clocks that the probe reads.

use tracecap_wire::clock;

#[derive(Clone, Copy)]
pub struct Ticks {
    steady: bool,
}

impl Ticks {
    pub fn detect() -> Self {
        Self { steady: clock::cycles_are_steady() }
    }

    #[inline(always)]
    pub fn now(self) -> u64 {
        if self.steady { clock::cycles() } else { nanoseconds(libc::CLOCK_MONOTONIC) }
    }
}

#[inline(never)]
pub fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
