//! The job's threads that come and go between ticks, as the takers of a CPU.
//!
//! None of them can be watched, but a process's CPU clock counts them all. What it shows beyond the watched
//! threads is theirs.

use super::Watched;
use super::rivals::covers;
use crate::agent::setup::allowed_cpus;
use foldhash::HashMap;
use itertools::Itertools;
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

/// A tick with less unexplained preemption than this is not worth reading every thread's times for.
const WORTH_A_LOOK_NS: i64 = 1_000_000;
/// Looks may be far apart, and threads that ran long ago explain nothing now.
const MAX_BUDGET_NS: i64 = 250_000_000;

pub struct Fleeting {
    process_ran_ns: i64,
    budget_ns: i64,
}

impl Fleeting {
    pub fn new(pid: i32) -> Self {
        Self { process_ran_ns: process_cpu_ns(pid).unwrap_or(0), budget_ns: 0 }
    }
}

/// Charges the preemptions that no known task explains to the fleeting threads that can account for them.
pub fn attribute<'a>(rows: &mut [OffCpu], processes: impl Iterator<Item = &'a mut Watched>) {
    let unexplained = |row: &&mut OffCpu| *row.reason == *OffCpu::PREEMPTED && row.taken_by_pid.is_none();
    let spells = rows.iter_mut().filter(unexplained).collect_vec();
    if spells.iter().map(|spell| spell.duration_ns).sum::<i64>() < WORTH_A_LOOK_NS {
        return;
    }
    let takers = processes.filter_map(Taker::after_a_look).collect_vec();
    // Many threads may wait for the same one, so each has the whole budget.
    let mut charged = HashMap::<i32, i64>::default();
    for spell in spells {
        let charged_ns = charged.entry(spell.tid).or_default();
        let is_own = |taker: &Taker| taker.process == spell.process;
        let near = |taker: &&Taker| is_own(taker) || spell.cpu.is_some_and(|cpu| taker.cpus.contains(&cpu));
        let able = takers.iter().filter(near).filter(|taker| covers(taker.budget_ns - *charged_ns, spell));
        if let Some(taker) = able.max_by_key(|taker| (is_own(taker), taker.budget_ns)) {
            *charged_ns += spell.duration_ns;
            (spell.taken_by, spell.taken_by_pid, spell.taken_by_process) =
                (taker.name.clone(), Some(taker.pid), Some(taker.process));
        }
    }
}

struct Taker {
    pid: i32,
    process: i64,
    name: Option<Text>,
    cpus: Vec<i32>,
    budget_ns: i64,
}

impl Taker {
    /// None for a process whose fleeting threads have hardly run.
    fn after_a_look(watched: &mut Watched) -> Option<Self> {
        let Watched { identity, threads, fleeting, .. } = watched;
        let since = |last: &mut i64, total: i64| total - std::mem::replace(last, total);
        let all_ns = since(&mut fleeting.process_ran_ns, process_cpu_ns(identity.pid)?);
        let watched_ns =
            threads.values_mut().filter_map(|thread| Some(since(&mut thread.ran_ns, thread.task.times()?.0)));
        // Half carries over, since a spell is known only when it ends.
        let budget_ns = fleeting.budget_ns / 2 + all_ns - watched_ns.sum::<i64>();
        fleeting.budget_ns = budget_ns.clamp(0, MAX_BUDGET_NS);
        (budget_ns >= WORTH_A_LOOK_NS / 2).then(|| Self {
            pid: identity.pid,
            process: identity.process,
            name: crate::read_trimmed(format!("/proc/{}/comm", identity.pid)).map(Text::from),
            cpus: allowed_cpus(Some(identity.pid)),
            budget_ns: fleeting.budget_ns,
        })
    }
}

/// The CPU time of all its threads, ended ones too. `/proc` has that only in steps of 10 ms.
fn process_cpu_ns(pid: i32) -> Option<i64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to writable locals.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then_some(time.tv_sec * 1_000_000_000 + time.tv_nsec)
}
