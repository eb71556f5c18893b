//! All processes at the job's last moment.

use super::death::Death;
use super::graph::Graph;
use super::looks::Looks;
use super::standing::{Evidence, Standing};
use crate::causes::whom;
use crate::job::{Job, ProcessId};
use crate::replay::remains::{Remains, Trail};
use crate::replay::{Intent, Replayed, Ticket};
use crate::sites::Sites;
use crate::words::{bytes, seconds};
use itertools::Itertools;
use tracecap_schemas::Archive;
use tracecap_schemas::calls::ANY;
use tracecap_wire::{Action, Form};

/// A shorter wait may be an ordinary one that the end came upon.
pub const LONG_WAIT_NS: i64 = 1_000_000_000;
/// Agents write every second. One that has been silent for this long no longer speaks for its ranks.
const STALE_NS: i64 = 5_000_000_000;

pub struct Scene<'a> {
    pub job: &'a Job,
    pub sites: &'a Sites,
    pub remains: &'a Remains,
    standings: Vec<Standing>,
    /// Each process's open tickets, oldest first.
    open: Vec<Vec<(Ticket, bool)>>,
    pub(super) graph: Graph,
    pub(super) looks: Looks,
    pub(super) death: Option<Death>,
    /// The last time at which all ranks were seen undisturbed.
    pub moment: i64,
}

impl<'a> Scene<'a> {
    pub fn new(archive: &Archive, job: &'a Job, replayed: &'a Replayed) -> Self {
        let Replayed { sites, remains, .. } = replayed;
        let (mut trails, mut open): (Vec<Vec<&Trail>>, Vec<Vec<_>>) =
            (vec![vec![]; job.processes.len()], vec![vec![]; job.processes.len()]);
        remains.trails.iter().for_each(|trail| trails[trail.process as usize].push(trail));
        let tickets = remains.tickets.iter().sorted_by_key(|(id, (ticket, _))| (ticket.linked_at, **id));
        tickets.for_each(|(_, ticket)| open[ticket.0.process as usize].push(*ticket));
        // Where the job went on without its agent, or past `--duration`, the last call that was seen is no clue.
        let is_cut_off = |process: ProcessId| match &job[process] {
            row if row.outlived => job.run.capture_end_ns.is_some(),
            row => {
                row.end_ns.is_none()
                    && (job.run.exit_status == Some(0) || job.wall_ns - job.span(process).end > STALE_NS)
            }
        };
        let standing = |process: ProcessId| match is_cut_off(process) {
            true => Standing::Unknown,
            false => Evidence {
                job,
                sites,
                remains,
                process,
                trails: &trails[process as usize],
                open: &open[process as usize],
            }
            .standing(),
        };
        let standings = job.process_ids().map(standing).collect_vec();
        let death = Death::first(job, sites, &trails);
        let unended =
            job.process_ids().filter(|&process| job[process].end_ns.is_none() && !is_cut_off(process));
        Self {
            job,
            sites,
            remains,
            graph: Graph::new(job, replayed, &standings, &open),
            looks: Looks::load(archive, job, |process| standings[process as usize].since()),
            moment: unended
                .map(|process| job.span(process).end)
                .chain(death.as_ref().map(|death| death.at))
                .min()
                .unwrap_or(job.wall_ns),
            standings,
            open,
            death,
        }
    }

    /// Whether the archive is only a look at a job that runs on.
    pub fn is_visit(&self) -> bool {
        self.job.run.end_ns.or(self.job.run.capture_end_ns).is_none()
            && self.job.processes.iter().any(|row| row.outlived)
    }

    /// The members, without launches that were long over, unless all are.
    pub fn shown(&self) -> impl Iterator<Item = ProcessId> {
        let is_over = |process: ProcessId| self.job[process].clean_exit && !self.job[process].outlived;
        let launches = self
            .job
            .launches
            .iter()
            .filter(|launch| self.job.is_member(launch.processes.start))
            .collect_vec();
        let unfinished =
            launches.iter().filter(|launch| !launch.processes.clone().all(is_over)).copied().collect_vec();
        (if unfinished.is_empty() { launches } else { unfinished })
            .into_iter()
            .flat_map(|launch| launch.processes.clone())
    }

    /// Whether it had been waiting for a good while at the moment.
    pub fn is_held(&self, process: ProcessId) -> bool {
        self[process].wait().is_some_and(|wait| self.moment - wait.attempt.start >= LONG_WAIT_NS)
    }

    pub fn is_hung(&self) -> bool {
        let is_idle = |process| {
            self.looks.main(process).is_some_and(|look| &*look.state != "R")
                && self.job[process].mpi_library.is_some()
        };
        let is_in_finalize = |process| matches!(&self[process], Standing::Finalized { attempt: Some(attempt), .. } if self.moment - attempt.start >= LONG_WAIT_NS);
        self.shown().any(|process| self.is_held(process) || is_in_finalize(process))
            || self.shown().next().is_some() && self.shown().all(is_idle)
    }

