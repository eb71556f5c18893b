//! The agent's main loop.

use super::clock::{Clock, read_ns};
use super::counters::Counters;
use super::mapping::Mapping;
use super::output::Output;
use super::pace::Pace;
use super::process::{Shared, Traced};
use super::scheduler::Scheduler;
use super::server::Server;
use super::setup;
use anyhow::Result;
use rustix::time::ClockId;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;
use tracecap_schemas::calls;
use tracecap_wire::Function;

/// Ticks fall on multiples of this on the wall clock, so that all hosts are disturbed at the same instant.
const TICK_NS: i64 = 50_000_000;
const FLUSH_NS: i64 = 1_000_000_000;
const FLUSH_ROWS: usize = 1 << 15;
/// How long a new agent waits for the process that started it.
const FIRST_VISIT_NS: i64 = 30_000_000_000;

pub struct Recorder {
    server: Server,
    output: Output,
    counters: Counters,
    pace: Pace,
    host: Shared,
    processes: Vec<Traced>,
    /// The last calls of processes that have ended.
    blocks: Vec<calls::Block>,
}

impl Recorder {
    pub fn new(archive: &Path, listener: OwnedFd) -> Result<Self> {
        let clock = Clock::calibrate();
        let mut row = setup::host(clock.now_ns());
        let scheduler = Scheduler::new(&clock);
        row.perf_refused = scheduler.perf_refused();
        let output = Output::start(archive, &row)?;
        let counters = Counters::start(row.host.clone(), clock)?;
        let pace = Pace::start(row.host.clone(), clock)?;
        let function_names = Function::all().map(|function| (function, function.name().into())).collect();
        let (batch, code, communicators) = Default::default();
        let host = Shared { row, clock, batch, scheduler, function_names, code, communicators };
        Ok(Self {
            server: Server::new(listener),
            output,
            counters,
            pace,
            host,
            processes: Vec::new(),
            blocks: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        let after = |now: i64, period: i64| (now / period + 1) * period;
        let (mut next_tick, mut next_flush) = (0, 0);
        while !self.output.has_failed() {
            let rings = self.server.receive();
            self.adopt(rings);
            self.drain();
            let now = self.host.clock.now_ns();
            let mut must_flush = self.processes.iter().map(Traced::pending_rows).sum::<usize>() >= FLUSH_ROWS;
            if now >= next_tick || self.server.is_awaited() || self.processes.iter().any(Traced::is_exiting) {
                next_tick = after(now, TICK_NS);
                must_flush |= self.tick();
            }
            if now >= next_flush {
                (next_flush, must_flush) = (after(now, FLUSH_NS), true);
                self.processes.iter_mut().for_each(|process| process.observe(&mut self.host));
                self.record_host(false);
            }
            // Slurm kills the agent with the last rank, so that rank's release goes out with the final rows.
            if self.is_idle(now) {
                let rings = self.server.close();
                self.adopt(rings);
                if self.processes.is_empty() {
                    break;
                }
            }
            if must_flush {
                self.flush();
            }
            let timeout = Duration::from_nanos((next_tick - self.host.clock.now_ns()).max(0) as u64);
            self.server.wait(self.host.scheduler.descriptors(), timeout);
        }
        self.host.batch.add(&self.counters.finish());
        self.record_host(true);
        self.flush();
        // Those who wait learn from the closing of `server` that the archive is ready.
        self.output.finish()
    }

    fn is_idle(&self, now: i64) -> bool {
        let expects_visit = !self.server.visited && now < self.host.row.start_ns + FIRST_VISIT_NS;
        self.processes.is_empty() && !self.server.is_kept() && !expects_visit
    }

    fn adopt(&mut self, rings: Vec<(i32, Mapping)>) {
        for (pid, mapping) in rings {
            if !self.processes.iter().any(|process| process.pid() == pid) {
                self.processes.extend(Traced::new(pid, &mut self.host));
            }
            if let Some(process) = self.processes.iter_mut().find(|process| process.pid() == pid) {
                process.add_thread(mapping, &mut self.host);
            }
        }
    }

    fn drain(&mut self) {
        if !self.output.is_behind() {
            let cutoff = self.host.clock.ticks();
            self.processes.iter_mut().for_each(|process| process.drain(cutoff, &mut self.host));
        }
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
        self.host.scheduler.tick(&self.host.clock);
        self.pace.tick(self.host.clock.now_ns(), || self.host.scheduler.places());
        let before = self.processes.len();
        self.processes.retain_mut(|process| {
            let ended = process.is_exiting() || self.host.scheduler.has_died(process.pid());
            if ended {
                process.end(&mut self.host);
                process.take_blocks(&mut self.blocks);
                self.host.scheduler.forget(process.pid(), &self.host.clock);
            } else {
                process.tick(&mut self.host);
            }
            !ended
        });
        self.processes.len() < before
    }

    fn record_host(&mut self, finished: bool) {
        let Shared { row, clock, batch, .. } = &mut self.host;
        (row.end_ns, row.finished, row.agent_cpu_ns) =
            (clock.now_ns(), finished, read_ns(ClockId::ProcessCPUTime));
        batch.add(std::slice::from_ref(row));
    }

    fn flush(&mut self) {
        self.processes.iter_mut().for_each(|process| process.take_blocks(&mut self.blocks));
        self.processes.iter_mut().for_each(|process| process.flush_transport(&mut self.host));
        self.host.batch.add(&[self.counters.take(), self.pace.take()].concat());
        self.host.batch.add_calls(&std::mem::take(&mut self.blocks));
        // While the file system lags, the scheduler's rows are what can be spared.
        self.host.scheduler.flush((!self.output.is_behind()).then_some(&mut self.host.batch));
        self.output.send(std::mem::take(&mut self.host.batch));
    }
}
