//! What a move to another CPU costs after it: the same work takes longer with cold caches.

use crate::sites::SiteId;
use foldhash::HashMap;

/// Refilling a CPU's own caches takes no longer than this.
const MAX_REFILL_NS: f64 = 3e6;
/// A gap's usual length is known after so many, and follows the last of this many.
const SEEN_ENOUGH: f64 = 4.0;
const MEMORY: f64 = 32.0;

#[derive(Default)]
struct Usual {
    seen: f64,
    mean: f64,
    deviation: f64,
}

/// One thread's usual time between each two calls, while it stays on its CPU.
#[derive(Default)]
pub struct Warmth {
    usual: HashMap<(SiteId, SiteId), Usual>,
    passed: usize,
}

impl Warmth {
    #[inline]
    pub fn has_passed(&self, migrations: &[i64]) -> bool {
        self.passed == migrations.len()
    }

    /// How much of the `ran_ns` in a gap that ends at `end` is due to the moves since the gap before.
    pub fn refill_ns(&mut self, migrations: &[i64], between: (SiteId, SiteId), end: i64, ran_ns: f64) -> f64 {
        let moves = migrations[self.passed..].iter().take_while(|&&at| at < end).count();
        self.passed += moves;
        let usual = self.usual.entry(between).or_default();
        if moves == 0 {
            usual.seen = (usual.seen + 1.0).min(MEMORY);
            usual.mean += (ran_ns - usual.mean) / usual.seen;
            usual.deviation += ((ran_ns - usual.mean).abs() - usual.deviation) / usual.seen;
        }
        // A long gap is more likely to hold a move, so gaps that vary anyway prove nothing.
        let beyond = ran_ns - usual.mean;
        let is_evidence = usual.seen >= SEEN_ENOUGH && beyond > 2.0 * usual.deviation;
        if is_evidence { beyond.min(MAX_REFILL_NS * moves as f64) } else { 0.0 }
    }
}
