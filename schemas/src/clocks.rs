//! From each host's own time to the job-wide clock.

use crate::Text;
use crate::tables::ClockPiece;
use foldhash::HashMap;

/// One host's pieces, in order. Without any, its time is the job's.
#[derive(Clone, Default)]
pub struct HostClock(Vec<ClockPiece>);

impl HostClock {
    pub fn by_host(pieces: impl IntoIterator<Item = ClockPiece>) -> HashMap<Text, Self> {
        let mut clocks = HashMap::<Text, Self>::default();
        pieces.into_iter().for_each(|piece| clocks.entry(piece.host.clone()).or_default().0.push(piece));
        clocks.values_mut().for_each(|clock| clock.0.sort_by_key(|piece| piece.from_ns));
        clocks
    }

    #[inline]
    pub fn correct(&self, ns: i64) -> i64 {
        let Some(piece) = self.0.get(self.0.partition_point(|piece| piece.to_ns <= ns)) else { return ns };
        let drifted = (piece.drift * ns.saturating_sub(piece.anchor_ns) as f64) as i64;
        ns.saturating_add(piece.offset_ns).saturating_add(drifted)
    }
}
