//! Who had the CPU while a thread was preempted.
//!
//! Only root may ask the kernel that. Instead, each task that ran during a tick has its CPU time as a budget,
//! and the tick's spells are charged to those budgets. Tasks outside the job come first: where threads may
//! move, a stranger on one CPU makes two ranks share another.

use super::Identity;
use super::task::{self, Task};
use crate::agent::clock::read_ns;
use crate::agent::setup::allowed_cpus;
use foldhash::HashMap;
use procfs::FromRead;
use procfs::process::Stat;
use rustix::time::ClockId;
use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

/// A tick with less preemption than this is not worth reading `/proc` for.
const WORTH_A_LOOK_NS: i64 = 300_000;
/// With this much that no known stranger explains, all processes are searched.
const WORTH_A_SEARCH_NS: i64 = 1_000_000;
const SEARCH_INTERVAL_NS: std::ops::RangeInclusive<i64> = 40_000_000..=1_000_000_000;
/// Searches take at most one part in this many of a CPU.
const SEARCH_DUTY: i64 = 200;
/// A search does not wait for its turn once nameless tasks have taken this many times what it costs.
const URGENT_LOSS: i64 = 10;
/// A task that moves may have run, unseen, on a CPU that it was on so recently.
const RECENT_NS: i64 = 500_000_000;
const FORGET_IDLE_NS: i64 = 30_000_000_000;
const MAX_SUSPECTS: usize = 256;

/// A job thread's time on one CPU during the tick.
pub struct JobTime {
    pub identity: Identity,
    pub tid: i32,
    pub cpu: i32,
    pub ns: i64,
}

#[derive(Clone)]
struct Taker {
    name: Text,
    pid: i32,
    user: Option<Text>,
    cpu: i32,
    /// The CPU that it was on before, and when it left that.
    left: Option<(i32, i64)>,
    budget_ns: i64,
}

impl Taker {
    fn move_to(&mut self, cpu: i32, now: i64) {
        let last = std::mem::replace(&mut self.cpu, cpu);
        self.left =
            if last == cpu { self.left.filter(|(_, at)| now - at < RECENT_NS) } else { Some((last, now)) };
    }

    /// The agent's threads may have run on any CPU.
    fn may_have_been_on(&self, cpu: Option<i32>) -> bool {
        self.user.is_none() || self.left.is_some_and(|(left, _)| Some(left) == cpu)
    }
}

struct Suspect {
    task: Task,
    taker: Taker,
    ran_ns: i64,
    active_at: i64,
}

pub struct Rivals {
    /// Threads outside the job that were seen to run, by id.
    suspects: HashMap<i32, Suspect>,
    /// Every process's CPU time at the last search.
    cpu_ns: HashMap<i32, i64>,
    agent: Taker,
    agent_ran_ns: i64,
    last_tick: i64,
    next_search: i64,
    search_interval: i64,
    /// The CPU time of the last search, and the time lost to nameless tasks since.
    search_ns: i64,
    nameless_ns: i64,
}

impl Rivals {
    pub fn new(now: i64) -> Self {
        let agent = Taker {
            name: OffCpu::COLLECTOR.into(),
            pid: std::process::id() as i32,
            user: None,
            cpu: 0,
            left: None,
            budget_ns: 0,
        };
        let (suspects, cpu_ns) = Default::default();
        let mut rivals = Self {
            suspects,
            cpu_ns,
            agent,
            agent_ran_ns: 0,
            last_tick: now,
            next_search: 0,
            search_interval: 0,
            search_ns: 0,
            nameless_ns: 0,
        };
        rivals.cpu_ns = every_process().map(|stat| (stat.pid, task::cpu_ns(&stat))).collect();
        rivals
    }

    pub fn attribute(
        &mut self,
        rows: &mut [OffCpu],
        mut job: Vec<JobTime>,
        is_job: impl Fn(i32) -> bool,
        now: i64,
    ) {
        let tick_ns = now - std::mem::replace(&mut self.last_tick, now);
        let agent_ran_ns = read_ns(ClockId::ProcessCPUTime);
        self.agent.budget_ns = agent_ran_ns - std::mem::replace(&mut self.agent_ran_ns, agent_ran_ns);
        self.agent.cpu = rustix::thread::sched_getcpu() as i32;
        self.suspects.retain(|_, suspect| !is_job(suspect.taker.pid));

        let mut spells: Vec<_> = rows.iter_mut().filter(|row| *row.reason == *OffCpu::PREEMPTED).collect();
        spells.sort_by_key(|spell| Reverse(spell.duration_ns));
        let total = |spells: &[&mut OffCpu]| spells.iter().map(|spell| spell.duration_ns).sum::<i64>();
        if total(&spells) >= WORTH_A_LOOK_NS {
            self.refresh(tick_ns, now);
        }
        self.charge_strangers(&mut spells);
        let is_due = now >= self.next_search || self.nameless_ns > URGENT_LOSS * self.search_ns;
        if total(&spells) >= WORTH_A_SEARCH_NS && is_due {
            self.search(&is_job, tick_ns, now);
            self.charge_strangers(&mut spells);
        }

        let (mut names, mut nameless_ns) = (HashMap::default(), 0);
        for spell in spells {
            let beside = job.iter_mut().filter(|time| Some(time.cpu) == spell.cpu && time.tid != spell.tid);
            if let Some(time) = beside.max_by_key(|time| time.ns).filter(|time| covers(time.ns, spell)) {
                let (pid, process) = (time.identity.pid, time.identity.process);
                let name =
                    || crate::read_trimmed(format!("/proc/{pid}/task/{}/comm", time.tid)).map(Text::from);
                spell.taken_by = names.entry(time.tid).or_insert_with(name).clone();
                (spell.taken_by_pid, spell.taken_by_process) = (Some(pid), Some(process));
            } else {
                nameless_ns += spell.duration_ns;
            }
        }
        self.nameless_ns += nameless_ns.min(tick_ns);
    }

