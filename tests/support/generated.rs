//! Archives of any size, written as agents would, with times that are the same on every machine.
//!
//! Each step computes, swaps a halo with both neighbours and reduces. In the middle third, a task takes one rank's CPU.
#![allow(dead_code, reason = "each test program uses a part")]

use std::fs::File;
use std::io::Write;
use std::path::Path;
use tracecap_schemas::archive::{Marker, layout, run_file};
use tracecap_schemas::calls::{Block, Part, Shape};
use tracecap_schemas::convert::{self, Journals};
use tracecap_schemas::files::{write_rows, write_whole};
use tracecap_schemas::tables::*;
use tracecap_schemas::{Row, Text, journal};

pub const CALLS_A_STEP: usize = 6;
const US: i64 = 1000;
const FUNCTIONS: [&str; CALLS_A_STEP] =
    ["MPI_Irecv", "MPI_Irecv", "MPI_Isend", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"];
const SOLVER: i64 = 100;

#[derive(Clone)]
pub struct Plan {
    pub ranks: usize,
    pub hosts: usize,
    pub steps: usize,
    pub thief: &'static str,
    /// Every so many steps, and for how long.
    pub theft: (usize, i64),
    pub start_ns: i64,
    /// Whether the transport tables get rows.
    pub has_transport: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            ranks: 8,
            hosts: 2,
            steps: 600,
            thief: "updatedb",
            theft: (10, 2000 * US),
            start_ns: 1_800_000_000_000_000_000,
            has_transport: true,
        }
    }
}

fn add<T: Row>(journal: &mut Vec<u8>, rows: impl IntoIterator<Item = T>) {
    journal::append(journal, T::TABLE.name, &rows.into_iter().collect::<Vec<_>>());
}

impl Plan {
    pub fn victim(&self) -> usize {
        self.ranks * 5 / 8
    }

    fn host(&self, rank: usize) -> Text {
        format!("n{}", rank / (self.ranks / self.hosts)).into()
    }

    pub fn write(&self, folder: &Path) {
        self.write_journals(folder);
        layout::unconverted(folder)
            .iter()
            .for_each(|part| drop(Journals::open(folder, part).unwrap().convert(folder).unwrap()));
    }

    pub fn write_journals(&self, folder: &Path) {
        std::fs::create_dir_all(layout::journals(folder)).unwrap();
        Marker::new("generated".into()).write(folder).unwrap();
        let (end_ns, spells) = self.write_calls(folder);
        let (command, start_ns) = (format!("mpirun -np {} ./cg", self.ranks).into(), self.start_ns);
        let run = Run {
            command,
            host: self.host(0),
            user: "someone".into(),
            start_ns,
            end_ns: Some(end_ns),
            exit_status: Some(0),
            ..Run::default()
        };
        write_rows(run_file(folder), [run]).unwrap();
        for ranks in (0..self.ranks).collect::<Vec<_>>().chunks(self.ranks / self.hosts) {
            let (host, mut main) = (self.host(ranks[0]), Vec::new());
            add(
                &mut main,
                [Host {
                    host: host.clone(),
                    part: host.clone(),
                    kernel: "5.14.0".into(),
                    start_ns,
                    end_ns,
                    finished: true,
                    ..Host::default()
                }],
            );
            add(
                &mut main,
                [Communicator {
                    communicator: 1,
                    ranks: (0..self.ranks as i32).collect(),
                    remote_ranks: vec![],
                }],
            );
            let code = |code, function: &str| Code {
                code,
                function: Some(function.into()),
                file: Some("cg.c".into()),
                line: Some(40 + code as i32),
                ..Code::default()
            };
            add(
                &mut main,
                (0..CALLS_A_STEP as i64).map(|site| code(site, "step")).chain([code(SOLVER, "spmv")]),
            );
            add(&mut main, spells.iter().filter(|spell| spell.host == host).cloned());
            for (&rank, cpu) in ranks.iter().zip(0..) {
                self.add_rank(&mut main, rank, cpu, end_ns);
            }
            write_whole(&layout::main_journal(folder, &host), &main).unwrap();
        }
    }

