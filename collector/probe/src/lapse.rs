//! Where perf is refused, finds out which call or gap a thread's time off the CPU fell in.
//!
//! `/proc` tells the agent how much time was lost but not when. Lost time makes the interval around it long,
//! so the thread reads its CPU clock after long intervals only.

use crate::clock::nanoseconds;
use crate::keeping_errno;
use crate::writer::Writer;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::record::Lapse;

/// Less than this is the error of reading two clocks one after the other.
const MIN_OFF_CPU_NS: u64 = 10_000;

/// Asking for the CPU is nearly free. Its clock takes a system call, so that is for intervals this much longer.
const CLOCK_READ_INTERVALS: u64 = 10;

#[derive(Default)]
pub struct Lapses {
    /// Wall time less CPU time at the last check, or zero before the first.
    behind_ns: u64,
    voluntary: i64,
    involuntary: i64,
    cpu: u32,
}

impl Lapses {
    #[cold]
    #[inline(never)]
    pub fn check(&mut self, writer: &mut Writer, start: u64, end: u64) {
        keeping_errno(|| {
            // SAFETY: no precondition.
            let cpu = unsafe { libc::sched_getcpu() } as u32;
            if cpu == self.cpu
                && (end - start) / CLOCK_READ_INTERVALS < writer.header().lapse_ticks.load(Relaxed)
            {
                return;
            }
            let on_cpu = nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
            let behind_ns = nanoseconds(libc::CLOCK_MONOTONIC).wrapping_sub(on_cpu);
            let before = std::mem::replace(&mut self.behind_ns, behind_ns);
            let off_cpu_ns =
                if before == 0 { 0 } else { (behind_ns.wrapping_sub(before) as i64).max(0) as u64 };
            if before != 0 && off_cpu_ns < MIN_OFF_CPU_NS && cpu == self.cpu {
                return;
            }
            // SAFETY: the structure is plain integers, and writable.
            let usage = unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
                usage
            };
            let switches = if usage.ru_nivcsw != self.involuntary { Lapse::PREEMPTED } else { 0 }
                | if usage.ru_nvcsw != self.voluntary { Lapse::BLOCKED } else { 0 };
            (self.voluntary, self.involuntary, self.cpu) = (usage.ru_nvcsw, usage.ru_nivcsw, cpu);
            // Reading its CPU clock is what often ends a thread's turn, so the interval reaches up to now.
            let end = writer.ticks.now();
            writer.push(&Lapse { switches, cpu, start, end, off_cpu_ns, ..Default::default() });
        });
    }
}
