//! One traced process, from its first ring to its end.

use super::clock::Clock;
use super::code::{self, AddressSpace, Stack};
use super::communicators::Communicators;
use super::context::{Context, Shared, State};
use super::fate::Fate;
use super::mapping::Mapping;
use super::output::Batch;
use super::scheduler::Identity;
use super::snapshot::Snapshot;
use super::stream::Stream;
use super::transport::Transport;
use super::{setup, shortages};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::*;
use tracecap_schemas::Text;
use tracecap_schemas::calls::{self, Lone};
use tracecap_schemas::tables::{self, Counter, Process};
use tracecap_wire::ring::Header;

/// A process's stacks are taken once it has finished no call for so long. The wait doubles each time, up to the end.
const QUIET_NS: std::ops::RangeInclusive<i64> = 1_000_000_000..=120_000_000_000;

pub struct Traced {
    state: State,
    streams: Vec<Stream>,
    /// The last blocks of threads that have ended.
    ended_blocks: Vec<calls::Block>,
    /// The row as the journal last had it.
    recorded: Process,
    pinned_bytes: i64,
    lacks_descriptors: bool,
    /// Whether it is in a namespace with other thread ids than ours.
    has_own_ids: bool,
    pub fate: Fate,
    /// When it last finished a call.
    pub moved_ns: i64,
    looked_ns: i64,
    quiet_ns: i64,
    snapshot: Option<Snapshot>,
}

impl Traced {
    /// None where the process is already gone.
    pub fn new(pid: i32, host: &mut Shared) -> Option<Self> {
        let proc = procfs::process::Process::new(pid).ok()?;
        let row = setup::process(&proc, &host.row, host.clock.now_ns());
        let has_own_ids = proc.status().ok()?.nspid.is_some_and(|ids| ids.last() != Some(&pid));
        let mut addresses = AddressSpace::default();
        addresses.read(&proc, &mut host.code);
        host.batch.add(std::slice::from_ref(&row));
        let state = State {
            communicators: Communicators::new(row.process),
            finalized: false,
            transport: Transport::default(),
            proc,
            addresses,
            row: row.clone(),
        };
        let (streams, ended_blocks, pinned_bytes, lacks_descriptors, looked_ns, snapshot) =
            Default::default();
        let (fate, moved_ns, quiet_ns) = (Fate::of(pid), row.start_ns, *QUIET_NS.start());
        Some(Self {
            state,
            streams,
            ended_blocks,
            recorded: row,
            has_own_ids,
            pinned_bytes,
            lacks_descriptors,
            fate,
            moved_ns,
            looked_ns,
            quiet_ns,
            snapshot,
        })
    }

    pub fn row(&self) -> &Process {
        &self.state.row
    }

    /// Follows a process that the probe does not see into.
    pub fn watch_from_outside(&mut self, why: &str, host: &mut Shared) {
        let State { row, proc, addresses, .. } = &mut self.state;
        if !self.streams.is_empty() && row.mpi_library.is_none() {
            setup::read_program(row, proc);
        }
        (row.untraceable, row.world_size) = (Some(why.into()), row.launcher_size);
        row.stored_segments = super::mounts::Mounts::of(proc).stored_segments(proc);
        setup::add_libraries(row, addresses.libraries());
        host.scheduler.watch(row.pid, Identity::of(row));
        host.scheduler.add_caller(row.pid, row.pid, None, &host.clock);
        host.batch.add(std::slice::from_ref(row));
    }

    pub fn pid(&self) -> i32 {
        self.state.row.pid
    }

    pub fn add_thread(&mut self, mapping: Mapping, host: &mut Shared) {
        let stream = Stream::new(self.has_own_ids.then_some(self.pid()), mapping);
        // Each program that a process runs brings one transport ring. Communicators depend on the launch that MPI began in.
        let State { row, proc, .. } = &mut self.state;
        let is_next_program = stream.tid == 0 && (!self.streams.is_empty() || row.untraceable.is_some());
        if is_next_program && row.mpi_library.is_none() {
            setup::read_program(row, proc);
            host.batch.add(std::slice::from_ref(row));
        }
        host.scheduler.watch(self.pid(), Identity::of(&self.state.row));
        // The transport ring is no thread's own.
        let (tid, ring) =
            if stream.tid == 0 { (self.pid(), None) } else { (stream.tid, Some(stream.mapping.clone())) };
        host.scheduler.add_caller(self.pid(), tid, ring, &host.clock);
        self.streams.push(stream);
    }

    pub fn pending_rows(&self) -> usize {
        self.streams.iter().map(Stream::rows).sum::<usize>() + self.state.transport.pending_rows()
    }

