//! What is left when the calls run out: where each thread was, and what it still had open.

use super::step::{Channel, Occasion, Op, Step, Ticket, TicketId};
use crate::job::{GroupId, Groups, ProcessId};
use crate::sites::SiteId;
use foldhash::HashMap;
use tracecap_schemas::calls::{Call, Outcome};

/// A loop over more different polls than this is not told apart any further.
const MAX_POLLS: usize = 64;

/// A call that did not get what it asked for.
#[derive(Clone)]
pub struct Attempt {
    pub site: SiteId,
    pub start: i64,
    pub call: Call,
    pub tickets: Vec<TicketId>,
}

/// Polls that found nothing, with no other call between them.
pub struct Polling {
    pub polls: Vec<Attempt>,
    /// The program's own work between them.
    pub worked_ns: i64,
}

/// How a thread's calls ended.
#[derive(Default)]
pub struct Trail {
    pub process: ProcessId,
    pub tid: i32,
    /// Its last call, and when that ended.
    pub last: Option<(SiteId, i64)>,
    /// Its longest stay between two calls.
    pub longest_gap_ns: i64,
    /// That call, if it never returned or if it failed.
    pub attempt: Option<Attempt>,
    pub polling: Option<Polling>,
}

impl Trail {
    /// `worked_ns` is the part of the gap before it in which the thread was not idle.
    #[inline]
    pub fn add(&mut self, step: &Step, ops: &[Op], call: &Call, worked_ns: i64) {
        if let Some((_, end)) = self.last.replace((step.site, step.end)) {
            self.longest_gap_ns = self.longest_gap_ns.max(step.start - end);
        }
        if call.outcome != Outcome::Done || self.attempt.is_some() || self.polling.is_some() {
            self.add_unusual(step, ops, call, worked_ns);
        }
    }

    #[inline(never)]
    fn add_unusual(&mut self, step: &Step, ops: &[Op], call: &Call, worked_ns: i64) {
        let tickets = ops.iter().filter_map(|op| if let Op::Await(id) = op { Some(*id) } else { None });
        let attempt = Attempt { site: step.site, start: step.start, call: *call, tickets: tickets.collect() };
        let key = |poll: &Attempt| (poll.site, poll.call.peer, poll.call.tag, poll.call.communicator);
        (self.attempt, self.polling) = match (call.outcome, self.polling.take()) {
            (Outcome::Empty, None) => (None, Some(Polling { polls: vec![attempt], worked_ns: 0 })),
            (Outcome::Empty, Some(Polling { mut polls, worked_ns: before })) => {
                let is_new = polls.len() < MAX_POLLS && polls.iter().all(|poll| key(poll) != key(&attempt));
                polls.extend(is_new.then_some(attempt));
                (None, Some(Polling { polls, worked_ns: before + worked_ns }))
            }
            (Outcome::Done, _) => (None, None),
            _ => (Some(attempt), None),
        };
    }
}

/// A send that nobody has received. Its call may have returned long ago.
pub struct Unreceived {
    pub channel: Channel,
    pub sender: ProcessId,
    pub site: SiteId,
}

/// What one member passed to a collective.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub process: ProcessId,
    pub site: SiteId,
    pub root: Option<i32>,
    pub bytes: Option<i64>,
}

pub struct Mismatch {
    pub occasion: Occasion,
    pub at: i64,
    pub first: Arguments,
    /// The members whose call differs from that.
    pub others: Vec<Arguments>,
}

#[derive(Default)]
pub struct Remains {
    pub trails: Vec<Trail>,
    /// Each with whether its message has found its other end.
    pub tickets: HashMap<TicketId, (Ticket, bool)>,
    /// One for each channel.
    pub unreceived: Vec<Unreceived>,
    /// For each process: how many collectives it has begun on each communicator, and how many of those it holds.
    pub joined: Vec<HashMap<GroupId, u64>>,
    pub communicators: Vec<i64>,
    /// The first on each communicator.
    pub mismatches: Vec<Mismatch>,
    pub groups: Groups,
}
