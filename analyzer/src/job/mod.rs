//! What ran where: an archive's small tables, indexed.

mod groups;

pub use groups::{GroupId, Groups};

use crate::transport::Transport;
use foldhash::HashMap;
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::clocks::HostClock;
use tracecap_schemas::tables::{ClockPiece, Host, Process, Run};
use tracecap_schemas::{Archive, Text, ranges};

/// An index into [`Job::processes`].
pub type ProcessId = u32;

/// The processes of one `MPI_COMM_WORLD`.
pub struct Launch {
    pub processes: Range<ProcessId>,
    by_rank: HashMap<i32, ProcessId>,
    /// Whether its processes are exactly the ranks from 0 on.
    is_whole: bool,
    pub size: i32,
}

impl Launch {
    pub fn untraced_ranks(&self) -> impl Iterator<Item = i32> {
        (0..self.size).filter(|rank| !self.by_rank.contains_key(rank))
    }
}

/// The analyzer's times are nanoseconds from `start_ns`.
pub struct Job {
    pub run: Run,
    pub hosts: Vec<Host>,
    /// By launch, then rank.
    pub processes: Vec<Process>,
    pub launches: Vec<Launch>,
    pub transport: Transport,
    /// The hosts that have processes. The first sets the time.
    pub clock_hosts: Vec<Text>,
    pub clock_pieces: Vec<ClockPiece>,
    clocks: Vec<HostClock>,
    host_of: Vec<usize>,
    /// For each of `clock_hosts` whose agent has not finished.
    last_heard_ns: Vec<Option<i64>>,
    has_mpi: bool,
    pub start_ns: i64,
    pub wall_ns: i64,
    ids: HashMap<i64, ProcessId>,
    launch_of: Vec<u32>,
}

/// Two years, and far from overflow in sums and differences.
const MAX_NS: i64 = 1 << 56;
/// No world is larger. It bounds the work that a damaged row can ask for.
const MAX_WORLD: i32 = 1 << 24;

impl Job {
    pub fn load(archive: &Archive) -> Self {
        let hosts = archive.hosts().to_vec();
        let mut processes = archive.rows::<Process>();
        // A rank's helpers share its launch and its rank, and are no part of its world.
        let world = |process: &Process| (process.launch.clone(), process.mpi_library.is_some());
        processes.sort_by_key(|process| (world(process), process.rank));
        let (mut launches, mut launch_of) = (Vec::new(), Vec::new());
        for members in processes.chunk_by(|a, b| world(a) == world(b)) {
            let first = launch_of.len() as ProcessId;
            launch_of.extend(members.iter().map(|_| launches.len() as u32));
            launches.push(Launch {
                processes: first..launch_of.len() as ProcessId,
                by_rank: members.iter().zip(first..).filter_map(|(row, id)| Some((row.rank?, id))).collect(),
                is_whole: members.iter().zip(0..).all(|(row, rank)| row.rank == Some(rank)),
                size: members.iter().filter_map(|row| row.world_size).max().unwrap_or(0).min(MAX_WORLD),
            });
        }

        let run = archive.rows::<Run>().pop().unwrap_or_default();
        let names = processes.iter().map(|row| row.host.clone()).unique();
        let clock_hosts: Vec<_> = names.sorted_by_key(|name| (*name != run.host, name.clone())).collect();
        let host_ids: HashMap<_, _> = clock_hosts.iter().zip(0..).collect();
        let host_of = processes.iter().map(|row| host_ids[&row.host]).collect();
        let unfinished = hosts
            .iter()
            .filter(|host| !host.finished)
            .map(|host| (&host.host, host.end_ns))
            .into_grouping_map()
            .max();
        let last_heard_ns = clock_hosts.iter().map(|host| unfinished.get(host).copied()).collect();
        let ids = processes.iter().zip(0..).map(|(row, id)| (row.process, id)).collect();
        let (clock_pieces, clocks, start_ns, wall_ns) = Default::default();
        let mut job = Self {
            has_mpi: processes.iter().any(|row| row.mpi_library.is_some()),
            run,
            hosts,
            processes,
            launches,
            transport: Transport::load(archive),
            clock_hosts,
            clock_pieces,
            clocks,
            host_of,
            last_heard_ns,
            start_ns,
            wall_ns,
            ids,
            launch_of,
        };
        let pieces = crate::clocks::pieces(archive, &mut job);
        job.set_clocks(pieces);
        job
    }

