//! The host's time line: the probe's ticks as nanoseconds, anchored once to the wall clock.
//!
//! It is a straight line, so a stepped or slewed system clock never reorders events.

use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;
use tracecap_wire::clock;

/// Two readings this far apart give the tick rate to a few parts in a million.
const CALIBRATION: Duration = Duration::from_millis(10);

pub fn read_ns(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

#[derive(Clone, Copy)]
pub struct Clock {
    steady: bool,
    anchor_ticks: u64,
    anchor_ns: i64,
    /// Nanoseconds per tick, times 2^32.
    scale: i64,
    /// What a time namespace adds to this process's monotonic clock. Perf's times lack it.
    namespace_offset_ns: i64,
}

impl Clock {
    pub fn calibrate() -> Self {
        let steady = clock::cycles_are_steady();
        let offsets = crate::read_trimmed("/proc/self/timens_offsets").unwrap_or_default();
        let monotonic = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
        let namespace_offset_ns = monotonic
            .split_whitespace()
            .flat_map(str::parse::<i64>)
            .zip([1_000_000_000, 1])
            .map(|(n, unit)| n * unit)
            .sum();
        let mut clock = Self { steady, anchor_ticks: 0, anchor_ns: 0, scale: 1 << 32, namespace_offset_ns };
        (clock.anchor_ticks, clock.anchor_ns) = clock.together(ClockId::Realtime);
        if steady {
            let (first_ticks, first_ns) = clock.together(ClockId::Monotonic);
            std::thread::sleep(CALIBRATION);
            let (ticks, ns) = clock.together(ClockId::Monotonic);
            clock.scale = ((i128::from(ns - first_ns) << 32) / i128::from(ticks - first_ticks)) as i64;
        }
        clock
    }

    /// Ticks and another clock at one instant: the tightest of a few tries.
    fn together(&self, other: ClockId) -> (u64, i64) {
        let tries = [(); 5].map(|()| (self.ticks(), read_ns(other), self.ticks()));
        let (before, ns, after) = tries
            .into_iter()
            .min_by_key(|(before, _, after)| after.wrapping_sub(*before))
            .unwrap_or_default();
        (before.midpoint(after), ns)
    }

    pub fn ticks(&self) -> u64 {
        if self.steady { clock::cycles() } else { read_ns(ClockId::Monotonic) as u64 }
    }

    #[inline(always)]
    pub fn ns(&self, ticks: u64) -> i64 {
        self.anchor_ns
            + ((i128::from(ticks.wrapping_sub(self.anchor_ticks) as i64) * i128::from(self.scale)) >> 32)
                as i64
    }

    pub fn now_ns(&self) -> i64 {
        self.ns(self.ticks())
    }

    pub fn ticks_in(&self, ns: i64) -> u64 {
        ((ns << 32) / self.scale) as u64
    }

    /// What to add to a recent perf time stamp to put it on this time line.
    pub fn perf_offset_ns(&self) -> i64 {
        let (ticks, monotonic_ns) = self.together(ClockId::Monotonic);
        self.ns(ticks) - (monotonic_ns - self.namespace_offset_ns)
    }
}
