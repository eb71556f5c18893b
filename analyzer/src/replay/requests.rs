//! Follows one process's requests from call to call, and says what each call does to which ticket.

use super::step::{Channel, Intent, Lines, Occasion, Op, Opening, ThreadId, TicketId};
use super::tickets::{Issued, Spare, Tickets};
use crate::job::{GroupId, Groups};
use crate::sites::SiteId;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use tracecap_schemas::calls::{ANY, Call, Outcome, Part};
use tracecap_wire::{Action, Form, Pattern};

/// A request's tickets. A non-blocking send-receive has two; a one-sided call has none.
#[derive(Clone, Copy)]
struct Held(u64);

impl Held {
    const NONE: Self = Self(u64::MAX);

    /// It is one number, so that it stays in a register.
    #[inline]
    fn with(self, id: TicketId) -> Self {
        let first = self.0 as TicketId;
        Self(if first == TicketId::MAX {
            self.0 << 32 | u64::from(id)
        } else {
            u64::from(id) << 32 | u64::from(first)
        })
    }

    #[inline]
    fn ids(mut self) -> impl Iterator<Item = TicketId> {
        std::iter::from_fn(move || {
            let id = self.0 as TicketId;
            self.0 = self.0 >> 32 | u64::MAX << 32;
            (id != TicketId::MAX).then_some(id)
        })
    }
}

#[derive(Default)]
pub struct Requests {
    active: HashMap<i64, Held>,
    /// Later requests with a handle that is still active. Libraries give all finished sends the same one.
    sharing: HashMap<i64, VecDeque<Held>>,
    persistent: HashMap<i64, (Intent, SiteId, Option<i64>)>,
    spare: Spare,
    /// Messages that a probe has seen, and no receive has taken yet.
    probed: HashMap<Channel, TicketId>,
    pub collectives: HashMap<GroupId, u64>,
    /// How many communicators, windows and files it has made and not freed.
    pub communicators: i64,
}

/// One call of one process, as it is turned into ops.
pub struct Lowering<'a> {
    pub requests: &'a mut Requests,
    pub tickets: &'a mut Tickets,
    pub groups: &'a Groups,
    pub lines: &'a mut Lines,
    pub thread: ThreadId,
    /// How many openings the thread had before those in `lines`.
    pub earlier_openings: u64,
    pub rank: i32,
    pub site: SiteId,
    pub span: Range<i64>,
}

impl Requests {
    pub fn open(&self) -> impl Iterator<Item = TicketId> {
        let held = self.active.values().chain(self.sharing.values().flatten());
        held.flat_map(|held| held.ids()).chain(self.probed.values().copied())
    }

