//! The what-if where causes meet: a thread that had not blocked would not have stood in line for a CPU after it either.

use super::origins::Origins;
use super::spell::Spell;
use super::thread::Thread;
use crate::causes::{LEVELLED, QUEUEING};
use crate::scope::Focus;
use std::ops::Range;

/// A thread that wakes waits for at most about one turn of whoever has its CPU.
const TURN_NS: f64 = 6e6;

/// Adds to the gain of each other cause in `span` its share of the time that the thread stood in line there.
pub fn spare_queueing(thread: &mut Thread, span: Range<i64>, origins: &Origins, focus: &Focus) {
    let with_cause = |spell: Spell| Some((origins[spell.origin.filter(|_| spell.holds())?].cause, spell));
    let spells = thread.activity.next_spells(span.clone()).filter_map(with_cause);
    let queued: i64 =
        spells.filter(|(cause, _)| QUEUEING.contains(cause)).map(|(_, spell)| spell.to - spell.from).sum();
    if queued == 0 {
        return;
    }
    let dilation = queued as f64 / (span.end - span.start - queued).max(1) as f64;
    for (cause, spell) in thread.activity.next_spells(span).filter_map(with_cause) {
        if cause >= LEVELLED && !QUEUEING.contains(&cause) {
            thread.position.ahead.add(cause, (dilation * focus.overlap(spell.from, spell.to)).min(TURN_NS));
        }
    }
}
