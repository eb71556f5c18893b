//! The time between two calls: the thread's own work, and what held that up.

use super::queueing::spare_queueing;
use super::spell::Spell;
use super::{Blame, hold};
use crate::causes::{GPU_WAIT, MIGRATION, OWN_WORK, SLOW_HOST};
use crate::replay::ThreadId;
use crate::sites::SiteId;
use std::ops::Range;

/// A stay outside MPI that is shorter than this holds up no transfer for long.
const LONG_GAP_NS: i64 = 100_000;

impl Blame<'_> {
    /// Moves a thread through the gap before its next call.
    #[inline]
    pub(super) fn work_until(&mut self, id: ThreadId, end: i64, next_site: Option<SiteId>) {
        let thread = &mut self.threads[id as usize];
        let gap = thread.position.at.min(end)..end;
        thread.line.spend(&gap);
        let is_plain = thread.activity.is_calm_until(end)
            && thread.warmth.has_passed(&thread.activity.migrations)
            && thread.drag == 0.0;
        let (held, held_in_focus) =
            if is_plain { (0, 0.0) } else { self.hold_in_gap(id, gap.clone(), next_site) };
        let thread = &mut self.threads[id as usize];
        thread.position.spent.add(OWN_WORK, (end - gap.start - held) as f64);
        thread.position.at = end;
        thread.times.compute += (self.focus.overlap(gap.start, end) - held_in_focus).max(0.0);
        thread.times.held += held_in_focus;
        if end - gap.start >= LONG_GAP_NS {
            thread.last_long_gap = gap;
        }
    }

    /// Puts on a thread's path what held it between two calls. Returns that time, and its part in the focus.
    fn hold_in_gap(&mut self, id: ThreadId, gap: Range<i64>, next_site: Option<SiteId>) -> (i64, f64) {
        let (thread, end) = (&mut self.threads[id as usize], gap.end);
        let (mut held, mut ran, mut held_in_focus) = (0, end - gap.start, 0.0);
        for spell in thread.activity.next_spells(gap.clone()).filter(|spell| !spell.only_in_calls) {
            ran -= spell.to - spell.from;
            if let Some(origin) = spell.origin {
                held += spell.to - spell.from;
                // A wait for a GPU is the rank's work, done elsewhere.
                if self.origins[origin].cause != GPU_WAIT {
                    held_in_focus += self.focus.overlap(spell.from, spell.to);
                }
                hold(&mut thread.position, &spell, &mut self.origins, self.focus);
            }
        }
        spare_queueing(thread, gap, &self.origins, self.focus);
        let sites = thread
            .last_site
            .zip(next_site)
            .filter(|_| !thread.warmth.has_passed(&thread.activity.migrations));
        let refill = sites.map_or(0, |sites| {
            thread.warmth.refill_ns(&thread.activity.migrations, sites, end, ran as f64) as i64
        });
        let drag = ((ran - refill) as f64 * thread.drag) as i64;
        for (cause, ns) in [(MIGRATION, refill), (SLOW_HOST, drag)].into_iter().filter(|(_, ns)| *ns > 0) {
            let spell = Spell::new(end - ns..end, Some(self.origins.id(thread.process, cause, None)));
            hold(&mut thread.position, &spell, &mut self.origins, self.focus);
            (held, held_in_focus) = (held + ns, held_in_focus + self.focus.overlap(end - ns, end));
        }
        (held, held_in_focus)
    }
}
