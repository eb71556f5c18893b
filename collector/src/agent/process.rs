//! One traced process, from its first ring to its end.

use super::clock::Clock;
use super::code::{self, AddressSpace, Stack};
use super::communicators::{self, Communicators, Lists};
use super::mapping::Mapping;
use super::output::Batch;
use super::scheduler::{Identity, Scheduler};
use super::setup;
use super::stream::Stream;
use super::transport::{Seen, Transport};
use foldhash::HashMap;
use std::sync::atomic::Ordering::*;
use tracecap_schemas::tables::{Counter, Host, Process};
use tracecap_schemas::{Text, calls};
use tracecap_wire::Function;
use tracecap_wire::record::{self, Communicator, Lapse, SourceLine, World};
use tracecap_wire::ring::Header;
use tracecap_wire::transport::What;

/// What the host's processes share.
pub struct Shared {
    pub row: Host,
    pub clock: Clock,
    pub batch: Batch,
    pub scheduler: Scheduler,
    pub function_names: HashMap<Function, Text>,
    pub code: code::Catalogue,
    pub communicators: communicators::Catalogue,
}

/// What a process's threads share.
pub struct State {
    pub row: Process,
    pub communicators: Communicators,
    pub finalized: bool,
    transport: Transport,
    proc: procfs::process::Process,
    addresses: AddressSpace,
}

/// What a record may bear on, beyond its own thread.
pub struct Context<'a> {
    pub process: &'a mut State,
    pub host: &'a mut Shared,
}

impl Context<'_> {
    pub fn initialised(&mut self, world: &World, library: &str) {
        let (process, host) = (&mut *self.process, &mut *self.host);
        process.addresses.read(&process.proc, &mut host.code);
        setup::after_init(&mut process.row, &process.proc, library, process.addresses.libraries());
        if world.known != 0 {
            // Under another MPI's launcher, every rank is a world of its own.
            if world.size == 1 {
                process.row.launch = setup::own_launch(&process.row);
            }
            (process.row.rank, process.row.world_size, process.row.mpi_known) =
                (Some(world.rank), Some(world.size), true);
            process.communicators.define_world(
                &process.row.launch,
                world,
                &mut host.communicators,
                &mut host.batch,
            );
        }
        host.scheduler.watch(process.row.pid, Identity::of(&process.row));
    }

    /// Follows `initialised`.
    pub fn initialised_at(&mut self, ticks: u64) {
        self.process.row.initialised_ns = Some(self.host.clock.ns(ticks));
        self.host.batch.add(std::slice::from_ref(&self.process.row));
    }

    pub fn transport(&mut self, record: record::Transport, text: &str) {
        let Some(&what) = What::ALL.get(usize::from(record.what)) else { return };
        let in_mpi = Some(record.mpi_site).filter(|&site| site != 0);
        let code =
            in_mpi.or(Some(record.caller).filter(|&caller| caller != 0)).map(|site| self.call_site(site));
        let State { transport, row, addresses, proc, .. } = &mut *self.process;
        transport.add(&Seen {
            what,
            record,
            text,
            start_ns: self.host.clock.ns(record.start),
            end_ns: self.host.clock.ns(record.end),
            process: row,
            library: (record.caller != 0)
                .then(|| addresses.module_name(record.caller, proc, &mut self.host.code))
                .flatten(),
            mpi_function: in_mpi
                .and_then(|_| self.host.function_names.get(&Function(record.mpi_function)).cloned()),
            code,
        });
    }

    pub fn define_communicator(&mut self, new: &Communicator, lists: Lists) {
        self.process.communicators.define(new, lists, &mut self.host.communicators, &mut self.host.batch);
    }

    pub fn call_site(&mut self, site: u64) -> i64 {
        self.process.addresses.call_site(site, &self.process.proc, &mut self.host.code, &mut self.host.batch)
    }

    pub fn name_site(&mut self, line: &SourceLine, text: &str) {
        let (function, file) = text.split_once('\0').unwrap_or((text, ""));
        self.process.addresses.name_site(
            line.site,
            function,
            file,
            line.line,
            &mut self.host.code,
            &mut self.host.batch,
        );
    }

    pub fn lapse(&mut self, tid: i32, lapse: Lapse) {
        self.host.scheduler.lapse(self.process.row.pid, tid, lapse, &self.host.clock);
    }
}

