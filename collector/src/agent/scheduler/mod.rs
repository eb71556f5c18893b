//! What the kernel does with the job's threads: time off the CPU, migrations and samples.
//!
//! A thread's [`timeline`] is fed by [`perf`] events or, where those are refused, by an [`estimate`] from
//! `/proc` and the probe. At each tick, [`rivals`] and [`fleeting`] say who had the CPU while a thread was
//! preempted.

mod blockage;
mod blocked;
mod estimate;
mod exits;
mod fleeting;
pub(crate) mod perf;
mod quota;
mod rivals;
pub(crate) mod task;
mod timeline;
mod wake_ups;

pub(crate) use rivals::user_name;

use super::clock::Clock;
use super::code::Stack;
use super::mapping::Mapping;
use super::output::{Batch, Space};
use blockage::Sight;
use estimate::Estimate;
use exits::Exits;
use fleeting::Fleeting;
use itertools::Itertools;
use quota::Quota;
use rivals::Rivals;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use task::Task;
use timeline::{Rows, Timeline};
use tracecap_schemas::Text;
use tracecap_schemas::tables::{Process, Sample};
use tracecap_wire::record::Lapse;

/// Where room is short, only longer spells are kept.
const LONG_SPELL_NS: i64 = 10_000_000;

/// Samples come every 5 ms of CPU time at first. The period doubles after a minute, and again at each
/// fourfold age, up to 80 ms. It is no round number, lest it beat with the program's own rhythm.
fn sample_period_ns(age_ns: i64) -> i64 {
    5_003_000 << ((age_ns / 15_000_000_000).max(1).ilog(4)).min(4)
}

/// What a thread's rows say of its process.
#[derive(Clone)]
pub struct Identity {
    host: Text,
    process: i64,
    rank: Option<i32>,
    pid: i32,
}

impl Identity {
    pub fn of(row: &Process) -> Self {
        Self { host: row.host.clone(), process: row.process, rank: row.rank, pid: row.pid }
    }
}

enum Source {
    Perf(perf::Events),
    Proc(Estimate),
}

struct Thread {
    task: Task,
    source: Source,
    timeline: Timeline,
    /// Its CPU time when [`fleeting`] last looked.
    ran_ns: i64,
}

struct Watched {
    identity: Identity,
    main: Option<Task>,
    threads: BTreeMap<i32, Thread>,
    fleeting: Fleeting,
    lost_events: i64,
    died: bool,
    exits: Exits,
}

pub struct Scheduler {
    processes: BTreeMap<i32, Watched>,
    /// Held open, because the kernel takes milliseconds to switch perf on for its first user.
    perf: std::io::Result<perf::Events>,
    rivals: Rivals,
    /// That of the first process. A job has one cgroup on a host.
    quota: OnceCell<Option<Quota>>,
    rows: Rows,
    samples: Vec<Sample>,
    start_ns: i64,
    period_ns: i64,
}

impl Scheduler {
    pub fn new(clock: &Clock) -> Self {
        let (start_ns, period_ns) = (clock.now_ns(), sample_period_ns(0));
        let (processes, rows, samples) = Default::default();
        Self {
            processes,
            perf: perf::Events::try_out(),
            rivals: Rivals::new(start_ns),
            quota: OnceCell::new(),
            rows,
            samples,
            start_ns,
            period_ns,
        }
    }

    pub fn perf_refused(&self) -> Option<Text> {
        self.perf.as_ref().err().map(|error| perf::explain_refusal(error).into())
    }

    /// Starts to watch a process, or updates what is known of it.
    pub fn watch(&mut self, pid: i32, identity: Identity) {
        let new = || Watched {
            identity: identity.clone(),
            main: Task::open(pid, pid),
            threads: BTreeMap::new(),
            fleeting: Fleeting::new(pid),
            lost_events: 0,
            died: false,
            exits: Exits::default(),
        };
        self.quota.get_or_init(|| Quota::of(pid));
        let watched = self.processes.entry(pid).or_insert_with(new);
        watched.threads.values_mut().for_each(|thread| thread.timeline.identity = identity.clone());
        watched.identity = identity;
    }

    /// Notes a thread that makes calls, with its ring if it has one.
    pub fn add_caller(&mut self, pid: i32, tid: i32, ring: Option<Arc<Mapping>>, clock: &Clock) {
        let period_ns = self.perf.is_ok().then_some(self.period_ns);
        let thread =
            self.processes.get_mut(&pid).and_then(|watched| watched.add_thread(tid, period_ns, clock));
        if let Some((Thread { source: Source::Proc(estimate), .. }, ring)) = thread.zip(ring) {
            estimate.ask_for_lapses(ring, clock);
        }
    }