    /// Takes out the spells that a task outside the job can account for.
    fn charge_strangers(&mut self, spells: &mut Vec<&mut OffCpu>) {
        let mut allowed = HashMap::default();
        for anywhere in [false, true] {
            spells.retain_mut(|spell| {
                let cpus = if anywhere {
                    &allowed.entry(spell.tid).or_insert_with(|| allowed_cpus(Some(spell.tid)))[..]
                } else {
                    spell.cpu.as_slice()
                };
                let takers =
                    self.suspects.values_mut().map(|suspect| &mut suspect.taker).chain([&mut self.agent]);
                let near = takers.filter(|taker| {
                    cpus.contains(&taker.cpu) || anywhere && taker.may_have_been_on(spell.cpu)
                });
                let Some(taker) =
                    near.max_by_key(|taker| taker.budget_ns).filter(|taker| covers(taker.budget_ns, spell))
                else {
                    return true;
                };
                taker.budget_ns -= spell.duration_ns;
                (spell.taken_by, spell.taken_by_pid, spell.taken_by_user) =
                    (Some(taker.name.clone()), Some(taker.pid), taker.user.clone());
                false
            });
        }
    }

    /// Adds what each suspect has run to its budget. Some may carry over, as the kernel's count lags.
    fn refresh(&mut self, tick_ns: i64, now: i64) {
        self.suspects.retain(|_, Suspect { task, taker, ran_ns, active_at }| {
            let Some((total, _)) = task.times() else {
                // It may have run until it ended, during this tick.
                let keep = *ran_ns >= 0 && now - *active_at < 2 * tick_ns;
                (*ran_ns, taker.budget_ns) = (-1, tick_ns);
                return keep;
            };
            let ran = total - std::mem::replace(ran_ns, total);
            taker.budget_ns = taker.budget_ns.clamp(0, tick_ns / 8) + ran.min(tick_ns);
            if let Some(stat) = (ran > 0).then(|| task.stat()).flatten() {
                taker.move_to(stat.processor.unwrap_or(-1), now);
                *active_at = now;
            }
            now - *active_at < FORGET_IDLE_NS
        });
    }

    /// Makes suspects of the threads of every process that has run since the last search.
    fn search(&mut self, is_job: &impl Fn(i32) -> bool, tick_ns: i64, now: i64) {
        let (started, known) = (read_ns(ClockId::ThreadCPUTime), self.suspects.len());
        let before = std::mem::take(&mut self.cpu_ns);
        for process in every_process() {
            let ran = task::cpu_ns(&process) - before.get(&process.pid).unwrap_or(&0);
            self.cpu_ns.insert(process.pid, task::cpu_ns(&process));
            if (ran > 0 || process.state == 'R') && !is_job(process.pid) && process.pid != self.agent.pid {
                for tid in task::threads_of(process.pid) {
                    if self.suspects.len() < MAX_SUSPECTS && !self.suspects.contains_key(&tid) {
                        self.suspects.extend(
                            Suspect::new(&process, tid, ran, tick_ns, now).map(|suspect| (tid, suspect)),
                        );
                    }
                }
            }
        }
        let interval = if self.suspects.len() > known { 0 } else { 2 * self.search_interval };
        self.search_interval = interval.clamp(*SEARCH_INTERVAL_NS.start(), *SEARCH_INTERVAL_NS.end());
        (self.search_ns, self.nameless_ns) = (read_ns(ClockId::ThreadCPUTime) - started, 0);
        self.next_search = now + self.search_interval.max(SEARCH_DUTY * self.search_ns);
    }
}

pub fn covers(budget_ns: i64, spell: &OffCpu) -> bool {
    2 * budget_ns >= spell.duration_ns
}

fn every_process() -> impl Iterator<Item = Stat> {
    task::numbered("/proc").into_iter().filter_map(|pid| Stat::from_file(format!("/proc/{pid}/stat")).ok())
}

impl Suspect {
    /// `process_ran_ns` is what all its threads have run since the last search.
    fn new(process: &Stat, tid: i32, process_ran_ns: i64, tick_ns: i64, now: i64) -> Option<Self> {
        let task = Task::open(process.pid, tid)?;
        let (stat, (ran_ns, _)) = (task.stat()?, task.times()?);
        let is_running = stat.state == 'R';
        if !is_running && task::cpu_ns(&stat) == 0 {
            return None;
        }
        let budget_ns = if is_running { tick_ns } else { process_ran_ns / process.num_threads.max(1) }
            .min(ran_ns)
            .min(tick_ns);
        let user = user_name(std::fs::metadata(format!("/proc/{}", process.pid)).ok()?.uid());
        let taker = Taker {
            name: process.comm.as_str().into(),
            pid: process.pid,
            user: Some(user),
            cpu: stat.processor?,
            left: None,
            budget_ns,
        };
        Some(Self { task, taker, ran_ns, active_at: now })
    }
}

/// From the local file only: asking a directory server could hold up the agent.
pub fn user_name(uid: u32) -> Text {
    let (users, uid) = (crate::read_trimmed("/etc/passwd").unwrap_or_default(), uid.to_string());
    let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    entry.and_then(|line| line.split(':').next()).map_or_else(|| format!("uid {uid}").into(), Text::from)
}
