//! The evidence for one finding, and the phrases that all causes make of it.

use crate::blame::Verdict;
use crate::blame::origins::Origin;
use crate::job::{Job, ProcessId};
use crate::sites::Sites;
use crate::words::{self, quoted, seconds};
use itertools::Itertools;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{OffCpu, Process};

pub struct Case<'a> {
    pub job: &'a Job,
    pub verdict: &'a Verdict,
    pub sites: &'a Sites,
    pub cause: usize,
    pub subject: Option<Text>,
    /// The origins that matter, worst first.
    pub origins: Vec<&'a Origin>,
    pub lost_ns: f64,
}

impl Case<'_> {
    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.origins.iter().map(|origin| origin.process).unique()
    }

    /// The process with the worst of it.
    pub fn process(&self) -> &Process {
        &self.job[self.origins[0].process]
    }

    pub fn ranks(&self) -> Vec<i32> {
        self.processes().filter_map(|process| self.job[process].rank).sorted().dedup().collect()
    }

    pub fn hosts(&self) -> Vec<Text> {
        self.job.host_names(self.processes())
    }

    pub fn cpus(&self) -> Vec<i32> {
        self.origins.iter().flat_map(|origin| &origin.cpus).copied().sorted().dedup().collect()
    }

    pub fn times(&self) -> i64 {
        self.origins.iter().map(|origin| origin.times).sum()
    }

    pub fn own_ns(&self) -> f64 {
        self.origins.iter().map(|origin| origin.own_ns).sum()
    }

    /// One of two words, by whether a single process is meant.
    pub fn one_or_many<'w>(&self, one: &'w str, many: &'w str) -> &'w str {
        if self.processes().nth(1).is_none() { one } else { many }
    }

    pub fn who(&self) -> String {
        who(self.job, &self.processes().collect_vec())
    }

    /// The worst origin's longest spell off the CPU.
    pub fn longest_spell(&self) -> OffCpu {
        self.origins[0].longest.clone().unwrap_or_default()
    }

    pub fn is_at_start_up(&self) -> bool {
        2.0 * self.origins.iter().map(|origin| origin.start_up_ns).sum::<f64>() > self.own_ns()
    }

    /// As `storage (3 ms)`, for a cause that is ruled out.
    pub fn cleared(&self, what: &str) -> Option<String> {
        Some(if self.lost_ns < 1e3 { what.into() } else { format!("{what} ({})", seconds(self.lost_ns)) })
    }

    /// As `63 ranks waited for it in MPI_Allreduce at cg.f90:212.`
    pub fn waiting(&self) -> Option<String> {
        let sites = self.origins.iter().flat_map(|origin| &origin.wait_sites).map(|(&site, &ns)| (site, ns));
        let sites = sites.into_grouping_map().sum().into_iter().sorted_by_key(|(site, _)| *site);
        let (site, most) = sites.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let total: f64 = self.origins.iter().map(|origin| origin.wait_ns).sum();
        let waited = || self.verdict.processes.iter().map(|outcome| outcome.waited[self.cause]);
        let longest = waited().fold(0.0, f64::max);
        let waiters = words::count(waited().filter(|&ns| ns >= longest / 10.0).count(), "rank");
        let (whom, mostly) =
            (self.one_or_many("it", "them"), if most < 0.9 * total { ", most of all" } else { "" });
        Some(format!(
            "{waiters} waited {} for {whom}{mostly} in {}.",
            seconds(total),
            self.sites[site].label()
        ))
    }

    /// An SQL condition for the rows of its processes.
    pub fn rows_of_processes(&self) -> String {
        let ranks = self.ranks();
        match self.job.launches.len() {
            1 if !ranks.is_empty() => among("rank", &ranks),
            _ => format!(
                "process IN ({})",
                self.processes().map(|process| self.job[process].process).join(", ")
            ),
        }
    }

    /// A query for the waits that it caused, longest first.
    pub fn stalls_sql(&self) -> String {
        format!(
            "SELECT rank, start_ns, duration_ns, function, call_site, waited_for, blamed_rank FROM stalls \
             WHERE cause = {} AND {} ORDER BY duration_ns DESC",
            quoted(super::CAUSES[self.cause].name),
            among("blamed_rank", &self.ranks())
        )
    }

    /// A query for its processes' spells that meet a condition, longest first.
    pub fn spells_sql(&self, columns: &str, condition: &str) -> String {
        format!(
            "SELECT rank, host, start_ns, duration_ns, {columns} FROM off_cpu \
             WHERE {condition} AND {} ORDER BY duration_ns DESC",
            self.rows_of_processes()
        )
    }
}

/// As `Ranks 4-7 on n12`.
pub fn who(job: &Job, processes: &[ProcessId]) -> String {
    format!(
        "{} on {}",
        words::capitalised(&whom(job, processes)),
        words::some_of(&job.host_names(processes.iter().copied()))
    )
}

/// As `ranks 4-7`.
pub fn whom(job: &Job, processes: &[ProcessId]) -> String {
    match processes.iter().filter_map(|&process| job[process].rank).collect_vec() {
        ranks if ranks.is_empty() => {
            words::numbered("PID", processes.iter().map(|&process| job[process].pid))
        }
        ranks => words::ranks(ranks),
    }
}

pub fn among(column: &str, numbers: &[i32]) -> String {
    match numbers {
        [] => format!("{column} IS NULL"),
        [only] => format!("{column} = {only}"),
        [first, .., last] if (last - first) as usize + 1 == numbers.len() => {
            format!("{column} BETWEEN {first} AND {last}")
        }
        _ => format!("{column} IN ({})", numbers.iter().join(", ")),
    }
}
