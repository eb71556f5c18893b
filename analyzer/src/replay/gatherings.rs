//! Collective operations in progress: who has entered, and whom each member has to wait for.

use super::remains::Arguments;
use super::step::{Occasion, ThreadId};
use crate::blame::{Need, Needs, Position, Shifted, WaitKind};
use crate::sites::SiteId;
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;
use tracecap_wire::Pattern;

/// So many members that lost their CPU inside the call are looked at when it is slow.
const MAX_HELD: usize = 8;

pub struct Member {
    pub rank: i32,
    pub position: Position,
    pub site: SiteId,
}

pub struct Gathering {
    pub occasion: Occasion,
    pub pattern: Pattern,
    /// What the first member passed, which the others must agree with.
    pub agreed: Option<Arguments>,
    /// How many members are traced, have entered, and have left.
    expected: u32,
    pub entered: u32,
    left: u32,
    pub bytes: i64,
    pub first_entry: i64,
    pub last: Option<Member>,
    root: Option<Position>,
    /// The entrant that is the median of a late member's peers.
    median: Option<Position>,
    /// The last entry, had each cause been absent.
    shifted: Option<Shifted>,
    /// How many members are in a call that waits for it, and since when any has been.
    waiters: u32,
    awaited_since: i64,
    held: SmallVec<[ThreadId; 2]>,
    /// Kept only where each member waits for different ones.
    neighbours: HashMap<i32, Position>,
}

impl Gathering {
    /// The peer that a member who enters now is measured against, and since when it has kept others waiting.
    pub fn yardstick(&self) -> Option<(&Position, i64)> {
        self.median
            .as_ref()
            .filter(|_| self.waiters > 0)
            .map(|median| (median, self.awaited_since.max(median.at)))
    }

    pub fn enter(&mut self, member: Member, is_root: bool, bytes: i64) {
        let position = &member.position;
        if is_root {
            self.root = Some(position.clone());
        }
        if self.entered == self.expected.saturating_sub(2) / 2 {
            self.median = Some(position.clone());
        }
        if self.pattern == Pattern::Neighbours {
            self.neighbours.insert(member.rank, position.clone());
        }
        self.entered += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        self.first_entry = self.first_entry.min(position.at);
        Shifted::include(&mut self.shifted, position.at, &position.ahead);
        if self.last.as_ref().is_none_or(|last| last.position.at <= position.at) {
            self.last = Some(member);
        }
    }

    /// `is_held` says that the thread loses its CPU during the call.
    pub fn add_waiter(&mut self, thread: ThreadId, since: i64, is_held: bool) {
        self.awaited_since = if self.waiters == 0 { since } else { self.awaited_since.min(since) };
        self.waiters += 1;
        if is_held && self.held.len() < MAX_HELD {
            self.held.push(thread);
        }
    }

    pub fn remove_waiter(&mut self) {
        self.waiters = self.waiters.saturating_sub(1);
    }

    /// Adds what a member that leaves now has waited for. `sources` are its neighbours.
    pub fn add_needs<'a>(&'a self, is_root: bool, sources: &[i32], needs: &mut Needs<'a>) {
        let kind = WaitKind::Collective;
        needs.bytes = needs.bytes.saturating_add(self.bytes);
        needs.ranks = self.expected;
        needs.partners.extend_from_slice(&self.held);
        let Some((Member { position: last, .. }, shifted)) = self.last.as_ref().zip(self.shifted.as_ref())
        else {
            return;
        };
        match self.pattern {
            Pattern::All => return needs.require_all(Need { position: last, kind }, &shifted.ahead),
            Pattern::ToRoot if is_root => {
                return needs.require_all(Need { position: last, kind }, &shifted.ahead);
            }
            Pattern::FromRoot => self.root.iter().for_each(|position| needs.require(Need { position, kind })),
            Pattern::Neighbours => {
                let positions = sources.iter().filter_map(|source| self.neighbours.get(source));
                positions.for_each(|position| needs.require(Need { position, kind }));
            }
            _ => {}
        }
        // Trees and rings make members wait for others than the standard says.
        needs.suspect(Need { position: last, kind });
    }
}

#[derive(Default)]
pub struct Gatherings {
    pub all: Slab<Gathering>,
    ids: HashMap<Occasion, u32>,
}

impl Gatherings {
    pub fn find_or_start(&mut self, occasion: Occasion, pattern: Pattern, expected: u32) -> u32 {
        *self.ids.entry(occasion).or_insert_with(|| {
            self.all.insert(Gathering {
                occasion,
                pattern,
                agreed: None,
                expected,
                entered: 0,
                left: 0,
                bytes: 0,
                first_entry: i64::MAX,
                last: None,
                root: None,
                median: None,
                shifted: None,
                waiters: 0,
                awaited_since: 0,
                held: SmallVec::new(),
                neighbours: HashMap::default(),
            }) as u32
        })
    }

    /// Lets one member go, and calls `retire` if that was the last.
    pub fn release(&mut self, id: u32, retire: impl FnOnce(&Gathering)) {
        let gathering = &mut self.all[id as usize];
        gathering.left += 1;
        if gathering.left >= gathering.expected.max(gathering.entered) {
            retire(gathering);
            self.ids.remove(&gathering.occasion);
            self.all.remove(id as usize);
        }
    }
}
