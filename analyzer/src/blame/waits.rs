//! Charges a wait to its first causes.

use super::origins::{OriginId, spread};
use super::path::{Fork, Leg};
use super::thread::LongestWait;
use super::{Blame, Need, PerCause, Position};
use crate::causes::{CAUSES, LEVELLED, OWN_WORK};
use crate::derived::Sink;
use crate::replay::{Step, ThreadId};
use crate::sites::Sites;
use tracecap_schemas::tables::Stall;

pub struct Wait<'a> {
    pub thread: ThreadId,
    pub step: &'a Step,
    pub need: Need<'a>,
    pub sites: &'a Sites,
}

impl Blame<'_> {
    /// Splits a wait over what the late path has beyond the `early` one, and returns the part in focus. The share
    /// that is only a longer transfer is no waiting.
    pub(super) fn charge(&mut self, wait: &Wait, early: &Position, stalls: &mut Sink<Stall>) -> f64 {
        let late = wait.need.position;
        let (length, difference) = ((late.at - early.at) as f64, late.spent - early.spent);
        let beyond = difference.max(PerCause::default());
        let scale = length / (beyond.sum() + (length - difference.sum()).max(0.0)).max(1.0);
        if beyond.sum() * scale < 1.0 {
            return 0.0;
        }
        let fork = self.legs.fork(late, early);
        let (mut from, mut in_focus) = (early.at, 0.0);
        for cause in 0..CAUSES.len() {
            let to = from + (beyond[cause] * scale).round() as i64;
            if to > from
                && let Some(leg) = fork.culprit(cause, beyond[cause])
            {
                let origin = self.origin_in(leg, cause);
                let ns = self.record(wait, origin, from, to, stalls);
                if cause == OWN_WORK && ns > 0.0 {
                    self.compare_functions(origin, &fork);
                }
                (from, in_focus) = (to, in_focus + ns);
            }
        }
        in_focus
    }

    /// The origin with the longest spell of a cause in a leg, or else its process's worst.
    fn origin_in(&mut self, leg: &Leg, cause: usize) -> OriginId {
        let thread = &self.threads[leg.thread as usize];
        let longest = (cause != OWN_WORK).then(|| {
            let spells = thread.activity.spells(leg.from..leg.to);
            let own = spells.filter(|spell| spell.origin.is_some_and(|id| self.origins[id].cause == cause));
            own.max_by_key(|spell| spell.to - spell.from)?.origin
        });
        leg.via
            .filter(|&via| self.origins[via].cause == cause)
            .or(longest.flatten())
            .or_else(|| self.origins.worst(thread.process, cause).filter(|_| cause >= LEVELLED))
            .unwrap_or_else(|| self.origins.id(thread.process, cause, None))
    }

    pub(super) fn record(
        &mut self,
        wait: &Wait,
        origin: OriginId,
        from: i64,
        to: i64,
        stalls: &mut Sink<Stall>,
    ) -> f64 {
        let waited = &mut self.threads[wait.thread as usize].waited_in_step;
        waited.total_ns = waited.total_ns.saturating_add(to - from);
        if waited.longest.is_none_or(|longest| longest.ns < to - from) {
            waited.longest = Some(LongestWait {
                ns: to - from,
                origin,
                partner: wait.need.position.thread,
                came: wait.need.position.at,
            });
        }
        let rank_of = |thread: ThreadId| self.job[self.threads[thread as usize].process].rank;
        let origin = &mut self.origins[origin];
        stalls.push(|| Stall {
            rank: rank_of(wait.thread),
            start_ns: from + self.job.start_ns,
            duration_ns: to - from,
            kind: wait.need.kind.name().into(),
            function: wait.sites[wait.step.site].name.clone(),
            call_site: wait.sites[wait.step.site].place.clone(),
            waited_for: rank_of(wait.need.position.thread),
            cause: CAUSES[origin.cause].name.into(),
            blamed_rank: self.job[origin.process].rank,
        });
        let (thread, ns) = (&mut self.threads[wait.thread as usize], self.focus.overlap(from, to));
        if ns > 0.0 && self.focus.has(thread.process) {
            thread.waited[origin.cause] += ns;
            origin.wait_ns += ns;
            *origin.wait_sites.entry(wait.step.site).or_default() += ns;
            spread(&mut origin.wait_timeline, self.focus, from, to, ns);
        }
        ns
    }

    /// Notes in which functions the late side of a fork spent more time than the early side.
    fn compare_functions(&mut self, origin: OriginId, fork: &Fork) {
        let origin = &mut self.origins[origin];
        for (legs, sign) in [(&fork.late, 1.0), (&fork.early, -1.0)] {
            for leg in legs {
                let activity = &self.threads[leg.thread as usize].activity;
                for (function, ns) in activity.functions(leg.from..leg.to) {
                    *origin.functions.entry(function).or_default() += sign * ns;
                }
                let asleep = activity.spells(leg.from..leg.to).filter(|spell| spell.origin.is_none());
                origin.asleep_ns += sign * asleep.map(|spell| spell.to - spell.from).sum::<i64>() as f64;
            }
        }
    }
}
