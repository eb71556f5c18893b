//! Counts finished messages and collectives, and makes their rows.

use super::gatherings::Gathering;
use super::messages::{End, Message};
use crate::clocks::evidence::Passage;
use crate::derived::Sinks;
use crate::job::{Groups, Job};
use crate::sites::Sites;
use crate::timeline::{Item, Kind};
use tracecap_schemas::tables;
use tracecap_wire::Pattern;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub messages: i64,
    pub unmatched_sends: i64,
    pub unmatched_receives: i64,
    /// Those that seem to arrive before they were sent.
    pub early_messages: i64,
}

pub struct Rows<'a> {
    pub job: &'a Job,
    pub groups: &'a Groups,
    pub sinks: &'a mut Sinks,
    /// As they were when first seen, without their totals.
    pub sites: Sites,
    pub totals: Totals,
}

impl Rows<'_> {
    #[inline]
    pub fn message(&mut self, message: &Message) {
        let [send, receive] = message.ends.each_ref().map(Option::as_ref);
        self.totals.messages += 1;
        self.totals.unmatched_sends += i64::from(receive.is_none());
        self.totals.unmatched_receives += i64::from(send.is_none());
        if let Some((send, receive)) = send.zip(receive)
            && let Some(arrived) = receive.completed
        {
            self.totals.early_messages += i64::from(arrived < send.position.at);
            if let Some(recorder) = &mut self.sinks.recorder {
                let kind = Kind::Message {
                    to: receive.position.thread,
                    bytes: message.bytes.unwrap_or(0),
                    tag: message.channel.tag,
                };
                recorder.push(
                    send.position.thread,
                    Item { start: send.position.at, end: arrived.max(send.position.at), kind },
                );
            }
            if let Some(evidence) = &mut self.sinks.evidence {
                let passage = Passage { sent: send.position.at, arrived };
                evidence.add(self.job.host_id(send.process), self.job.host_id(receive.process), passage);
            }
        }
        let began = |end: &End| end.position.at + self.job.start_ns;
        let place = |end: &End| self.sites[end.site].place.clone();
        self.sinks.messages.push(|| tables::Message {
            src_rank: message.channel.source,
            dst_rank: message.channel.destination,
            tag: message.channel.tag,
            bytes: message.bytes,
            communicator: self.groups[message.channel.group].communicator,
            send_ns: send.map(began),
            post_ns: receive.map(began),
            recv_ns: receive.and_then(|end| end.completed).map(|time| time + self.job.start_ns),
            send_site: send.map(place),
            recv_site: receive.map(place),
        });
    }

    pub fn collective(&mut self, id: u32, gathering: &Gathering) {
        let Some(last) = &gathering.last else { return };
        if let Some(evidence) = &mut self.sinks.evidence {
            // With a count for each member, some pairs may have nothing for each other and never meet.
            let is_sparse = self.sites[last.site].function.is_some_and(|function| function.is_varying());
            evidence.end_collective(id, if is_sparse { Pattern::Loose } else { gathering.pattern });
        }
        let group = &self.groups[gathering.occasion.group];
        self.sinks.collectives.push(|| tables::Collective {
            function: self.sites[last.site].name.clone(),
            communicator: group.communicator,
            sequence: gathering.occasion.sequence as i64,
            ranks: gathering.entered as i32,
            size: group.size() as i32,
            bytes: gathering.bytes,
            first_enter_ns: gathering.first_entry + self.job.start_ns,
            last_enter_ns: last.position.at + self.job.start_ns,
            last_rank: last.rank,
            call_site: self.sites[last.site].place.clone(),
        });
    }
}
