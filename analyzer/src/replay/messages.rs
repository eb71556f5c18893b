//! Matches sends with receives: first come, first served within each channel.

use super::step::{Channel, ThreadId};
use crate::blame::Position;
use crate::job::ProcessId;
use crate::sites::SiteId;
use foldhash::HashMap;
use slab::Slab;
use std::collections::hash_map::Entry;

pub const SEND: usize = 0;
pub const RECEIVE: usize = 1;

pub struct End {
    pub position: Position,
    pub process: ProcessId,
    pub site: SiteId,
    /// The thread that is in a call which waits for it.
    pub waiter: Option<ThreadId>,
    /// Whether its ticket is gone, and when it completed.
    pub released: bool,
    pub completed: Option<i64>,
}

pub struct Message {
    pub channel: Channel,
    pub bytes: Option<i64>,
    /// Indexed by [`SEND`] and [`RECEIVE`]. With neither, it was cancelled and waits to leave its queue.
    pub ends: [Option<End>; 2],
    next: Option<u32>,
}

/// The messages of a channel that lack the same end, as a linked list.
struct Unmatched {
    side: usize,
    first: u32,
    last: u32,
}

#[derive(Default)]
pub struct Messages {
    all: Slab<Message>,
    queues: HashMap<Channel, Unmatched>,
}

impl Messages {
    /// The message that the next end on this side of the channel belongs to.
    #[inline]
    pub fn claim(&mut self, channel: Channel, side: usize) -> u32 {
        loop {
            let mut new =
                || self.all.insert(Message { channel, bytes: None, ends: [None, None], next: None }) as u32;
            match self.queues.entry(channel) {
                Entry::Vacant(entry) => {
                    let id = new();
                    return entry.insert(Unmatched { side, first: id, last: id }).last;
                }
                Entry::Occupied(mut entry) if entry.get().side == side => {
                    let id = new();
                    self.all[std::mem::replace(&mut entry.get_mut().last, id) as usize].next = Some(id);
                    return id;
                }
                Entry::Occupied(mut entry) => {
                    let id = entry.get().first;
                    match self.all[id as usize].next.take() {
                        Some(next) => entry.get_mut().first = next,
                        None => drop(entry.remove()),
                    }
                    if self.all[id as usize].ends[1 - side].is_some() {
                        return id;
                    }
                    self.all.remove(id as usize);
                }
            }
        }
    }

    /// Takes back an end that turned out to be cancelled. Its partner is first in line again.
    pub fn withdraw(&mut self, id: u32, side: usize) {
        let message = &mut self.all[id as usize];
        message.ends[side] = None;
        if message.ends[1 - side].is_some() {
            match self.queues.entry(message.channel) {
                Entry::Vacant(entry) => drop(entry.insert(Unmatched { side: 1 - side, first: id, last: id })),
                Entry::Occupied(mut entry) if entry.get().side != side => {
                    message.next = Some(std::mem::replace(&mut entry.get_mut().first, id));
                }
                Entry::Occupied(_) => {}
            }
        }
    }

    /// Lets go of one end, and calls `retire` if that was the last.
    #[inline]
    pub fn release(&mut self, id: u32, side: usize, completed: Option<i64>, retire: impl FnOnce(&Message)) {
        let message = &mut self.all[id as usize];
        if let Some(end) = &mut message.ends[side] {
            (end.released, end.completed) = (true, completed);
        }
        if message.ends[1 - side].as_ref().is_some_and(|end| end.released) {
            retire(message);
            self.all.remove(id as usize);
        }
    }

    /// The messages that were never matched, or never finished.
    pub fn leftovers(&self) -> impl Iterator<Item = &Message> {
        self.all.iter().map(|(_, message)| message).filter(|message| message.ends.iter().any(Option::is_some))
    }
}

impl std::ops::Index<u32> for Messages {
    type Output = Message;

    fn index(&self, id: u32) -> &Message {
        &self.all[id as usize]
    }
}

impl std::ops::IndexMut<u32> for Messages {
    fn index_mut(&mut self, id: u32) -> &mut Message {
        &mut self.all[id as usize]
    }
}
