//! Runs a program on ideal hardware, and keeps both the calls and the truth about them.

use crate::program::{Phase, Program, Transfer};
use rand::prelude::*;
use std::ops::Range;
use tracecap_schemas::calls::{ANY, Part, Shape};
use tracecap_schemas::tables::{Collective, Message};

pub const START_NS: i64 = 1_800_000_000_000_000_000;
const COMPUTE_NS: i64 = 1_000_000;
const FAULT_NS: i64 = 700_000;
const CALL_NS: i64 = 100;
const LATENCY_NS: i64 = 400;
/// The handle that all sends share which are complete when they return.
const FINISHED_SEND: i64 = 99;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Thief(usize),
    Slow(usize),
    /// A task takes as much time as the rank works.
    Sharing(usize),
    /// Every rank's work varies at random.
    Jitter(u64),
}

#[derive(Default)]
pub struct Rank {
    pub now: i64,
    pub calls: Vec<(Shape, Range<i64>, Vec<Part>)>,
    pub preempted: Vec<Range<i64>>,
    pub functions: Vec<(&'static str, Range<i64>)>,
}

#[derive(Default)]
pub struct Trace {
    pub ranks: Vec<Rank>,
    pub communicators: Vec<Vec<usize>>,
    pub messages: Vec<Message>,
    pub collectives: Vec<Collective>,
    /// The time that ranks spent in calls before their partners had come.
    pub waited_ns: i64,
}

fn shape(function: &str, communicator: usize) -> Shape {
    Shape { function: function.into(), communicator: Some(communicator as i64 + 1), ..Shape::default() }
}

pub fn simulate(program: &Program, faults: &[Fault]) -> Trace {
    let ranks = program.communicators[0].iter().map(|_| Rank { now: START_NS, ..Rank::default() }).collect();
    let mut trace = Trace { ranks, communicators: program.communicators.clone(), ..Trace::default() };
    let mut jitter = faults.iter().find_map(|fault| {
        if let Fault::Jitter(seed) = fault { Some(StdRng::seed_from_u64(*seed)) } else { None }
    });
    for rank in 0..trace.ranks.len() {
        trace.call(rank, Shape { function: "MPI_Init".into(), ..Shape::default() }, 0, vec![]);
    }
    for &(comm, ref phase) in &program.phases {
        match phase {
            Phase::Compute { first } => {
                for (index, rank) in trace.ranks.iter_mut().enumerate().skip(*first) {
                    let began = rank.now;
                    let mut pass = |ns| {
                        rank.now..{
                            rank.now += ns;
                            rank.now
                        }
                    };
                    rank.functions.push((
                        "work",
                        pass(
                            COMPUTE_NS
                                + jitter.as_mut().map_or(0, |random| random.random_range(0..COMPUTE_NS)),
                        ),
                    ));
                    rank.functions
                        .extend(faults.contains(&Fault::Slow(index)).then(|| ("extra", pass(FAULT_NS))));
                    rank.preempted.extend(faults.contains(&Fault::Thief(index)).then(|| pass(FAULT_NS)));
                    if faults.contains(&Fault::Sharing(index)) {
                        let worked = rank.now - began;
                        rank.preempted.push(rank.now..rank.now + worked);
                        rank.now += worked;
                    }
                }
            }
            Phase::Blocking { transfers, synchronous, probed } => {
                transfers.iter().for_each(|transfer| trace.blocking(comm, transfer, *synchronous, *probed));
            }
            Phase::Exchange { transfers, cancels } => trace.exchange(comm, transfers, *cancels),
            Phase::Allreduce => trace.collective("MPI_Allreduce", comm, None, |_, _| true),
            &Phase::Broadcast { root } => {
                trace.collective("MPI_Bcast", comm, Some(root), |_, other| other == root)
            }
            &Phase::Reduce { root } => {
                trace.collective("MPI_Reduce", comm, Some(root), |member, _| member == root)
            }
        }
    }
    trace.collective("MPI_Finalize", 0, None, |_, _| true);
    trace
}

impl Trace {
    pub fn end_ns(&self) -> i64 {
        self.ranks.iter().map(|rank| rank.now).max().unwrap()
    }

    /// A call that cannot end until what began at `needs` has arrived. Returns its end.
    fn call(&mut self, rank: usize, shape: Shape, needs: i64, parts: Vec<Part>) -> i64 {
        let rank = &mut self.ranks[rank];
        let span = rank.now..(rank.now + CALL_NS).max(needs + LATENCY_NS);
        self.waited_ns += (needs - rank.now).max(0);
        rank.now = span.end;
        rank.calls.push((shape, span, parts));
        rank.now
    }

