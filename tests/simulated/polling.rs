//! Which loops on a poll are waiting, and which are work.

use crate::Analysed;
use crate::simulator::{Rank, START_NS, Trace};
use tracecap_schemas::calls::{Outcome, Shape};
use tracecap_schemas::tables::Stall;

const US: i64 = 1_000;

/// Rank 1 polls and pauses, for so long each time, until rank 0 sends. Returns how long it is said to have waited.
fn waited_ns(rounds: &[(i64, i64)]) -> i64 {
    let mut ranks = [(); 2].map(|()| Rank { now: START_NS, ..Rank::default() });
    let mut call = |rank: usize, function: &str, outcome, (inside_ns, after_ns): (i64, i64)| {
        let (peer, own) = (Some(1 - rank as i32), &mut ranks[rank]);
        let message = Shape { communicator: Some(1), peer, tag: Some(0), ..Shape::default() };
        own.calls.push((
            Shape { function: function.into(), outcome, ..message },
            own.now..own.now + inside_ns,
            vec![],
        ));
        own.now += inside_ns + after_ns;
    };
    call(0, "MPI_Init", Outcome::Done, (US, rounds.iter().map(|(polls, pause)| polls + pause).sum()));
    call(0, "MPI_Send", Outcome::Done, (US, 0));
    call(1, "MPI_Init", Outcome::Done, (US, 0));
    rounds.iter().for_each(|&round| call(1, "MPI_Iprobe", Outcome::Empty, round));
    call(1, "MPI_Recv", Outcome::Done, (US, 0));
    let trace = Trace { ranks: ranks.into(), communicators: vec![vec![0, 1]], ..Trace::default() };
    Analysed::new(&trace, 1, 5_000 * US).rows::<Stall>().iter().map(|stall| stall.duration_ns).sum()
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
