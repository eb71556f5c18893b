//! Each membership of a multicast group, from the join to the first data.

use super::ledger::Ledger;
use super::{Seen, row};
use foldhash::HashMap;
use tracecap_schemas::Text;
use tracecap_schemas::tables::MulticastJoin;
use tracecap_wire::transport::{What, group_key, socket_address};

/// The library's objects that stand for one row. Zero is for one that is not known yet.
#[derive(Clone, Copy)]
struct Member {
    row: i64,
    id: u64,
    context: u64,
    queue_pair: u64,
}

#[derive(Default)]
pub struct Groups {
    pub rows: Ledger<i64, MulticastJoin>,
    /// By [`group_key`], oldest first.
    members: HashMap<u32, Vec<Member>>,
}

impl Groups {
    pub fn is_in_use(&self) -> bool {
        !self.members.is_empty()
    }

    fn start(&mut self, seen: &Seen, id: u64, queue_pair: u64) -> i64 {
        let membership = self.rows.next_id(seen.process.process);
        let address =
            socket_address(seen.record.remote).map(|address| address.ip().to_string()).unwrap_or_default();
        self.rows
            .open(membership, row!(MulticastJoin from seen, membership: membership, address: address.into()));
        let member = Member { row: membership, id, context: seen.record.other, queue_pair };
        self.members.entry(group_key(seen.record.remote)).or_default().push(member);
        membership
    }

    /// Ends the memberships of one group, or of all, that `ends` picks.
    fn leave(&mut self, group: Option<u32>, at_ns: i64, ends: impl Fn(&Member) -> bool) {
        let mut leave = |members: &mut Vec<Member>| {
            for member in members.extract_if(.., |member| ends(member)) {
                self.rows
                    .close(member.row)
                    .into_iter()
                    .filter(|row| row.error.is_none())
                    .for_each(|row| row.left_ns = Some(at_ns));
            }
        };
        match group {
            Some(group) => self.members.get_mut(&group).into_iter().for_each(leave),
            None => self.members.values_mut().for_each(&mut leave),
        }
    }

    /// `device` is that of the record's queue pair.
    pub fn add(&mut self, seen: &Seen, device: Option<Text>) {
        let (object, group) = (seen.record.object, group_key(seen.record.remote));
        let members = self.members.get(&group).map_or(&[][..], Vec::as_slice);
        let is_open = |member: &&Member| {
            self.rows.peek(member.row).is_some_and(|row| row.joined_ns.is_none() && row.error.is_none())
        };
        let found = match seen.what {
            What::CmDestroyed => return self.leave(None, seen.start_ns, |member| member.id == object),
            What::CmLeft => return self.leave(Some(group), seen.start_ns, |member| member.id == object),
            What::Detached => {
                return self.leave(Some(group), seen.start_ns, |member| {
                    (member.id, member.queue_pair) == (0, object)
                });
            }
            What::CmJoining => Some(self.start(seen, object, 0)),
            What::CmEvent | What::CmFailed => {
                let own = |member: &&Member| {
                    (member.id, member.context) == (object, seen.record.other) && is_open(member)
                };
                // A failure's event may not name its group.
                let anywhere =
                    || (seen.record.error != 0).then(|| self.members.values().flatten().find(own)).flatten();
                members.iter().find(own).or_else(anywhere).map(|member| member.row)
            }
            What::Attached => {
                // librdmacm attaches as it reads a join's event, and programs do so just after.
                let unattached =
                    self.members.entry(group).or_default().iter_mut().find(|member| member.queue_pair == 0);
                let row = unattached
                    .map(|member| std::mem::replace(member, Member { queue_pair: object, ..*member }).row);
                row.or_else(|| Some(self.start(seen, 0, object)))
            }
            _ => {
                let own = members.iter().find(|member| member.queue_pair == object);
                own.or(members.first()).map(|member| member.row).or_else(|| Some(self.start(seen, 0, object)))
            }
        };
        let Some(row) = found.and_then(|row| self.rows.change(row)) else { return };
        row.device = row.device.take().or(device).or(seen.device());
        let (phase, at_ns) = match seen.what {
            _ if seen.record.error != 0 => return row.error = seen.error(),
            What::CmJoining => (&mut row.join_ns, seen.start_ns),
            What::CmEvent => (&mut row.joined_ns, seen.end_ns),
            What::Attached => (&mut row.attached_ns, seen.end_ns),
            What::FirstSent => (&mut row.first_sent_ns, seen.start_ns),
            What::FirstReceived => (&mut row.first_data_ns, seen.start_ns),
            _ => return,
        };
        phase.get_or_insert(at_ns);
    }
}
