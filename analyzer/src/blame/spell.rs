//! Stretches of a thread's time, and how they are laid out so that none overlaps another.

use super::origins::OriginId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

/// Time off the CPU, or in a call that a cause is to blame for.
pub struct Spell {
    pub from: i64,
    pub to: i64,
    /// None where the thread slept by its own choice.
    pub origin: Option<OriginId>,
    /// Whether it went on in the background, and so held the thread only inside MPI calls.
    pub only_in_calls: bool,
    /// Whether only a sample says so.
    pub is_sampled: bool,
}

impl Spell {
    pub fn new(span: Range<i64>, origin: Option<OriginId>) -> Self {
        Self { from: span.start, to: span.end, origin, only_in_calls: false, is_sampled: false }
    }

    /// Whether it holds the thread whatever that is doing.
    pub fn holds(&self) -> bool {
        self.origin.is_some() && !self.only_in_calls
    }
}

/// One thread's spells, in time order.
#[derive(Clone, Default)]
pub struct Spells(pub Arc<[Spell]>);

impl Spells {
    /// The parts that lie in a stretch of time.
    pub fn within(&self, span: Range<i64>) -> impl Iterator<Item = Spell> {
        within(&self.0, span)
    }

    /// Time off the CPU that the thread did not choose.
    pub fn held_ns(&self, span: Range<i64>) -> i64 {
        self.within(span).filter(Spell::holds).map(|spell| spell.to - spell.from).sum()
    }

    pub fn off_cpu_ns(&self, span: Range<i64>) -> i64 {
        self.within(span).filter(|spell| !spell.only_in_calls).map(|spell| spell.to - spell.from).sum()
    }
}

pub fn within(spells: &[Spell], span: Range<i64>) -> impl Iterator<Item = Spell> {
    clipped(&spells[spells.partition_point(|spell| spell.to <= span.start)..], span)
}

/// The same, where the first spell ends after the stretch begins.
#[inline]
pub fn clipped(spells: &[Spell], span: Range<i64>) -> impl Iterator<Item = Spell> {
    let within = spells.iter().take_while(move |spell| spell.from < span.end && span.start < span.end);
    within.map(move |spell| Spell { from: spell.from.max(span.start), to: spell.to.min(span.end), ..*spell })
}

/// Lays spells over each other. Where they overlap, the one of the highest layer shows.
pub fn flatten(mut spells: Vec<Spell>, layer: impl Fn(&Spell) -> u8) -> Vec<Spell> {
    spells.retain(|spell| spell.from < spell.to);
    spells.sort_by_key(|spell| spell.from);
    let (mut flat, mut open) = (Vec::with_capacity(spells.len()), BinaryHeap::new());
    let (mut next, mut now) = (0, i64::MIN);
    while next < spells.len() || !open.is_empty() {
        now = if open.is_empty() { spells[next].from } else { now };
        while let Some(spell) = spells.get(next).filter(|spell| spell.from <= now) {
            open.push((layer(spell), Reverse(next)));
            next += 1;
        }
        let Some(top) = open.peek().map(|(_, Reverse(index))| &spells[*index]) else { continue };
        let until = spells.get(next).map_or(top.to, |coming| coming.from.min(top.to));
        if until > now {
            flat.push(Spell { from: std::mem::replace(&mut now, until), to: until, ..*top });
        }
        if top.to <= now {
            open.pop();
        }
    }
    flat
}

/// Adds spells of which only the length and the end are known. Each fills the latest time that no other has.
/// `exact` is in time order, and so is the result.
pub fn fit_between(mut exact: Vec<Spell>, mut vague: Vec<Spell>) -> Vec<Spell> {
    let (mut placed, mut to) = (Vec::with_capacity(exact.len() + vague.len()), i64::MAX);
    vague.sort_by_key(|spell| Reverse(spell.to));
    for spell in vague {
        let mut left = spell.to - spell.from;
        to = to.min(spell.to);
        while left > 0 && to > i64::MIN / 2 {
            if let Some(taken) = exact.pop_if(|taken| taken.to >= to) {
                to = to.min(taken.from);
                placed.push(taken);
            } else {
                let from = exact.last().map_or(i64::MIN, |before| before.to).max(to - left);
                placed.push(Spell { from, to, ..spell });
                (left, to) = (left - (to - from), from);
            }
        }
    }
    exact.extend(placed.into_iter().rev());
    exact
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summed_spells_keep_their_whole_length_beside_exact_ones() {
        let spells = |spans: &[Range<i64>], origin| {
            spans.iter().map(|span| Spell::new(span.clone(), origin)).collect()
        };
        let laid =
            fit_between(spells(&[10..20, 25..35, 60..70], Some(0)), spells(&[28..40, 36..38], Some(1)));
        let laid: Vec<_> = laid.iter().map(|spell| (spell.from, spell.to, spell.origin.unwrap())).collect();
        assert_eq!(
            laid,
            [(6, 8, 1), (8, 10, 1), (10, 20, 0), (20, 25, 1), (25, 35, 0), (35, 40, 1), (60, 70, 0)]
        );
    }
}