    pub fn set_clocks(&mut self, pieces: Vec<ClockPiece>) {
        let mut clocks = HostClock::by_host(pieces.iter().cloned());
        let correct = |host: &Text, ns: i64| clocks.get(host).map_or(ns, |clock| clock.correct(ns));
        let (run, hosts, processes) = (&self.run, &self.hosts, &self.processes);
        let run_start = Some(run.start_ns).filter(|&ns| ns != 0).map(|ns| correct(&run.host, ns));
        let first = processes.iter().map(|row| correct(&row.host, row.start_ns)).chain(run_start).min();
        self.start_ns = first.or(hosts.iter().map(|host| host.start_ns).min()).unwrap_or(0);
        let last_heard = hosts
            .iter()
            .filter(|host| run.end_ns.is_none() || !host.finished)
            .map(|host| (&host.host, Some(host.end_ns)));
        let ends = processes
            .iter()
            .map(|row| (&row.host, row.end_ns))
            .chain([(&run.host, run.end_ns.map(|ns| ns.min(run.capture_end_ns.unwrap_or(ns))))])
            .chain(last_heard);
        let end = ends.filter_map(|(host, ns)| Some(correct(host, ns?))).max();
        self.wall_ns = end.unwrap_or(self.start_ns).saturating_sub(self.start_ns).clamp(1, MAX_NS);
        self.clocks = self.clock_hosts.iter().map(|host| clocks.remove(host).unwrap_or_default()).collect();
        self.clock_pieces = pieces;
    }

    pub fn host_id(&self, process: ProcessId) -> usize {
        self.host_of[process as usize]
    }

    pub fn id(&self, process: i64) -> Option<ProcessId> {
        self.ids.get(&process).copied()
    }

    pub fn launch_index(&self, process: ProcessId) -> usize {
        self.launch_of[process as usize] as usize
    }

    pub fn launch(&self, process: ProcessId) -> &Launch {
        &self.launches[self.launch_index(process)]
    }

    /// The process that has this world rank in the launch of `beside`.
    #[inline]
    pub fn peer(&self, beside: ProcessId, rank: i32) -> Option<ProcessId> {
        let launch = self.launch(beside);
        match launch.is_whole {
            true => Some(launch.processes.start.saturating_add(rank as ProcessId))
                .filter(|&id| id < launch.processes.end),
            false => launch.by_rank.get(&rank).copied(),
        }
    }

    /// A time on a process's host as the analyzer counts it.
    #[inline]
    pub fn time(&self, process: ProcessId, ns: i64) -> i64 {
        self.clocks[self.host_id(process)].correct(ns).saturating_sub(self.start_ns).clamp(-MAX_NS, MAX_NS)
    }

    /// When a process was first and last seen.
    pub fn span(&self, process: ProcessId) -> Range<i64> {
        let row = &self[process];
        let end_ns = row.end_ns.or(self.last_heard_ns[self.host_id(process)]);
        self.time(process, row.start_ns)..end_ns.map_or(self.wall_ns, |ns| self.time(process, ns))
    }

    /// A time on the host where `run` ran.
    pub fn run_time(&self, ns: i64) -> i64 {
        let clock = self.clocks.first().filter(|_| self.clock_hosts[0] == self.run.host);
        clock.map_or(ns, |clock| clock.correct(ns)).saturating_sub(self.start_ns).clamp(-MAX_NS, MAX_NS)
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| *host.host == *name)
    }

    pub fn host_names(&self, processes: impl IntoIterator<Item = ProcessId>) -> Vec<Text> {
        processes.into_iter().map(|process| self[process].host.clone()).sorted().dedup().collect()
    }

    /// As `0-7`, or as `pid 4410` where they have no ranks.
    pub fn list(&self, processes: &[ProcessId]) -> String {
        match ranges::format(processes.iter().filter_map(|&process| self[process].rank)) {
            none if none.is_empty() => {
                format!("pid {}", ranges::format(processes.iter().map(|&process| self[process].pid)))
            }
            ranks => ranks,
        }
    }

    /// Whether a process is one of the job's ranks, and not a helper beside them.
    pub fn is_member(&self, process: ProcessId) -> bool {
        self[process].mpi_library.is_some() || self[process].untraceable.is_some() || !self.has_mpi
    }

    pub fn process_ids(&self) -> Range<ProcessId> {
        0..self.processes.len() as ProcessId
    }
}

impl std::ops::Index<ProcessId> for Job {
    type Output = Process;

    fn index(&self, id: ProcessId) -> &Process {
        &self.processes[id as usize]
    }
}
