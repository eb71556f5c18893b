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

    pub(crate) fn focus(&self, job: &Job) -> Result<Focus> {
        let ns = |time: Duration| i64::try_from(time.as_nanos()).unwrap_or(i64::MAX);
        let span = self.from.map_or(0, ns)..self.to.map_or(i64::MAX, ns).min(job.wall_ns);
        ensure!(
            self.from.is_none() || span.start < job.wall_ns,
            "--from is after the end of the run, which took {}",
            seconds(job.wall_ns as f64)
        );
        let wanted = |rank: Option<i32>| match &self.ranks {
            Some(ranges) => rank.is_some_and(|rank| ranges.iter().any(|range| range.contains(&rank))),
            None => true,
        };
        let processes: Vec<_> = job.processes.iter().map(|process| wanted(process.rank)).collect();
        ensure!(
            self.ranks.is_none() || processes.contains(&true),
            "--ranks names no traced rank; this run has {}",
            crate::words::ranks(job.processes.iter().filter_map(|process| process.rank))
        );
        Ok(Focus { span, processes, is_narrowed: self.is_narrowed() })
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
