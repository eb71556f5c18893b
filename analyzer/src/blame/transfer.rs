//! The rest of a call, once all its partners have come: what it takes to move the data, and what held that up.

use super::origins::OriginId;
use super::queueing::spare_queueing;
use super::spell::Spell;
use super::thread::SlowTransfer;
use super::waits::Wait;
use super::{Blame, LIBRARY_NS, Need, Needs, WaitKind, hold};
use crate::causes::{LEVELLED, NO_PROGRESS, UNEXPECTED, UNEXPLAINED};
use crate::derived::Sink;
use crate::replay::{Step, ThreadId};
use crate::sites::Sites;
use crate::words::{size_class, size_index};
use std::ops::Range;
use tracecap_schemas::tables::Stall;
use tracecap_wire::Action;

/// A queue of early messages is worth blaming from this length, for at most so long an entry.
const LONG_QUEUE: u32 = 100;
const QUEUE_ENTRY_NS: f64 = 100.0;

/// A transfer that is slower than this may have waited for a partner that had lost its CPU.
fn brisk_ns(bytes: i64) -> f64 {
    LIBRARY_NS as f64 + bytes as f64 / 10.0
}

/// What a transfer that is under way may well take.
fn ordinary_ns(bytes: i64) -> f64 {
    100_000.0 + bytes as f64
}

/// A transfer that is slower than this is slow on any cluster's network.
fn tolerable_ns(bytes: i64) -> f64 {
    500_000.0 + bytes as f64 * 20.0
}

/// A thread that leaves a step.
#[derive(Clone, Copy)]
pub struct Leaving<'a> {
    pub thread: ThreadId,
    pub step: &'a Step,
    pub needs: &'a Needs<'a>,
    pub sites: &'a Sites,
}

