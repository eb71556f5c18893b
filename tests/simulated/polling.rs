//! Which loops on a poll are waiting, and which are work.

use crate::Analysed;
use crate::simulator::{Rank, START_NS, Trace};
use tracecap_schemas::calls::{Outcome, Part, Shape};
use tracecap_schemas::tables::Stall;

const US: i64 = 1_000;

/// Two ranks, each of which talks to the other.
struct Pair([Rank; 2]);

impl Pair {
    fn new() -> Self {
        let mut pair = Self([(); 2].map(|()| Rank { now: START_NS, ..Rank::default() }));
        (0..2).for_each(|rank| pair.call(rank, "MPI_Init"));
        pair
    }

    fn add(&mut self, rank: usize, function: &str, outcome: Outcome, ns: i64) {
        let (peer, own) = (Some(1 - rank as i32), &mut self.0[rank]);
        let message = Shape { communicator: Some(1), peer, tag: Some(0), ..Shape::default() };
        let request = (function == "MPI_Irecv").then_some(1);
        let ended = (function == "MPI_Test" && outcome == Outcome::Done).then_some(1);
        own.calls.push((
            Shape { function: function.into(), outcome, request, ..message },
            own.now..own.now + ns,
            ended.map(|_| Part { request: ended, ..Part::default() }).into_iter().collect(),
        ));
        own.now += ns;
    }

    fn call(&mut self, rank: usize, function: &str) {
        self.add(rank, function, Outcome::Done, US);
    }

    fn poll(&mut self, rank: usize, ns: i64) {
        self.add(rank, "MPI_Iprobe", Outcome::Empty, ns);
    }

    fn work(&mut self, rank: usize, ns: i64) {
        self.0[rank].now += ns;
    }

    fn preempt_until(&mut self, rank: usize, end: i64) {
        let own = &mut self.0[rank];
        own.preempted.push(own.now..end);
        own.now = end;
    }

    fn analysed(self) -> Analysed {
        let trace = Trace { ranks: self.0.into(), communicators: vec![vec![0, 1]], ..Trace::default() };
        Analysed::new(&trace, 1, 5_000 * US)
    }

    fn waited_ns(self) -> i64 {
        self.analysed().rows::<Stall>().iter().map(|stall| stall.duration_ns).sum()
    }

    fn stolen_ms(self) -> f64 {
        let findings = self.analysed().report.findings;
        findings
            .iter()
            .filter(|found| &*found.cause == "cpu-contention")
            .map(|found| found.lost_s * 1e3)
            .sum()
    }
}

/// Rank 1 polls and pauses, for so long each time, until rank 0 sends. Returns how long it is said to have waited.
fn waited_ns(rounds: &[(i64, i64)]) -> i64 {
    let mut pair = Pair::new();
    for &(polls, pause) in rounds {
        pair.poll(1, polls);
        pair.work(1, pause);
        pair.work(0, polls + pause);
    }
    pair.call(0, "MPI_Send");
    pair.call(1, "MPI_Recv");
    pair.waited_ns()
}

#[test]
fn interrupts_do_not_end_a_wait() {
    assert_eq!(waited_ns(&[(270 * US, 30 * US); 40]), 12_000 * US);
}

#[test]
fn work_between_polls_is_no_waiting() {
    assert_eq!(waited_ns(&[(US, 30 * US); 40]), 0);
    assert_eq!(waited_ns(&[(1_000 * US, 400 * US); 10]), 0);
    let after_a_wait = [&[(1_000 * US, 0)][..], &[(US, 100 * US); 40]].concat();
    assert_eq!(waited_ns(&after_a_wait), 0);
}

