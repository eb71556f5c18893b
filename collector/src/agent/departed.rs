//! Processes that have ended badly, until it is known how.

use super::fate::Fate;
use super::output::Batch;
use super::shortages::Shortages;
use tracecap_schemas::tables::Process;

/// A launcher takes far less than this to collect a child.
const PATIENCE_NS: i64 = 300_000_000;

pub struct Departed {
    waiting: Vec<(Process, Fate)>,
    pub shortages: Shortages,
}

impl Departed {
    pub fn new() -> Self {
        Self { waiting: Vec::new(), shortages: Shortages::new() }
    }

    pub fn add(&mut self, (mut row, fate): (Process, Fate), batch: &mut Batch) {
        fate.describe(&mut row);
        batch.add(std::slice::from_ref(&row));
        if !row.outlived && (!row.clean_exit || row.untraceable.is_some() && fate.status.is_none()) {
            self.waiting.push((row, fate));
        }
    }

    pub fn fates(&mut self) -> impl Iterator<Item = &mut Fate> {
        self.waiting.iter_mut().map(|(_, fate)| fate)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Writes the last rows of those that are settled, and returns whether there were any.
    pub fn settle(&mut self, now: i64, batch: &mut Batch) -> bool {
        self.fates().for_each(Fate::look);
        let is_settled =
            |(row, fate): &mut (Process, Fate)| fate.status.is_some() || row.end_ns < Some(now - PATIENCE_NS);
        let mut rows = Vec::new();
        for (mut row, fate) in self.waiting.extract_if(.., is_settled) {
            fate.describe(&mut row);
            if !row.clean_exit {
                row.exhausted = self.shortages.explain(&row, now).map(Into::into).or(row.exhausted);
            }
            rows.push(row);
        }
        batch.add(&rows);
        !rows.is_empty()
    }
}
