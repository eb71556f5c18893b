//! The what-if for imbalance: how much earlier a late thread would be with no more to do than its peers.

use super::{Blame, MIN_WAIT_NS, Position};
use crate::causes::{GROWING_WITH_WORK, LEVELLED, OWN_WORK};
use crate::replay::ThreadId;

impl Blame<'_> {
    /// A thread arrives where `waiter` is already waiting for it.
    pub fn level_with_waiter(&mut self, id: ThreadId, waiter: ThreadId) {
        let (late, early) = (&self.threads[id as usize], &self.threads[waiter as usize]);
        let wait = late.position.at - early.position.at;
        if wait >= MIN_WAIT_NS {
            // A rank that works less than half as much as the rest, such as a master, does not make them late.
            let peers = (self.job.launch(late.process).processes.len().max(2) - 1) as f64;
            let elapsed = (late.position.at - early.running.start).max(wait) as f64;
            let in_calls = self.in_calls[self.job.launch_index(late.process)].total() - late.in_calls;
            let (usual_work, own_work) = (elapsed - in_calls / peers, elapsed - early.in_calls - wait as f64);
            let idle_share =
                if 2.0 * own_work < usual_work { (usual_work - own_work) / elapsed } else { 0.0 };
            let excused = idle_share * (late.position.at - early.position.since) as f64;
            self.level(id, &early.position.clone(), wait as f64 - excused);
        }
    }

    /// Takes off, in the what-if, up to `most` of what a late thread has done beyond `peer`.
    pub fn level(&mut self, id: ThreadId, peer: &Position, most: f64) {
        let late = &mut self.threads[id as usize].position;
        if most < MIN_WAIT_NS as f64 {
            return;
        }
        for cause in 0..LEVELLED {
            let beyond =
                (late.spent.of(cause) - late.levelled[cause]) - (peer.spent.of(cause) - peer.levelled[cause]);
            let gain = beyond.clamp(0.0, most);
            late.levelled[cause] += gain;
            let saved = if cause == OWN_WORK { most.min(gain * dilation(late, peer, gain)) } else { gain };
            let in_focus = self.focus.overlap(late.at - saved as i64, late.at);
            late.ahead.add(cause, in_focus);
        }
    }
}

/// How many times longer than its `work` the late thread has taken over it, since the two were last together.
fn dilation(late: &Position, peer: &Position, work: f64) -> f64 {
    let taken: f64 =
        GROWING_WITH_WORK.iter().map(|&cause| (late.spent.of(cause) - peer.spent.of(cause)).max(0.0)).sum();
    1.0 + taken / ((late.at - late.since.max(peer.since)) as f64 - taken).max(work).max(1.0)
}
