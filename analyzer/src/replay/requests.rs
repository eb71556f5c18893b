//! Follows one process's requests from call to call, and says what each call does to which ticket.

use super::step::{Channel, Intent, Occasion, Op, Ticket, TicketId};
use crate::job::{GroupId, Groups, ProcessId};
use crate::sites::SiteId;
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use tracecap_schemas::calls::{ANY, Call, Outcome, Part};
use tracecap_wire::{Action, Form, Function, Pattern};

/// A request's tickets. A non-blocking send-receive has two; a one-sided call has none.
type Held = [Option<TicketId>; 2];

#[derive(Default)]
pub struct Requests {
    active: HashMap<i64, Held>,
    /// Later requests with a handle that is still active. Libraries give all finished sends the same one.
    sharing: HashMap<i64, VecDeque<Held>>,
    persistent: HashMap<i64, Ticket>,
    /// Messages that a probe has seen, and no receive has taken yet.
    probed: HashMap<Channel, TicketId>,
    pub collectives: HashMap<GroupId, u64>,
    /// How many communicators, windows and files it has made and not freed.
    pub communicators: i64,
}

/// One call of one process, as it is turned into ops.
pub struct Lowering<'a> {
    pub requests: &'a mut Requests,
    pub tickets: &'a mut Slab<Ticket>,
    pub groups: &'a Groups,
    pub process: ProcessId,
    pub rank: i32,
    pub site: SiteId,
    pub ops: SmallVec<[Op; 2]>,
}

impl Requests {
    /// After calls that are missing, the handles that were in use may mean anything.
    pub fn forget(&mut self, tickets: &mut Slab<Ticket>) {
        let sharing = self.sharing.drain().flat_map(|(_, held)| held);
        let held = self.active.drain().map(|(_, held)| held).chain(sharing).flatten().flatten();
        held.chain(self.probed.drain().map(|(_, id)| id))
            .for_each(|id| tickets[id as usize].cancelled = true);
    }
}

impl Channel {
    /// Whether a receive on this channel takes a message on that one.
    pub fn takes(&self, sent: &Self) -> bool {
        (self.group, self.destination) == (sent.group, sent.destination)
            && [ANY, sent.source].contains(&self.source)
            && [ANY, sent.tag].contains(&self.tag)
    }

    pub fn has_wildcard(&self) -> bool {
        self.source == ANY || self.tag == ANY
    }
}

