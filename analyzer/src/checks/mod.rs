//! The causes that are judged after the replay, a file each: failures, wrong or lossy paths, and jumps in cost.

mod connection_failure;
mod multicast_join;
mod rdma_retry;
mod registration_failure;
pub mod size_cliff;
pub mod slow_transfers;
mod transport_fallback;

use crate::causes::Description;
use crate::job::{Job, ProcessId};
use crate::replay::Replayed;
use itertools::Itertools;
use std::ops::Range;

pub struct Check {
    pub name: &'static str,
    pub examine: fn(&Job, &Replayed) -> Vec<Problem>,
}

pub const CHECKS: [Check; 6] = [
    connection_failure::CHECK,
    registration_failure::CHECK,
    multicast_join::CHECK,
    transport_fallback::CHECK,
    rdma_retry::CHECK,
    size_cliff::CHECK,
];

pub struct Problem {
    /// Each time that it held a process. Some are only moments.
    pub spans: Vec<(ProcessId, Range<i64>)>,
    /// Its cost, where that is not the time that it held the worst-off process.
    pub lost_ns: Option<f64>,
    /// Whether it accounts for the time that the replay could not explain.
    pub explains_slow_calls: bool,
    /// A failure is listed however little it cost.
    pub is_failure: bool,
    pub description: Description,
}

impl Problem {
    fn new(spans: Vec<(ProcessId, Range<i64>)>, description: Description) -> Self {
        Self { spans, lost_ns: None, explains_slow_calls: false, is_failure: true, description }
    }
}

fn span(job: &Job, process: i64, from_ns: i64, to_ns: i64) -> Option<(ProcessId, Range<i64>)> {
    let process = job.id(process)?;
    Some((process, job.time(process, from_ns)..job.time(process, to_ns.max(from_ns))))
}

fn who(job: &Job, spans: &[(ProcessId, Range<i64>)]) -> String {
    crate::causes::who(job, &spans.iter().map(|(process, _)| *process).unique().collect_vec())
}
