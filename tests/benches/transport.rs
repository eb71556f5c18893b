//! What tracing adds to calls of libibverbs. The library is a stand-in that does nothing, as emulated RDMA is too
//! slow and uneven to show nanoseconds.

use crate::spread::{Spread, figure};
use crate::support::*;

pub fn verbs() {
    let lab = Lab::new();
    let program = lab.build_on_fake_verbs("-Wl,-soname,libibverbs.so.1");
    let rounds = [(); 7].map(|()| (succeed(&mut lab.command(&program)).stdout, lab.trace(&program).stdout));
    assert_eq!(lab.number("SELECT count(released_ns) FROM registrations"), 200_000);
    for (name, what) in
        [("poll_ns=", "an empty `ibv_poll_cq`"), ("register_ns=", "a registration and its release")]
    {
        let added =
            Spread::of(rounds.iter().map(|(untraced, traced)| figure(traced, name) - figure(untraced, name)));
        println!("Added to {what}: {added} ns");
    }
}
