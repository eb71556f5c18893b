//! What can stop a job, a file each.

mod collective_mismatch;
mod deadlock;
mod launch_failure;
mod rank_died;
mod resource_limit;
mod stuck_rank;
mod stuck_transfer;

use super::Scene;
use crate::causes::{Description, among};
use crate::job::ProcessId;
use crate::words::{count, seconds};
use itertools::Itertools;

pub struct Stop {
    pub cause: &'static str,
    /// Where the cause is.
    pub processes: Vec<ProcessId>,
    /// From when the job got no further.
    pub since: i64,
    pub wait_ns: f64,
    /// False for a fault that the job outlived.
    pub stopped_job: bool,
    pub description: Description,
}

/// In the order in which they explain each other.
const NAMES: [&str; 7] = [
    resource_limit::NAME,
    launch_failure::NAME,
    collective_mismatch::NAME,
    deadlock::NAME,
    stuck_transfer::NAME,
    stuck_rank::NAME,
    rank_died::NAME,
];

pub fn is_stop(cause: &str) -> bool {
    NAMES.contains(&cause)
}

/// Lower comes first. A failure below MPI comes before the hang that it led to.
pub fn precedence(cause: &str) -> Option<usize> {
    NAMES.iter().position(|name| *name == cause)
}

pub fn examine(scene: &Scene) -> Vec<Stop> {
    let mut stops =
        resource_limit::examine(scene).or_else(|| launch_failure::examine(scene)).into_iter().collect_vec();
    stops.extend(collective_mismatch::examine(scene));
    let is_explained = |stops: &[Stop]| stops.iter().any(|stop| stop.stopped_job);
    if !is_explained(&stops) && scene.death.as_ref().is_none_or(|death| !death.is_own()) {
        stops.extend(
            [deadlock::examine(scene), stuck_transfer::examine(scene), stuck_rank::examine(scene)]
                .into_iter()
                .flatten(),
        );
    }
    stops.extend(rank_died::examine(scene, is_explained(&stops)));
    stops
}

impl Stop {
    fn new(cause: &'static str, processes: Vec<ProcessId>, since: i64, description: Description) -> Self {
        Self { cause, processes, since, wait_ns: 0.0, stopped_job: true, description }
    }

    /// Adds the waiting that it caused, and a sentence on those who wait only in turn.
    fn with_waiters(mut self, scene: &Scene) -> Self {
        let reaches = scene.graph.reaching(self.processes.iter().copied());
        let waiters = scene
            .job
            .process_ids()
            .filter(|&process| reaches[process as usize] && scene[process].wait().is_some())
            .collect_vec();
        self.wait_ns = waiters.iter().map(|&process| scene.lasted_ns(process) as f64).sum();
        let others =
            waiters.iter().filter(|process| self.processes.binary_search(process).is_err()).collect_vec();
        let sites =
            others.iter().filter_map(|&&process| scene[process].attempt()).counts_by(|attempt| attempt.site);
        if let Some((site, most)) = sites.into_iter().max_by_key(|&(site, times)| (times, site)) {
            let (whom, longest) = (
                if self.processes.len() == 1 { "it" } else { "them" },
                others.iter().map(|&&process| scene.lasted_ns(process)).max(),
            );
            self.description.summary += &format!(
                " {} waited up to {} for {whom}{} in {}.",
                count(others.len(), "rank"),
                seconds(longest.unwrap_or(0) as f64),
                if most < others.len() { ", most" } else { "" },
                scene.sites[site].label()
            );
        }
        self
    }
}

fn ranks_among(scene: &Scene, processes: &[ProcessId]) -> String {
    among(
        "rank",
        &processes.iter().filter_map(|&process| scene.job[process].rank).sorted().dedup().collect_vec(),
    )
}

/// A query for the last calls of some processes.
fn last_calls_sql(scene: &Scene, processes: &[ProcessId]) -> String {
    format!(
        "SELECT rank, function, start_ns, duration_ns, peer, tag, bytes, call_site, outcome FROM (SELECT *, row_number() \
         OVER (PARTITION BY process ORDER BY start_ns DESC) AS back FROM mpi_calls WHERE {}) WHERE back <= 3 ORDER BY back, rank",
        ranks_among(scene, processes)
    )
}

/// A query for how the processes ended.
const ENDS_SQL: &str = "SELECT rank, host, pid, world_size, launcher, launcher_size, end_ns, signal, exit_status, exhausted FROM processes WHERE NOT clean_exit ORDER BY end_ns";
