//! What a step could not end without.

use super::Position;
use super::tally::{Shifted, Tally};
use crate::replay::{Step, ThreadId};
use crate::sites::SiteId;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug)]
pub enum WaitKind {
    LateSender,
    LateReceiver,
    Collective,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::LateSender => "late-sender",
            Self::LateReceiver => "late-receiver",
            Self::Collective => "collective",
        }
    }
}

/// Another thread's entry into a call.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub position: &'a Position,
    pub kind: WaitKind,
}

/// A partner's end of a message, which was still open during the step.
pub struct OpenRequest {
    pub thread: ThreadId,
    pub site: SiteId,
    pub bytes: i64,
    pub until: i64,
}

pub struct Needs<'a> {
    end: i64,
    /// The latest entry that the standard makes it wait for.
    pub required: Option<Need<'a>>,
    /// The latest that the library may have made it wait for.
    pub suspected: Option<Need<'a>>,
    /// The latest required entry, had each cause been absent.
    pub shifted: Option<Shifted>,
    /// Whether the thread would have gone on without them, until it next waits.
    pub can_be_put_off: bool,
    /// The threads whose loss of the CPU would slow the transfer.
    pub partners: SmallVec<[ThreadId; 4]>,
    pub open: SmallVec<[OpenRequest; 2]>,
    pub bytes: i64,
    /// How many take part.
    pub ranks: u32,
}

impl<'a> Needs<'a> {
    #[inline]
    pub fn new(step: &Step) -> Self {
        Self {
            end: step.end,
            required: None,
            suspected: None,
            shifted: None,
            can_be_put_off: false,
            partners: SmallVec::new(),
            open: SmallVec::new(),
            bytes: step.bytes,
            ranks: 2,
        }
    }

    #[inline]
    pub fn require(&mut self, need: Need<'a>) {
        self.require_all(need, &need.position.ahead);
    }

    /// `last` is the last of several entries, and `ahead` covers them all.
    #[inline]
    pub fn require_all(&mut self, last: Need<'a>, ahead: &Tally) {
        if last.position.at <= self.end {
            Shifted::include(&mut self.shifted, last.position.at, ahead);
            keep_latest(&mut self.required, last);
        }
    }

    #[inline]
    pub fn suspect(&mut self, need: Need<'a>) {
        if need.position.at <= self.end {
            keep_latest(&mut self.suspected, need);
        }
    }
}

#[inline]
fn keep_latest<'a>(latest: &mut Option<Need<'a>>, need: Need<'a>) {
    if latest.is_none_or(|latest| latest.position.at < need.position.at) {
        *latest = Some(need);
    }
}