    /// Tells the scheduler of waits for room in a ring, which would otherwise look like the program's own sleeps.
    pub fn pass_on_waits(&mut self, host: &mut Shared) {
        let (pid, is_exiting) = (self.pid(), self.is_exiting());
        for stream in &mut self.streams {
            if let (ns @ 1.., false) = (stream.take_wait_ns(), is_exiting) {
                host.scheduler.waited_for_agent(pid, stream.tid, ns);
            }
        }
    }

    /// Decodes all that ended by `cutoff`. Threads share communicators, so their records go in time order.
    pub fn drain(&mut self, cutoff: u64, host: &mut Shared) {
        let context = &mut Context { process: &mut self.state, host };
        if self.streams.iter().any(|stream| stream.mapping.header().lost_definition.load(Acquire) != 0) {
            context.process.communicators.distrust();
        }
        let mut next = BinaryHeap::new();
        for (index, stream) in self.streams.iter_mut().enumerate() {
            stream.look();
            next.extend(stream.drain(0, context).map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((_, first))) = next.pop().filter(|first| first.0.0 <= cutoff) {
            let limit = next.peek().map_or(cutoff, |second| second.0.0.min(cutoff));
            next.extend(self.streams[first].drain(limit, context).map(|time| Reverse((time, first))));
        }
    }

    pub fn tick(&mut self, host: &mut Shared) {
        self.state.transport.tick(&self.state.proc, host.clock.now_ns());
        self.retire_threads(host);
        for stream in &mut self.streams {
            if std::mem::take(&mut stream.has_moved) {
                self.moved_ns = host.clock.now_ns();
            }
        }
    }

    /// Takes its stacks over two ticks, if they are due. On a visit they always are.
    pub fn take_stacks(&mut self, is_visit: bool, host: &mut Shared) {
        let (State { row, proc, addresses, .. }, now) = (&mut self.state, host.clock.now_ns());
        if let Some(snapshot) = self.snapshot.take() {
            let blank = tables::Stack {
                host: row.host.clone(),
                process: row.process,
                rank: row.rank,
                time_ns: now,
                ..Default::default()
            };
            let stacks = snapshot.finish(&blank, is_visit, |stack| {
                addresses.frames(stack, proc, &mut host.code, &mut host.batch)
            });
            host.batch.add(&stacks);
            (self.looked_ns, self.quiet_ns) = (now, (2 * self.quiet_ns).min(*QUIET_NS.end()));
        }
        if is_visit || now - self.moved_ns.max(self.looked_ns) >= self.quiet_ns {
            self.snapshot = Some(Snapshot::begin(row.pid));
        }
    }

    pub fn add_unfinished(&mut self, calls: &mut Vec<Lone>, host: &mut Shared) {
        let context = &mut Context { process: &mut self.state, host };
        calls.extend(self.streams.iter().filter_map(|stream| stream.unfinished(context)));
    }

    pub fn flush_transport(&mut self, now: i64, batch: &mut Batch) {
        let ring = self.streams.iter().rfind(|stream| stream.tid == 0);
        self.state.transport.flush(ring.map(|stream| &*stream.mapping), now, batch);
    }

    /// Lets go of the rings of threads that have ended.
    fn retire_threads(&mut self, host: &mut Shared) {
        let ended = |stream: &Stream| stream.mapping.header().state.load(Acquire) == Header::THREAD_ENDED;
        let ended: Vec<_> = self.streams.iter().map(ended).collect();
        if ended.contains(&true) {
            self.drain(host.clock.ticks(), host);
            let mut ended = ended.into_iter();
            let streams: Vec<_> = self.streams.extract_if(.., |_| ended.next() == Some(true)).collect();
            streams.into_iter().for_each(|stream| self.retire(stream, host));
        }
    }

    fn retire(&mut self, mut stream: Stream, host: &mut Shared) {
        stream.add_leftovers(host.clock.ticks(), &mut Context { process: &mut self.state, host });
        self.lacks_descriptors |=
            stream.mapping.header().out_of_descriptors.load(Relaxed) != 0 && !self.state.finalized;
        add_losses(&mut self.state.row, stream.mapping.header(), &host.clock);
        self.ended_blocks.extend(stream.take_block(self.state.row.process, self.state.row.rank));
        host.batch.release.push(stream.mapping);
    }

    /// The row of `code` for a sample of one of its threads.
    pub fn locate(&mut self, stack: &Stack, code: &mut code::Catalogue, batch: &mut Batch) -> i64 {
        self.state.addresses.sample(stack, &self.state.proc, code, batch)
    }

    pub fn gpu_driver(&mut self, stack: &Stack, code: &mut code::Catalogue) -> Option<Text> {
        self.state.addresses.gpu_driver(stack, &self.state.proc, code)
    }

    /// Whether it has said that it exits, and waits to be released.
    pub fn is_exiting(&self) -> bool {
        self.streams
            .iter()
            .any(|stream| stream.mapping.header().state.load(Acquire) == Header::PROCESS_EXITING)
    }

    /// Reads what only a live process shows.
    pub fn observe(&mut self, host: &mut Shared) {
        let row = &mut self.state.row;
        if let Ok(status) = self.state.proc.status() {
            row.peak_memory_bytes = status.vmhwm.map(|kib| kib as i64 * 1024).max(row.peak_memory_bytes);
            row.threads = row.threads.max(status.threads as i32);
            // A zombie has closed them all.
            if status.vmhwm.is_some() {
                self.lacks_descriptors = shortages::lacks_descriptors(row, status.fdsize);
            }
            let pinned = status.vmpin.unwrap_or(0) as i64 * 1024;
            if std::mem::replace(&mut self.pinned_bytes, pinned) != pinned {
                host.batch.add(&pinned_memory(row, pinned, host.clock.now_ns()));
            }
        }
        row.lost_scheduler_events = host.scheduler.lost_events(row.pid);
        let mut now = row.clone();
        self.streams.iter().for_each(|stream| add_losses(&mut now, stream.mapping.header(), &host.clock));
        // The row is large, so creeping figures wait for a change that matters.
        let grew = now.peak_memory_bytes > self.recorded.peak_memory_bytes.map(|peak| peak + peak / 8);
        if grew
            || now.first_lost_ns != self.recorded.first_lost_ns
            || now.lost_calls > 2 * self.recorded.lost_calls
        {
            host.batch.add(std::slice::from_ref(&now));
            self.recorded = now;
        }
    }

    /// Takes its last records, and returns its last row.
    pub fn end(
        mut self,
        outlived: bool,
        blocks: &mut Vec<calls::Block>,
        host: &mut Shared,
    ) -> (Process, Fate) {
        let exited = self.is_exiting();
        self.drain(host.clock.ticks(), host);
        self.observe(host);
        self.flush_transport(host.clock.now_ns(), &mut host.batch);
        std::mem::take(&mut self.streams).into_iter().for_each(|stream| self.retire(stream, host));
        self.take_blocks(blocks);
        let exits = host.scheduler.exits(self.pid());
        // A main thread may also end long before its process.
        let main_ns =
            exits.and_then(|exits| exits.main_ns).filter(|&ns| ns >= self.moved_ns - *QUIET_NS.start());
        let gone_ns = main_ns.or(self.fate.died_ns).unwrap_or(host.clock.now_ns());
        let end_ns = exits.filter(|_| !exited && !outlived).map_or(gone_ns, |exits| exits.killed_ns(gone_ns));
        host.scheduler.forget(self.pid(), &host.clock);
        let State { mut row, addresses, finalized, .. } = self.state;
        setup::add_libraries(&mut row, addresses.libraries());
        (row.end_ns, row.outlived) = (Some(end_ns), outlived);
        row.clean_exit = finalized || (exited || row.untraceable.is_some()) && row.mpi_library.is_none();
        row.exhausted = (self.lacks_descriptors && !row.clean_exit).then(|| Process::DESCRIPTORS.into());
        (row, self.fate)
    }

    pub fn take_blocks(&mut self, blocks: &mut Vec<calls::Block>) {
        blocks.append(&mut self.ended_blocks);
        blocks.extend(
            self.streams
                .iter_mut()
                .filter_map(|stream| stream.take_block(self.state.row.process, self.state.row.rank)),
        );
    }
}

fn add_losses(row: &mut Process, header: &Header, clock: &Clock) {
    row.lost_calls += header.lost.load(Acquire) as i64;
    row.waited_for_agent_ns = row.waited_for_agent_ns.max(header.waited_ns.load(Relaxed) as i64);
    let first =
        Some(header.first_lost.load(Relaxed)).filter(|&ticks| ticks != 0).map(|ticks| clock.ns(ticks));
    row.first_lost_ns = row.first_lost_ns.into_iter().chain(first).min();
}

fn pinned_memory(row: &Process, bytes: i64, time_ns: i64) -> Vec<Counter> {
    let limit = setup::limits(row.pid).get("locked_memory").and_then(|limit| limit.parse().ok());
    let counter = |(name, value): (&str, Option<i64>)| {
        let (host, process) = (row.host.clone(), Some(row.process));
        Some(Counter {
            host,
            time_ns,
            source: "memory".into(),
            device: None,
            process,
            name: name.into(),
            value: value?,
        })
    };
    [("pinned_bytes", Some(bytes)), ("pinned_limit_bytes", limit)].into_iter().filter_map(counter).collect()
}
