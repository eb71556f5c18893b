//! Until when each process's calls are complete. Past a lost call, matching would pair the wrong ones.

use crate::job::{GroupId, Groups, Job, ProcessId};
use foldhash::HashMap;

pub struct Trust {
    until: Vec<i64>,
    /// For each communicator: how many members are traced, and until when all of those are trusted.
    groups: HashMap<GroupId, (u32, i64)>,
}

impl Trust {
    pub fn new(job: &Job) -> Self {
        let until = job
            .process_ids()
            .map(|process| job[process].first_lost_ns.map_or(i64::MAX, |ns| job.time(process, ns)));
        Self { until: until.collect(), groups: HashMap::default() }
    }

    /// Calls that an agent recorded after this time are missing.
    pub fn lose_part(&mut self, job: &Job, part: &str, after: i64) {
        let host = job.hosts.iter().find(|host| *host.part == *part);
        for (until, row) in self.until.iter_mut().zip(&job.processes) {
            if host.is_none_or(|host| host.host == row.host) {
                *until = after.min(*until);
            }
        }
        self.groups.clear();
    }

    pub fn lose(&mut self, process: ProcessId, after: i64) {
        self.until[process as usize] = after.min(self.until[process as usize]);
        self.groups.clear();
    }

    #[inline]
    pub fn holds(&self, process: ProcessId, at: i64) -> bool {
        at < self.until[process as usize]
    }

    /// How many members of a communicator are traced; None where any of them has lost calls by now.
    pub fn members(
        &mut self,
        job: &Job,
        groups: &Groups,
        group: GroupId,
        member: ProcessId,
        at: i64,
    ) -> Option<u32> {
        let (traced, until) = *self.groups.entry(group).or_insert_with(|| {
            let traced = groups[group].members().filter_map(|rank| job.peer(member, rank));
            traced.fold((0, i64::MAX), |(count, until), process| {
                (count + 1, until.min(self.until[process as usize]))
            })
        });
        (at < until).then_some(traced)
    }

    pub fn distrusted(&self) -> Vec<ProcessId> {
        self.until
            .iter()
            .zip(0..)
            .filter(|(until, _)| **until != i64::MAX)
            .map(|(_, process)| process)
            .collect()
    }
}
