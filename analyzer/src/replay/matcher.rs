//! What happens when a thread enters or leaves a step.

use super::gatherings::{Gatherings, Member};
use super::messages::{End, Messages, RECEIVE, SEND};
use super::remains::{Arguments, Mismatch};
use super::rows::Rows;
use super::step::{Channel, Intent, Occasion, Op, Opening, Step, ThreadId, Ticket, TicketId};
use super::trust::Trust;
use crate::blame::{Blame, Need, Needs, OpenRequest, WaitKind};
use crate::job::ProcessId;
use crate::sites::{SiteId, Sites};
use tracecap_wire::{Action, Pattern};

pub struct Matcher<'a> {
    pub blame: Blame<'a>,
    pub trust: Trust,
    pub rows: Rows<'a>,
    /// By id, those that are open.
    pub tickets: Vec<Option<Ticket>>,
    pub messages: Messages,
    pub gatherings: Gatherings,
    /// For each process: how many messages have come before their receive, and who sent the last.
    pub early: Vec<(u32, i32)>,
    pub mismatches: Vec<Mismatch>,
}

/// A ticket as it comes to be matched.
#[derive(Clone, Copy)]
struct Begun {
    thread: ThreadId,
    process: ProcessId,
    site: SiteId,
    bytes: Option<i64>,
    at: i64,
}

/// Whether two members may make these calls as one collective.
fn agree(a: &Arguments, b: &Arguments, is_inter: bool, sites: &Sites) -> bool {
    let Some((function, other)) = sites[a.site].function.zip(sites[b.site].function) else { return true };
    let differ = |a: Option<i64>, b: Option<i64>| a.zip(b).is_some_and(|(a, b)| a != b);
    match function.action() {
        // Libraries let the ranks read or write a file in different ways.
        Action::Collective(Pattern::Loose, _) if function.action() == other.action() => true,
        _ if !function.is_like(other) => false,
        Action::Collective(Pattern::Neighbours, _) => true,
        _ => {
            is_inter
                || !differ(a.root.map(i64::from), b.root.map(i64::from))
                    && (function.is_varying() || !differ(a.bytes, b.bytes))
        }
    }
}

fn side(intent: &Intent) -> usize {
    if matches!(intent, Intent::Send { .. }) { SEND } else { RECEIVE }
}

fn awaited(ops: &[Op]) -> impl Iterator<Item = TicketId> {
    ops.iter().filter_map(|op| if let Op::Await(id) | Op::Finish(id) = op { Some(*id) } else { None })
}

/// None for one that was cancelled before the replay came to it.
#[inline]
fn open(tickets: &[Option<Ticket>], id: TicketId) -> Option<&Ticket> {
    tickets.get(id as usize)?.as_ref()
}