    fn shapes(&self, rank: usize) -> Block {
        let (mut block, [left, right]) =
            (Block::default(), [self.ranks - 1, 1].map(|step| ((rank + step) % self.ranks) as i32));
        let halves = [(left, 0, 1024), (right, 1, 65536), (right, 0, 1024), (left, 1, 65536)];
        for (site, function) in FUNCTIONS.into_iter().enumerate() {
            let (half, request) = (halves.get(site), (site < 4).then_some(site as i64 + 1));
            let (peer, tag, bytes) = (
                half.map(|half| half.0),
                half.map(|half| half.1),
                half.map(|half| half.2).or((site == 5).then_some(8)),
            );
            block.add_shape(Shape {
                function: function.into(),
                site: site as i64,
                peer,
                tag,
                bytes,
                communicator: (site != 4).then_some(1),
                request,
                ..Shape::default()
            });
            request
                .into_iter()
                .for_each(|_| block.add_part(Part { request, source: peer, tag, bytes, cancelled: false }));
        }
        block
    }

    /// Returns the end, and the spells off the CPU.
    fn write_calls(&self, folder: &Path) -> (i64, Vec<OffCpu>) {
        let (per_host, mut now, mut spells) = (self.ranks / self.hosts, self.start_ns, Vec::new());
        let steps = (0..self.steps).collect::<Vec<_>>();
        for steps in steps.chunks((1usize << 15).div_ceil(CALLS_A_STEP * per_host)) {
            let mut blocks: Vec<_> = (0..self.ranks).map(|rank| self.shapes(rank)).collect();
            for &step in steps {
                let jitter = |rank: usize| {
                    ((rank * 31 + step * 17) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> 56 & 0xff
                };
                let mut ready: Vec<_> = (0..self.ranks).map(|rank| now + 100 * US + jitter(rank)).collect();
                if (self.steps / 3..self.steps * 2 / 3).contains(&step) && step % self.theft.0 == 0 {
                    ready[self.victim()] += self.theft.1;
                    spells.push(self.spell(now + 50 * US));
                }
                let swapped = |rank: usize| {
                    [self.ranks - 1, 0, 1]
                        .map(|step| ready[(rank + step) % self.ranks])
                        .into_iter()
                        .max()
                        .unwrap()
                        + 9 * US
                };
                now = (0..self.ranks).map(swapped).max().unwrap() + 3 * US;
                for (rank, block) in blocks.iter_mut().enumerate() {
                    (0..4).for_each(|call| {
                        block.push(
                            call as u32,
                            ready[rank] + 200 * call,
                            ready[rank] + 200 * call + 150,
                            0,
                            &[],
                        )
                    });
                    block.push(4, ready[rank] + 800, swapped(rank), 4, &[0, 1, 2, 3]);
                    block.push(5, swapped(rank) + 100, now, 0, &[]);
                }
            }
            let blocks: Vec<_> = blocks
                .iter_mut()
                .zip(0..)
                .map(|(block, rank)| block.take(rank.into(), Some(rank), 1000 + rank))
                .collect();
            for (blocks, first) in blocks.chunks(per_host).zip((0..).step_by(per_host)) {
                let mut bytes = Vec::new();
                convert::append_calls(&mut bytes, blocks);
                let mut file = File::options()
                    .create(true)
                    .append(true)
                    .open(layout::calls_journal(folder, &self.host(first), 0))
                    .unwrap();
                file.write_all(&bytes).unwrap();
            }
        }
        (now + US, spells)
    }

    fn spell(&self, start_ns: i64) -> OffCpu {
        let (rank, reason, taken_by) =
            (self.victim() as i32, OffCpu::PREEMPTED.into(), Some(self.thief.into()));
        let (host, cpu) = (self.host(self.victim()), Some(rank % (self.ranks / self.hosts) as i32));
        OffCpu {
            host,
            process: rank.into(),
            rank: Some(rank),
            tid: 1000 + rank,
            start_ns,
            duration_ns: self.theft.1,
            reason,
            cpu,
            switches: 1,
            taken_by,
            ..OffCpu::default()
        }
    }

    fn add_rank(&self, main: &mut Vec<u8>, index: usize, cpu: i32, end_ns: i64) {
        let (host, process, rank, tid, start_ns) =
            (self.host(index), index as i64, Some(index as i32), 1000 + index as i32, self.start_ns);
        let row = Process {
            host: host.clone(),
            process,
            rank,
            pid: tid,
            world_size: Some(self.ranks as i32),
            launch: "openmpi-1".into(),
            mpi_library: Some("Open MPI 4.1.4".into()),
            mpi_known: true,
            cpu_binding: cpu.to_string().into(),
            limits: [("locked_memory".into(), "8000000".into())].into(),
            settings: [("UCX_TLS".into(), "rc,sm".into())].into(),
            peak_memory_bytes: Some(1 << 30),
            start_ns,
            end_ns: Some(end_ns),
            clean_exit: true,
            ..Process::default()
        };
        add(main, [row]);
        let sample = |time_ns| Sample {
            host: host.clone(),
            process,
            rank,
            tid,
            time_ns,
            period_ns: 5003 * US,
            code: SOLVER,
            function: None,
        };
        add(main, (start_ns..end_ns).step_by(5003 * US as usize).skip(1).map(sample));
        if !self.has_transport {
            return;
        }
        let (at, before) = (|us: i64| Some(start_ns + us * US), (index + self.ranks - 1) % self.ranks);
        // Ranks connect to the next one, one after another.
        let end = |is_own: bool| {
            let (from, role) =
                if is_own { (index, Connection::CONNECT) } else { (before, Connection::ACCEPT) };
            let (us, addresses) =
                (12 * from as i64, [1, 2].map(|side| Some(format!("10.0.0.{side}:{}", 7000 + from).into())));
            let (local_address, remote_address) =
                (addresses[usize::from(!is_own)].clone(), addresses[usize::from(is_own)].clone());
            let (resolving_ns, requested_ns, accepted_ns) =
                if is_own { (at(us), at(us + 2), None) } else { (None, at(us + 4), at(us + 8)) };
            let (connection, transport, role) =
                (2 * process + i64::from(is_own), Connection::RDMA_CM.into(), role.into());
            Connection {
                host: host.clone(),
                process,
                rank,
                tid,
                connection,
                transport,
                role,
                local_address,
                remote_address,
                resolving_ns,
                requested_ns,
                accepted_ns,
                established_ns: at(us + 11),
                ..Connection::default()
            }
        };
        add(main, [true, false].map(end));
        let registration = |nth: i64| {
            let (start_ns, error) =
                (start_ns + nth * (end_ns - start_ns) / 10, (nth >= 8).then(|| "ENOMEM".into()));
            Registration {
                host: host.clone(),
                process,
                rank,
                tid,
                registration: process * 100 + nth,
                address: nth << 20,
                bytes: 950_000,
                start_ns,
                duration_ns: US,
                error,
                device: "mlx5_0".into(),
                ..Registration::default()
            }
        };
        add(main, (0..if index == 0 { 10 } else { 2 }).map(registration));
        let join = |nth: i64| {
            let (address, [join_ns, joined_ns, first_data_ns]) =
                (format!("239.1.1.{nth}").into(), [0, 20, 100 + 40 * nth].map(|us| at(1000 * nth + us)));
            MulticastJoin {
                host: host.clone(),
                process,
                rank,
                tid,
                membership: nth,
                address,
                join_ns,
                joined_ns,
                first_data_ns,
                ..MulticastJoin::default()
            }
        };
        add(main, (0..if index == 0 { 20 } else { 0 }).map(join));
    }
}
