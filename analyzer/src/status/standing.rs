//! What one process was doing when it was last seen.

use crate::job::{Job, ProcessId};
use crate::replay::remains::{Attempt, Remains, Trail};
use crate::replay::{Channel, Intent, Ticket};
use crate::sites::{SiteId, Sites};
use tracecap_schemas::calls::Outcome;
use tracecap_wire::Action;

/// A loop that sleeps between its polls has made one within this time.
const POLL_INTERVAL_NS: i64 = 1_500_000_000;

pub struct Wait {
    pub attempt: Attempt,
    pub polls: bool,
    /// What could end it, each with whether that has found its other end. Empty where it is not known.
    pub awaited: Vec<(Ticket, bool)>,
    /// Whether another of its threads is outside MPI, and might yet send.
    pub has_free_thread: bool,
}

pub enum Standing {
    Waiting(Box<Wait>),
    Outside {
        since: i64,
        after: Option<SiteId>,
        tid: i32,
        longest_gap_ns: i64,
    },
    /// In `MPI_Finalize`, or past it.
    Finalized {
        since: i64,
        attempt: Option<Attempt>,
    },
    /// It ended in good order, and without MPI.
    Ended,
    /// Its capture stopped before the job did.
    Unknown,
}

impl Standing {
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Waiting(wait) => Some(&wait.attempt),
            Self::Finalized { attempt, .. } => attempt.as_ref(),
            _ => None,
        }
    }

    pub fn wait(&self) -> Option<&Wait> {
        if let Self::Waiting(wait) = self { Some(wait) } else { None }
    }

    pub fn since(&self) -> Option<i64> {
        match self {
            Self::Waiting(wait) => Some(wait.attempt.start),
            Self::Outside { since, .. } | Self::Finalized { since, .. } => Some(*since),
            Self::Ended | Self::Unknown => None,
        }
    }
}

/// One process's part of the remains.
pub struct Evidence<'a> {
    pub job: &'a Job,
    pub sites: &'a Sites,
    pub remains: &'a Remains,
    pub process: ProcessId,
    pub trails: &'a [&'a Trail],
    pub open: &'a [(Ticket, bool)],
}

impl Evidence<'_> {
    pub fn standing(&self) -> Standing {
        let (row, span) = (&self.job[self.process], self.job.span(self.process));
        let is_finalize = |site| self.sites[site].action() == Some(Action::Finalize);
        if let Some((trail, (_, end))) =
            self.trails.iter().find_map(|trail| Some((trail, trail.last.filter(|last| is_finalize(last.0))?)))
        {
            let attempt = trail.attempt.clone();
            return Standing::Finalized {
                since: attempt.as_ref().map_or(end, |attempt| attempt.start),
                attempt,
            };
        }
        let waits: Vec<_> = self.trails.iter().filter_map(|trail| self.wait(trail, span.end)).collect();
        // A thread that has ended looks like one outside MPI. Only the main thread is sure to be there still.
        let is_free = |trail: &&Trail| {
            self.wait(trail, span.end).is_none()
                && (trail.tid == row.pid
                    || trail.last.is_some_and(|(_, end)| waits.iter().all(|wait| wait.attempt.start < end)))
        };
        let has_free_thread = self.trails.iter().any(is_free);
        let is_known = waits.iter().all(|wait| !wait.awaited.is_empty());
        let awaited =
            waits.iter().filter(|_| is_known).flat_map(|wait| wait.awaited.iter().copied()).collect();
        let last = self.trails.iter().max_by_key(|trail| trail.last.map(|(_, end)| end));
        match waits.into_iter().max_by_key(|wait| wait.attempt.start) {
            Some(wait) => Standing::Waiting(Box::new(Wait { awaited, has_free_thread, ..wait })),
            None if row.clean_exit && !row.outlived => Standing::Ended,
            None => Standing::Outside {
                since: last.and_then(|trail| trail.last).map_or(span.start, |(_, end)| end),
                after: last.and_then(|trail| trail.last).map(|(site, _)| site),
                tid: last.map_or(row.pid, |trail| trail.tid),
                longest_gap_ns: self.trails.iter().map(|trail| trail.longest_gap_ns).max().unwrap_or(0),
            },
        }
    }

    fn wait(&self, trail: &Trail, end: i64) -> Option<Wait> {
        let (attempts, polls) = match (&trail.attempt, &trail.polling, trail.last?.1) {
            (Some(attempt), ..) if attempt.call.outcome == Outcome::Unfinished => {
                (std::slice::from_ref(attempt), false)
            }
            // A computation that polls now and then is no wait.
            (_, Some(polling), last)
                if end - last < POLL_INTERVAL_NS && 2 * polling.worked_ns < last - polling.polls[0].start =>
            {
                (&polling.polls[..], true)
            }
            _ => return None,
        };
        let awaited = attempts.iter().map(|attempt| self.awaited(attempt)).collect::<Option<Vec<_>>>();
        Some(Wait {
            attempt: attempts[0].clone(),
            polls,
            awaited: awaited.unwrap_or_default().concat(),
            has_free_thread: false,
        })
    }

    fn awaited(&self, attempt: &Attempt) -> Option<Vec<(Ticket, bool)>> {
        let (row, call) = (&self.job[self.process], &attempt.call);
        let own: Vec<_> =
            attempt.tickets.iter().filter_map(|id| self.remains.tickets.get(id)).copied().collect();
        let awaited = match self.sites[attempt.site].action()? {
            Action::Complete(_) if row.lost_calls > 0 => return None,
            Action::Complete(_) if own.is_empty() => self.open.to_vec(),
            Action::Probe | Action::MatchedProbe if own.is_empty() => {
                let group = self.remains.groups.id(call.communicator?)?;
                let intent = Intent::Receive(Channel {
                    group,
                    source: call.peer?,
                    destination: row.rank?,
                    tag: call.tag?,
                });
                let ticket = Ticket {
                    intent,
                    process: self.process,
                    site: attempt.site,
                    bytes: None,
                    cancelled: false,
                    in_passing: false,
                    link: None,
                    linked_at: attempt.start,
                };
                vec![(ticket, false)]
            }
            _ => own,
        };
        Some(awaited).filter(|awaited| !awaited.is_empty())
    }
}
