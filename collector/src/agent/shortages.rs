//! What had run out on the host when a process died.

use crate::read_trimmed;
use tracecap_schemas::tables::Process;

/// A large process takes a while to die.
const MEMORY_NS: i64 = 10_000_000_000;
/// A library may delete its files as it fails.
const SHARED_MEMORY_NS: i64 = 1_000_000_000;
/// What dying ranks may have given back by the time that it is looked at.
const FREED_BYTES: u64 = 64 << 20;

pub struct Shortages {
    oom_kills: u64,
    /// When the OOM killer struck, for each of its victims that no death is known for yet.
    struck_ns: Vec<i64>,
    full_ns: i64,
}

fn oom_kills() -> u64 {
    let counters = read_trimmed("/proc/vmstat").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}

impl Shortages {
    pub fn new() -> Self {
        Self { oom_kills: oom_kills(), struck_ns: Vec::new(), full_ns: 0 }
    }

    pub fn look(&mut self, now: i64) {
        let kills = oom_kills();
        self.struck_ns.retain(|ns| now - ns < MEMORY_NS);
        self.struck_ns.extend((std::mem::replace(&mut self.oom_kills, kills)..kills).map(|_| now));
        if rustix::fs::statvfs(Process::SHARED_MEMORY)
            .is_ok_and(|space| space.f_bavail < (FREED_BYTES / space.f_frsize.max(1)).min(space.f_blocks / 2))
        {
            self.full_ns = now;
        }
    }

    pub fn explain(&mut self, row: &Process, now: i64) -> Option<&'static str> {
        self.look(now);
        let may_be_killed =
            row.exit_status.is_none() && row.signal.as_deref().is_none_or(|signal| signal == "SIGKILL");
        if may_be_killed && self.struck_ns.pop().is_some() {
            return Some(Process::MEMORY);
        }
        (now - self.full_ns < SHARED_MEMORY_NS).then_some(Process::SHARED_MEMORY)
    }
}

/// Whether a process has all the descriptors that it may. `table` is the size of its table of them.
pub fn lacks_descriptors(row: &Process, table: u32) -> bool {
    let limit = || super::setup::limits(row.pid).get("open_files")?.parse::<usize>().ok();
    let open = || std::fs::read_dir(format!("/proc/{}/fd", row.pid)).map_or(0, Iterator::count);
    limit().is_some_and(|limit| table as usize >= limit && open() >= limit)
}
