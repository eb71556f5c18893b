//! How the ranks lay on the hosts, and how much memory they took.

use crate::job::{Job, ProcessId};
use crate::words::count;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tracecap_schemas::ranges;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// Of the fullest host.
    pub summary: String,
    /// The largest sum of one launch's peaks on one host, and that host's memory.
    pub peak_memory_bytes: Option<i64>,
    pub host_memory_bytes: Option<i64>,
}

fn cpus(list: &str) -> BTreeSet<i32> {
    ranges::parse(list).into_iter().flatten().flatten().take(1 << 16).collect()
}

impl Placement {
    pub(super) fn new(job: &Job) -> Option<Self> {
        let place = |&process: &ProcessId| (job.launch_index(process), job[process].host.clone());
        let together = job.process_ids().into_group_map_by(place).into_values().sorted().collect_vec();
        let fullest = together.iter().max_by_key(|processes| processes.len())?;
        let bindings = fullest.iter().map(|&process| cpus(&job[process].cpu_binding)).collect_vec();
        let used: BTreeSet<_> = bindings.iter().flatten().collect();
        let available =
            job.host(&job[fullest[0]].host).map_or(0, |host| cpus(&host.cpus).len()).max(used.len());
        let binding = match bindings.iter().map(BTreeSet::len).minmax().into_option()? {
            (narrowest, _) if narrowest == available && available > 1 => "not bound".into(),
            _ if bindings.iter().map(BTreeSet::len).sum::<usize>() > used.len() => {
                format!("bound to shared sets of {}", count(used.len(), "CPU"))
            }
            (_, widest) => format!("each bound to {}, {} free", count(widest, "CPU"), available - used.len()),
        };
        let noun = if job[fullest[0]].rank.is_some() { "rank" } else { "process" };
        let peak = |processes: &Vec<ProcessId>| {
            let peaks = processes.iter().filter_map(|&process| job[process].peak_memory_bytes);
            Some((
                peaks.reduce(i64::saturating_add)?,
                job.host(&job[processes[0]].host).map(|host| host.memory_bytes),
            ))
        };
        let (peak_memory_bytes, host_memory_bytes) = together.iter().filter_map(peak).max().unzip();
        Some(Self {
            summary: format!(
                "{} a host on {}, {binding}",
                count(fullest.len(), noun),
                count(available, "CPU")
            ),
            peak_memory_bytes,
            host_memory_bytes: host_memory_bytes.flatten(),
        })
    }
}
