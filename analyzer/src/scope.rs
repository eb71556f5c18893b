//! The part of a run that a report is about.

use crate::job::{Job, ProcessId};
use crate::words::seconds;
use anyhow::{Result, ensure};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

/// Times count from the start of the run.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    pub ranks: Option<Vec<RangeInclusive<i32>>>,
}

/// A [`Scope`] applied to one job. Calls outside it are still matched, but count for nothing.
pub(crate) struct Focus {
    pub span: Range<i64>,
    processes: Vec<bool>,
    pub is_narrowed: bool,
}

impl Scope {
    pub(crate) fn everything(job: &Job) -> Focus {
        Focus { span: 0..job.wall_ns, processes: vec![true; job.processes.len()], is_narrowed: false }
    }

    pub(crate) fn has(&self, rank: Option<i32>) -> bool {
        self.ranks
            .as_ref()
            .is_none_or(|ranges| rank.is_some_and(|rank| ranges.iter().any(|range| range.contains(&rank))))
    }

    /// Its stretch of a run with these ranks. It fails where nothing of the run is left.
    pub(crate) fn span(
        &self,
        wall_ns: i64,
        ranks: impl Iterator<Item = Option<i32>> + Clone,
    ) -> Result<Range<i64>> {
        let ns = |time: Duration| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
        let span = self.from.map_or(0, ns)..self.to.map_or(i64::MAX, ns).min(wall_ns);
        ensure!(
            self.from.is_none() || span.start < wall_ns,
            "--from is after the end of the run, which took {}",
            seconds(wall_ns as f64)
        );
        ensure!(
            self.ranks.is_none() || ranks.clone().any(|rank| self.has(rank)),
            "--ranks names no traced rank; this run has {}",
            crate::words::ranks(ranks.flatten())
        );
        Ok(span)
    }

    pub(crate) fn focus(&self, job: &Job) -> Result<Focus> {
        let ranks = job.processes.iter().map(|process| process.rank);
        Ok(Focus {
            span: self.span(job.wall_ns, ranks.clone())?,
            processes: ranks.map(|rank| self.has(rank)).collect(),
            is_narrowed: self.is_narrowed(),
        })
    }

    pub fn is_narrowed(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.ranks.is_some()
    }
}

impl Focus {
    pub fn has(&self, process: ProcessId) -> bool {
        self.processes[process as usize]
    }

    /// How much of a stretch of time counts.
    #[inline]
    pub fn overlap(&self, from: i64, to: i64) -> f64 {
        (to.min(self.span.end) - from.max(self.span.start)).max(0) as f64
    }

    pub fn length(&self) -> f64 {
        (self.span.end - self.span.start).max(1) as f64
    }
}
