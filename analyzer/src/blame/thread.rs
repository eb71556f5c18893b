//! One thread's state during the replay.

use super::activity::Activity;
use super::origins::OriginId;
use super::queueing::Line;
use super::warmth::Warmth;
use super::{PerCause, Position, Shifted};
use crate::job::ProcessId;
use crate::replay::ThreadId;
use crate::sites::SiteId;
use std::ops::Range;

/// A thread's time within the focus.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// Its own work between calls, and the time between calls that was taken from it.
    pub compute: f64,
    pub held: f64,
    pub waiting: f64,
    pub moving: f64,
}

/// The part of a call that is far more than its size explains, though all its partners had come.
#[derive(Clone)]
pub struct SlowTransfer {
    pub site: SiteId,
    pub span: Range<i64>,
}

/// The longest part of a step's waiting that has one first cause.
#[derive(Clone, Copy)]
pub struct LongestWait {
    pub ns: i64,
    pub origin: OriginId,
    pub partner: ThreadId,
    pub came: i64,
}

#[derive(Default)]
pub struct Waited {
    pub total_ns: i64,
    pub longest: Option<LongestWait>,
}

pub struct Thread {
    pub process: ProcessId,
    pub launch: u32,
    pub tid: i32,
    /// The share of its running that a slow CPU is to blame for.
    pub drag: f64,
    pub line: Line,
    /// What a timeline has of it, and what that is still to get.
    pub drawn_until: i64,
    pub waited_in_step: Waited,
    pub position: Position,
    /// The messages that it has taken in passing since it last waited.
    pub put_off: Option<Shifted>,
    pub activity: Activity,
    pub warmth: Warmth,
    pub last_site: Option<SiteId>,
    pub steps: u64,
    /// Its last long stay outside MPI.
    pub last_long_gap: Range<i64>,
    /// The length and last sender of a long queue that its current call searches.
    pub queue: Option<(u32, i32)>,
    /// From the end of `MPI_Init` to the start of `MPI_Finalize`.
    pub running: Range<i64>,
    /// Its own part of [`InCalls::total`], up to its last call's end.
    pub in_calls: f64,
    pub times: Times,
    pub too_slow: Vec<SlowTransfer>,
    /// Its waiting, by first cause.
    pub waited: Box<PerCause>,
}

/// The time that a launch's threads have spent in calls, all together.
#[derive(Clone, Default)]
pub struct InCalls {
    threads: f64,
    total: f64,
    at: i64,
}

impl InCalls {
    #[inline]
    pub fn change(&mut self, at: i64, threads: f64) {
        // A long call may be entered after the replay has passed its start.
        let late = (self.at - at).max(0) as f64;
        self.total += self.threads * (at - self.at).max(0) as f64 + threads * late;
        (self.at, self.threads) = (self.at.max(at), self.threads + threads);
    }

    pub fn total(&self) -> f64 {
        self.total
    }
}
