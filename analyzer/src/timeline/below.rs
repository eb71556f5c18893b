//! What went on below MPI, and on each CPU.

use super::item::{Activity, Item, Kind, LabelId};
use super::recorder::Recorder;
use super::{Label, LaneKind};
use crate::causes::whom;
use crate::job::{Job, ProcessId};
use crate::words::bytes;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use tracecap_schemas::tables::{Connection, Migration, OffCpu};
use tracecap_schemas::{Archive, Text, ranges};

#[derive(Serialize, Deserialize)]
pub struct Connect {
    pub process: ProcessId,
    /// The peer's rank, or else its address.
    pub peer: String,
    /// When it began, and when each of [`Connect::PHASES`] ended.
    pub times: [i64; 4],
    pub error: Option<Text>,
}

impl Connect {
    pub const PHASES: [&str; 3] = ["resolving", "request to accept", "accept to established"];

    fn new(job: &Job, end: &Connection, peer: Option<&Connection>) -> Option<Self> {
        let (process, time) = (job.id(end.process)?, |end: &Connection, ns: Option<i64>| {
            Some(job.time(job.id(end.process)?, ns?))
        });
        let start = time(end, end.resolving_ns.or(end.requested_ns))?;
        let last = time(end, end.established_ns.or(end.ended_ns).or(end.closed_ns))
            .unwrap_or(job.span(process).end)
            .max(start);
        let requested = time(end, end.requested_ns).unwrap_or(last).clamp(start, last);
        let accepted =
            peer.and_then(|peer| time(peer, peer.accepted_ns)).unwrap_or(last).clamp(requested, last);
        Some(Self {
            process,
            peer: peer
                .and_then(|peer| Some(whom(job, &[job.id(peer.process)?])))
                .or(end.remote_address.as_deref().map(Into::into))
                .unwrap_or_default(),
            times: [start, requested, accepted, last],
            error: end.established_ns.is_none().then(|| end.error.clone().unwrap_or("never ended".into())),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub process: ProcessId,
    /// Its registered bytes from each time on.
    pub levels: Vec<(i64, i64)>,
    pub failures: Vec<i64>,
    pub limit: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Join {
    pub at: i64,
    /// How many its host had made with this one.
    pub count: usize,
    pub event_ns: Option<i64>,
    pub data_ns: Option<i64>,
    pub has_failed: bool,
}

/// Each list is in time order.
#[derive(Serialize, Deserialize)]
pub struct Below {
    pub connects: Vec<Connect>,
    pub memory: Vec<Memory>,
    pub joins: Vec<Join>,
}

/// Those that the report counts, too.
fn connects(job: &Job) -> Vec<Connect> {
    let network = &job.transport.network;
    let made = network.own(job).filter(|(end, _)| !end.seen_late);
    let all = made.chain(network.failures(job).map(|(end, _)| (end, None)));
    all.filter_map(|(end, peer)| Connect::new(job, end, peer))
        .sorted_by_key(|connect| connect.times)
        .collect()
}

impl Below {
    pub fn new(job: &Job) -> Self {
        let memory = job.transport.registrations.chunk_by(|a, b| a.process == b.process).filter_map(|rows| {
            let process = job.id(rows[0].process)?;
            let (made, failed): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.error.is_none());
            let changes = made
                .iter()
                .flat_map(|row| {
                    [
                        Some((row.start_ns, row.bytes)),
                        row.released_ns.map(|ns| (ns, row.bytes.saturating_neg())),
                    ]
                })
                .flatten()
                .sorted();
            let level = |held: &mut i64, (ns, change): (i64, i64)| {
                *held = held.saturating_add(change);
                Some((job.time(process, ns), *held))
            };
            Some(Memory {
                process,
                levels: changes.scan(0, level).collect(),
                failures: failed.iter().map(|row| job.time(process, row.start_ns)).collect(),
                limit: job[process].limits.get("locked_memory").and_then(|limit| limit.parse().ok()),
            })
        });
        let (mut counts, began) =
            (HashMap::<_, usize>::default(), |row: &tracecap_schemas::tables::MulticastJoin| {
                row.join_ns.or(row.attached_ns)
            });
        let joins = job.transport.joins.iter().sorted_by_key(|row| began(row)).filter_map(|row| {
            let (from, process) = (began(row)?, job.id(row.process)?);
            let [event_ns, data_ns] =
                [row.joined_ns, row.first_data_ns].map(|ns| ns.map(|ns| ns.saturating_sub(from)));
            let count = *counts.entry(&row.host).and_modify(|count| *count += 1).or_insert(1);
            Some(Join {
                at: job.time(process, from),
                count,
                event_ns,
                data_ns,
                has_failed: row.error.is_some(),
            })
        });
        Self { connects: connects(job), memory: memory.collect(), joins: joins.collect() }
    }
}

/// The last is the CPU that a thread has just come from.
type Stay = (Range<i64>, Activity, String, Option<i32>);

pub fn add_lanes(recorder: &mut Recorder, archive: &Archive, job: &Job) {
    let transport = transport(job)
        .into_iter()
        .map(|(process, stays)| ((job.host_id(process), LaneKind::Transport { process }), stays));
    let cpus = cpus(archive, job).into_iter().map(|((host, cpu), stays)| ((host, LaneKind::Cpu(cpu)), stays));
    let mut labels = HashMap::<_, LabelId>::default();
    for ((host, kind), stays) in transport.chain(cpus).sorted_by_key(|(lane, _)| *lane) {
        let lane = recorder.add_lane(host, kind, 0..0);
        for (span, activity, text, from) in stays.into_iter().sorted_by_key(|stay| stay.0.start) {
            let label = *labels.entry((text, from)).or_insert_with_key(|(text, from)| {
                recorder.labels.push(Label {
                    cause: from.map(|cpu| format!("moved from CPU {cpu}").into()),
                    process: None,
                    detail: Some(text.as_str().into()),
                });
                recorder.labels.len() as LabelId - 1
            });
            recorder.push(
                lane,
                Item {
                    start: span.start,
                    end: span.end.max(span.start + 1),
                    kind: Kind::Hold { activity, label: Some(label), in_call: false },
                },
            );
        }
    }
}

fn transport(job: &Job) -> std::collections::HashMap<ProcessId, Vec<Stay>> {
    let failed = |error: &Option<Text>| error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    let stay = |process: i64, from: i64, to: i64, activity, text| {
        job.id(process).map(|id| (id, (job.time(id, from)..job.time(id, to), activity, text, None)))
    };
    let connects = connects(job).into_iter().map(|it| {
        (
            it.process,
            (
                it.times[0]..it.times[3],
                Activity::Connecting,
                format!("connect to {}{}", it.peer, failed(&it.error)),
                None,
            ),
        )
    });
    let registrations = job.transport.registrations.iter().filter_map(|row| {
        stay(
            row.process,
            row.start_ns,
            row.start_ns.saturating_add(row.duration_ns),
            Activity::Registering,
            format!("register {}{}", bytes(row.bytes as f64), failed(&row.error)),
        )
    });
    let joins = job.transport.joins.iter().filter_map(|row| {
        let from = row.join_ns.or(row.attached_ns)?;
        stay(
            row.process,
            from,
            row.first_data_ns.or(row.joined_ns).unwrap_or(from),
            Activity::Connecting,
            format!("join {}{}", row.address, failed(&row.error)),
        )
    });
    let events = job
        .transport
        .events
        .iter()
        .filter(|row| row.error.is_some() || &*row.event == "name-lookup")
        .filter_map(|row| {
            let text =
                format!("{} {}{}", row.event, row.subject.as_deref().unwrap_or_default(), failed(&row.error));
            stay(
                row.process,
                row.start_ns,
                row.start_ns.saturating_add(row.duration_ns),
                Activity::Connecting,
                text,
            )
        });
    connects.chain(registrations).chain(joins).chain(events).into_group_map()
}

/// Who ran on each CPU: the job's threads between their spells off it, and the tasks that took it from them.
fn cpus(archive: &Archive, job: &Job) -> HashMap<(usize, i32), Vec<Stay>> {
    /// From when and until when a thread was away, the CPU that it left, and the one that it then came to.
    type Break = (i64, i64, Option<i32>, Option<i32>);
    let (mut stays, mut breaks) = (HashMap::<_, Vec<Stay>>::default(), HashMap::<_, Vec<Break>>::default());
    breaks.extend(job.process_ids().map(|process| ((process, job[process].pid), Vec::new())));
    for (row, process) in
        archive.each::<OffCpu>().filter_map(|row| job.id(row.process).map(|process| (row, process)))
    {
        let span = job.time(process, row.start_ns)..job.time(process, row.end_ns());
        breaks.entry((process, row.tid)).or_default().push((span.start, span.end, row.cpu, None));
        if let Some(cpu) =
            row.cpu.filter(|_| *row.reason == *OffCpu::PREEMPTED && row.taken_by_process.is_none())
        {
            stays.entry((job.host_id(process), cpu)).or_default().push((
                span,
                Activity::Preempted,
                row.taken_by.as_deref().unwrap_or("another task").into(),
                None,
            ));
        }
    }
    for (row, process) in
        archive.each::<Migration>().filter_map(|row| job.id(row.process).map(|process| (row, process)))
    {
        let at = job.time(process, row.time_ns);
        breaks.entry((process, row.tid)).or_default().push((at, at, Some(row.from_cpu), Some(row.to_cpu)));
    }
    for ((process, tid), mut breaks) in breaks {
        breaks.sort_unstable();
        let (life, is_main) = (job.span(process), tid == job[process].pid);
        let bound = ranges::parse(&job[process].cpu_binding).and_then(|cpus| {
            Some(*cpus.first().filter(|only| cpus.len() == 1 && only.start() == only.end())?.start())
        });
        let name =
            if is_main { whom(job, &[process]) } else { format!("{}, thread {tid}", whom(job, &[process])) };
        let (mut since, mut cpu, mut moved_from) = (if is_main { life.start } else { i64::MAX }, bound, None);
        for (from, to, left, came) in
            breaks.into_iter().chain(is_main.then_some((life.end, life.end, None, None)))
        {
            if let Some(cpu) = left.or(cpu).filter(|_| since < from) {
                stays.entry((job.host_id(process), cpu)).or_default().push((
                    since..from,
                    Activity::Computing,
                    name.clone(),
                    moved_from.take(),
                ));
            }
            moved_from = came.and(left).or(moved_from);
            (since, cpu) = (if since == i64::MAX { to } else { since.max(to) }, came.or(left).or(cpu));
        }
    }
    stays
}
