//! Random MPI programs that cannot deadlock.

use rand::prelude::*;

pub struct Transfer {
    /// Ranks of the phase's communicator.
    pub from: usize,
    pub to: usize,
    pub tag: i32,
    pub bytes: i64,
    pub any_source: bool,
    pub any_tag: bool,
}

pub enum Phase {
    /// Every rank from `first` on computes.
    Compute {
        first: usize,
    },
    /// One blocking send and receive after another; synchronous or not, probed first or not.
    Blocking {
        transfers: Vec<Transfer>,
        synchronous: bool,
        probed: bool,
    },
    /// All are posted, and then waited for. Each member may first post a receive and cancel it.
    Exchange {
        transfers: Vec<Transfer>,
        cancels: bool,
    },
    Allreduce,
    Broadcast {
        root: usize,
    },
    Reduce {
        root: usize,
    },
}

pub struct Program {
    /// The world ranks of each communicator. The first is the world.
    pub communicators: Vec<Vec<usize>>,
    /// Each with its communicator.
    pub phases: Vec<(usize, Phase)>,
}

impl Program {
    pub fn random(seed: u64, ranks: usize) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut communicators = vec![(0..ranks).collect::<Vec<_>>()];
        for _ in 0..3 {
            let mut members = communicators[0].clone();
            members.shuffle(random);
            members.truncate(random.random_range(2..=ranks));
            communicators.push(members);
        }
        let mut phases = Vec::new();
        for _ in 0..random.random_range(8..20) {
            phases.push((0, Phase::Compute { first: 0 }));
            for _ in 0..random.random_range(1..5) {
                let communicator = random.random_range(0..communicators.len());
                phases.push((communicator, communication(random, communicators[communicator].len())));
            }
            if random.random_bool(0.5) {
                phases.push((0, Phase::Allreduce));
            }
        }
        Self { communicators, phases }
    }

    /// Rank 0 only hands out work and takes results.
    pub fn master_and_workers(ranks: usize) -> Self {
        let transfer =
            |from, to| Transfer { from, to, tag: 0, bytes: 8, any_source: to == 0, any_tag: false };
        let round = || {
            let transfers =
                (1..ranks).flat_map(|worker| [transfer(worker, 0), transfer(0, worker)]).collect();
            [
                (0, Phase::Compute { first: 1 }),
                (0, Phase::Blocking { transfers, synchronous: false, probed: false }),
            ]
        };
        Self { communicators: vec![(0..ranks).collect()], phases: (0..50).flat_map(|_| round()).collect() }
    }
}

fn communication(random: &mut StdRng, size: usize) -> Phase {
    let transfers = (0..random.random_range(1..2 * size)).map(|_| {
        let from = random.random_range(0..size);
        Transfer {
            from,
            to: (from + random.random_range(1..size)) % size,
            tag: random.random_range(0..2),
            bytes: random.random_range(1..5000),
            any_source: random.random_bool(0.3),
            any_tag: random.random_bool(0.3),
        }
    });
    let transfers = transfers.collect();
    match random.random_range(0..7) {
        0 | 1 => Phase::Blocking { transfers, synchronous: random.random(), probed: random.random_bool(0.3) },
        2 | 3 => Phase::Exchange { transfers, cancels: random.random_bool(0.3) },
        4 => Phase::Allreduce,
        5 => Phase::Broadcast { root: random.random_range(0..size) },
        _ => Phase::Reduce { root: random.random_range(0..size) },
    }
}
