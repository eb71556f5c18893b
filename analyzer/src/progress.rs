//! How far the pass that is under way has come, for whoever shows it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static PER_MILLE: AtomicU32 = AtomicU32::new(IDLE);
const IDLE: u32 = u32::MAX;

/// None between passes.
pub fn share() -> Option<f64> {
    Some(PER_MILLE.load(Relaxed)).filter(|&done| done != IDLE).map(|done| f64::from(done) / 1000.0)
}

pub(crate) fn set(share: Option<f64>) {
    PER_MILLE.store(share.map_or(IDLE, |share| (share.clamp(0.0, 1.0) * 1000.0) as u32), Relaxed);
}