impl Matcher<'_> {
    #[inline]
    pub fn enter(&mut self, thread: ThreadId, step: &Step, openings: &[Opening], ops: &[Op]) {
        self.blame.enter(thread, step);
        for opening in openings {
            let Some(intent) = &opening.intent else { continue };
            let Opening { id, site, bytes, .. } = *opening;
            let begun = Begun {
                thread,
                process: self.blame.process(thread),
                site,
                bytes: bytes.get(),
                at: step.start,
            };
            let link = self.link(intent, begun);
            if self.tickets.len() <= id as usize {
                self.tickets.resize(id as usize + 1, None);
            }
            let Begun { process, bytes, at: linked_at, .. } = begun;
            let (intent, cancelled, in_passing) = (*intent, false, step.in_passing);
            self.tickets[id as usize] =
                Some(Ticket { intent, process, site, bytes, cancelled, in_passing, link, linked_at });
        }
        awaited(ops).for_each(|id| self.set_waiter(id, thread, step, true));
    }

    /// Changes a ticket that is already open. None cancels it.
    pub fn amend(&mut self, id: TicketId, intent: Option<Intent>) {
        if let Some(Some(ticket)) = self.tickets.get_mut(id as usize) {
            (ticket.cancelled, ticket.intent) = (intent.is_none(), intent.unwrap_or(ticket.intent));
        }
    }

    #[inline]
    pub fn leave(&mut self, thread: ThreadId, step: &Step, ops: &[Op]) {
        if ops.is_empty() {
            let Rows { sites, sinks, .. } = &mut self.rows;
            return self.blame.leave(thread, step, &Needs::new(step), sites, sinks);
        }
        self.leave_waiting(thread, step, ops);
    }

    fn leave_waiting(&mut self, thread: ThreadId, step: &Step, ops: &[Op]) {
        for id in awaited(ops) {
            // A wildcard that stayed open for longer than the feed reads ahead is matched only now.
            if let Some(ticket) =
                open(&self.tickets, id).filter(|ticket| ticket.link.is_none() && !ticket.cancelled)
            {
                let ticket @ Ticket { process, site, bytes, .. } = *ticket;
                let link = self.link(&ticket.intent, Begun { thread, process, site, bytes, at: step.start });
                self.tickets[id as usize] = Some(Ticket { link, linked_at: step.start, ..ticket });
            }
            self.set_waiter(id, thread, step, false);
        }
        let mut needs = Needs::new(step);
        for ticket in awaited(ops).filter_map(|id| open(&self.tickets, id)).filter(|ticket| !ticket.cancelled)
        {
            match (ticket.link, ticket.intent) {
                (None, _) => {}
                (Some(link), Intent::Join { occasion, root }) => {
                    let is_root = root.is_some() && root == self.rows.job[ticket.process].rank;
                    let sources = self.rows.groups.sources(ticket.process, occasion.group);
                    self.gatherings.all[link as usize].add_needs(is_root, sources, &mut needs);
                }
                (Some(link), intent) => {
                    let message = &self.messages[link];
                    needs.bytes = needs.bytes.saturating_add(message.bytes.unwrap_or(0));
                    let Some(End { position, site, released, completed, .. }) =
                        &message.ends[1 - side(&intent)]
                    else {
                        continue;
                    };
                    needs.partners.push(position.thread);
                    let until = if *released { completed.unwrap_or(i64::MIN) } else { i64::MAX };
                    if until > step.start {
                        needs.open.push(OpenRequest {
                            thread: position.thread,
                            site: *site,
                            bytes: message.bytes.unwrap_or(0),
                            until,
                        });
                    }
                    match intent {
                        Intent::Send { synchronous: true, .. } => {
                            needs.require(Need { position, kind: WaitKind::LateReceiver });
                        }
                        Intent::Send { .. } => needs.suspect(Need { position, kind: WaitKind::LateReceiver }),
                        _ => needs.require(Need { position, kind: WaitKind::LateSender }),
                    }
                }
            }
        }
        // The receive that follows a probe needs its message no more than the probe did.
        let is_in_passing = |id| open(&self.tickets, id).is_some_and(|ticket| ticket.in_passing);
        needs.can_be_put_off = step.in_passing || awaited(ops).all(is_in_passing);
        self.blame.leave(thread, step, &needs, &self.rows.sites, self.rows.sinks);
        drop(needs);
        for &op in ops {
            match op {
                Op::Finish(id) => self.close(id, Some(step.end)),
                Op::Abandon(id) => self.close(id, None),
                Op::Await(_) => {}
            }
        }
    }

    /// A ticket's message or collective, if it can have one.
    #[inline(always)]
    fn link(&mut self, intent: &Intent, ticket: Begun) -> Option<u32> {
        match *intent {
            Intent::Receive(channel) if channel.has_wildcard() => None,
            Intent::Send { channel, .. } | Intent::Receive(channel) => {
                self.post(ticket, channel, side(intent))
            }
            Intent::Join { occasion, root } => self.join(ticket, occasion, root),
        }
    }

    #[inline(always)]
    fn post(&mut self, ticket: Begun, channel: Channel, side: usize) -> Option<u32> {
        let Begun { thread, at: now, .. } = ticket;
        let peer = if side == SEND { channel.destination } else { channel.source };
        let peer = self.rows.job.peer(ticket.process, peer)?;
        if !self.trust.holds(ticket.process, now) || !self.trust.holds(peer, now) {
            return None;
        }
        let id = self.messages.claim(channel, side);
        let message = &mut self.messages[id];
        if let Some(waiter) = message.ends[1 - side].as_ref().and_then(|end| end.waiter) {
            self.blame.level_with_waiter(thread, waiter);
        }
        let (length, sender) = &mut self.early[if side == SEND { peer } else { ticket.process } as usize];
        if side == SEND {
            message.bytes = ticket.bytes;
            if message.ends[RECEIVE].is_none() {
                (*length, *sender) = (*length + 1, channel.source);
            }
        } else {
            self.blame.note_queue(thread, *length, *sender);
            *length = length.saturating_sub(message.ends[SEND].is_some().into());
        }
        let position = self.blame.position(thread);
        message.ends[side] = Some(End {
            position,
            process: ticket.process,
            site: ticket.site,
            waiter: None,
            released: false,
            completed: None,
        });
        Some(id)
    }

    fn join(&mut self, ticket: Begun, occasion: Occasion, root: Option<i32>) -> Option<u32> {
        let (Rows { job, groups, sites, .. }, Begun { thread, at: now, .. }) = (&self.rows, ticket);
        let rank = job[ticket.process].rank?;
        let expected = self.trust.members(job, groups, occasion.group, ticket.process, now)?;
        let pattern = match sites[ticket.site].action()? {
            _ if groups[occasion.group].is_inter() => Pattern::Loose,
            Action::Collective(pattern, _) | Action::Create(pattern, _) => pattern,
            _ => Pattern::Loose,
        };
        let id = self.gatherings.find_or_start(occasion, pattern, expected);
        let gathering = &mut self.gatherings.all[id as usize];
        let arguments = Arguments { process: ticket.process, site: ticket.site, root, bytes: ticket.bytes };
        let first = *gathering.agreed.get_or_insert(arguments);
        let is_same = (first.site, first.root, first.bytes) == (ticket.site, root, ticket.bytes);
        if !is_same && !agree(&first, &arguments, groups[occasion.group].is_inter(), sites) {
            match self.mismatches.iter_mut().find(|known| known.occasion.group == occasion.group) {
                Some(known) => known.others.extend((known.occasion == occasion).then_some(arguments)),
                None => self.mismatches.push(Mismatch { occasion, at: now, first, others: vec![arguments] }),
            }
        }
        if let Some((peer, since)) = gathering.yardstick() {
            self.blame.level(thread, peer, (now - since) as f64);
        }
        let member = Member { rank, position: self.blame.position(thread), site: ticket.site };
        gathering.enter(member, root == Some(rank), ticket.bytes.unwrap_or(0));
        Some(id)
    }

    /// Notes that a thread waits for a ticket in `step`, or that it no longer does.
    #[inline]
    fn set_waiter(&mut self, id: TicketId, thread: ThreadId, step: &Step, waits: bool) {
        let Some(ticket) = open(&self.tickets, id).filter(|_| !step.in_passing) else { return };
        match (ticket.link, ticket.intent, waits) {
            (None, ..) => {}
            (Some(link), Intent::Join { .. }, true) => {
                let is_held = self.blame.is_held(thread, step);
                self.gatherings.all[link as usize].add_waiter(thread, step.start, is_held);
            }
            (Some(link), Intent::Join { .. }, false) => self.gatherings.all[link as usize].remove_waiter(),
            (Some(link), intent, _) => {
                if let Some(end) = &mut self.messages[link].ends[side(&intent)] {
                    end.waiter = waits.then_some(thread);
                }
            }
        }
    }

    #[inline]
    fn close(&mut self, id: TicketId, completed: Option<i64>) {
        let Some(Ticket { link: Some(link), intent, cancelled, process, linked_at, bytes, .. }) =
            self.tickets.get_mut(id as usize).and_then(Option::take)
        else {
            return;
        };
        match intent {
            Intent::Join { root, .. } => {
                // A library may skip a collective that has no data.
                if let Some((evidence, left)) =
                    self.rows.sinks.evidence.as_mut().zip(completed.filter(|_| bytes != Some(0)))
                {
                    let is_root = root.is_some() && root == self.rows.job[process].rank;
                    evidence.add_stay(self.rows.job, link, process, is_root, linked_at, left);
                }
                self.gatherings.release(link, |done| self.rows.collective(link, done));
            }
            _ if cancelled => self.messages.withdraw(link, side(&intent)),
            _ => self.messages.release(link, side(&intent), completed, |done| self.rows.message(done)),
        }
    }
}
