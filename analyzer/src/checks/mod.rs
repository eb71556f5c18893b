//! The causes that show in the transport tables alone, a file each: failures, and wrong or lossy paths.

mod connection_failure;
mod multicast_join;
mod rdma_retry;
mod registration_failure;
mod transport_fallback;

use crate::blame::Verdict;
use crate::causes::Description;
use crate::job::{Job, ProcessId};
use itertools::Itertools;
use std::ops::Range;

pub struct Check {
    pub name: &'static str,
    pub examine: fn(&Job, &Verdict) -> Vec<Problem>,
}

pub const CHECKS: [Check; 5] = [
    connection_failure::CHECK,
    registration_failure::CHECK,
    multicast_join::CHECK,
    transport_fallback::CHECK,
    rdma_retry::CHECK,
];

/// It is listed however little it cost.
pub struct Problem {
    /// Each time that it held a process. Some are only moments.
    pub spans: Vec<(ProcessId, Range<i64>)>,
    /// Its cost, where that is not the time that it held the worst-off process.
    pub lost_ns: Option<f64>,
    /// Whether it accounts for the time that the replay could not explain.
    pub explains_slow_calls: bool,
    pub description: Description,
}

impl Problem {
    fn new(spans: Vec<(ProcessId, Range<i64>)>, description: Description) -> Self {
        Self { spans, lost_ns: None, explains_slow_calls: false, description }
    }
}

fn span(job: &Job, process: i64, from_ns: i64, to_ns: i64) -> Option<(ProcessId, Range<i64>)> {
    let process = job.id(process)?;
    Some((process, job.time(process, from_ns)..job.time(process, to_ns.max(from_ns))))
}

fn who(job: &Job, spans: &[(ProcessId, Range<i64>)]) -> String {
    crate::causes::who(job, &spans.iter().map(|(process, _)| *process).unique().collect_vec())
}
