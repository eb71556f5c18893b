//! Holds each thread's coming steps, and plays them in time order.

use super::matcher::Matcher;
use super::step::{Amendment, LEEWAY_NS, Lines, Op, ThreadId};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// A thread's next entry or exit, as one number that compares quickly. At equal times, entries come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event(i128);

impl Event {
    #[inline]
    fn new(time: i64, leaves: bool, thread: ThreadId) -> Self {
        Self(i128::from(time) << 64 | i128::from(leaves) << 32 | i128::from(thread))
    }

    #[inline]
    fn parts(self) -> (i64, bool, ThreadId) {
        ((self.0 >> 64) as i64, self.0 >> 32 & 1 == 1, self.0 as ThreadId)
    }
}

#[derive(Default)]
struct Queue {
    lines: Lines,
    /// How many of each have been played.
    steps: usize,
    openings: usize,
    ops: usize,
    /// Those that are no longer in `lines`.
    earlier_openings: u64,
}

/// Puts `more` behind what has not been played, with just enough spare room that it seldom moves.
fn refill<T: Copy>(list: &mut Vec<T>, played: &mut usize, more: &[T]) {
    list.drain(..std::mem::take(played));
    if list.capacity() < list.len() + more.len() {
        list.reserve_exact(more.len() + more.len() / 16);
    }
    list.extend_from_slice(more);
}

#[derive(Default)]
pub struct Stage {
    queues: Vec<Queue>,
    events: BinaryHeap<Reverse<Event>>,
}

impl Stage {
    pub fn add(&mut self, thread: ThreadId, more: &Lines) {
        if self.queues.len() <= thread as usize {
            self.queues.resize_with(thread as usize + 1, Queue::default);
        }
        let queue = &mut self.queues[thread as usize];
        if queue.steps == queue.lines.steps.len() {
            self.events.extend(more.steps.first().map(|step| Reverse(Event::new(step.start, false, thread))));
        }
        queue.earlier_openings += queue.openings as u64;
        refill(&mut queue.lines.steps, &mut queue.steps, &more.steps);
        refill(&mut queue.lines.openings, &mut queue.openings, &more.openings);
        refill(&mut queue.lines.ops, &mut queue.ops, &more.ops);
    }

    pub fn amend(
        &mut self,
        Amendment { id, place: (thread, nth), intent }: Amendment,
        matcher: &mut Matcher,
    ) {
        let queue = &mut self.queues[thread as usize];
        match nth.checked_sub(queue.earlier_openings).filter(|&index| index >= queue.openings as u64) {
            Some(index) => queue.lines.openings[index as usize].intent = intent,
            None => matcher.amend(id, intent),
        }
    }

    /// Plays the events before `until`.
    pub fn play(&mut self, until: i64, matcher: &mut Matcher) {
        let end = Event::new(until, false, 0);
        while let [Reverse(first), others @ ..] = self.events.as_slice()
            && *first < end
        {
            // In a heap, the second is one of the first's two children.
            let second = others.iter().take(2).map(|other| other.0).fold(end, Event::min);
            let with_leeway = end.min(Event::new(second.parts().0.saturating_add(LEEWAY_NS), false, 0));
            let queue = &mut self.queues[first.parts().2 as usize];
            let next = queue.play(*first, second, with_leeway, matcher);
            let mut first = self.events.peek_mut().expect("it was just played");
            match next {
                Some(next) => first.0 = next,
                None => drop(PeekMut::pop(first)),
            }
        }
    }
}

impl Queue {
    /// Plays `first` and as many more of the thread's events as may come before the other threads'. Returns its next.
    #[inline]
    fn play(
        &mut self,
        first: Event,
        second: Event,
        with_leeway: Event,
        matcher: &mut Matcher,
    ) -> Option<Event> {
        let (_, mut is_in, thread) = first.parts();
        loop {
            let step = self.lines.steps.get(self.steps)?;
            let ops: &[Op] = &self.lines.ops[self.ops..][..step.ops as usize];
            if !is_in {
                let entry = Event::new(step.start, false, thread);
                if entry > first && entry >= if step.has_leeway { with_leeway } else { second } {
                    return Some(entry);
                }
                matcher.enter(
                    thread,
                    step,
                    &self.lines.openings[self.openings..][..step.openings as usize],
                    ops,
                );
                self.openings += step.openings as usize;
            }
            let exit = Event::new(step.end, true, thread);
            if exit > first && exit >= if ops.is_empty() { with_leeway } else { second } {
                return Some(exit);
            }
            matcher.leave(thread, step, ops);
            (self.steps, self.ops, is_in) = (self.steps + 1, self.ops + ops.len(), false);
        }
    }
}