impl Lowering<'_> {
    pub fn lower(&mut self, function: Function, call: &Call, mut parts: impl Iterator<Item = Part>) {
        let group = call.communicator.and_then(|communicator| self.groups.id(communicator));
        let rank = self.rank;
        let channel = |source: Option<i32>, destination: Option<i32>, tag: Option<i32>| {
            Some(Channel { group: group?, source: source?, destination: destination?, tag: tag? })
        };
        let sending = |synchronous| {
            channel(Some(rank), call.peer, call.tag).map(|channel| Intent::Send { channel, synchronous })
        };
        let receiving = || channel(call.peer, Some(rank), call.tag);
        match (function.action(), call.outcome) {
            (Action::Create(..), Outcome::Done) => self.requests.communicators += 1,
            (Action::Free, Outcome::Done) => self.requests.communicators -= 1,
            _ => {}
        }
        match (function.action(), call.outcome) {
            (Action::Complete(_), Outcome::Unfinished) => {
                let held = parts.filter_map(|part| self.requests.active.get(&part.request?));
                self.ops.extend(held.flatten().flatten().copied().map(Op::Await));
            }
            (Action::Complete(_), Outcome::Failed) => parts.for_each(|part| self.end(&part, Op::Abandon)),
            (_, Outcome::Failed | Outcome::Empty) => {}
            (Action::Send, _) => self.begin(function, call, [sending(false), None]),
            (Action::SyncSend, _) => self.begin(function, call, [sending(true), None]),
            (Action::Recv, _) => self.begin(function, call, [receiving().map(Intent::Receive), None]),
            (Action::SendRecv, _) => {
                let half = parts.next().unwrap_or_default();
                let received = channel(self.world_rank(group, half.source), Some(rank), half.tag);
                self.begin(function, call, [sending(false), received.map(Intent::Receive)]);
            }
            (Action::Probe, Outcome::Done) => {
                if let Some(channel) = receiving() {
                    let ticket = self.open(self.ticket(Intent::Receive(channel), call.bytes));
                    self.requests.probed.insert(channel, ticket);
                    self.ops.push(Op::Await(ticket));
                }
            }
            (Action::Probe | Action::MatchedProbe, _) => {
                let ticket =
                    receiving().map(|channel| self.open(self.ticket(Intent::Receive(channel), call.bytes)));
                self.ops.extend(ticket.map(Op::Await));
                self.hold(call.request, [ticket, None]);
            }
            (Action::MatchedRecv, _) => {
                let held = parts.next().and_then(|part| self.release(part.request?));
                self.continue_with(function, call, held.unwrap_or_default());
            }
            (Action::Start, _) => parts.filter_map(|part| part.request).for_each(|handle| self.start(handle)),
            (Action::Complete(_), _) => parts.for_each(|part| self.end(&part, Op::Finish)),
            (Action::FreeRequest, _) => parts.for_each(|part| {
                part.request.map(|handle| self.requests.persistent.remove(&handle));
                self.end(&part, Op::Abandon);
            }),
            (Action::Collective(pattern, _) | Action::Create(pattern, _), _) if pattern != Pattern::Local => {
                let join = group.map(|group| self.join(group, call.peer));
                self.begin(function, call, [join, None]);
            }
            (Action::Finalize, _) => {
                let sequence = |group| self.requests.collectives.get(&group).copied().unwrap_or(0);
                let join = group.map(|group| Intent::Join {
                    occasion: Occasion { group, sequence: sequence(group), start: u32::MAX },
                    root: None,
                });
                self.begin(function, call, [join, None]);
            }
            (Action::Free, _) => drop(group.map(|group| self.requests.collectives.remove(&group))),
            _ => self.hold(call.request, [None, None]),
        }
    }

    fn world_rank(&self, group: Option<GroupId>, rank: Option<i32>) -> Option<i32> {
        if rank? == ANY { rank } else { self.groups[group?].world_rank(self.rank, rank?) }
    }

    fn join(&mut self, group: GroupId, root: Option<i32>) -> Intent {
        let count = self.requests.collectives.entry(group).or_default();
        *count += 1;
        Intent::Join { occasion: Occasion { group, sequence: *count - 1, start: 0 }, root }
    }

    fn ticket(&self, intent: Intent, bytes: Option<i64>) -> Ticket {
        Ticket {
            intent,
            process: self.process,
            site: self.site,
            bytes,
            cancelled: false,
            link: None,
            linked_at: 0,
            uses: 2,
        }
    }

    fn open(&mut self, ticket: Ticket) -> TicketId {
        if let Intent::Receive(channel) = ticket.intent
            && let Some(probed) = self.take_probed(&channel)
        {
            return probed;
        }
        let id = self.tickets.insert(ticket) as TicketId;
        self.ops.push(Op::Open(id));
        id
    }

    fn take_probed(&mut self, channel: &Channel) -> Option<TicketId> {
        if self.requests.probed.is_empty() { None } else { self.requests.probed.remove(channel) }
    }

    fn begin(&mut self, function: Function, call: &Call, intents: [Option<Intent>; 2]) {
        if function.form() == Form::Persistent {
            let template = call.request.zip(intents[0].map(|intent| self.ticket(intent, call.bytes)));
            return self.requests.persistent.extend(template);
        }
        let held = intents.map(|intent| intent.map(|intent| self.open(self.ticket(intent, call.bytes))));
        self.continue_with(function, call, held);
    }

    /// A blocking call finishes its tickets, and any other leaves them with its request.
    fn continue_with(&mut self, function: Function, call: &Call, held: Held) {
        match (function.form(), call.outcome) {
            (Form::Blocking, Outcome::Unfinished) => {
                self.ops.extend(held.into_iter().flatten().map(Op::Await))
            }
            (Form::Blocking, _) => self.ops.extend(held.into_iter().flatten().map(Op::Finish)),
            _ => self.hold(call.request, held),
        }
    }

    fn start(&mut self, handle: i64) {
        let Some(template) = self.requests.persistent.get_mut(&handle) else { return };
        if let Intent::Join { occasion, .. } = &mut template.intent {
            occasion.start = occasion.start.wrapping_add(1);
        }
        let ticket = *template;
        let ticket = self.open(ticket);
        self.hold(Some(handle), [Some(ticket), None]);
    }

    fn hold(&mut self, handle: Option<i64>, held: Held) {
        match handle.map(|handle| self.requests.active.entry(handle)) {
            Some(Entry::Vacant(entry)) => drop(entry.insert(held)),
            Some(Entry::Occupied(entry)) => {
                self.requests.sharing.entry(*entry.key()).or_default().push_back(held)
            }
            None => {}
        }
    }

    fn release(&mut self, handle: i64) -> Option<Held> {
        let Requests { active, sharing, .. } = self.requests;
        match sharing.get_mut(&handle).and_then(VecDeque::pop_front) {
            Some(next) => active.insert(handle, next),
            None => active.remove(&handle),
        }
    }

    /// Ends a request, with what its status says.
    fn end(&mut self, part: &Part, op: fn(TicketId) -> Op) {
        for mut id in part.request.and_then(|handle| self.release(handle)).into_iter().flatten().flatten() {
            self.tickets[id as usize].cancelled = part.cancelled;
            if let Intent::Receive(posted) = self.tickets[id as usize].intent
                && posted.has_wildcard()
                && let Some((source, tag)) = self.world_rank(Some(posted.group), part.source).zip(part.tag)
                && !part.cancelled
            {
                let channel = Channel { source, tag, ..posted };
                let ticket = &mut self.tickets[id as usize];
                ticket.intent = Intent::Receive(channel);
                // The probe has already stood in for this receive.
                if let Some(probed) = self.take_probed(&channel) {
                    self.tickets[id as usize].cancelled = true;
                    self.ops.push(Op::Abandon(std::mem::replace(&mut id, probed)));
                }
            }
            self.ops.push(op(id));
        }
    }
}
