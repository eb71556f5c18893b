//! The chain of work that determines when a thread gets to where it is.
//!
//! A thread that waits for another continues that one's path. So two threads' paths are the same up to some
//! point, and a wait is exactly what the late one's path has beyond the early one's.
//!
//! ```text
//! C  ##############>                 A's path:  A, to its wait
//! B  ###-----------###>              B's path:  C, then B
//! A  ###---------------###           The difference is mostly C's, and C is blamed for both waits.
//! ```

use super::PerCause;
use super::origins::OriginId;
use crate::causes::LEVELLED;
use crate::replay::ThreadId;
use smallvec::SmallVec;

/// How many legs back the search for the point where two paths part goes.
const MAX_HOPS: usize = 48;

#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub thread: ThreadId,
    /// Since when the path has been on this thread.
    pub since: i64,
    pub at: i64,
    /// The leg before that, counted from 1.
    previous: u64,
    /// The whole path's time by cause. The rest of it is start-up and moving data.
    pub spent: PerCause,
    /// How much of that the what-if has already taken off.
    pub levelled: [f64; LEVELLED],
    /// What the time on this thread is due to, where the path only passes through it.
    pub via: Option<OriginId>,
    /// How much earlier the thread would be here without each cause.
    pub ahead: PerCause,
}

impl Position {
    pub fn start(thread: ThreadId, at: i64) -> Self {
        Self { thread, since: at, at, ..Self::default() }
    }

    /// When it would be here without each cause.
    #[inline]
    pub fn shifted(&self) -> PerCause {
        PerCause::splat(self.at as f64) - self.ahead
    }

    fn leg(&self) -> Leg {
        Leg {
            thread: self.thread,
            from: self.since,
            to: self.at,
            previous: self.previous,
            spent: self.spent,
            levelled: self.levelled,
            via: self.via,
        }
    }
}

/// A stretch of a path on one thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leg {
    pub thread: ThreadId,
    pub from: i64,
    pub to: i64,
    previous: u64,
    /// Stored, the path's time up to `to`. From [`Legs::fork`], this leg's own.
    pub spent: PerCause,
    levelled: [f64; LEVELLED],
    pub via: Option<OriginId>,
}

impl Leg {
    fn less(self, before: &Self) -> Self {
        Self {
            spent: self.spent - before.spent,
            levelled: std::array::from_fn(|cause| self.levelled[cause] - before.levelled[cause]),
            ..self
        }
    }
}

impl Fork {
    /// The late leg to blame for `excess` of a cause: the one that was found to be ahead of its peers in it, or
    /// else the one with the most.
    pub fn culprit(&self, cause: usize, excess: f64) -> Option<&Leg> {
        let most = |amount: &dyn Fn(&Leg) -> f64| {
            self.late.iter().rev().max_by(|a, b| amount(a).total_cmp(&amount(b)))
        };
        let levelled = |leg: &Leg| leg.levelled.get(cause).copied().unwrap_or(0.0);
        most(&levelled).filter(|leg| 4.0 * levelled(leg) >= excess).or_else(|| most(&|leg| leg.spent[cause]))
    }
}

/// The most recent legs of all paths. Older ones are overwritten.
pub struct Legs {
    ring: Vec<Leg>,
    added: u64,
}

/// Each side's legs since two paths parted, latest first.
#[derive(Default)]
pub struct Fork {
    pub late: SmallVec<[Leg; 4]>,
    pub early: SmallVec<[Leg; 4]>,
}

impl Legs {
    pub fn new(processes: usize) -> Self {
        Self {
            ring: vec![Leg::default(); (processes * MAX_HOPS).clamp(1 << 12, 1 << 20).next_power_of_two()],
            added: 0,
        }
    }

    fn get(&self, id: u64) -> Option<Leg> {
        let length = self.ring.len() as u64;
        (id != 0 && self.added - id < length).then(|| self.ring[(id & (length - 1)) as usize])
    }

    /// The path of `from`, continued on `thread`.
    pub fn hand_over(&mut self, from: &Position, thread: ThreadId) -> Position {
        self.added += 1;
        let slot = self.added as usize & (self.ring.len() - 1);
        self.ring[slot] = from.leg();
        Position { thread, since: from.at, previous: self.added, via: None, ..*from }
    }

    pub fn fork(&self, late: &Position, early: &Position) -> Fork {
        let mut fork = Fork::default();
        let (mut late, mut early) = (Some(late.leg()), Some(early.leg()));
        let take = |next: &mut Option<Leg>, list: &mut SmallVec<_>| {
            if let Some(leg) = *next {
                *next = self.get(leg.previous);
                list.push(leg.less(&next.unwrap_or_default()));
            }
        };
        for _ in 0..MAX_HOPS {
            match (late, early) {
                (Some(a), Some(b)) if (a.thread, a.from) == (b.thread, b.from) => {
                    let (longer, shorter, list) =
                        if a.to > b.to { (a, b, &mut fork.late) } else { (b, a, &mut fork.early) };
                    list.push(Leg { from: shorter.to, ..longer.less(&shorter) });
                    break;
                }
                (Some(a), Some(b)) if a.from < b.from => take(&mut early, &mut fork.early),
                (Some(_), _) => take(&mut late, &mut fork.late),
                (None, Some(_)) => take(&mut early, &mut fork.early),
                (None, None) => break,
            }
        }
        fork
    }
}
