//! Charges a wait to its first causes.

use super::origins::{Origin, OriginId, Origins, spread};
use super::path::{Fork, Stint};
use super::thread::{LongestWait, Thread};
use super::transfer::Leaving;
use super::{Blame, LIBRARY_NS, MIN_WAIT_NS, Need, PerCause, Shifted, WaitKind};
use crate::causes::{CAUSES, LEVELLED, OWN_WORK};
use crate::derived::Sink;
use crate::replay::{Step, ThreadId};
use crate::sites::Sites;
use smallvec::SmallVec;
use tracecap_schemas::tables::Stall;
use tracecap_wire::Action;

pub struct Wait<'a> {
    pub thread: ThreadId,
    pub step: &'a Step,
    pub need: Need<'a>,
    pub sites: &'a Sites,
}

impl Blame<'_> {
    /// Moves a thread to when the last of its partners came, and returns how much of that was waiting.
    #[inline]
    pub(super) fn meet(
        &mut self,
        Leaving { thread: id, step, needs, sites }: Leaving,
        stalls: &mut Sink<Stall>,
    ) -> f64 {
        if needs.can_be_put_off {
            let put_off = &mut self.threads[id as usize].put_off;
            needs.shifted.iter().for_each(|shifted| Shifted::include(put_off, shifted.at, &shifted.ahead));
            return 0.0;
        }
        let required_at = needs.required.map_or(step.start, |need| need.position.at.max(step.start));
        let suspected = needs.suspected.filter(|need| self.was_awaited(id, need, required_at));
        let last = suspected.or(needs.required).filter(|need| need.position.at - step.start >= MIN_WAIT_NS);
        let waiting = last.map_or(0.0, |need| self.charge(&Wait { thread: id, step, need, sites }, stalls));
        let position = &mut self.threads[id as usize].position;
        needs.shifted.iter().for_each(|shifted| position.wait_for(shifted.at, &shifted.ahead));
        suspected.iter().for_each(|need| position.wait_for(need.position.at, &need.position.ahead));
        if let Some(need) = last {
            **position = self.legs.hand_over(need.position, id);
        }
        waiting
    }

    /// What a thread took in passing, it needs once it waits for another, or for a request that a poll has already ended.
    pub(super) fn catch_up(&mut self, Leaving { thread: id, step, needs, sites }: Leaving) {
        let (site, Thread { position, put_off, .. }) = (&sites[step.site], &mut self.threads[id as usize]);
        let waits = match needs.required {
            Some(_) => !needs.can_be_put_off && (step.polled || !site.polls),
            None => step.ops == 0 && !site.polls && matches!(site.action(), Some(Action::Complete(_))),
        };
        if let Some(Shifted { at, ahead }) = put_off.take_if(|_| waits) {
            position.wait_for(at, &ahead);
        }
    }

    /// Whether a call was still there when a partner came because it needed that partner.
    #[inline]
    fn was_awaited(&self, id: ThreadId, need: &Need, since: i64) -> bool {
        let length = need.position.at - since;
        let least = if matches!(need.kind, WaitKind::Collective) { LIBRARY_NS } else { MIN_WAIT_NS };
        length >= least && 2 * self.held_ns(id, since..need.position.at) < length
    }

    /// Splits a wait over what the late path has beyond the thread's own, and returns the part in focus. The share
    /// that is only a longer transfer is no waiting.
    fn charge(&mut self, wait: &Wait, stalls: &mut Sink<Stall>) -> f64 {
        let (late, Thread { position: early, .. }) =
            (wait.need.position, &self.threads[wait.thread as usize]);
        let (length, difference) = ((late.at - early.at) as f64, late.spent.all() - early.spent.all());
        let beyond = difference.max(PerCause::default());
        let scale = length / (beyond.sum() + (length - difference.sum()).max(0.0)).max(1.0);
        if beyond.sum() * scale < 1.0 {
            return 0.0;
        }
        let fork = self.legs.fork(late, early);
        let (mut from, mut parts) = (early.at, SmallVec::<[_; 4]>::new());
        for cause in (0..CAUSES.len()).filter(|&cause| beyond[cause] > 0.0) {
            let to = from + (beyond[cause] * scale + 0.5) as i64;
            if to > from
                && let Some(stint) = fork.culprit(cause, beyond[cause])
            {
                let origin =
                    origin_in(stint, cause, &self.threads[stint.leg.thread as usize], &mut self.origins);
                if cause == OWN_WORK && self.focus.overlap(from, to) > 0.0 {
                    compare_functions(&mut self.origins[origin], &fork, &self.threads);
                }
                parts.push((origin, std::mem::replace(&mut from, to), to));
            }
        }
        drop(fork);
        parts.into_iter().map(|(origin, from, to)| self.record(wait, origin, from, to, stalls)).sum()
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
}

/// The origin with the longest spell of a cause in a stint, or else its process's worst.
fn origin_in(stint: &Stint, cause: usize, thread: &Thread, origins: &mut Origins) -> OriginId {
    let longest = (cause != OWN_WORK).then(|| {
        let spells = thread.activity.spells.within(stint.span());
        let own = spells.filter(|spell| spell.origin.is_some_and(|id| origins[id].cause == cause));
        own.max_by_key(|spell| spell.to - spell.from)?.origin
    });
    let via = stint.leg.via.filter(|&via| origins[via].cause == cause);
    via.or(longest.flatten())
        .or_else(|| (cause >= LEVELLED).then(|| origins.worst(thread.process, cause)).flatten())
        .unwrap_or_else(|| origins.id(thread.process, cause, None))
}

/// Notes in which functions the late side of a fork spent more time than the early side.
fn compare_functions(origin: &mut Origin, fork: &Fork, threads: &[Thread]) {
    for (stints, sign) in [(&fork.late, 1.0), (&fork.early, -1.0)] {
        for stint in stints {
            let activity = &threads[stint.leg.thread as usize].activity;
            for (function, ns) in activity.functions(stint.span()) {
                *origin.functions.entry(function).or_default() += sign * ns;
            }
            let asleep = activity.spells.within(stint.span()).filter(|spell| spell.origin.is_none());
            origin.asleep_ns += sign * asleep.map(|spell| spell.to - spell.from).sum::<i64>() as f64;
        }
    }
}
