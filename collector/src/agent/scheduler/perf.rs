//! One thread's context switches and samples, from a perf event that needs no privilege.

use crate::agent::code::Stack;
use crate::arch;
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

const RING_BYTES: usize = 64 << 10;
/// Enough to get from the C library back to its caller.
const STACK_BYTES: u32 = 1024;
/// Nearly all that a ring holds.
const WHOLE_STACK_BYTES: u32 = 60 << 10;

const RECORD_EXIT: u32 = 4;
const RECORD_SWITCH: u32 = 14;
const SWITCH_OUT: u16 = 1 << 13;
const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
const IOCTL_SET_PERIOD: libc::c_ulong = 0x4008_2404;

pub enum Event<'a> {
    Out { time_ns: i64, cpu: i32, preempted: bool },
    In { time_ns: i64, cpu: i32 },
    Sample { time_ns: i64, stack: Stack<'a> },
    Lost(i64),
    Exit { time_ns: i64 },
}

pub struct Events {
    sampler: Sampler,
    ended: bool,
}

impl Events {
    /// An event on this thread that never fires, to learn whether perf is allowed.
    pub fn try_out() -> io::Result<Self> {
        let mut events = Self::open(0, 1_000_000_000)?;
        events.sampler.disable()?;
        Ok(events)
    }

    pub fn open(tid: i32, period_ns: i64) -> io::Result<Self> {
        Self::with_stack(tid, period_ns, STACK_BYTES)
    }

    /// For one sample of a whole stack, once the thread has run for long enough to have forgotten our own turn on its CPU.
    pub fn for_one_stack(tid: i32) -> io::Result<Self> {
        Self::with_stack(tid, 10_000_000, WHOLE_STACK_BYTES)
    }

    fn with_stack(tid: i32, period_ns: i64, stack_bytes: u32) -> io::Result<Self> {
        let counter = Builder::new(Software::CPU_CLOCK)
            .observe_pid(tid)
            .any_cpu()
            .exclude_kernel(true)
            .exclude_hv(true)
            .context_switch(true)
            .task(true)
            .sample_id_all(true)
            .sample(
                SampleFlag::IP
                    | SampleFlag::TIME
                    | SampleFlag::CPU
                    | SampleFlag::REGS_USER
                    | SampleFlag::STACK_USER,
            )
            .sample_regs_user(arch::SAMPLED_REGISTERS)
            .sample_stack_user(stack_bytes)
            .sample_period(period_ns as u64)
            .clockid(Clock::MONOTONIC)
            .wakeup_watermark(RING_BYTES / 2)
            .enabled(true)
            .build()?;
        Ok(Self { sampler: counter.sampled(RING_BYTES)?, ended: false })
    }

    /// None once the thread has ended, when the descriptor would always be ready.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the sampler owns the descriptor.
        (!self.ended).then(|| unsafe { BorrowedFd::borrow_raw(self.sampler.as_raw_fd()) })
    }

    pub fn set_period(&mut self, period_ns: i64) {
        // SAFETY: the request reads one 64-bit number.
        unsafe { libc::ioctl(self.sampler.as_raw_fd(), IOCTL_SET_PERIOD, &period_ns) };
    }

    pub fn drain(&mut self, mut visit: impl FnMut(Event)) {
        while let Some(record) = self.sampler.next_record() {
            if record.ty() == RECORD_SWITCH {
                // The parser drops the time and CPU, which are all that this record holds.
                if let ([time, cpu], _) = record.to_contiguous().as_chunks::<8>() {
                    let (time_ns, cpu) = (i64::from_ne_bytes(*time), i64::from_ne_bytes(*cpu) as i32);
                    visit(match record.misc() & SWITCH_OUT {
                        0 => Event::In { time_ns, cpu },
                        _ => Event::Out { time_ns, cpu, preempted: record.misc() & SWITCH_OUT_PREEMPT != 0 },
                    });
                }
                continue;
            }
            self.ended |= record.ty() == RECORD_EXIT;
            match record.parse_record() {
                Ok(Record::Lost(lost)) => visit(Event::Lost(lost.lost as i64)),
                Ok(Record::Exit(exit)) => visit(Event::Exit { time_ns: exit.time as i64 }),
                Ok(Record::Sample(sample)) => {
                    if let (Some(time), Some(registers)) = (
                        sample.time(),
                        sample.regs_user().and_then(|registers| arch::from_sample(&registers.regs)),
                    ) {
                        let stack = Stack { registers, top: sample.stack_user().unwrap_or_default() };
                        visit(Event::Sample { time_ns: time as i64, stack });
                    }
                }
                _ => {}
            }
        }
    }
}

pub fn explain_refusal(error: &io::Error) -> String {
    let paranoid = crate::read_trimmed("/proc/sys/kernel/perf_event_paranoid")
        .and_then(|level| level.parse::<i32>().ok());
    match paranoid {
        Some(level @ 3..) => format!("kernel.perf_event_paranoid is {level}"),
        Some(_) => format!("perf_event_open failed: {error}"),
        None => "the kernel has no perf events".into(),
    }
}
