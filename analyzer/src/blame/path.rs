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
use super::tally::Tally;
use crate::causes::LEVELLED;
use crate::replay::ThreadId;
use smallvec::SmallVec;

/// How many legs back the search for the point where two paths part goes.
const MAX_HOPS: usize = 48;

/// A stretch of a path on one thread.
#[derive(Clone, Debug, Default)]
pub struct Leg {
    pub thread: ThreadId,
    /// What the time on this thread is due to, where the path only passes through it.
    pub via: Option<OriginId>,
    pub since: i64,
    pub at: i64,
    /// The leg before that, counted from 1.
    previous: u64,
    /// The whole path's time by cause. The rest of it is start-up and moving data.
    pub spent: Tally,
    /// How much of that the what-if has already taken off.
    pub levelled: [f64; LEVELLED],
}

/// The end of a path, which is its last leg so far.
#[derive(Clone, Debug, Default)]
pub struct Position {
    leg: Leg,
    /// How much earlier the thread would be here without each cause.
    pub ahead: Tally,
}

impl std::ops::Deref for Position {
    type Target = Leg;

    #[inline]
    fn deref(&self) -> &Leg {
        &self.leg
    }
}

impl std::ops::DerefMut for Position {
    #[inline]
    fn deref_mut(&mut self) -> &mut Leg {
        &mut self.leg
    }
}

impl Position {
    pub fn start(thread: ThreadId, at: i64) -> Self {
        Self { leg: Leg { thread, since: at, at, ..Leg::default() }, ahead: Tally::default() }
    }

    /// When it would be here without each cause.
    pub fn shifted(&self) -> PerCause {
        PerCause::splat(self.at as f64) - self.ahead.all()
    }

    /// Moves on to another's arrival, if that is later, with or without each cause.
    #[inline]
    pub fn wait_for(&mut self, at: i64, ahead: &Tally) {
        super::tally::join(&mut self.leg.at, &mut self.ahead, at, ahead);
    }
}

/// The part of a leg that another path does not have.
#[derive(Clone, Copy)]
pub struct Stint<'a> {
    pub leg: &'a Leg,
    pub from: i64,
    /// The path up to `from`, if that is still known.
    before: Option<&'a Leg>,
}

impl Stint<'_> {
    pub fn span(&self) -> std::ops::Range<i64> {
        self.from..self.leg.at
    }

    fn own(&self, total: impl Fn(&Leg) -> f64) -> f64 {
        total(self.leg) - self.before.map_or(0.0, total)
    }
}

/// Each side's stints since two paths parted, latest first.
#[derive(Default)]
pub struct Fork<'a> {
    pub late: SmallVec<[Stint<'a>; 8]>,
    pub early: SmallVec<[Stint<'a>; 8]>,
}

impl Fork<'_> {
    /// The late stint to blame for `excess` of a cause: the one that was found to be ahead of its peers in it, or
    /// else the one with the most.
    pub fn culprit(&self, cause: usize, excess: f64) -> Option<&Stint<'_>> {
        let levelled = |leg: &Leg| leg.levelled.get(cause).copied().unwrap_or(0.0);
        let levelled = self.most(levelled).filter(|(_, ns)| 4.0 * ns >= excess);
        levelled.or_else(|| self.most(|leg| leg.spent.of(cause))).map(|(stint, _)| stint)
    }

    fn most(&self, total: impl Fn(&Leg) -> f64) -> Option<(&Stint<'_>, f64)> {
        self.late.iter().rev().map(|stint| (stint, stint.own(&total))).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// The most recent legs of all paths. Older ones are overwritten.
pub struct Legs {
    ring: Vec<Leg>,
    capacity: u64,
    added: u64,
}

impl Legs {
    pub fn new(processes: usize) -> Self {
        let capacity = (processes * MAX_HOPS).clamp(1 << 12, 1 << 20).next_power_of_two();
        Self { ring: Vec::new(), capacity: capacity as u64, added: 0 }
    }

    fn slot(&self, id: u64) -> usize {
        ((id - 1) & (self.capacity - 1)) as usize
    }

    fn before(&self, leg: &Leg) -> Option<&Leg> {
        (leg.previous != 0 && self.added - leg.previous < self.capacity)
            .then(|| &self.ring[self.slot(leg.previous)])
    }

    /// The path of `from`, continued on `thread`.
    pub fn hand_over(&mut self, from: &Leg, thread: ThreadId) -> Leg {
        self.added += 1;
        let slot = self.slot(self.added);
        match self.ring.get_mut(slot) {
            Some(oldest) => *oldest = from.clone(),
            None => self.ring.push(from.clone()),
        }
        Leg { thread, since: from.at, previous: self.added, via: None, ..from.clone() }
    }

    pub fn fork<'a>(&'a self, late: &'a Leg, early: &'a Leg) -> Fork<'a> {
        let (mut fork, mut late, mut early) = (Fork::default(), Some(late), Some(early));
        let take = |leg: &'a Leg, list: &mut SmallVec<_>| {
            let before = self.before(leg);
            list.push(Stint { leg, from: leg.since, before });
            before
        };
        for _ in 0..MAX_HOPS {
            match (late, early) {
                (Some(a), Some(b)) if (a.thread, a.since) == (b.thread, b.since) => {
                    let (leg, shorter, list) =
                        if a.at > b.at { (a, b, &mut fork.late) } else { (b, a, &mut fork.early) };
                    list.push(Stint { leg, from: shorter.at, before: Some(shorter) });
                    break;
                }
                (Some(a), Some(b)) if a.since < b.since => early = take(b, &mut fork.early),
                (Some(a), _) => late = take(a, &mut fork.late),
                (None, Some(b)) => early = take(b, &mut fork.early),
                (None, None) => break,
            }
        }
        fork
    }
}
