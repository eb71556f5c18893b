//! What traffic between hosts says about their clocks: nothing arrives before it was sent.

use crate::job::{Job, ProcessId};
use foldhash::HashMap;
use itertools::Itertools;
use tracecap_wire::Pattern;

/// A clock may bend at so many places, at most one a second.
const MAX_PIECES: i64 = 256;
const MIN_PIECE_NS: i64 = 1_000_000_000;

/// An index into [`Job::clock_hosts`].
pub type HostId = usize;

/// Two times, each on its own host's clock.
#[derive(Clone, Copy)]
pub struct Passage {
    pub sent: i64,
    pub arrived: i64,
}

/// A member's stay in a collective.
struct Stay {
    host: HostId,
    is_root: bool,
    entered: i64,
    left: i64,
}

pub struct Evidence {
    pub piece_ns: i64,
    pub pieces: usize,
    /// By sender, receiver and piece. Only the quickest passages are kept: those that a straight line can touch.
    passages: HashMap<(HostId, HostId, i64), Vec<Passage>>,
    stays: HashMap<u32, Vec<Stay>>,
}

impl Evidence {
    pub fn new(job: &Job) -> Self {
        let piece_ns = MIN_PIECE_NS.max(job.wall_ns / MAX_PIECES + 1);
        Self {
            piece_ns,
            pieces: (job.wall_ns / piece_ns + 1) as usize,
            passages: HashMap::default(),
            stays: HashMap::default(),
        }
    }

    pub fn add(&mut self, from: HostId, to: HostId, passage: Passage) {
        if from != to {
            let passages = self.passages.entry((from, to, passage.sent / self.piece_ns)).or_default();
            passages.push(passage);
            if passages.len() >= 64 && passages.len() == passages.capacity() {
                keep_lower_hull(passages);
                passages.reserve(passages.len());
            }
        }
    }

    pub fn add_stay(
        &mut self,
        job: &Job,
        collective: u32,
        member: ProcessId,
        is_root: bool,
        entered: i64,
        left: i64,
    ) {
        self.stays.entry(collective).or_default().push(Stay {
            host: job.host_id(member),
            is_root,
            entered,
            left,
        });
    }

    /// Compares each member with one: the root, or else the one on the first host.
    pub fn end_collective(&mut self, collective: u32, pattern: Pattern) {
        let stays = self.stays.remove(&collective).unwrap_or_default();
        let hub =
            stays.iter().filter(|stay| stay.is_root || pattern == Pattern::All).min_by_key(|stay| stay.host);
        for (hub, stay) in hub.into_iter().cartesian_product(&stays) {
            if matches!(pattern, Pattern::All | Pattern::FromRoot) {
                self.add(hub.host, stay.host, Passage { sent: hub.entered, arrived: stay.left });
            }
            if matches!(pattern, Pattern::All | Pattern::ToRoot) {
                self.add(stay.host, hub.host, Passage { sent: stay.entered, arrived: hub.left });
            }
        }
    }

    /// Each sender and receiver with one of their passages, in a fixed order.
    pub fn finish(self) -> Vec<(HostId, HostId, Passage)> {
        let pieces = self.passages.into_iter().sorted_by_key(|(key, _)| *key);
        let flatten = |((from, to, _), mut passages): (_, Vec<_>)| {
            keep_lower_hull(&mut passages);
            passages.into_iter().map(move |passage| (from, to, passage))
        };
        pieces.flat_map(flatten).collect()
    }
}

fn keep_lower_hull(passages: &mut Vec<Passage>) {
    passages.sort_unstable_by_key(|passage| (passage.sent, passage.arrived));
    let mut hull: Vec<Passage> = Vec::new();
    for &next in passages.iter().dedup_by(|a, b| a.sent == b.sent) {
        while let [.., a, b] = hull[..]
            && i128::from(b.arrived - a.arrived) * i128::from(next.sent - a.sent)
                >= i128::from(next.arrived - a.arrived) * i128::from(b.sent - a.sent)
        {
            hull.pop();
        }
        hull.push(next);
    }
    *passages = hull;
}
