//! What ran where: an archive's small tables, indexed.

mod groups;

pub use groups::{GroupId, Groups};

use foldhash::HashMap;
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::tables::{Host, Process, Run};
use tracecap_schemas::{Archive, Text};

/// An index into [`Job::processes`].
pub type ProcessId = u32;

/// The processes of one `MPI_COMM_WORLD`.
pub struct Launch {
    pub processes: Range<ProcessId>,
    by_rank: HashMap<i32, ProcessId>,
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
    pub start_ns: i64,
    pub wall_ns: i64,
    ids: HashMap<i64, ProcessId>,
    launch_of: Vec<u32>,
}

/// No world is larger. It bounds the work that a damaged row can ask for.
const MAX_WORLD: i32 = 1 << 24;

impl Job {
    pub fn load(archive: &Archive) -> Self {
        let hosts = archive.rows::<Host>();
        let mut processes = archive.rows::<Process>();
        // A process that never initialised MPI shares its launcher's rank with the one that did.
        processes.sort_by_key(|process| (process.launch.clone(), process.rank, process.mpi_known));
        let (mut launches, mut launch_of) = (Vec::new(), Vec::new());
        for members in processes.chunk_by(|a, b| a.launch == b.launch) {
            let first = launch_of.len() as ProcessId;
            launch_of.extend(members.iter().map(|_| launches.len() as u32));
            launches.push(Launch {
                processes: first..launch_of.len() as ProcessId,
                by_rank: members.iter().zip(first..).filter_map(|(row, id)| Some((row.rank?, id))).collect(),
                size: members.iter().filter_map(|row| row.world_size).max().unwrap_or(0).min(MAX_WORLD),
            });
        }

        let run = archive.rows::<Run>().pop();
        let starts = run.iter().map(|run| run.start_ns).chain(processes.iter().map(|row| row.start_ns));
        let start_ns = starts.min().or(hosts.iter().map(|host| host.start_ns).min()).unwrap_or(0);
        let run = run.unwrap_or_default();
        let last_heard =
            hosts.iter().filter(|host| run.end_ns.is_none() || !host.finished).map(|host| host.end_ns);
        let ends = processes.iter().filter_map(|row| row.end_ns).chain(run.end_ns).chain(last_heard);
        let wall_ns = ends.max().unwrap_or(start_ns).saturating_sub(start_ns).max(1);
        let ids = processes.iter().zip(0..).map(|(row, id)| (row.process, id)).collect();
        Self { run, hosts, processes, launches, start_ns, wall_ns, ids, launch_of }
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
        self.launch(beside).by_rank.get(&rank).copied()
    }

    /// A time in the archive as the analyzer counts it.
    #[inline]
    pub fn time(&self, ns: i64) -> i64 {
        // Far from overflow in the sums and differences that follow.
        ns.saturating_sub(self.start_ns).clamp(-1 << 56, 1 << 56)
    }

    /// When a process was first and last seen.
    pub fn span(&self, process: ProcessId) -> Range<i64> {
        let row = &self[process];
        self.time(row.start_ns)..row.end_ns.map_or(self.wall_ns, |ns| self.time(ns))
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| *host.host == *name)
    }

    pub fn host_names(&self, processes: impl IntoIterator<Item = ProcessId>) -> Vec<Text> {
        processes.into_iter().map(|process| self[process].host.clone()).sorted().dedup().collect()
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