    pub fn lapse(&mut self, pid: i32, tid: i32, lapse: Lapse, clock: &Clock) {
        let thread = self.processes.get_mut(&pid).and_then(|watched| watched.threads.get_mut(&tid));
        if let Some(Thread { source: Source::Proc(estimate), .. }) = thread {
            estimate.add_lapse(lapse, clock);
        }
    }

    /// A `tid` of zero may be any of the process's threads.
    pub fn waited_for_agent(&mut self, pid: i32, tid: i32, ns: i64) {
        let threads = self.processes.get_mut(&pid).into_iter().flat_map(|watched| &mut watched.threads);
        for (_, thread) in threads.filter(|(own, _)| tid == 0 || **own == tid) {
            thread.timeline.blocked.add_wait_for_agent(ns);
        }
    }

    /// These become readable when a thread's events are about to overflow.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let threads = self.processes.values().flat_map(|watched| watched.threads.values());
        threads.filter_map(
            |thread| if let Source::Perf(events) = &thread.source { events.descriptor() } else { None },
        )
    }

    /// Reads the perf events. `locate` gives the row of `code` for a sample in a process.
    pub fn drain(&mut self, clock: &Clock, mut locate: impl FnMut(i32, &Stack) -> Option<i64>) {
        let offset_ns = clock.perf_offset_ns();
        for (&pid, watched) in &mut self.processes {
            for (&tid, Thread { source, timeline, .. }) in &mut watched.threads {
                let Source::Perf(events) = source else { continue };
                let Identity { host, process, rank, .. } = &watched.identity;
                events.drain(|event| match event {
                    perf::Event::Out { time_ns, cpu, preempted } => {
                        timeline.switch_out(time_ns + offset_ns, cpu, preempted)
                    }
                    perf::Event::In { time_ns, cpu } => {
                        timeline.switch_in(time_ns + offset_ns, cpu, &mut self.rows)
                    }
                    perf::Event::Sample { time_ns, stack } => {
                        watched.exits.add_sample(time_ns + offset_ns);
                        self.samples.extend(locate(pid, &stack).map(|code| {
                            let (host, time_ns, period_ns) =
                                (host.clone(), time_ns + offset_ns, self.period_ns);
                            Sample {
                                host,
                                process: *process,
                                rank: *rank,
                                tid,
                                time_ns,
                                period_ns,
                                function: None,
                                code,
                            }
                        }))
                    }
                    perf::Event::Exit { time_ns } if tid == pid => {
                        watched.exits.main_ns = Some(time_ns + offset_ns)
                    }
                    perf::Event::Exit { time_ns } => watched.exits.add_other(time_ns + offset_ns),
                    perf::Event::Lost(count) => {
                        watched.lost_events += count;
                        timeline.forget_switch();
                    }
                });
            }
        }
    }

    /// `gpu_driver` names the one that a thread of a process sleeps in, if any.
    pub fn tick(&mut self, clock: &Clock, mut gpu_driver: impl FnMut(i32, &Stack) -> Option<Text>) {
        let now = clock.now_ns();
        let period_ns = sample_period_ns(now - self.start_ns);
        let slower = std::mem::replace(&mut self.period_ns, period_ns) != period_ns;
        let mut job = Vec::new();
        for watched in self.processes.values_mut() {
            for (&tid, Thread { task, source, timeline, .. }) in &mut watched.threads {
                let sight = &mut Sight { pid: watched.identity.pid, task, gpu_driver: &mut gpu_driver };
                match source {
                    Source::Perf(events) => {
                        if slower {
                            events.set_period(period_ns);
                        }
                        timeline.split_off_wake_ups(task, &mut self.rows);
                    }
                    Source::Proc(estimate) => estimate.tick(sight, now, timeline, &mut self.rows),
                }
                let ran = timeline.tick(sight, now, &mut self.rows);
                job.extend(ran.into_iter().map(|(cpu, ns)| rivals::JobTime {
                    identity: watched.identity.clone(),
                    tid,
                    cpu,
                    ns,
                }));
            }
            watched.follow_threads(self.perf.is_ok().then_some(period_ns), clock, &mut self.rows);
        }
        let spells = self.rows.unattributed();
        self.quota.get_mut().into_iter().flatten().for_each(|quota| quota.claim(spells));
        self.rivals.attribute(spells, job, |pid| self.processes.contains_key(&pid), now);
        fleeting::attribute(spells, self.processes.values_mut());
    }

    /// Each rank's process, and the CPU that its main thread was last on.
    pub fn places(&self) -> Vec<(i64, i32)> {
        let ranks = self.processes.iter().filter(|(_, watched)| watched.identity.rank.is_some());
        ranks
            .filter_map(|(pid, watched)| {
                Some((watched.identity.process, watched.threads.get(pid)?.timeline.cpu?))
            })
            .collect()
    }

    pub fn has_died(&self, pid: i32) -> bool {
        self.processes.get(&pid).is_none_or(|watched| watched.died)
    }

    pub fn exits(&self, pid: i32) -> Option<&Exits> {
        Some(&self.processes.get(&pid)?.exits)
    }

    pub fn lost_events(&self, pid: i32) -> i64 {
        self.processes.get(&pid).map_or(0, |watched| watched.lost_events)
    }

    pub fn forget(&mut self, pid: i32, clock: &Clock) {
        for mut thread in
            self.processes.remove(&pid).into_iter().flat_map(|watched| watched.threads.into_values())
        {
            thread.timeline.end(clock.now_ns(), &mut self.rows);
        }
        // No tick may follow.
        self.rows.unattributed();
    }

    /// Moves the finished rows to `batch`. Without one they are dropped, and counted as lost.
    pub fn flush(&mut self, batch: Option<&mut Batch>, space: Space) {
        let ((mut off_cpu, migrations), samples) =
            (self.rows.take_finished(), std::mem::take(&mut self.samples));
        let Some(batch) = batch else {
            let dropped =
                off_cpu.iter().map(|row| row.process).chain(migrations.iter().map(|row| row.process));
            let counts = dropped.chain(samples.iter().map(|row| row.process)).counts();
            for watched in self.processes.values_mut() {
                watched.lost_events += *counts.get(&watched.identity.process).unwrap_or(&0) as i64;
            }
            return;
        };
        match space {
            Space::Ample => {
                batch.add(&migrations);
                batch.add(&samples);
            }
            Space::Tight => off_cpu.retain(|spell| spell.duration_ns >= LONG_SPELL_NS),
            Space::Full => off_cpu.retain(|spell| spell.duration_ns >= 100 * LONG_SPELL_NS),
        }
        batch.add(&off_cpu);
    }
}