impl Blame<'_> {
    /// A thread posts a receive while so many messages, the last from `sender`, have come early.
    #[inline]
    pub fn note_queue(&mut self, id: ThreadId, length: u32, sender: i32) {
        if length >= LONG_QUEUE {
            self.threads[id as usize].queue = Some((length, sender));
        }
    }

    /// Returns how much of it was waiting.
    #[inline(always)]
    pub(super) fn transfer(&mut self, leaving: Leaving, stalls: &mut Sink<Stall>) -> f64 {
        let Leaving { thread: id, step, needs, .. } = leaving;
        let thread = &mut self.threads[id as usize];
        let (process, tail) = (thread.process, thread.position.at..step.end);
        thread.line.spend(&tail);
        let rest = match thread.activity.is_calm_until(step.end) && thread.queue.is_none() {
            true => (tail.end - tail.start) as f64,
            false => self.hold_in_call(leaving, tail.clone()),
        };
        let waiting =
            if rest > brisk_ns(needs.bytes) { self.slow_transfer(leaving, tail, rest, stalls) } else { 0.0 };
        let bytes = if step.bytes > 0 { step.bytes } else { needs.bytes };
        let has_met = needs.required.or(needs.suspected).is_some();
        if has_met && bytes > 0 && self.focus.has(process) && self.focus.span.contains(&step.end) {
            self.prices.add((step.site, needs.ranks, bytes), process, step.end, rest - waiting);
        }
        waiting
    }

    /// Puts the thread's own troubles in `tail` on its path, and returns the time that they leave unexplained.
    fn hold_in_call(&mut self, Leaving { thread: id, step, needs, .. }: Leaving, tail: Range<i64>) -> f64 {
        let thread = &mut self.threads[id as usize];
        let (mut rest, mut held) = ((tail.end - tail.start) as f64, 0.0);
        for spell in
            thread.activity.next_spells(tail.clone()).filter(|spell| spell.origin.is_some() || step.polled)
        {
            hold(&mut thread.position, &spell, &mut self.origins, self.focus);
            rest -= (spell.to - spell.from) as f64;
            held += spell.origin.map_or(0.0, |_| self.focus.overlap(spell.from, spell.to));
        }
        spare_queueing(thread, tail, &self.origins, self.focus);
        if let Some((length, sender)) = thread.queue.take()
            && let ns @ 1.. =
                (rest - 1000.0 - needs.bytes as f64).min(f64::from(length) * QUEUE_ENTRY_NS) as i64
        {
            let origin = self.origins.id(thread.process, UNEXPECTED, Some(format!("rank {sender}").into()));
            self.origins[origin].times += 1;
            self.origins[origin].most = self.origins[origin].most.max(length);
            hold(
                &mut thread.position,
                &Spell::new(step.end - ns..step.end, Some(origin)),
                &mut self.origins,
                self.focus,
            );
            (rest, held) = (rest - ns as f64, held + self.focus.overlap(step.end - ns, step.end));
        }
        thread.times.held += held;
        thread.times.moving -= held;
        rest
    }

    /// `rest` is the part of `tail` that the thread's own troubles do not explain.
    fn slow_transfer(
        &mut self,
        leaving: Leaving,
        tail: Range<i64>,
        mut rest: f64,
        stalls: &mut Sink<Stall>,
    ) -> f64 {
        let (Leaving { thread: id, step, needs, sites }, mut waiting) = (leaving, 0.0);
        if let Some((partner, origin, held)) = self.most_held_partner(leaving, &tail) {
            let ns = held.min(rest - brisk_ns(needs.bytes));
            waiting += self.wait_in_transfer(leaving, partner, origin, ns, stalls);
            rest -= ns;
        }
        if let Some((partner, origin, absent)) = self.absent_partner(leaving, &tail, rest) {
            waiting += self.wait_in_transfer(leaving, partner, origin, absent, stalls);
            rest -= absent;
        }
        let (thread, excess) = (&mut self.threads[id as usize], (rest - tolerable_ns(needs.bytes)).max(0.0));
        thread.position.spent.add(UNEXPLAINED, excess);
        // Making a communicator is more than a transfer.
        let is_transfer =
            needs.required.is_some() && !matches!(sites[step.site].action(), Some(Action::Create(..)));
        if is_transfer && self.focus.overlap(tail.end - excess as i64, tail.end) > 0.0 {
            thread.too_slow.push(SlowTransfer { site: step.site, span: tail.end - excess as i64..tail.end });
        }
        waiting
    }

    fn most_held_partner(&self, leaving: Leaving, tail: &Range<i64>) -> Option<(ThreadId, OriginId, f64)> {
        let partners = leaving.needs.partners.iter().filter(|&&partner| partner != leaving.thread);
        let (held, partner) =
            partners.map(|&partner| (self.held_ns(partner, tail.clone()), partner)).max()?;
        let spells = self.threads[partner as usize].activity.spells.within(tail.clone()).filter(Spell::holds);
        Some((partner, spells.max_by_key(|spell| spell.to - spell.from)?.origin?, held as f64))
    }

    /// A partner that left its request open and computed, where the transfer ended soon after it came back.
    fn absent_partner(
        &mut self,
        leaving: Leaving,
        tail: &Range<i64>,
        rest: f64,
    ) -> Option<(ThreadId, OriginId, f64)> {
        if rest <= ordinary_ns(leaving.needs.bytes) {
            return None;
        }
        let absences =
            leaving.needs.open.iter().filter(|open| open.thread != leaving.thread).filter_map(|open| {
                let gap = &self.threads[open.thread as usize].last_long_gap;
                let absent = gap.end - gap.start.max(tail.start);
                (gap.end <= open.until.min(tail.end) && absent > 2 * (tail.end - gap.end))
                    .then_some((absent, open))
            });
        let (absent, open) = absences.max_by_key(|(absent, _)| *absent)?;
        let detail = format!("{}, {}", leaving.sites[open.site].label(), size_class(size_index(open.bytes)));
        let origin =
            self.origins.id(self.threads[open.thread as usize].process, NO_PROGRESS, Some(detail.into()));
        self.origins[origin].times += 1;
        Some((open.thread, origin, (absent as f64).min(rest)))
    }

    /// Charges `ns` of a transfer to an origin in a partner, and puts that on the thread's path.
    fn wait_in_transfer(
        &mut self,
        leaving: Leaving,
        partner: ThreadId,
        origin: OriginId,
        ns: f64,
        stalls: &mut Sink<Stall>,
    ) -> f64 {
        let Leaving { thread, step, needs, sites } = leaving;
        let own = &mut self.threads[thread as usize].position;
        let (cause, from) = (self.origins[origin].cause, own.at.min(step.end - ns as i64));
        **own = self.legs.hand_over(own, partner);
        (own.at, own.via) = (step.end, Some(origin));
        own.spent.add(cause, ns);
        if cause >= LEVELLED {
            own.ahead.add(cause, self.focus.overlap(from, from + ns as i64));
        }
        let detour = own.clone();
        **own = self.legs.hand_over(&detour, thread);
        let kind = needs.required.or(needs.suspected).map_or(WaitKind::Collective, |need| need.kind);
        self.record(
            &Wait { thread, step, need: Need { position: &detour, kind }, sites },
            origin,
            from,
            from + ns as i64,
            stalls,
        )
    }
}
