//! What a record may bear on beyond its own thread: its process, and its host.

use super::clock::Clock;
use super::code::{self, AddressSpace};
use super::communicators::{self, Communicators, Lists};
use super::output::Batch;
use super::scheduler::{Identity, Scheduler};
use super::setup;
use super::transport::{Seen, Transport};
use foldhash::HashMap;
use tracecap_schemas::Text;
use tracecap_schemas::tables::{Host, Process};
use tracecap_wire::Function;
use tracecap_wire::record::{self, Communicator, Lapse, SourceLine, World};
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
    pub transport: Transport,
    pub proc: procfs::process::Process,
    pub addresses: AddressSpace,
}

pub struct Context<'a> {
    pub process: &'a mut State,
    pub host: &'a mut Shared,
}

impl Context<'_> {
    pub fn initialised(&mut self, world: &World, library: &str) {
        let (process, host) = (&mut *self.process, &mut *self.host);
        process.addresses.read(&process.proc, &mut host.code);
        setup::after_init(&mut process.row, &process.proc, library, process.addresses.libraries());
        process.row.untraceable = None;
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
