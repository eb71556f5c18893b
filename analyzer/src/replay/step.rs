//! Calls as the replay sees them: a [`Step`] in time, with [`Op`]s on [`Ticket`]s.

use crate::job::{GroupId, ProcessId};
use crate::sites::SiteId;
use smallvec::SmallVec;

/// An index into the threads that made calls.
pub type ThreadId = u32;
pub type TicketId = u32;

/// What MPI matches messages by. Ranks are world ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub group: GroupId,
    pub source: i32,
    pub destination: i32,
    pub tag: i32,
}

/// Names one collective operation, equally on all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Occasion {
    pub group: GroupId,
    pub sequence: u64,
    /// For a persistent collective, how often it has been started. `MPI_Finalize` has the largest number, and so meets no other.
    pub start: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Intent {
    Send {
        channel: Channel,
        synchronous: bool,
    },
    /// The channel may hold wildcards until the call that completes it has been read.
    Receive(Channel),
    Join {
        occasion: Occasion,
        root: Option<i32>,
    },
}

/// One process's share of a message or collective, from the call that begins it to the one that ends it.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub intent: Intent,
    pub process: ProcessId,
    pub site: SiteId,
    pub bytes: Option<i64>,
    pub cancelled: bool,
    /// Its message or collective, once the replay has come to it.
    pub link: Option<u32>,
    /// When the replay came to it.
    pub linked_at: i64,
    /// How many of its `Open` and its `Finish` or `Abandon` are still to be replayed.
    pub uses: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Open(TicketId),
    /// Waits for its partner, as a probe does, and leaves it open.
    Await(TicketId),
    Finish(TicketId),
    /// Ends it without waiting.
    Abandon(TicketId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Init,
    Running,
    Finalize,
    /// The process ended in this call.
    Unfinished,
}

/// A call, together with the polls that found nothing just before it.
#[derive(Clone, Debug)]
pub struct Step {
    pub start: i64,
    pub end: i64,
    pub site: SiteId,
    pub phase: Phase,
    /// Whether it began with polls. Sleep between those is the program's own choice.
    pub polled: bool,
    /// The call's own bytes, where no ticket has them.
    pub bytes: i64,
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub ops: SmallVec<[Op; 2]>,
}
