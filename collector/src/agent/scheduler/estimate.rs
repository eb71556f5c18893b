//! A thread's time off the CPU where perf is refused.
//!
//! `schedstat` gives the total that a thread has waited for a CPU, once a tick. That is too coarse to say
//! which call was held up, so a thread that makes calls also reports each call or gap that it lost time in.

use super::blockage::Sight;
use super::task::Task;
use super::timeline::{Reason, Rows, Timeline};
use super::wake_ups::is_queue;
use crate::agent::clock::Clock;
use crate::agent::mapping::Mapping;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracecap_wire::record::Lapse;

/// The probe checks intervals longer than this, which is about what a move to another CPU takes.
const LAPSE_NS: i64 = 5_000;

struct Reported {
    start_ns: i64,
    end_ns: i64,
    off_cpu_ns: i64,
    switches: u16,
    cpu: i32,
}

pub struct Estimate {
    at_ns: i64,
    ran_ns: i64,
    waited_ns: i64,
    /// The thread's ring, and its head at the last tick.
    ring: Option<(Arc<Mapping>, u64)>,
    lapses: Vec<Reported>,
    /// Preempted time that already has rows, within the call or gap that the thread is still in.
    written_ns: i64,
    /// Waiting that `schedstat` has shown and no lapse has claimed yet.
    unclaimed_ns: i64,
    blocked_since: Option<i64>,
}

impl Estimate {
    pub fn new(task: &Task, now: i64) -> Self {
        let (ran_ns, waited_ns) = task.times().unwrap_or_default();
        Self {
            at_ns: now,
            ran_ns,
            waited_ns,
            ring: None,
            lapses: Vec::new(),
            written_ns: 0,
            unclaimed_ns: 0,
            blocked_since: None,
        }
    }

    pub fn ask_for_lapses(&mut self, ring: Arc<Mapping>, clock: &Clock) {
        ring.header().lapse_ticks.store(clock.ticks_in(LAPSE_NS), Relaxed);
        self.ring = Some((ring, 0));
    }

    pub fn add_lapse(&mut self, lapse: Lapse, clock: &Clock) {
        let (start_ns, end_ns) = (clock.ns(lapse.start), clock.ns(lapse.end));
        self.lapses.push(Reported {
            start_ns,
            end_ns,
            off_cpu_ns: lapse.off_cpu_ns as i64,
            switches: lapse.switches,
            cpu: lapse.cpu as i32,
        });
    }

    pub fn tick(&mut self, sight: &mut Sight, now: i64, timeline: &mut Timeline, rows: &mut Rows) {
        let task = sight.task;
        timeline.forget_switch();
        let (ran_ns, waited_ns) = task.times().unwrap_or((self.ran_ns, self.waited_ns));
        let (ran, waited) = (ran_ns - self.ran_ns, waited_ns - self.waited_ns);
        let last_tick = std::mem::replace(&mut self.at_ns, now);
        (self.ran_ns, self.waited_ns) = (ran_ns, waited_ns);
        let stat = (ran > 0 || self.blocked_since.is_none()).then(|| task.stat()).flatten();
        // A thread without a ring shows as blocked for the whole ticks in which it never ran.
        if ran == 0 && self.ring.is_none() && stat.as_ref().is_none_or(|stat| stat.state != 'R') {
            self.blocked_since.get_or_insert(last_tick);
        } else if let Some(since) = self.blocked_since.take() {
            timeline.spell(since, last_tick, Reason::Blocked, None, rows);
        }
        if stat.as_ref().is_some_and(|stat| stat.state != 'R') {
            timeline.blocked.look(sight, now);
        }

        let made_records = self.ring.as_mut().is_some_and(|(ring, head)| {
            let now = ring.header().head.0.load(Relaxed);
            std::mem::replace(head, now) != now
        });
        if made_records || !self.lapses.is_empty() {
            self.place_lapses(waited, timeline, rows);
        } else {
            let cpu = stat.as_ref().and_then(|stat| stat.processor);
            timeline.spell(now - waited, now, Reason::Preempted, cpu, rows);
            cpu.into_iter().for_each(|cpu| timeline.arrive(now, cpu, rows));
            self.written_ns += waited;
        }
        timeline.add_running(ran);
    }

    fn place_lapses(&mut self, waited: i64, timeline: &mut Timeline, rows: &mut Rows) {
        let of_kind = |switches| self.lapses.iter().filter(move |lapse| lapse.switches == switches);
        let total = |switches| of_kind(switches).map(|lapse| lapse.off_cpu_ns).sum::<i64>();
        let mut unclaimed = waited + self.unclaimed_ns + self.written_ns - total(Lapse::PREEMPTED);
        // The rest of the waiting is shared out by length. To wait for a CPU after waking takes no switch of its own.
        let has_queued = is_queue(unclaimed, of_kind(Lapse::BLOCKED).count() as i64);
        let open_ns =
            total(Lapse::PREEMPTED | Lapse::BLOCKED) + if has_queued { total(Lapse::BLOCKED) } else { 0 };
        let share = (unclaimed as f64 / open_ns.max(1) as f64).clamp(0.0, 1.0);
        for Reported { start_ns, end_ns, off_cpu_ns, switches, cpu } in self.lapses.drain(..) {
            let off_cpu = off_cpu_ns.min(end_ns - start_ns);
            let (preempted, blocked) = match switches {
                // Without a switch, it was the hypervisor that took the time.
                0 => (0, 0),
                Lapse::PREEMPTED => (off_cpu, 0),
                Lapse::BLOCKED if !has_queued => (0, off_cpu),
                _ => {
                    let preempted = (share * off_cpu as f64) as i64;
                    unclaimed -= preempted;
                    (preempted, off_cpu - preempted)
                }
            };
            let unwritten = (preempted - std::mem::take(&mut self.written_ns)).max(0);
            timeline.spell(
                end_ns - unwritten - blocked,
                end_ns - unwritten,
                Reason::Blocked,
                Some(cpu),
                rows,
            );
            timeline.spell(end_ns - unwritten, end_ns, Reason::Preempted, Some(cpu), rows);
            // A lapse ends a little after its interval, and the move must count for that interval and not the next.
            timeline.arrive(start_ns, cpu, rows);
        }
        self.unclaimed_ns = unclaimed.clamp(0, waited.max(0));
    }
}