    /// After calls that are missing, the handles that were in use may mean anything.
    pub fn forget(&mut self, tickets: &mut Tickets) {
        self.open().for_each(|id| tickets.amend(id, None));
        (self.active, self.sharing, self.probed) = Default::default();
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
    #[inline]
    pub fn lower(
        &mut self,
        (action, form): (Action, Form),
        group: Option<GroupId>,
        call: &Call,
        mut parts: impl Iterator<Item = Part>,
    ) {
        let rank = self.rank;
        let channel = |source: Option<i32>, destination: Option<i32>, tag: Option<i32>| {
            Some(Channel { group: group?, source: source?, destination: destination?, tag: tag? })
        };
        let sending = |synchronous| {
            channel(Some(rank), call.peer, call.tag).map(|channel| Intent::Send { channel, synchronous })
        };
        let receiving = || channel(call.peer, Some(rank), call.tag);
        match (action, call.outcome) {
            (Action::Create(..), Outcome::Done) => self.requests.communicators += 1,
            (Action::Free, Outcome::Done) => self.requests.communicators -= 1,
            _ => {}
        }
        match (action, call.outcome) {
            (Action::Complete(_), Outcome::Unfinished) => {
                let held = parts.filter_map(|part| self.requests.active.get(&part.request?));
                self.lines.ops.extend(held.flat_map(|held| held.ids()).map(Op::Await));
            }
            (Action::Complete(_), Outcome::Failed) => parts.for_each(|part| self.end(&part, Op::Abandon)),
            (_, Outcome::Failed | Outcome::Empty) => {}
            (Action::Send, _) => self.begin(form, call, sending(false)),
            (Action::SyncSend, _) => self.begin(form, call, sending(true)),
            (Action::Recv, _) => self.begin(form, call, receiving().map(Intent::Receive)),
            (Action::SendRecv, _) => {
                let half = parts.next().unwrap_or_default();
                let received = channel(self.world_rank(group, half.source), Some(rank), half.tag);
                let halves = [sending(false), received.map(Intent::Receive)].into_iter().flatten();
                let held = halves
                    .fold(Held::NONE, |held, intent| held.with(self.open(intent, self.site, call.bytes)));
                self.continue_with(form, call, held);
            }
            (Action::Probe, Outcome::Done) => {
                if let Some(channel) = receiving() {
                    let ticket = self.open(Intent::Receive(channel), self.site, call.bytes);
                    self.requests.probed.insert(channel, ticket);
                    self.lines.ops.push(Op::Await(ticket));
                }
            }
            (Action::Probe | Action::MatchedProbe, _) => {
                let ticket =
                    receiving().map(|channel| self.open(Intent::Receive(channel), self.site, call.bytes));
                self.lines.ops.extend(ticket.map(Op::Await));
                self.hold(call.request, ticket.into_iter().fold(Held::NONE, Held::with));
            }
            (Action::MatchedRecv, _) => {
                let held = parts.next().and_then(|part| self.release(part.request?));
                self.continue_with(form, call, held.unwrap_or(Held::NONE));
            }
            (Action::Start, _) => parts.filter_map(|part| part.request).for_each(|handle| self.start(handle)),
            (Action::Complete(_), _) => parts.for_each(
                #[inline(always)]
                |part| self.end(&part, Op::Finish),
            ),
            (Action::FreeRequest, _) => parts.for_each(|part| {
                part.request.map(|handle| self.requests.persistent.remove(&handle));
                self.end(&part, Op::Abandon);
            }),
            (Action::Collective(pattern, _) | Action::Create(pattern, _), _) if pattern != Pattern::Local => {
                let join = group.map(|group| self.join(group, call.peer));
                self.begin(form, call, join);
            }
            (Action::Finalize, _) => {
                let sequence = |group| self.requests.collectives.get(&group).copied().unwrap_or(0);
                let join = group.map(|group| Intent::Join {
                    occasion: Occasion { group, sequence: sequence(group), start: u32::MAX },
                    root: None,
                });
                self.begin(form, call, join);
            }
            (Action::Free, _) => drop(group.map(|group| self.requests.collectives.remove(&group))),
            _ => self.hold(call.request, Held::NONE),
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

    #[inline(always)]
    fn open(&mut self, intent: Intent, site: SiteId, bytes: Option<i64>) -> TicketId {
        if let Intent::Receive(channel) = intent
            && let Some(probed) = self.take_probed(&channel)
        {
            return probed;
        }
        let place = (self.thread, self.earlier_openings + self.lines.openings.len() as u64);
        let id = self.tickets.issue(&mut self.requests.spare, Issued { intent, at: self.span.start, place });
        self.lines.openings.push(Opening { id, site, intent: Some(intent), bytes: bytes.into() });
        id
    }

    #[inline]
    fn close(&mut self, id: TicketId, op: impl Fn(TicketId) -> Op) {
        self.lines.ops.push(op(id));
        self.requests.spare.push_back((id, self.span.end));
    }

    #[inline]
    fn take_probed(&mut self, channel: &Channel) -> Option<TicketId> {
        if self.requests.probed.is_empty() { None } else { self.requests.probed.remove(channel) }
    }

    #[inline(always)]
    fn begin(&mut self, form: Form, call: &Call, intent: Option<Intent>) {
        let held = match (form, intent) {
            (Form::Persistent, Some(intent)) => {
                return self
                    .requests
                    .persistent
                    .extend(call.request.map(|handle| (handle, (intent, self.site, call.bytes))));
            }
            (Form::Persistent, None) => return,
            (_, Some(intent)) => Held::NONE.with(self.open(intent, self.site, call.bytes)),
            (_, None) => Held::NONE,
        };
        self.continue_with(form, call, held);
    }

    /// A blocking call finishes its tickets, and any other leaves them with its request.
    #[inline(always)]
    fn continue_with(&mut self, form: Form, call: &Call, held: Held) {
        let ids = held.ids();
        match (form, call.outcome) {
            (Form::Blocking, Outcome::Unfinished) => self.lines.ops.extend(ids.map(Op::Await)),
            (Form::Blocking, _) => ids.for_each(|id| self.close(id, Op::Finish)),
            _ => self.hold(call.request, held),
        }
    }

    fn start(&mut self, handle: i64) {
        let Some((intent, site, bytes)) = self.requests.persistent.get_mut(&handle) else { return };
        if let Intent::Join { occasion, .. } = intent {
            occasion.start = occasion.start.wrapping_add(1);
        }
        let (intent, site, bytes) = (*intent, *site, *bytes);
        let ticket = self.open(intent, site, bytes);
        self.hold(Some(handle), Held::NONE.with(ticket));
    }

    #[inline]
    fn hold(&mut self, handle: Option<i64>, held: Held) {
        match handle.map(|handle| self.requests.active.entry(handle)) {
            Some(Entry::Vacant(entry)) => drop(entry.insert(held)),
            Some(Entry::Occupied(entry)) => {
                self.requests.sharing.entry(*entry.key()).or_default().push_back(held)
            }
            None => {}
        }
    }

    #[inline]
    fn release(&mut self, handle: i64) -> Option<Held> {
        let Requests { active, sharing, .. } = self.requests;
        match sharing.get_mut(&handle).and_then(VecDeque::pop_front) {
            Some(next) => active.insert(handle, next),
            None => active.remove(&handle),
        }
    }

    /// Ends a request, with what its status says.
    #[inline(always)]
    fn end(&mut self, part: &Part, op: impl Fn(TicketId) -> Op) {
        let Some(held) = part.request.and_then(|handle| self.release(handle)) else { return };
        for mut id in held.ids() {
            if part.cancelled {
                self.tickets.amend(id, None);
            } else if let Intent::Receive(posted) = self.tickets.issued[id as usize].intent
                && posted.has_wildcard()
            {
                id = self.resolve(id, posted, part);
            }
            self.close(id, &op);
        }
    }

    /// Gives a wildcard the channel of its status, and returns the ticket that stands for the receive.
    fn resolve(&mut self, id: TicketId, posted: Channel, part: &Part) -> TicketId {
        let Some((source, tag)) = self.world_rank(Some(posted.group), part.source).zip(part.tag) else {
            return id;
        };
        let channel = Channel { source, tag, ..posted };
        // A probe may already have stood in for it.
        let probed = self.take_probed(&channel);
        self.tickets.amend(id, probed.is_none().then_some(Intent::Receive(channel)));
        probed.inspect(|_| self.close(id, Op::Abandon)).unwrap_or(id)
    }
}