    pub fn has_died_first(&self, process: ProcessId) -> bool {
        self.death.as_ref().is_some_and(|death| death.process == process && death.is_alone())
    }

    /// How long it had been where it was last seen.
    pub fn lasted_ns(&self, process: ProcessId) -> i64 {
        let look = self.looks.main(process).filter(|_| self.job[process].untraceable.is_some());
        let end = self.job.span(process).end;
        look.map(|look| look.since).or(self[process].since()).map_or(0, |since| (end - since).max(0))
    }

    pub fn quiet_ns(&self) -> Option<i64> {
        let is_there =
            |process: &ProcessId| self.job[*process].mpi_library.is_some() && !self.job[*process].clean_exit;
        self.shown()
            .filter(is_there)
            .filter_map(|process| self[process].since())
            .max()
            .map(|since| (self.moment - since).max(0))
    }

    pub fn open(&self, process: ProcessId) -> impl Iterator<Item = &Ticket> {
        self.open[process as usize]
            .iter()
            .map(|(ticket, _)| ticket)
            .filter(move |_| !matches!(self[process], Standing::Unknown))
    }

    pub fn is_request(&self, ticket: &Ticket) -> bool {
        self.sites[ticket.site].function.is_some_and(|function| function.form() != Form::Blocking)
    }

    /// As `MPI_Irecv from rank 3, 64 kB, tag 7, at halo.c:80`.
    pub fn describe(&self, ticket: &Ticket) -> String {
        let (site, rank) =
            (
                &self.sites[ticket.site],
                |rank| if rank == ANY { "any rank".into() } else { format!("rank {rank}") },
            );
        let (whom, tag) = match ticket.intent {
            Intent::Send { channel, .. } => (format!(" to {}", rank(channel.destination)), Some(channel.tag)),
            Intent::Receive(channel) => (format!(" from {}", rank(channel.source)), Some(channel.tag)),
            Intent::Join { root, .. } => {
                (root.map(|root| format!(" with root {root}")).unwrap_or_default(), None)
            }
        };
        format!("{}{whom}{} {}", site.name, arguments(ticket.bytes, tag), site.whence())
    }

    /// What it does, in words that are equal for ranks that do the same.
    pub fn doing(&self, process: ProcessId) -> String {
        let (row, look) = (&self.job[process], self.looks.main(process));
        let call = self[process].attempt().map(|attempt| {
            let site = &self.sites[attempt.site];
            let root = attempt.call.peer.filter(|_| matches!(site.action(), Some(Action::Collective(..))));
            let root = root.map(|root| format!(" with root {root}")).unwrap_or_default();
            format!(
                "{}{root}{} {}",
                site.name,
                arguments(attempt.call.bytes, attempt.call.tag),
                site.whence()
            )
        });
        let place = look.and_then(|look| look.place.as_ref());
        let doing = match (&self[process], call) {
            (Standing::Waiting(wait), Some(call)) if wait.polls => format!("a loop on {call}"),
            (_, Some(call)) => call,
            (Standing::Outside { after, .. }, _) => {
                match (look.and_then(|look| look.mpi_function.as_ref()), place, after) {
                    (Some(function), Some(place), _) if row.untraceable.is_some() => {
                        format!("{function} from {place}")
                    }
                    (Some(function), ..) if row.untraceable.is_some() => function.to_string(),
                    (None, Some(place), _) => format!("outside MPI, in {place}"),
                    (.., Some(site)) => format!("outside MPI, after {}", self.sites[*site].label()),
                    _ if row.untraceable.is_some() => "not seen".into(),
                    _ => "no MPI call yet".into(),
                }
            }
            (Standing::Finalized { .. }, _) => "finalized".into(),
            (Standing::Ended, _) => "ended".into(),
            _ => "not seen".into(),
        };
        if self.has_died_first(process) { format!("died first: {doing}") } else { doing }
    }

    /// Whose last whereabouts are not known, and why.
    pub fn gaps(&self) -> Option<String> {
        let unknown =
            self.shown().filter(|&process| matches!(self[process], Standing::Unknown)).collect_vec();
        let end = seconds(self.job.span(*unknown.first()?).end as f64);
        let why = if self.job[unknown[0]].outlived {
            "--duration ended the capture"
        } else {
            "its host's agent was last heard"
        };
        Some(format!("{} after {end}, when {why}", whom(self.job, &unknown)))
    }
}

fn arguments(size: Option<i64>, tag: Option<i32>) -> String {
    let tag = tag.map(|tag| if tag == ANY { "any tag".into() } else { format!("tag {tag}") });
    let listed = size.map(|size| bytes(size as f64)).into_iter().chain(tag).join(", ");
    if listed.is_empty() { listed } else { format!(" ({listed})") }
}

impl std::ops::Index<ProcessId> for Scene<'_> {
    type Output = Standing;

    fn index(&self, process: ProcessId) -> &Standing {
        &self.standings[process as usize]
    }
}
