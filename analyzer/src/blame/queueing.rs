//! The what-if where causes meet: a thread that had not blocked would not have stood in line for a CPU after it either.

use super::origins::Origins;
use super::spell::Spell;
use super::thread::Thread;
use crate::causes::{LEVELLED, QUEUEING};
use crate::scope::Focus;
use std::ops::Range;

/// A thread that wakes waits for at most about one turn of whoever has its CPU.
const TURN_NS: f64 = 6e6;
/// Many turns. Over less than a turn, a thread is in line for all of the time or for none.
const MEMORY_NS: f64 = 1e8;

/// How much of the time that a thread has lately spent on its own business it stood in line.
#[derive(Default)]
pub struct Line {
    spent_ns: f64,
    queued_ns: f64,
}

impl Line {
    #[inline]
    pub fn spend(&mut self, span: &Range<i64>) {
        if self.spent_ns > 2.0 * MEMORY_NS {
            *self = Self { spent_ns: MEMORY_NS, queued_ns: self.queued_ns * MEMORY_NS / self.spent_ns };
        }
        self.spent_ns += (span.end - span.start).max(0) as f64;
    }

    /// Time in line for each unit of other time.
    fn dilation(&self) -> f64 {
        self.queued_ns / (self.spent_ns - self.queued_ns).max(1.0)
    }
}

/// Adds to the gain of each other cause in `span`, which has just been spent, its share of the time in line.
pub fn spare_queueing(thread: &mut Thread, span: Range<i64>, origins: &Origins, focus: &Focus) {
    let with_cause = |spell: Spell| Some((origins[spell.origin.filter(|_| spell.holds())?].cause, spell));
    let spells = thread.activity.next_spells(span.clone()).filter_map(with_cause);
    let queued: i64 =
        spells.filter(|(cause, _)| QUEUEING.contains(cause)).map(|(_, spell)| spell.to - spell.from).sum();
    thread.line.queued_ns += queued as f64;
    let (dilation, most_ns) = (thread.line.dilation(), thread.line.queued_ns.min(TURN_NS));
    for (cause, spell) in thread.activity.next_spells(span).filter_map(with_cause) {
        if cause >= LEVELLED && !QUEUEING.contains(&cause) {
            thread.position.ahead.add(cause, (dilation * focus.overlap(spell.from, spell.to)).min(most_ns));
        }
    }
}
