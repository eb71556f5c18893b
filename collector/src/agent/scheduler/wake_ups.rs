//! The time that a woken thread waits for a CPU.
//!
//! Perf shows when a blocked thread ran again, but not when it was woken. `schedstat` counts all waiting for a CPU, so what
//! it has beyond the preemptions was spent at the ends of blocked spells.

use itertools::Itertools;
use tracecap_schemas::tables::OffCpu;

/// An idle CPU takes up to this long to wake.
const IDLE_WAKE_NS: i64 = 50_000;
/// Less than this in a tick is left where it is.
const WORTH_A_ROW_NS: i64 = 500_000;

#[derive(Default)]
pub struct WakeUps {
    /// The kernel's count at the last tick, unless events were lost since.
    waited_ns: Option<i64>,
    preempted_ns: i64,
    /// The count and the events are not read at the same moment, so a rest is kept for a while.
    rest_ns: i64,
}

impl WakeUps {
    pub fn add_preemption(&mut self, ns: i64) {
        self.preempted_ns += ns;
    }

    /// Shortens a tick's blocked spells by that waiting, and returns it as spells of its own.
    pub fn split_off(
        &mut self,
        blocked: &mut [OffCpu],
        waited_ns: impl FnOnce() -> Option<i64>,
    ) -> Vec<OffCpu> {
        let preempted_ns = std::mem::take(&mut self.preempted_ns);
        if blocked.is_empty() && preempted_ns == 0 && self.waited_ns.is_some() {
            return Vec::new();
        }
        let now = waited_ns();
        let Some((before, now)) = std::mem::replace(&mut self.waited_ns, now).zip(now) else {
            return Vec::new();
        };
        let delay_ns = now - before - preempted_ns + self.rest_ns;
        let wake_ups: i64 = blocked.iter().map(|spell| i64::from(spell.switches)).sum();
        let ends = if is_queue(delay_ns, wake_ups) { cut_longest(blocked, delay_ns) } else { Vec::new() };
        self.rest_ns = (delay_ns - ends.iter().map(|end| end.duration_ns).sum::<i64>()) / 2;
        ends
    }
}

/// Whether so much waiting after a tick's wake-ups means that another task had the CPU.
pub fn is_queue(delay_ns: i64, wake_ups: i64) -> bool {
    delay_ns >= WORTH_A_ROW_NS.max(wake_ups * IDLE_WAKE_NS)
}

/// Waiting is what makes some spells longer than the rest, so the longest are cut down to one length.
fn cut_longest(spells: &mut [OffCpu], total_ns: i64) -> Vec<OffCpu> {
    let (mut kept_ns, mut sum_ns) = (1, 0);
    for (duration_ns, count) in spells.iter().map(|spell| spell.duration_ns).sorted().rev().zip(1..) {
        sum_ns += duration_ns;
        kept_ns = kept_ns.max((sum_ns - total_ns) / count);
    }
    let cut = |spell: &mut OffCpu| {
        let duration_ns = std::mem::replace(&mut spell.duration_ns, kept_ns) - kept_ns;
        OffCpu { start_ns: spell.end_ns(), duration_ns, reason: OffCpu::PREEMPTED.into(), ..spell.clone() }
    };
    spells.iter_mut().filter(|spell| spell.duration_ns > kept_ns).map(cut).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_beyond_the_preemptions_comes_off_the_longest_sleeps() {
        let mut wake_ups = WakeUps::default();
        let mut tick = |waited_us: i64, preempted_us: i64, blocked_us: &[i64]| {
            let spell = |us| OffCpu { duration_ns: us * 1000, switches: 1, ..OffCpu::default() };
            let mut blocked = blocked_us.iter().map(spell).collect_vec();
            wake_ups.add_preemption(preempted_us * 1000);
            let ends = wake_ups.split_off(&mut blocked, || Some(waited_us * 1000));
            blocked
                .iter()
                .chain(&ends)
                .map(|spell| (spell.start_ns / 1000, spell.end_ns() / 1000))
                .collect_vec()
        };
        assert_eq!(tick(9000, 0, &[4000]), [(0, 4000)], "what came before the first tick is not known");
        assert_eq!(
            tick(15_000, 1000, &[200, 3300, 2300]),
            [(0, 200), (0, 300), (0, 300), (300, 3300), (300, 2300)]
        );
        assert_eq!(tick(18_000, 3000, &[4000]), [(0, 4000)]);
        assert_eq!(tick(18_800, 0, &[900; 20]), [(0, 900); 20], "an idle CPU has no queue");
    }
}
