//! What calls cost once their partners have come, by size and by the number of ranks that take part.

use crate::job::ProcessId;
use crate::sites::SiteId;
use foldhash::HashMap;
use std::ops::{Range, RangeInclusive};

/// Calls from one site, with sizes within a quarter of an octave.
#[derive(Clone, Debug)]
pub struct Price {
    pub calls: u64,
    pub bytes: RangeInclusive<i64>,
    pub span: Range<i64>,
    /// By process, whether it made any.
    pub callers: Vec<bool>,
    /// A float's bits are close to its logarithm, so their mean is a geometric one, and no outlier moves it.
    bits: u64,
}

impl Price {
    pub fn usual_ns(&self) -> f64 {
        f32::from_bits((self.bits / self.calls) as u32).into()
    }

    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.callers.iter().zip(0..).filter(|(has_called, _)| **has_called).map(|(_, process)| process)
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.calls += other.calls;
        self.bits += other.bits;
        self.bytes = *self.bytes.start().min(other.bytes.start())..=*self.bytes.end().max(other.bytes.end());
        self.span = self.span.start.min(other.span.start)..self.span.end.max(other.span.end);
        other.processes().for_each(|process| self.add_caller(process));
        self
    }

    #[inline]
    fn add_caller(&mut self, process: ProcessId) {
        if self.callers.len() <= process as usize {
            self.callers.resize(process as usize + 1, false);
        }
        self.callers[process as usize] = true;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Article {
    pub site: SiteId,
    /// The members of a collective; 2 for a message.
    pub ranks: u32,
    pub size_class: u32,
}

#[derive(Default)]
pub struct Prices(pub HashMap<Article, Price>);

impl Prices {
    #[inline]
    pub fn add(&mut self, (site, ranks, bytes): (SiteId, u32, i64), process: ProcessId, at: i64, ns: f64) {
        let article = Article { site, ranks, size_class: (bytes as f32).to_bits() >> 21 };
        let new = || Price { calls: 0, bytes: bytes..=bytes, span: at..at, callers: Vec::new(), bits: 0 };
        let price = self.0.entry(article).or_insert_with(new);
        price.calls += 1;
        price.bits += u64::from((ns.max(1.0) as f32).to_bits());
        price.bytes = bytes.min(*price.bytes.start())..=bytes.max(*price.bytes.end());
        price.span.end = at;
        price.add_caller(process);
    }
}