pub struct Traced {
    state: State,
    streams: Vec<Stream>,
    /// The last blocks of threads that have ended.
    ended_blocks: Vec<calls::Block>,
    /// The row as the journal last had it.
    recorded: Process,
    pinned_bytes: i64,
}

impl Traced {
    /// None where the process is already gone.
    pub fn new(pid: i32, host: &mut Shared) -> Option<Self> {
        let proc = procfs::process::Process::new(pid).ok()?;
        let row = setup::process(&proc, &host.row, host.clock.now_ns());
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
        Some(Self { state, streams: Vec::new(), ended_blocks: Vec::new(), recorded: row, pinned_bytes: 0 })
    }

    pub fn pid(&self) -> i32 {
        self.state.row.pid
    }

    pub fn add_thread(&mut self, mapping: Mapping, host: &mut Shared) {
        let stream = Stream::new(mapping);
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

    /// Decodes all that ended by `cutoff`. Threads share communicators, so their records go in time order.
    pub fn drain(&mut self, cutoff: u64, host: &mut Shared) {
        let context = &mut Context { process: &mut self.state, host };
        if self.streams.iter().any(|stream| stream.mapping.header().lost_definition.load(Acquire) != 0) {
            context.process.communicators.distrust();
        }
        let mut next: Vec<_> =
            self.streams.iter_mut().map(|stream| stream.drain(0, context).unwrap_or(u64::MAX)).collect();
        while let Some(first) =
            (0..next.len()).min_by_key(|&index| next[index]).filter(|&index| next[index] <= cutoff)
        {
            next[first] = cutoff;
            let limit = next.iter().copied().min().unwrap_or(cutoff);
            next[first] = self.streams[first].drain(limit, context).unwrap_or(u64::MAX);
        }
    }

    pub fn tick(&mut self, host: &mut Shared) {
        self.state.transport.tick(&self.state.proc, host.clock.now_ns());
        self.retire_threads(host);
    }

    pub fn flush_transport(&mut self, host: &mut Shared) {
        let ring = self.streams.iter().rfind(|stream| stream.tid == 0);
        self.state.transport.flush(ring.map(|stream| &*stream.mapping), host.clock.now_ns(), &mut host.batch);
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
        add_losses(&mut self.state.row, stream.mapping.header(), &host.clock);
        self.ended_blocks.extend(stream.take_block(self.state.row.process, self.state.row.rank));
        host.batch.release.push(stream.mapping);
    }

    /// The row of `code` for a sample of one of its threads.
    pub fn locate(&mut self, stack: &Stack, code: &mut code::Catalogue, batch: &mut Batch) -> i64 {
        self.state.addresses.sample(stack, &self.state.proc, code, batch)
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

    /// Takes its last records. Only `take_blocks` may follow.
    pub fn end(&mut self, host: &mut Shared) {
        let exited = self.is_exiting();
        self.drain(host.clock.ticks(), host);
        self.observe(host);
        self.flush_transport(host);
        std::mem::take(&mut self.streams).into_iter().for_each(|stream| self.retire(stream, host));
        let row = &mut self.state.row;
        setup::add_libraries(row, self.state.addresses.libraries());
        row.end_ns = Some(host.clock.now_ns());
        row.clean_exit = self.state.finalized || exited && row.mpi_library.is_none();
        host.batch.add(std::slice::from_ref(row));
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
    row.waited_for_agent_ns += header.waited_ns.load(Relaxed) as i64;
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
