//! The agent's main loop.

use super::clock::{Clock, read_ns};
use super::context::Shared;
use super::counters::Counters;
use super::departed::Departed;
use super::output::{Batch, Output, Space};
use super::pace::Pace;
use super::process::Traced;
use super::scheduler::Scheduler;
use super::server::{News, Server};
use super::setup;
use super::unreached::Unreached;
use anyhow::Result;
use rustix::time::ClockId;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use tracecap_schemas::calls::{self, Moment};
use tracecap_wire::Function;
use tracecap_wire::link::Settings;

/// Ticks fall on multiples of this on the wall clock, so that all hosts are disturbed at the same instant.
const TICK_NS: i64 = 50_000_000;
const FLUSH_NS: i64 = 1_000_000_000;
const FLUSH_ROWS: usize = 1 << 15;
/// How long a new agent waits for the process that started it.
const FIRST_VISIT_NS: i64 = 30_000_000_000;

pub struct Recorder<'a> {
    settings: &'a Settings,
    server: &'a mut Server,
    output: Output,
    counters: Counters,
    pace: Pace,
    host: Shared,
    processes: Vec<Traced>,
    departed: Departed,
    unreached: Unreached,
    /// The last calls of processes that have ended.
    blocks: Vec<calls::Block>,
    /// This host's part of all the ranks.
    share: f64,
    /// When `run` was last told that the ranks move.
    beat_ns: i64,
    /// Whether it only looks in on a job that nobody traces.
    is_visit: bool,
}

impl<'a> Recorder<'a> {
    /// `starter` is closed once the job may start.
    pub fn new(settings: &'a Settings, server: &'a mut Server, starter: Option<OwnedFd>) -> Result<Self> {
        let clock = Clock::calibrate();
        let mut row = setup::host(clock.now_ns());
        let counters = Counters::start(row.host.clone(), clock, starter)?;
        let scheduler = Scheduler::new(&clock);
        row.perf_refused = scheduler.perf_refused();
        let output = Output::start(settings.archive.as_ref(), &row, settings.max_bytes)?;
        let pace = Pace::start(row.host.clone(), clock)?;
        let function_names = Function::all().map(|function| (function, function.name().into())).collect();
        let (batch, code, communicators, processes, unreached, blocks, beat_ns, is_visit) =
            Default::default();
        let host = Shared { row, clock, batch, scheduler, function_names, code, communicators };
        let departed = Departed::new();
        Ok(Self {
            settings,
            server,
            output,
            counters,
            pace,
            host,
            processes,
            departed,
            unreached,
            blocks,
            share: 1.0,
            beat_ns,
            is_visit,
        })
    }

    /// Records these processes from outside, and no others.
    pub fn visit(mut self, pids: &[i32]) -> Result<()> {
        self.is_visit = true;
        pids.iter().for_each(|&pid| self.watch_from_outside(pid, super::UNTRACED));
        self.run()
    }

    pub fn run(mut self) -> Result<()> {
        let after = |now: i64, period: i64| (now / period + 1) * period;
        let flush_ns = FLUSH_NS.min(self.settings.beat_ns).max(TICK_NS);
        let (mut next_tick, mut next_flush) = (0, 0);
        while !self.output.has_failed() {
            let news = self.server.receive();
            self.hear(news);
            self.drain();
            let now = self.host.clock.now_ns();
            let mut must_flush = self.processes.iter().map(Traced::pending_rows).sum::<usize>() >= FLUSH_ROWS;
            let is_ending = |process: &Traced| process.is_exiting() || process.fate.died_ns.is_some();
            if now >= next_tick || self.server.is_awaited() || self.processes.iter().any(is_ending) {
                next_tick = after(now, TICK_NS);
                must_flush |= self.tick();
            }
            must_flush |= self.departed.settle(now, &mut self.host.batch);
            if now >= next_flush {
                (next_flush, must_flush) = (after(now, flush_ns), true);
                self.processes.iter_mut().for_each(|process| process.observe(&mut self.host));
                self.departed.shortages.look(now);
            }
            // Slurm kills the agent with the last rank, so that rank's release goes out with the final rows.
            let is_over = now >= self.settings.until_ns || self.server.is_dismissed();
            if is_over || self.is_idle(now) {
                let news = self.server.close();
                self.hear(news);
                if is_over || self.processes.is_empty() {
                    break;
                }
            }
            if must_flush {
                self.flush();
            }
            self.wait(next_tick);
        }
        self.finish()
    }

