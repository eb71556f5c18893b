//! Where every rank is now, or was when it died, and what stopped the job.
//!
//! A [`Scene`] has each process's [`standing`], what it waits for in a [`graph`], its last [`looks`] and the first
//! [`death`]. The [`stops`] are judged from that, and [`Status`] lays it out. It serializes as the JSON status.

mod death;
mod graph;
mod looks;
mod scene;
mod standing;
pub(crate) mod stops;

pub use looks::StackLine;
pub(crate) use scene::Scene;

use crate::job::ProcessId;
use crate::report::{Report, Summary};
use crate::words::ranks;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use standing::Standing;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{Finding, OffCpu};

/// A rank's own entry lists no more requests or peers than this. Its group has all the peers.
const LISTED: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub rank: Option<i32>,
    pub host: Text,
    pub pid: i32,
    /// `waiting`, `polling`, `outside`, `finalized`, `died`, `ended` or `unknown`.
    pub state: String,
    /// The MPI function that it is in, and where that was called; or else the function that it was last seen in.
    pub function: Option<Text>,
    pub call_site: Option<Text>,
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub bytes: Option<i64>,
    pub for_s: f64,
    pub waits_for: Vec<i32>,
    pub pending: Vec<String>,
    /// What the kernel last said of its main thread.
    pub kernel_state: Option<Text>,
    pub cpu: Option<i32>,
}

/// Ranks that do the same thing in the same place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// As `0-7`, or as process ids without MPI.
    pub ranks: String,
    pub hosts: Vec<Text>,
    pub doing: String,
    /// That of the last to come.
    pub for_s: f64,
    pub waits_for: String,
    /// The first one's requests, and how many all have.
    pub pending: Vec<String>,
    pub all_pending: usize,
    /// As `running on CPUs 0-7`.
    pub kernel: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub run: Summary,
    /// For how long no rank has finished a call.
    pub quiet_s: Option<f64>,
    /// Whether some rank has long been waiting in MPI.
    pub is_hung: bool,
    /// Whether the job was only looked at from outside.
    pub is_untraced: bool,
    pub nothing_traced: Option<String>,
    pub findings: Vec<Finding>,
    pub groups: Vec<Group>,
    pub ranks: Vec<Rank>,
    pub stacks: Vec<StackLine>,
    pub remarks: Vec<String>,
    pub not_seen: Vec<String>,
}

impl Status {
    pub(crate) fn new(scene: &Scene, report: &Report) -> Self {
        let (job, mut run) = (scene.job, report.run.clone());
        let shown = scene.shown().collect_vec();
        let is_untraced =
            !shown.is_empty() && shown.iter().all(|&process| job[process].untraceable.is_some());
        if scene.is_visit() {
            run.state = crate::report::State::Running;
        }
        let key = |&process: &ProcessId| (job.launch_index(process), scene.doing(process));
        let groups =
            shown.iter().copied().into_group_map_by(key).into_iter().sorted_by_key(|(_, members)| members[0]);
        let untraced = job.launches.iter().filter(|launch| launch.untraced_ranks().next().is_some());
        let untraced = untraced.map(|launch| {
            format!(
                "{}: {}",
                ranks(launch.untraced_ranks()),
                if scene.is_visit() { "on another host, or gone" } else { "not traced, or never started" }
            )
        });
        let is_wanted = |finding: &&Finding| {
            finding.stopped_job
                || is_untraced && finding.culprit.as_deref() != Some(OffCpu::COLLECTOR)
                || stops::is_stop(&finding.cause)
        };
        Self {
            run,
            quiet_s: scene.quiet_ns().map(|ns| ns as f64 / 1e9),
            is_hung: scene.is_hung(),
            is_untraced,
            nothing_traced: report.nothing_traced.clone(),
            findings: report.findings.iter().filter(is_wanted).cloned().collect(),
            groups: groups.map(|((_, doing), members)| group(scene, doing, &members)).collect(),
            ranks: shown.iter().map(|&process| rank(scene, process)).collect(),
            stacks: scene.looks.merged(job, &shown),
            remarks: scene.looks.remark(job, &shown).into_iter().collect(),
            not_seen: untraced.chain(scene.gaps()).chain(scene.looks.gaps(job, &shown)).collect(),
        }
    }
}

fn rank(scene: &Scene, process: ProcessId) -> Rank {
    let (row, standing, look) = (&scene.job[process], &scene[process], scene.looks.main(process));
    let attempt = standing.attempt();
    let (function, call_site) = match attempt.map(|attempt| &scene.sites[attempt.site]) {
        Some(site) => (Some(site.name.clone()), Some(site.place.clone())),
        None => (
            look.and_then(|look| look.mpi_function.clone().or(look.function.clone())),
            look.and_then(|look| look.place.clone()),
        ),
    };
    let awaited = scene.graph.awaited(process).filter_map(|peer| scene.job[peer].rank);
    Rank {
        rank: row.rank,
        host: row.host.clone(),
        pid: row.pid,
        state: match standing {
            _ if scene.has_died_first(process) => "died",
            Standing::Waiting(wait) if wait.polls => "polling",
            Standing::Waiting(_) => "waiting",
            Standing::Outside { .. }
                if look.is_some_and(|look| row.untraceable.is_some() && look.mpi_function.is_some()) =>
            {
                "waiting"
            }
            Standing::Outside { .. } => "outside",
            Standing::Finalized { .. } => "finalized",
            Standing::Ended => "ended",
            Standing::Unknown => "unknown",
        }
        .into(),
        function,
        call_site,
        peer: attempt.and_then(|attempt| attempt.call.peer),
        tag: attempt.and_then(|attempt| attempt.call.tag),
        bytes: attempt.and_then(|attempt| attempt.call.bytes),
        for_s: scene.lasted_ns(process) as f64 / 1e9,
        waits_for: awaited.take(LISTED).sorted().dedup().collect(),
        pending: scene.open(process).take(LISTED).map(|ticket| scene.describe(ticket)).collect(),
        kernel_state: look.map(|look| look.state.clone()),
        cpu: look.and_then(|look| look.cpu),
    }
}

fn group(scene: &Scene, doing: String, members: &[ProcessId]) -> Group {
    let job = scene.job;
    let awaited = scene.graph.awaited_by_any(members);
    let first = members.iter().find(|&&process| scene.open(process).next().is_some());
    let requests = |process| scene.open(process).filter(|ticket| scene.is_request(ticket));
    Group {
        ranks: job.list(members),
        hosts: job.host_names(members.iter().copied()),
        doing,
        for_s: members.iter().map(|&process| scene.lasted_ns(process)).min().unwrap_or(0) as f64 / 1e9,
        waits_for: match &awaited[..] {
            [] if members.iter().any(|&process| scene.graph.is_transferring(process)) => {
                "the transfer: all partners have come".into()
            }
            [] => String::new(),
            _ if awaited == members && members.len() > 1 => "each other".into(),
            _ => ranks(awaited.iter().filter_map(|&process| job[process].rank)),
        },
        pending: first
            .into_iter()
            .flat_map(|&process| requests(process))
            .take(3)
            .map(|ticket| scene.describe(ticket))
            .collect(),
        all_pending: members.iter().map(|&process| requests(process).count()).sum(),
        kernel: scene.looks.kernel(members),
    }
}
