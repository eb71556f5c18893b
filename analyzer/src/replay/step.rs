//! Calls as the replay sees them: a [`Step`] in time, with [`Op`]s on [`Ticket`]s.

use crate::job::{GroupId, ProcessId};
use crate::sites::SiteId;

/// An index into the threads that made calls.
pub type ThreadId = u32;
/// An id stays with one process, which uses it again once the ticket has ended.
pub type TicketId = u32;

/// How far a thread's messages may be replayed ahead of other threads' calls. No wait is that short, so no blame
/// changes, and a thread's state stays in the cache for a whole burst of calls.
pub const LEEWAY_NS: i64 = crate::blame::MIN_WAIT_NS - 1;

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
    /// Whether a probe has come upon it [in passing](Step::in_passing).
    pub in_passing: bool,
    /// Its message or collective, once the replay has come to it.
    pub link: Option<u32>,
    /// When the replay came to it.
    pub linked_at: i64,
}

/// A ticket that a step begins. Millions wait for their turn, so this and [`Step`] are kept small.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    pub id: TicketId,
    pub site: SiteId,
    /// None where it was cancelled.
    pub intent: Option<Intent>,
    pub bytes: Packed<i64>,
}

/// What a later call has shown about a ticket.
pub struct Amendment {
    pub id: TicketId,
    /// The thread that opened it, and how many that had opened before.
    pub place: (ThreadId, u64),
    pub intent: Option<Intent>,
}

/// An `Option` in the room of its number, whose least value stands for None.
#[derive(Clone, Copy, Debug)]
pub struct Packed<T>(T);

macro_rules! packed {
    ($($number:ty),*) => {$(
        impl From<Option<$number>> for Packed<$number> {
            #[inline]
            fn from(value: Option<$number>) -> Self {
                Self(value.unwrap_or(<$number>::MIN))
            }
        }

        impl Packed<$number> {
            #[inline]
            pub fn get(self) -> Option<$number> {
                (self.0 != <$number>::MIN).then_some(self.0)
            }
        }
    )*};
}
packed!(i32, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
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
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: i64,
    pub end: i64,
    pub site: SiteId,
    pub phase: Phase,
    /// Whether it began with polls. Sleep between those is the program's own choice.
    pub polled: bool,
    /// Whether it is a poll that found something, where the thread would have worked on had it not.
    pub in_passing: bool,
    /// The call's own bytes, where no ticket has them.
    pub bytes: i64,
    pub peer: Packed<i32>,
    pub tag: Packed<i32>,
    /// How many of the next openings and ops in its [`Lines`] are its own.
    pub openings: u32,
    pub ops: u32,
    /// Whether it may be entered early by [`LEEWAY_NS`]. A collective that members can leave before the last has come may not.
    pub has_leeway: bool,
}

/// Some of one thread's steps, in order.
#[derive(Default)]
pub struct Lines {
    pub steps: Vec<Step>,
    pub openings: Vec<Opening>,
    pub ops: Vec<Op>,
}