    fn ends(&self, comm: usize, transfer: &Transfer) -> (usize, usize) {
        (self.communicators[comm][transfer.from], self.communicators[comm][transfer.to])
    }

    fn point(function: &str, comm: usize, peer: usize, transfer: &Transfer) -> Shape {
        Shape {
            peer: Some(peer as i32),
            tag: Some(transfer.tag),
            bytes: Some(transfer.bytes),
            ..shape(function, comm)
        }
    }

    fn delivered(&mut self, comm: usize, transfer: &Transfer, send_ns: i64, recv_ns: i64) {
        let (from, to) = self.ends(comm, transfer);
        self.messages.push(Message {
            src_rank: from as i32,
            dst_rank: to as i32,
            tag: transfer.tag,
            bytes: Some(transfer.bytes),
            send_ns: Some(send_ns),
            recv_ns: Some(recv_ns),
            ..Message::default()
        });
    }

    fn blocking(&mut self, comm: usize, transfer: &Transfer, synchronous: bool, probed: bool) {
        let (from, to) = self.ends(comm, transfer);
        let (sent, posted) = (self.ranks[from].now, self.ranks[to].now);
        let (function, needs) = if synchronous { ("MPI_Ssend", posted) } else { ("MPI_Send", 0) };
        self.call(from, Self::point(function, comm, to, transfer), needs, vec![]);
        if probed {
            self.call(to, Self::point("MPI_Probe", comm, from, transfer), sent, vec![]);
        }
        let received = self.call(to, Self::point("MPI_Recv", comm, from, transfer), sent, vec![]);
        self.delivered(comm, transfer, sent, received);
    }

    fn exchange(&mut self, comm: usize, transfers: &[Transfer], cancels: bool) {
        let mut pending = vec![(0, Vec::<Part>::new()); self.ranks.len()];
        for transfer in transfers {
            let (from, to) = self.ends(comm, transfer);
            let request = Some(pending[to].1.len() as i64 + 1);
            let mut receive = Shape { request, ..Self::point("MPI_Irecv", comm, from, transfer) };
            receive.peer = if transfer.any_source { Some(ANY) } else { receive.peer };
            receive.tag = if transfer.any_tag { Some(ANY) } else { receive.tag };
            if cancels {
                self.call(to, receive.clone(), 0, vec![]);
                let wait = Shape { function: "MPI_Wait".into(), ..Shape::default() };
                self.call(to, wait, 0, vec![Part { request, cancelled: true, ..Part::default() }]);
            }
            self.call(to, receive, 0, vec![]);
            pending[to].1.push(Part {
                request,
                source: Some(transfer.from as i32),
                tag: Some(transfer.tag),
                ..Part::default()
            });
        }
        let mut sent = Vec::new();
        for transfer in transfers {
            let ((from, to), request) = (self.ends(comm, transfer), Some(FINISHED_SEND));
            sent.push(self.ranks[from].now);
            pending[to].0 = self.ranks[from].now.max(pending[to].0);
            self.call(from, Shape { request, ..Self::point("MPI_Isend", comm, to, transfer) }, 0, vec![]);
            pending[from].1.push(Part { request, ..Part::default() });
        }
        for (rank, (needs, parts)) in
            pending.into_iter().enumerate().filter(|(_, (_, parts))| !parts.is_empty())
        {
            self.call(rank, Shape { function: "MPI_Waitall".into(), ..Shape::default() }, needs, parts);
        }
        for (transfer, sent) in transfers.iter().zip(sent) {
            self.delivered(comm, transfer, sent, self.ranks[self.ends(comm, transfer).1].now);
        }
    }

    /// `needs` says whether one member cannot finish without another.
    fn collective(
        &mut self,
        function: &str,
        comm: usize,
        root: Option<usize>,
        needs: impl Fn(usize, usize) -> bool,
    ) {
        let members = self.communicators[comm].clone();
        let entries: Vec<_> = members.iter().map(|&rank| self.ranks[rank].now).collect();
        for (member, &rank) in members.iter().enumerate() {
            let needed =
                (0..members.len()).filter(|&other| needs(member, other)).map(|other| entries[other]).max();
            let peer = root.map(|root| members[root] as i32);
            self.call(rank, Shape { peer, ..shape(function, comm) }, needed.unwrap_or(0), vec![]);
        }
        let communicator = comm as i64 + 1;
        self.collectives.push(Collective {
            communicator,
            sequence: self.collectives.iter().filter(|earlier| earlier.communicator == communicator).count()
                as i64,
            ranks: members.len() as i32,
            first_enter_ns: *entries.iter().min().unwrap(),
            last_enter_ns: *entries.iter().max().unwrap(),
            ..Collective::default()
        });
    }
}
