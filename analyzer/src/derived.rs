//! Writes the tables that come from matching and blame.

use crate::{Scope, analyse};
use anyhow::Result;
use std::path::Path;
use tracecap_schemas::archive::layout;
use tracecap_schemas::files::RowWriter;
use tracecap_schemas::tables::{Collective, Finding, Message, Stall};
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

    fn finish(self) -> Result<()> {
        self.0.map_or(Ok(()), |writer| writer?.finish().map(drop))
    }
}

#[derive(Default)]
pub(crate) struct Sinks {
    pub messages: Sink<Message>,
    pub collectives: Sink<Collective>,
    pub stalls: Sink<Stall>,
}

/// Writes each of `tables` that has rows under `folder`, laid out as in an archive.
pub fn write_derived(archive: &Archive, tables: &[&Table], folder: &Path) -> Result<()> {
    let mut sinks = Sinks {
        messages: Sink::new(tables, folder),
        collectives: Sink::new(tables, folder),
        stalls: Sink::new(tables, folder),
    };
    let mut findings = Sink::<Finding>::new(tables, folder);
    for finding in analyse(archive, &Scope::default(), &mut sinks)?.findings {
        findings.push(|| finding);
    }
    sinks.messages.finish()?;
    sinks.collectives.finish()?;
    sinks.stalls.finish()?;
    findings.finish()
}
