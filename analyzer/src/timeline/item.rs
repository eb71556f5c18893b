//! What a lane holds.

use crate::sites::SiteId;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// An index into the timeline's lanes, and one into its labels.
pub type LaneId = u32;
pub type LabelId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    #[default]
    Computing,
    Moving,
    Waiting,
    Preempted,
    Blocked,
    Connecting,
    Registering,
}

impl Activity {
    pub const ALL: [Self; 7] = [
        Self::Computing,
        Self::Moving,
        Self::Waiting,
        Self::Preempted,
        Self::Blocked,
        Self::Connecting,
        Self::Registering,
    ];

    pub fn name(self) -> &'static str {
        ["computing", "moving data", "waiting", "preempted", "blocked", "connecting", "registering"]
            [self as usize]
    }

    /// Whether something holds the rank itself.
    pub fn is_trouble(self) -> bool {
        self as u8 >= Self::Preempted as u8
    }
}

/// A moment in a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    pub lane: LaneId,
    pub at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub site: SiteId,
    /// Its first so many nanoseconds are waiting, and the rest moves data.
    pub wait_ns: i64,
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub bytes: i64,
    /// The lane of the last partner to come, and how much later than this call's start that came.
    pub partner: Option<(LaneId, i64)>,
    /// The first cause of most of its wait.
    pub cause: Option<LabelId>,
    pub is_unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Call(Call),
    /// It lies wholly between two calls, or within one and after its wait.
    Hold {
        activity: Activity,
        label: Option<LabelId>,
        in_call: bool,
    },
    /// From its send's start to its receive's end.
    Message {
        to: LaneId,
        bytes: i64,
        tag: i32,
    },
    /// The time that a sample of this function stands for.
    Sample(u32),
}

/// Times count from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item {
    pub start: i64,
    pub end: i64,
    pub kind: Kind,
}

impl Item {
    pub fn span(&self) -> Range<i64> {
        self.start..self.end
    }

    /// Whether it takes up its lane's time.
    pub fn is_drawn(&self) -> bool {
        matches!(self.kind, Kind::Call(_) | Kind::Hold { .. })
    }

    /// The time that it costs, and how. Sleep is the program's own choice.
    pub fn stall(&self) -> Option<(Range<i64>, Activity)> {
        match self.kind {
            Kind::Call(Call { wait_ns: wait_ns @ 1.., .. }) => {
                Some((self.start..self.start + wait_ns, Activity::Waiting))
            }
            Kind::Hold { activity, label: Some(_), .. } if activity.is_trouble() => {
                Some((self.span(), activity))
            }
            _ => None,
        }
    }

    pub fn stall_ns(&self) -> i64 {
        self.stall().map_or(0, |(span, _)| span.end - span.start)
    }
}

pub fn overlap(a: &Range<i64>, b: &Range<i64>) -> i64 {
    (a.end.min(b.end) - a.start.max(b.start)).max(0)
}
