//! Holds back a thread's blocked spells until a look at it has shown what they are for.

use super::blockage::{Blockage, Inspector, Sight};
use itertools::Itertools;
use std::time::Duration;
use tracecap_schemas::tables::OffCpu;

/// How long what was seen is taken to hold for the thread's other spells.
const SIGHT_HOLDS_NS: i64 = 1_000_000_000;
/// A thread that blocks for so long in a tick, in spells too short to be met, is watched for until it is caught.
const OFTEN_BLOCKED_NS: i64 = 1_000_000;
const LOOKS: usize = 16;
const BETWEEN_LOOKS: Duration = Duration::from_micros(200);
/// Its spells wait so long for that, and one that was caught on storage is left alone for as long.
const PATIENCE_NS: i64 = 250_000_000;

#[derive(Default)]
pub struct Blocked {
    spells: Vec<OffCpu>,
    ready: Vec<OffCpu>,
    /// How many have come since the last tick, and their time.
    new: usize,
    new_ns: i64,
    seen: Option<(i64, Blockage)>,
    inspector: Inspector,
    system_ns: Option<i64>,
    /// Recent system time and blocked time. Without their ratio, the kernel's work on a write would look like the
    /// program's own.
    recent: (f64, f64),
    /// Its waits for the agent that no spell has been charged to: those of the last tick, and of this one.
    for_agent_ns: (i64, i64),
}

impl Blocked {
    pub fn add(&mut self, spell: OffCpu) {
        (self.new, self.new_ns) = (self.new + 1, self.new_ns + spell.duration_ns);
        self.spells.push(spell);
    }

    /// Lets `cut` take the ends off the spells that have come since the last tick, and returns those ends.
    pub fn shorten_new(&mut self, cut: impl FnOnce(&mut [OffCpu]) -> Vec<OffCpu>) -> Vec<OffCpu> {
        let first = self.spells.len().saturating_sub(self.new);
        let ends = cut(&mut self.spells[first..]);
        self.new_ns -= ends.iter().map(|end| end.duration_ns).sum::<i64>();
        ends
    }

    pub fn add_wait_for_agent(&mut self, ns: i64) {
        self.for_agent_ns.1 = self.for_agent_ns.1.saturating_add(ns);
    }

    /// Gives the agent the spells that those waits cover. The probe waits in short naps, so the shortest come first.
    pub fn charge_agent(&mut self) {
        let (old_ns, new_ns) = self.for_agent_ns;
        let mut left_ns = old_ns.saturating_add(new_ns);
        if left_ns > 0 {
            for spell in self.spells.iter_mut().sorted_by_key(|spell| spell.duration_ns) {
                // The two are measured in different ways.
                if spell.duration_ns - spell.duration_ns / 8 <= left_ns {
                    left_ns = (left_ns - spell.duration_ns).max(0);
                    spell.taken_by = Some(OffCpu::COLLECTOR.into());
                    spell.taken_by_pid = Some(std::process::id() as i32);
                }
            }
            self.ready.extend(self.spells.extract_if(.., |spell| spell.taken_by.is_some()));
        }
        self.for_agent_ns = (left_ns.min(new_ns), 0);
    }

    pub fn seen_ns(&self) -> i64 {
        self.seen.as_ref().map_or(i64::MIN, |(at_ns, _)| *at_ns)
    }

    fn is_on_storage(&self, since_ns: i64) -> bool {
        self.seen.as_ref().is_some_and(|(at_ns, blockage)| blockage.operation.is_some() && *at_ns > since_ns)
    }

    /// Notes what the thread is blocked in, and returns whether it was.
    pub fn look(&mut self, sight: &mut Sight, now: i64) -> bool {
        let Some(blockage) = self.inspector.inspect(sight) else { return false };
        // A long spell was seen for itself, and must not get what comes after it.
        let seen_ns = self.seen_ns();
        let over = self.spells.partition_point(|spell| spell.start_ns <= seen_ns);
        let later = self.spells.split_off(over);
        let labelled = self.labelled();
        (self.ready, self.spells, self.seen) = (labelled, later, Some((now, blockage)));
        true
    }

    fn catch(&mut self, sight: &mut Sight, now: i64) -> bool {
        for _ in 0..LOOKS {
            if self.look(sight, now) {
                return true;
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
        false
    }

    /// The spells that are ready.
    pub fn tick(&mut self, sight: &mut Sight, now: i64) -> Vec<OffCpu> {
        let new_ns = std::mem::take(&mut self.new_ns);
        self.new = 0;
        let system_ns = (new_ns > 0 || !self.spells.is_empty()).then(|| sight.task.system_ns()).flatten();
        if let Some((before, after)) = std::mem::replace(&mut self.system_ns, system_ns).zip(system_ns) {
            let kept = if self.is_on_storage(now - SIGHT_HOLDS_NS) { 0.9 } else { 0.5 };
            self.recent =
                (kept * self.recent.0 + (after - before) as f64, kept * self.recent.1 + new_ns as f64);
        }
        let first_ns = self.spells.first().map_or(now, |spell| spell.end_ns());
        let is_brief = |spell: &&OffCpu| self.seen_ns() < spell.start_ns;
        let unseen_ns: i64 = self.spells.iter().filter(is_brief).map(|spell| spell.duration_ns).sum();
        let is_unknown = unseen_ns >= OFTEN_BLOCKED_NS && !self.is_on_storage(now - PATIENCE_NS);
        let must_wait = is_unknown
            && !(new_ns >= OFTEN_BLOCKED_NS && self.catch(sight, now))
            && now - first_ns < PATIENCE_NS;
        if must_wait { std::mem::take(&mut self.ready) } else { self.labelled() }
    }

    pub fn labelled(&mut self) -> Vec<OffCpu> {
        // MPI may use system time too, so the share is capped.
        let kernel_share = (self.recent.0 / self.recent.1.max(1.0)).min(1.0);
        let label = |spell: OffCpu| {
            let seen = self.seen.as_ref().filter(|(at_ns, _)| *at_ns > spell.start_ns - SIGHT_HOLDS_NS);
            let Blockage { state, wait_channel, system_call, operation, file, file_system, taken_by } =
                seen.map(|(_, blockage)| blockage.clone()).unwrap_or_default();
            let kernel_ns = operation.as_ref().map(|_| (spell.duration_ns as f64 * kernel_share) as i64);
            OffCpu {
                state,
                wait_channel,
                system_call,
                operation,
                file,
                file_system,
                taken_by,
                kernel_ns,
                ..spell
            }
        };
        self.ready.drain(..).chain(self.spells.drain(..).map(label)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_gets_the_naps_that_it_caused_and_no_other_sleep() {
        let mut blocked = Blocked::default();
        let mut tick = |waited_ns, spells: &[i64]| {
            blocked.add_wait_for_agent(waited_ns);
            spells.iter().for_each(|&duration_ns| blocked.add(OffCpu { duration_ns, ..OffCpu::default() }));
            blocked.charge_agent();
            let charged = blocked.labelled().into_iter().filter(|spell| spell.taken_by.is_some());
            charged.map(|spell| spell.duration_ns).collect_vec()
        };
        assert_eq!(tick(100, &[90, 20, 30, 40]), [20, 30, 40]);
        // Without perf events, a wait becomes a spell only once it is over.
        assert!(tick(500, &[]).is_empty());
        assert_eq!(tick(100, &[550]), [550]);
        assert!(tick(0, &[]).is_empty());
        assert!(tick(0, &[20]).is_empty());
    }
}
