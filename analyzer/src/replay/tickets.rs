//! Numbers the tickets as the script is written, so that the replay can keep them in a short table.

use super::step::{Amendment, Intent, LEEWAY_NS, ThreadId, TicketId};
use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub struct Issued {
    pub intent: Intent,
    pub at: i64,
    /// As in [`Amendment`].
    pub place: (ThreadId, u64),
}

/// One process's ids that are not in use, each with the time after which the replay is done with it.
pub type Spare = VecDeque<(TicketId, i64)>;

#[derive(Default)]
pub struct Tickets {
    pub issued: Vec<Issued>,
    pub amendments: Vec<Amendment>,
}

impl Tickets {
    #[inline]
    pub fn issue(&mut self, spare: &mut Spare, issued: Issued) -> TicketId {
        match spare.pop_front_if(|(_, busy_until)| *busy_until + LEEWAY_NS < issued.at) {
            Some((id, _)) => {
                self.issued[id as usize] = issued;
                id
            }
            None => {
                self.issued.push(issued);
                self.issued.len() as TicketId - 1
            }
        }
    }

    /// None cancels it.
    pub fn amend(&mut self, id: TicketId, intent: Option<Intent>) {
        self.amendments.push(Amendment { id, place: self.issued[id as usize].place, intent });
    }
}