    fn wait(&mut self, until_ns: i64) {
        let timeout = Duration::from_nanos((until_ns - self.host.clock.now_ns()).max(0) as u64);
        let deaths = self.processes.iter().filter_map(|process| process.fate.descriptor());
        let ready = self.server.wait(deaths.chain(self.host.scheduler.descriptors()), timeout);
        let now = self.host.clock.now_ns();
        let fates = self.processes.iter_mut().map(|process| &mut process.fate);
        fates
            .filter(|fate| fate.descriptor().is_some_and(|fd| ready.contains(&fd.as_raw_fd())))
            .for_each(|fate| fate.note_death(now));
    }

    fn finish(mut self) -> Result<()> {
        for process in std::mem::take(&mut self.processes) {
            self.departed.add(process.end(true, &mut self.blocks, &mut self.host), &mut self.host.batch);
        }
        let Shared { row, clock, batch, .. } = &mut self.host;
        batch.add(&self.counters.finish());
        (row.end_ns, row.finished, row.agent_cpu_ns) =
            (clock.now_ns(), true, read_ns(ClockId::ProcessCPUTime));
        batch.add(std::slice::from_ref(row));
        self.flush();
        self.output.finish()
    }

    fn is_idle(&self, now: i64) -> bool {
        let expects_visit = !self.server.visited && now < self.host.row.start_ns + FIRST_VISIT_NS;
        let is_empty =
            self.processes.is_empty() && self.departed.is_empty() && self.unreached.expected.is_empty();
        is_empty && self.server.keepers().is_empty() && !expects_visit
    }

    /// Its index, once it has been adopted. None where it is already gone.
    fn find(&mut self, pid: i32) -> Option<usize> {
        self.processes.iter().position(|process| process.pid() == pid).or_else(|| {
            self.processes.push(Traced::new(pid, &mut self.host)?);
            Some(self.processes.len() - 1)
        })
    }

    fn watch_from_outside(&mut self, pid: i32, why: &str) {
        if let Some(index) = self.find(pid).filter(|&index| self.processes[index].row().untraceable.is_none())
        {
            self.processes[index].watch_from_outside(why, &mut self.host);
        }
    }

    fn hear(&mut self, news: Vec<(i32, News)>) {
        for (pid, news) in news {
            match news {
                News::Ring(mapping) => {
                    if let Some(index) = self.find(pid) {
                        self.processes[index].add_thread(mapping, &mut self.host);
                    }
                }
                News::Expect => self.unreached.expected.push(pid),
                News::Reaped(status) => {
                    let fates = self
                        .processes
                        .iter_mut()
                        .map(|process| &mut process.fate)
                        .chain(self.departed.fates());
                    for fate in fates.filter(|fate| fate.pid() == pid) {
                        fate.status = Some(status);
                        fate.note_death(self.host.clock.now_ns());
                    }
                }
            }
        }
    }

    fn drain(&mut self) {
        if !self.output.is_behind() {
            let cutoff = self.host.clock.ticks();
            self.processes.iter_mut().for_each(|process| process.drain(cutoff, &mut self.host));
        }
        self.processes.iter_mut().for_each(|process| process.pass_on_waits(&mut self.host));
        let Shared { scheduler, clock, code, batch, .. } = &mut self.host;
        scheduler.drain(clock, |pid, stack| {
            self.processes
                .iter_mut()
                .find(|process| process.pid() == pid)
                .map(|process| process.locate(stack, code, batch))
        });
    }

