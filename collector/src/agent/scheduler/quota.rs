//! Tells a cgroup's throttling from preemption. Both look the same to the thread.

use crate::read_trimmed;
use std::path::{Path, PathBuf};
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

/// A throttled thread stays away for the rest of a period, which is longer than this.
const MIN_SPELL_NS: i64 = 500_000;

pub struct Quota {
    cgroup: Text,
    statistics: PathBuf,
    throttled_ns: i64,
    /// Throttled time that no spell has been found for yet.
    budget_ns: i64,
}

impl Quota {
    /// The nearest cgroup above a process that limits its CPU time, in version 2 or 1.
    pub fn of(pid: i32) -> Option<Self> {
        read_trimmed(format!("/proc/{pid}/cgroup"))?.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let limit = if controllers.is_empty() { "cpu.max" } else { "cpu.cfs_quota_us" };
            Path::new(path).ancestors().find_map(|cgroup| {
                let folder = PathBuf::from(format!("/sys/fs/cgroup/{controllers}{}", cgroup.display()));
                read_trimmed(folder.join(limit))
                    .filter(|limit| limit.starts_with(|c: char| c.is_ascii_digit()))?;
                let mut quota = Self {
                    cgroup: cgroup.to_string_lossy().into(),
                    statistics: folder.join("cpu.stat"),
                    throttled_ns: 0,
                    budget_ns: 0,
                };
                quota.throttled_ns = quota.read()?;
                Some(quota)
            })
        })
    }

    fn read(&self) -> Option<i64> {
        read_trimmed(&self.statistics)?.lines().find_map(|line| match line.split_once(' ')? {
            ("throttled_usec", value) => Some(value.parse::<i64>().ok()? * 1000),
            ("throttled_time", value) => value.parse().ok(),
            _ => None,
        })
    }

    /// Relabels the spells that the cgroup's own count accounts for. That counts each CPU once, however many
    /// threads wait for it.
    pub fn claim(&mut self, rows: &mut [OffCpu]) {
        let total = self.read().unwrap_or(self.throttled_ns);
        self.budget_ns = self.budget_ns / 2 + total - std::mem::replace(&mut self.throttled_ns, total);
        let spells = rows
            .iter_mut()
            .filter(|row| *row.reason == *OffCpu::PREEMPTED && row.duration_ns >= MIN_SPELL_NS);
        for spell in spells.filter(|spell| 2 * self.budget_ns >= spell.duration_ns) {
            (spell.reason, spell.taken_by) = (OffCpu::THROTTLED.into(), Some(self.cgroup.clone()));
        }
    }
}
