//! How fast the ranks' CPUs are: the time of a fixed piece of arithmetic, on one rank's CPU after another.
//!
//! It shows a low clock rate and a storm of interrupts, which the scheduler's records cannot.

use super::clock::{Clock, read_ns};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::ClockId;
use std::hint::black_box;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use tracecap_schemas::Text;
use tracecap_schemas::tables::Counter;

/// About 0.2 ms. Each step needs the one before, so that caches and a busy sibling thread make no difference.
const STEPS: u64 = 150_000;
/// A reading follows another after a twentieth of the run so far, within these bounds.
const INTERVAL_NS: std::ops::RangeInclusive<i64> = 100_000_000..=1_000_000_000;

pub struct Pace {
    requests: SyncSender<(i64, i32)>,
    rows: Receiver<Counter>,
    start_ns: i64,
    next_ns: i64,
    turn: usize,
}

impl Pace {
    pub fn start(host: Text, clock: Clock) -> std::io::Result<Self> {
        let ((requests, requested), (send, rows)) = (sync_channel::<(i64, i32)>(1), channel());
        std::thread::Builder::new().spawn(move || {
            for (process, cpu) in requested {
                let Some(value) = time_on(cpu) else { continue };
                let _ = send.send(Counter {
                    host: host.clone(),
                    time_ns: clock.now_ns(),
                    source: "cpu".into(),
                    device: Some(cpu.to_string().into()),
                    process: Some(process),
                    name: Counter::PACE.into(),
                    value,
                });
            }
        })?;
        Ok(Self { requests, rows, start_ns: clock.now_ns(), next_ns: 0, turn: 0 })
    }

    /// `places` gives each rank's process, and the CPU that it is on.
    pub fn tick(&mut self, now: i64, places: impl FnOnce() -> Vec<(i64, i32)>) {
        // Ticks are a little late, each by its own amount.
        if now >= self.next_ns - INTERVAL_NS.start() / 4 {
            self.next_ns = now + ((now - self.start_ns) / 20).clamp(*INTERVAL_NS.start(), *INTERVAL_NS.end());
            let places = places();
            self.turn += 1;
            let _ = places.get(self.turn % places.len().max(1)).map(|&place| self.requests.try_send(place));
        }
    }

    pub fn take(&self) -> Vec<Counter> {
        self.rows.try_iter().collect()
    }
}

/// None where the CPU is out of reach, or another task had it meanwhile.
fn time_on(cpu: i32) -> Option<i64> {
    let mut only = CpuSet::new();
    only.set(usize::try_from(cpu).ok().filter(|&cpu| cpu < CpuSet::MAX_CPU)?);
    sched_setaffinity(None, &only).ok()?;
    let (before, start) = (switches(), read_ns(ClockId::Monotonic));
    black_box((0..STEPS).fold(black_box(1u64), |x, step| (x ^ x >> 29).wrapping_mul(step | 1)));
    let took = read_ns(ClockId::Monotonic) - start;
    (switches() == before).then_some(took)
}

fn switches() -> i64 {
    // SAFETY: the structure is plain integers, and writable.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    };
    usage.ru_nivcsw + usage.ru_nvcsw
}