/// As in HPCC's RandomAccess, each rank polls all through its work and sends whether or not it has received.
#[test]
fn ranks_that_work_between_close_polls_lose_all_the_time_that_they_do_not_run() {
    const ROUNDS: usize = 10;
    for receive in [["MPI_Iprobe", "MPI_Recv"], ["MPI_Irecv", "MPI_Test"]] {
        let mut pair = Pair::new();
        let (poll, other_poll) = match receive[0] {
            "MPI_Iprobe" => ("MPI_Iprobe", "MPI_Test"),
            _ => ("MPI_Test", "MPI_Testall"),
        };
        for turn in 0..200 {
            let rank = turn % 2;
            pair.preempt_until(rank, pair.0[1 - rank].now);
            receive.repeat(ROUNDS * turn.min(1)).iter().for_each(|function| pair.call(rank, function));
            for _ in 0..ROUNDS {
                pair.add(rank, poll, Outcome::Empty, 400 * US);
                pair.call(rank, other_poll);
                pair.call(rank, "MPI_Send");
            }
        }
        let half_ms = (pair.0[1].now - START_NS) as f64 / 2e6;
        let lost_ms = pair.stolen_ms();
        assert!((lost_ms / half_ms - 1.0).abs() < 0.03, "{lost_ms} of {half_ms} ms with {poll}");
    }
}

/// Where messages come just before a rank sends, it walks away from short runs only, and finds after long ones.
#[test]
fn a_rank_that_works_in_step_with_its_messages_does_not_wait_for_them() {
    let mut pair = Pair::new();
    for round in 0..300 {
        pair.preempt_until(1, pair.0[1].now + 400 * US);
        pair.poll(1, 380 * US);
        if (20..100).contains(&round) {
            pair.work(0, pair.0[1].now - pair.0[0].now - 10 * US);
            pair.call(0, "MPI_Send");
            ["MPI_Iprobe", "MPI_Recv"].iter().for_each(|function| pair.call(1, function));
        }
        pair.poll(1, 20 * US);
        pair.call(1, "MPI_Send");
    }
    assert_eq!(pair.stolen_ms().round(), 120.0);
}

/// Rank 1 works, and looks for a message now and then.
fn poke(pair: &mut Pair, function: &str) {
    for _ in 0..10 {
        pair.add(1, function, Outcome::Empty, US);
        pair.work(1, 99 * US);
    }
}

#[test]
fn a_long_run_of_polls_is_a_wait_even_where_the_rank_often_polls_in_passing() {
    let mut pair = Pair::new();
    poke(&mut pair, "MPI_Iprobe");
    pair.poll(1, 9_000 * US);
    pair.work(0, 10_000 * US);
    pair.call(0, "MPI_Send");
    ["MPI_Iprobe", "MPI_Recv"].iter().for_each(|function| pair.call(1, function));
    assert_eq!(pair.waited_ns(), 9_000 * US);
}

#[test]
fn one_long_run_that_a_rank_gave_up_hides_no_later_wait() {
    let mut pair = Pair::new();
    poke(&mut pair, "MPI_Iprobe");
    pair.poll(1, 50_000 * US);
    pair.call(1, "MPI_Send");
    pair.poll(1, 9_000 * US);
    pair.work(0, pair.0[1].now - pair.0[0].now);
    pair.call(0, "MPI_Send");
    ["MPI_Iprobe", "MPI_Recv"].iter().for_each(|function| pair.call(1, function));
    assert_eq!(pair.waited_ns(), 9_000 * US);
}

/// Without the thief, rank 1 would only have come sooner to a wait for rank 0.
#[test]
fn a_message_found_in_passing_is_needed_by_the_next_wait() {
    let stolen_ms = |last_call| {
        let mut pair = Pair::new();
        pair.work(0, 100_000 * US);
        pair.call(0, "MPI_Send");
        pair.call(1, "MPI_Irecv");
        pair.preempt_until(1, pair.0[0].now);
        poke(&mut pair, "MPI_Test");
        ["MPI_Test", last_call].iter().for_each(|function| pair.call(1, function));
        pair.work(1, 100_000 * US);
        pair.stolen_ms()
    };
    assert_eq!((stolen_ms("MPI_Wait").round(), stolen_ms("MPI_Testall").round()), (0.0, 100.0));
}
