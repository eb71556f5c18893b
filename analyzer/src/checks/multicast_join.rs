//! A multicast join failed, or data came long after it. Silence counts only while a sender is known to have sent.

use super::{Check, Problem, span, who};
use crate::causes::Description;
use crate::job::{Job, ProcessId};
use crate::words::{count, seconds};
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::tables::MulticastJoin;

pub const CHECK: Check =
    Check { name: "multicast-join", examine: |job, _| failed(job).into_iter().chain(late(job)).collect() };

/// A switch that is ready passes data on far sooner.
const LATE_NS: i64 = 50_000_000;
/// A sender shows that it kept sending by at least so many datagrams to each of its groups.
const DATAGRAMS: f64 = 3.0;

fn evidence_sql(condition: &str) -> String {
    format!(
        "SELECT rank, host, address, join_ns, joined_ns - join_ns AS event_ns, first_data_ns - joined_ns AS silent_ns, error \
         FROM multicast_joins WHERE {condition} ORDER BY join_ns"
    )
}

fn failed(job: &Job) -> Option<Problem> {
    let began = |row: &MulticastJoin| row.join_ns.or(row.attached_ns);
    let failures = job.transport.joins.iter().filter(|row| row.error.is_some()).collect_vec();
    let first = *failures.first()?;
    let held = job.transport.joins.iter().filter(|row| {
        row.host == first.host && row.error.is_none() && row.attached_ns.or(row.joined_ns).is_some()
    });
    let held = held
        .filter(|row| {
            began(first).is_none_or(|failed| {
                began(row) < Some(failed) && row.left_ns.is_none_or(|left| left > failed)
            })
        })
        .count();
    let moment = |row: &&MulticastJoin| {
        let at = began(row).unwrap_or(job[job.id(row.process)?].start_ns);
        span(job, row.process, at, at)
    };
    let spans = failures.iter().filter_map(moment).collect_vec();
    let description = Description {
        culprit: Some(first.address.clone()),
        summary: format!(
            "{} had {} fail with {}, from {} on, when the host held {}.",
            who(job, &spans),
            count(failures.len(), "multicast join"),
            first.error.clone().unwrap_or_default(),
            first.address,
            count(held, "membership")
        ),
        advice: format!("Use at most {held} memberships on a host, or share groups."),
        admin_advice: Some("Check the adapter's max_mcast_grp and max_mcast_qp_attach, net.ipv4.igmp_max_memberships, and the switches' multicast tables.".into()),
        evidence_sql: evidence_sql("error IS NOT NULL"),
    };
    Some(Problem::new(spans, description))
}

/// How long a member heard nothing while another process was sending to its group.
fn silence(job: &Job, member: &MulticastJoin, group: &[&MulticastJoin]) -> Option<(ProcessId, Range<i64>)> {
    // A member that only sends never looks for data.
    let listens = job
        .transport
        .devices
        .iter()
        .any(|device| device.process == member.process && device.receives > Some(0));
    let process = job.id(member.process).filter(|_| listens && member.first_sent_ns.is_none())?;
    let joined = job.time(process, member.joined_ns.max(member.attached_ns)?);
    let heard =
        member.first_data_ns.or(member.left_ns).map_or(job.span(process).end, |ns| job.time(process, ns));
    let sent_meanwhile = |sender: &&MulticastJoin| {
        let id = job.id(sender.process).filter(|&id| id != process)?;
        let span = joined.max(job.time(id, sender.first_sent_ns?))..heard;
        let groups = job
            .transport
            .joins
            .iter()
            .filter(|row| row.process == sender.process && row.first_sent_ns.is_some())
            .count();
        let sends = job
            .transport
            .counters
            .iter()
            .filter(|row| row.process == Some(sender.process) && &*row.name == "sends");
        let sends = sends.map(|row| (job.time(id, row.time_ns), row.value));
        let overlap = |((from, before), (to, after)): ((i64, i64), (i64, i64))| {
            (after - before) as f64 * (to.min(span.end) - from.max(span.start)).max(0) as f64
                / (to - from).max(1) as f64
        };
        (sends.tuple_windows().map(overlap).sum::<f64>() >= DATAGRAMS * groups as f64).then_some(span)
    };
    (heard - joined > LATE_NS)
        .then(|| group.iter().find_map(sent_meanwhile))?
        .filter(|span| span.end - span.start > LATE_NS)
        .map(|span| (process, span))
}

fn late(job: &Job) -> Option<Problem> {
    let groups = job.transport.joins.iter().into_group_map_by(|row| &row.address);
    let members = job.transport.joins.iter().filter(|row| row.error.is_none());
    let late = members
        .filter_map(|row| Some((row, silence(job, row, &groups[&row.address])?)))
        .sorted_by_key(|(_, (_, span))| span.start)
        .collect_vec();
    let (first, last) = (late.first()?, late.last()?);
    let describe = |(row, (_, span)): &(&MulticastJoin, (ProcessId, Range<i64>))| {
        let place = job
            .transport
            .joins
            .iter()
            .filter(|other| other.process == row.process && other.join_ns <= row.join_ns)
            .count();
        let never = if row.first_data_ns.is_none() { "over " } else { "" };
        format!("{never}{} at group {place}", seconds((span.end - span.start) as f64))
    };
    let event_ns =
        late.iter().filter_map(|(row, _)| row.joined_ns?.checked_sub(row.join_ns?)).max().unwrap_or(0);
    let silent = late.iter().filter(|(row, _)| row.first_data_ns.is_none()).count();
    let silent =
        if silent > 0 { format!(" {} never got any.", count(silent, "group")) } else { String::new() };
    let spans = late.iter().map(|(_, span)| span.clone()).collect_vec();
    let worst = late.iter().max_by_key(|(_, (_, span))| span.end - span.start)?.0;
    let description = Description {
        culprit: Some(worst.address.clone()),
        summary: format!(
            "{} got the events of {} within {}, but data only after {}, while a sender kept sending.{silent} \
             The event only says that the fabric was asked, so the delay is outside this host.",
            who(job, &spans),
            count(late.len(), "join"),
            seconds(event_ns as f64),
            [describe(first), describe(last)].iter().dedup().join(" and ")
        ),
        advice: "Join all groups at the start, use fewer of them, and wait for a first datagram before relying on one.".into(),
        admin_advice: Some("Check how long the subnet manager, or IGMP snooping, takes to program the switches, and how full their multicast tables are.".into()),
        evidence_sql: evidence_sql("first_sent_ns IS NULL AND error IS NULL"),
    };
    Some(Problem::new(spans, description))
}