    /// Returns whether a process has ended.
    fn tick(&mut self) -> bool {
        let now = self.host.clock.now_ns();
        let Shared { scheduler, clock, code, .. } = &mut self.host;
        scheduler.tick(clock, |pid, stack| {
            self.processes.iter_mut().find(|process| process.pid() == pid)?.gpu_driver(stack, code)
        });
        self.pace.tick(now, || self.host.scheduler.places());
        let is_known = |pid| {
            self.processes
                .iter()
                .map(Traced::row)
                .any(|row| row.pid == pid && (row.mpi_library.is_some() || row.untraceable.is_some()))
        };
        for (pid, why) in
            self.unreached.search(&self.server.keepers(), is_known, now - self.host.row.start_ns)
        {
            self.watch_from_outside(pid, why);
        }
        let has_ended = |process: &&Traced| {
            process.is_exiting()
                || process.fate.died_ns.is_some()
                || self.host.scheduler.has_died(process.pid())
        };
        let ended: Vec<_> = self.processes.iter().filter(has_ended).map(Traced::pid).collect();
        // Rings that they offered just before may still be on their way.
        if !ended.is_empty() {
            let news = self.server.receive();
            self.hear(news);
            self.drain();
        }
        let ended: Vec<_> = self.processes.extract_if(.., |process| ended.contains(&process.pid())).collect();
        let any_ended = !ended.is_empty();
        for process in ended {
            self.departed.add(process.end(false, &mut self.blocks, &mut self.host), &mut self.host.batch);
        }
        let has_room = self.output.space(self.share) < Space::Full && !self.output.is_behind();
        for process in &mut self.processes {
            process.tick(&mut self.host);
            if has_room {
                process.take_stacks(self.is_visit, &mut self.host);
            }
        }
        any_ended
    }

    fn flush(&mut self) {
        let (now, mut in_flight) = (self.host.clock.now_ns(), Vec::new());
        let rows = || self.processes.iter().map(Traced::row);
        if let Some(size) = rows().filter_map(|row| row.world_size).max() {
            self.share = (rows().filter(|row| row.rank.is_some()).count() as f64 / f64::from(size)).min(1.0);
        }
        let space = self.output.space(self.share);
        if space > Space::Ample && self.host.row.thinned_ns.is_none() {
            self.host.row.thinned_ns = Some(now);
            self.host.batch.add(std::slice::from_ref(&self.host.row));
        }
        for process in &mut self.processes {
            process.add_unfinished(&mut in_flight, &mut self.host);
            process.take_blocks(&mut self.blocks);
        }
        let (mut batch, mut dropped) = (std::mem::take(&mut self.host.batch), Batch::default());
        let spared = if space == Space::Full { &mut dropped } else { &mut batch };
        self.processes.iter_mut().for_each(|process| process.flush_transport(now, spared));
        spared.add(&[self.counters.take(), self.pace.take()].concat());
        batch.add_calls(&std::mem::take(&mut self.blocks));
        // While the file system lags, the scheduler's rows are what can be spared.
        self.host.scheduler.flush((!self.output.is_behind()).then_some(&mut batch), space);
        batch.moment = Moment {
            now_ns: now,
            agent_cpu_ns: read_ns(ClockId::ProcessCPUTime),
            in_flight: Some(in_flight),
        };
        batch.share = self.share;
        if now - self.beat_ns >= self.settings.beat_ns * 9 / 10
            && self.processes.iter().any(|process| process.moved_ns > self.beat_ns)
        {
            (self.beat_ns, batch.has_progress) = (now, true);
        }
        let ranks = self.processes.iter().map(Traced::row).filter_map(|row| Some((row.process, row.rank?)));
        self.output.send(batch, ranks);
    }
}
