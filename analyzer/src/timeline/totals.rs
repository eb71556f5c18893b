//! What all lanes' items add up to over a stretch of time.

use super::item::{Item, Kind, overlap};
use super::tape::Chunk;
use super::{Cancel, LaneId, Timeline};
use crate::sites::SiteId;
use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The matrix has at most so many rows, each for as many ranks as it takes.
pub const MATRIX_SIDE: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SiteTotal {
    pub calls: u64,
    pub waiting_ns: f64,
    pub moving_ns: f64,
    /// For each power of two of bytes: the calls that had a partner, and the sum of their transfer times' logarithms.
    pub by_size: Vec<(u64, f64)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub sites: HashMap<SiteId, SiteTotal>,
    pub functions: HashMap<u32, f64>,
    /// Bytes, by the sender's and the receiver's row of the matrix.
    pub sent: HashMap<(u16, u16), f64>,
}

impl Totals {
    /// `ends` gives a message's rows.
    #[inline]
    pub fn add(&mut self, item: &Item, span: &Range<i64>, ends: impl FnOnce(u32) -> (u16, u16)) {
        let begins = span.contains(&item.start);
        match item.kind {
            Kind::Call(call) if begins || overlap(&item.span(), span) > 0 => {
                let (total, ready) = (self.sites.entry(call.site).or_default(), item.start + call.wait_ns);
                total.calls += 1;
                total.waiting_ns += overlap(&(item.start..ready), span) as f64;
                total.moving_ns += overlap(&(ready..item.end), span) as f64;
                if call.partner.is_some() && call.bytes > 0 && !call.is_unfinished {
                    let class = (call.bytes as u64).next_power_of_two().ilog2() as usize;
                    total.by_size.resize(total.by_size.len().max(class + 1), (0, 0.0));
                    total.by_size[class] = (
                        total.by_size[class].0 + 1,
                        total.by_size[class].1 + f64::from(((item.end - ready).max(1) as f32).log2()),
                    );
                }
            }
            Kind::Message { to, bytes, .. } if begins => {
                *self.sent.entry(ends(to)).or_default() += bytes.max(1) as f64
            }
            Kind::Sample(function) => {
                *self.functions.entry(function).or_default() += overlap(&item.span(), span) as f64
            }
            _ => {}
        }
    }

    pub fn merged(mut self, other: Self) -> Self {
        for (site, more) in other.sites {
            let total = self.sites.entry(site).or_default();
            (total.calls, total.waiting_ns, total.moving_ns) = (
                total.calls + more.calls,
                total.waiting_ns + more.waiting_ns,
                total.moving_ns + more.moving_ns,
            );
            total.by_size.resize(total.by_size.len().max(more.by_size.len()), (0, 0.0));
            total
                .by_size
                .iter_mut()
                .zip(more.by_size)
                .for_each(|(sum, more)| *sum = (sum.0 + more.0, sum.1 + more.1));
        }
        other
            .functions
            .into_iter()
            .for_each(|(function, ns)| *self.functions.entry(function).or_default() += ns);
        other.sent.into_iter().for_each(|(ends, bytes)| *self.sent.entry(ends).or_default() += bytes);
        self
    }
}

/// How many processes share a row of the matrix.
pub fn per_row(processes: usize) -> usize {
    processes.div_ceil(MATRIX_SIDE).max(1)
}

impl Timeline {
    /// None where the work was cancelled.
    pub(super) fn totals(&self, span: &Range<i64>, cancel: &Cancel) -> Option<Totals> {
        if span.start <= 0 && span.end >= self.wall_ns {
            return Some(self.index.totals.clone());
        }
        let row = |lane: LaneId| {
            (self.lanes[lane as usize].process().unwrap_or(0) as usize / per_row(self.ranks.len())) as u16
        };
        let threads = (0..self.lanes.len() as LaneId).filter(|&lane| self.lanes[lane as usize].is_thread());
        let chunks =
            threads.flat_map(|lane| self.chunks(lane, span).map(move |chunk| (lane, chunk))).collect_vec();
        let add = |mut totals: Totals, (lane, chunk): (LaneId, &Chunk)| {
            (!cancel.is_set())
                .then(|| self.read(chunk))?
                .iter()
                .for_each(|item| totals.add(item, span, |to| (row(lane), row(to))));
            Some(totals)
        };
        chunks
            .into_par_iter()
            .try_fold(Totals::default, add)
            .try_reduce(Totals::default, |a, b| Some(a.merged(b)))
    }
}
