//! Keeps a host within its share of `--max-size`.
//!
//! A quarter of the share is for the journal of calls, and about a quarter for all other rows. The rest holds the
//! first segment, which can still be matched, the newest ones, and a digest of those between.

use anyhow::Result;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::path::Path;
use tracecap_schemas::archive::layout;
use tracecap_schemas::calls::Digest;
use tracecap_schemas::tables::Host;

/// What a long call takes in a digest, with room to spare.
const LONG_CALL_BYTES: u64 = 400;
const MOST_LONG_CALLS: u64 = 50_000;

/// How many rows other than calls there is still room for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Space {
    Ample,
    /// Only for long spells and for transport events.
    Tight,
    /// Only for long spells.
    Full,
}

impl Space {
    pub fn after(written: u64, share: u64) -> Self {
        match written {
            _ if written > share / 4 => Self::Full,
            _ if written > share / 6 => Self::Tight,
            _ => Self::Ample,
        }
    }
}

/// Segments start small, so that a short job's conversion keeps up, and grow, so that a long job has few.
pub fn is_segment_full(segment: u32, rows: usize, bytes: u64, share: u64) -> bool {
    rows >= [1, 4, 8, 16][segment.min(3) as usize] << 24 || rows > 0 && bytes >= share / 4
}

#[derive(Default)]
pub struct Segments {
    /// The whole ones after the first.
    later: VecDeque<u32>,
    digest: Digest,
}

impl Segments {
    /// Notes a converted segment, and digests older ones until all fit.
    pub fn add(
        &mut self,
        segment: u32,
        share: u64,
        archive: &Path,
        host: &Host,
        ranks: &HashMap<i64, i32>,
    ) -> Result<()> {
        let file = |segment| layout::calls_file(archive, &host.part, segment);
        let bytes = |segment| file(segment).metadata().map_or(0, |file| file.len());
        self.later.extend((segment > 0).then_some(segment));
        while let Some(&oldest) = self.later.front() {
            let digested = if oldest > 1 { bytes(1) } else { 0 };
            if self.later.len() == 1
                || bytes(0) + digested + self.later.iter().copied().map(bytes).sum::<u64>() <= share / 2
            {
                break;
            }
            let most_long = (share / LONG_CALL_BYTES).min(MOST_LONG_CALLS) as usize;
            self.digest.add(&file(oldest), |process| ranks.get(&process).copied(), most_long)?;
            self.digest.write(file(1), &host.host)?;
            if oldest > 1 {
                std::fs::remove_file(file(oldest))?;
            }
            self.later.pop_front();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ten_hours_on_a_thousand_hosts_leave_at_most_20_000_files() {
        let (mut segments, mut rows) = (1, 0);
        for _second in 0..10 * 3600 {
            rows += 10_000;
            if super::is_segment_full(segments - 1, rows, 0, u64::MAX) {
                (segments, rows) = (segments + 1, 0);
            }
        }
        // `runs` has one file, and `mpi_calls` has the segments.
        let small_tables = tracecap_schemas::tables::captured().count() - 2;
        assert!(1000 * (segments as usize + small_tables) + 10 <= 20_000);
    }
}