impl Watched {
    /// `period_ns` is None where perf is refused.
    fn add_thread(&mut self, tid: i32, period_ns: Option<i64>, clock: &Clock) -> Option<&mut Thread> {
        if !self.threads.contains_key(&tid) {
            let (task, now) = (Task::open(self.identity.pid, tid)?, clock.now_ns());
            // Perf can also fail for one thread, when the locked memory for its events runs out.
            let events = period_ns.and_then(|period_ns| perf::Events::open(tid, period_ns).ok());
            let source = events.map_or_else(|| Source::Proc(Estimate::new(&task, now)), Source::Perf);
            let timeline = Timeline::new(self.identity.clone(), tid, task.stat().as_ref(), now);
            let (ran_ns, _) = task.times().unwrap_or_default();
            self.threads.insert(tid, Thread { task, source, timeline, ran_ns });
        }
        self.threads.get_mut(&tid)
    }

    /// Notices threads that have come or gone, and the process's death.
    fn follow_threads(&mut self, period_ns: Option<i64>, clock: &Clock, rows: &mut Rows) {
        // A main thread that has ended before the others is a zombie too.
        let stat = self
            .main
            .as_ref()
            .and_then(Task::stat)
            .filter(|stat| !(stat.state == 'Z' && stat.num_threads <= 1));
        self.died = stat.is_none();
        let has_ended =
            |thread: &Thread| matches!(&thread.source, Source::Perf(events) if events.descriptor().is_none());
        if stat.is_some_and(|stat| stat.num_threads as usize != self.threads.len())
            || self.threads.values().any(has_ended)
        {
            let alive = task::threads_of(self.identity.pid);
            for (_, mut thread) in self.threads.extract_if(.., |tid, _| !alive.contains(tid)) {
                thread.timeline.end(clock.now_ns(), rows);
            }
            for tid in alive {
                self.add_thread(tid, period_ns, clock);
            }
        }
    }
}
