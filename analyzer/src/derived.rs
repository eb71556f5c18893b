//! Writes the tables that come from matching and blame.

use crate::Analysis;
use crate::clocks::evidence::Evidence;
use crate::job::Job;
use crate::transport::Network;
use anyhow::Result;
use std::cell::LazyCell;
use std::path::Path;
use tracecap_schemas::archive::layout;
use tracecap_schemas::files::RowWriter;
use tracecap_schemas::tables::{Collective, Message, Stall};
use tracecap_schemas::{Archive, Row, Table};

/// Takes a table's rows, if anybody wants them.
pub(crate) struct Sink<T>(Option<Result<RowWriter<T>>>);

impl<T> Default for Sink<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Row> Sink<T> {
    fn new(wanted: &[&Table], folder: &Path) -> Self {
        let is_wanted = wanted.iter().any(|table| table.name == T::TABLE.name);
        Self(is_wanted.then(|| Ok(RowWriter::new(layout::file(folder, T::TABLE, "derived")))))
    }

    #[inline]
    pub fn push(&mut self, row: impl FnOnce() -> T) {
        if let Some(Ok(writer)) = &mut self.0
            && let Err(error) = writer.push(row())
        {
            self.0 = Some(Err(error));
        }
    }

    fn fill(mut self, rows: impl FnOnce() -> Vec<T>) -> Result<()> {
        self.0.is_some().then(rows).into_iter().flatten().for_each(|row| self.push(|| row));
        self.finish()
    }

    fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), |writer| writer?.finish().map(drop))
    }
}

#[derive(Default)]
pub(crate) struct Sinks {
    pub messages: Sink<Message>,
    pub collectives: Sink<Collective>,
    pub stalls: Sink<Stall>,
    pub evidence: Option<Evidence>,
    pub recorder: Option<crate::timeline::Recorder>,
}

/// Writes each of `tables` that has rows under `folder`, laid out as in an archive.
pub fn write_derived(archive: &Archive, tables: &[&Table], folder: &Path) -> Result<()> {
    Sink::new(tables, folder).fill(|| Network::load(archive).peers().collect())?;
    let job = LazyCell::new(|| Job::load(archive));
    Sink::new(tables, folder).fill(|| job.clock_pieces.clone())?;
    let (messages, collectives) = (Sink::new(tables, folder), Sink::new(tables, folder));
    let mut sinks = Sinks { messages, collectives, stalls: Sink::new(tables, folder), ..Sinks::default() };
    if sinks.messages.0.is_some() || sinks.collectives.0.is_some() || sinks.stalls.0.is_some() {
        Analysis::whole(archive, &job, &mut sinks);
    }
    Sink::new(tables, folder).fill(|| Analysis::of(archive).report.findings)?;
    sinks.messages.finish()?;
    sinks.collectives.finish()?;
    sinks.stalls.finish()
}
