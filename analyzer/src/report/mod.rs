//! All that a report says, in any format. It serializes as the JSON report.

pub(crate) mod findings;
mod gaps;
mod placement;
mod profile;
mod shares;
mod traffic;
mod wording;

pub use placement::Placement;
pub use profile::{Efficiency, HotCall, HotFunction, Profile, TimeSplit};
pub use traffic::{Carrier, Traffic};
pub use wording::headline;

use crate::job::Job;
use crate::replay::Replayed;
use crate::scope::Focus;
use crate::status::Scene;
use findings::Judgement;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracecap_schemas::tables::Finding;
use tracecap_schemas::{Archive, Damage, Text};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Finished,
    /// A traced process or the collector ended without a clean exit.
    Killed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub command: Text,
    pub state: State,
    /// The state is `Killed` for an agent's sake alone: the command succeeded, and nobody was seen to die.
    pub only_agent_killed: bool,
    pub exit_status: Option<i32>,
    pub slurm_job: Option<Text>,
    pub mpi_libraries: Vec<Text>,
    pub processes: usize,
    pub ranks: usize,
    pub hosts: usize,
    pub wall_s: f64,
    pub mpi_calls: i64,
    pub messages: i64,
    pub unmatched_messages: i64,
    pub lost_events: i64,
}

/// What `--from`, `--to` and `--ranks` left of the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Narrowed {
    pub from_s: f64,
    pub to_s: f64,
    pub ranks: Vec<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clocks {
    /// The largest correction, and how far any host may still be off. That is null where traffic does not bound it.
    pub offset_s: f64,
    pub error_s: Option<f64>,
    /// Messages that still seem to arrive before they were sent.
    pub early_messages: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    /// The agents' CPU time, and the time that ranks waited for them, as a share of all ranks' time.
    pub cost: f64,
    pub bytes: u64,
    /// Whether an agent died, or left rows out for lack of room.
    pub is_cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub run: Summary,
    /// Why no process was traced, where none was.
    pub nothing_traced: Option<String>,
    pub narrowed: Option<Narrowed>,
    pub findings: Vec<Finding>,
    pub profile: Option<Profile>,
    pub placement: Option<Placement>,
    pub network: Traffic,
    /// For several hosts.
    pub clocks: Option<Clocks>,
    /// What is amiss, though it cost too little for a finding.
    pub remarks: Vec<String>,
    pub ruled_out: Vec<String>,
    pub not_seen: Vec<String>,
    pub damage: Vec<Damage>,
    pub capture: Capture,
}

impl Report {
    pub(crate) fn new(
        archive: &Archive,
        job: &Job,
        focus: &Focus,
        replayed: &Replayed,
        scene: &Scene,
    ) -> Self {
        let Judgement { findings, mut ruled_out, mut remarks } = findings::judge(job, focus, replayed, scene);
        remarks.extend(crate::setup::odd_hosts(job));
        let network = Traffic::new(job);
        let (mut not_seen, damage) =
            (gaps::not_seen(job, replayed, &network, archive.live), archive.damage());
        not_seen.extend(scene.gaps().filter(|_| archive.live || job.run.capture_end_ns.is_some()));
        let pieces = &job.clock_pieces;
        let is_cut = replayed.summed_from.is_some()
            || job.hosts.iter().any(|host| host.thinned_ns.is_some() || !host.finished && !archive.live);
        let is_whole = damage.is_empty()
            && replayed.distrusted.is_empty()
            && job.launches.iter().all(|launch| launch.untraced_ranks().next().is_none())
            && !is_cut
            && job
                .processes
                .iter()
                .all(|row| row.untraceable.is_none() && (row.mpi_known || row.mpi_library.is_none()));
        if !is_whole || job.processes.is_empty() {
            ruled_out.clear();
        }
        let why_empty = || match damage.is_empty() {
            true => gaps::why_empty(job),
            false => "the files that would list the processes are damaged".into(),
        };
        let collector_ns = job.hosts.iter().map(|host| host.agent_cpu_ns);
        let collector_ns = collector_ns.chain(job.processes.iter().map(|row| row.waited_for_agent_ns));
        let widest = job.launches.iter().map(|launch| launch.processes.len()).max().unwrap_or(1);
        Self {
            run: summary(archive, job, replayed),
            nothing_traced: job.processes.is_empty().then(why_empty),
            narrowed: focus.is_narrowed.then(|| Narrowed {
                from_s: focus.span.start as f64 / 1e9,
                to_s: focus.span.end as f64 / 1e9,
                ranks: job.process_ids().filter(|&id| focus.has(id)).filter_map(|id| job[id].rank).collect(),
            }),
            findings,
            profile: Profile::new(job, focus, replayed),
            placement: Placement::new(job),
            network,
            clocks: pieces.iter().map(|piece| piece.offset_ns.saturating_abs()).max().map(|offset_ns| {
                Clocks {
                    offset_s: offset_ns as f64 / 1e9,
                    error_s: pieces
                        .iter()
                        .try_fold(0, |most, piece| Some(piece.error_ns?.max(most)))
                        .map(|ns| ns as f64 / 1e9),
                    early_messages: replayed.totals.early_messages,
                }
            }),
            remarks,
            ruled_out,
            not_seen,
            capture: Capture {
                cost: collector_ns.map(|ns| ns as f64).sum::<f64>() / (job.wall_ns as f64 * widest as f64),
                bytes: archive.bytes(),
                is_cut,
            },
            damage,
        }
    }

    /// The time that findings are shares of.
    pub fn span_s(&self) -> f64 {
        self.narrowed.as_ref().map_or(self.run.wall_s, |narrowed| narrowed.to_s - narrowed.from_s)
    }
}

fn summary(archive: &Archive, job: &Job, replayed: &Replayed) -> Summary {
    // An MPI job's helpers may end as they like.
    let unclean = job
        .process_ids()
        .filter(|&process| !job[process].clean_exit && !job[process].outlived && job.is_member(process))
        .collect_vec();
    let has_lost_agent = job.hosts.iter().any(|host| !host.finished);
    let is_clean =
        job.run.end_ns.or(job.run.capture_end_ns).is_some() && !has_lost_agent && unclean.is_empty();
    let ranks = job.processes.iter().filter_map(|row| Some((&row.launch, row.rank?)));
    Summary {
        name: archive.name.clone(),
        command: job.run.command.clone(),
        state: match (archive.live, is_clean) {
            (true, _) => State::Running,
            (_, true) => State::Finished,
            _ => State::Killed,
        },
        only_agent_killed: !archive.live
            && has_lost_agent
            && job.run.exit_status == Some(0)
            && unclean.iter().all(|&process| job[process].end_ns.is_none()),
        exit_status: job.run.exit_status,
        slurm_job: job.run.slurm_job.clone(),
        mpi_libraries: job.processes.iter().filter_map(|row| row.mpi_library.clone()).unique().collect(),
        processes: job.processes.len(),
        ranks: ranks.unique().count(),
        hosts: job.host_names(job.process_ids()).len(),
        wall_s: job.wall_ns as f64 / 1e9,
        mpi_calls: replayed.calls,
        messages: replayed.totals.messages,
        unmatched_messages: replayed.totals.unmatched_sends + replayed.totals.unmatched_receives,
        lost_events: job
            .processes
            .iter()
            .map(|row| row.lost_calls.saturating_add(row.lost_scheduler_events))
            .sum(),
    }
}
