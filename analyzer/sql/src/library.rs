//! The archives of a session, and the derived tables that have been worked out for them.

use crate::Derive;
use anyhow::Result;
use rayon::prelude::*;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tempfile::TempDir;
use tracecap_schemas::archive::layout;
use tracecap_schemas::tables::ClockPiece;
use tracecap_schemas::{Archive, Row, Table, files};

/// A row's time may lie a little outside its agent's own.
const SLACK_NS: i64 = 60_000_000_000;

/// An archive, and where its derived tables are to go.
pub type Task<'a> = (&'a Archive, PathBuf);
/// Works out one table for some archives elsewhere. It returns those that it has left undone.
pub type Delegate = Box<dyn for<'a> Fn(&'static Table, Vec<Task<'a>>) -> Result<Vec<Task<'a>>> + Send + Sync>;

pub struct Library {
    pub archives: Arc<[Archive]>,
    pub derive: Derive,
    pub delegate: Option<Delegate>,
    pub scratch: TempDir,
    pub derived: Mutex<HashSet<(usize, &'static str)>>,
}

impl Library {
    /// The times that its rows can have, on any of its clocks.
    pub fn span(&self, index: usize) -> RangeInclusive<i64> {
        let hosts = self.archives[index].hosts();
        let (start, end) =
            (hosts.iter().map(|host| host.start_ns).min(), hosts.iter().map(|host| host.end_ns).max());
        let is_whole = self.archives[index].damage().is_empty();
        start.zip(end).filter(|_| is_whole).map_or(i64::MIN..=i64::MAX, |(start, end)| {
            start.saturating_sub(SLACK_NS)..=end.saturating_add(SLACK_NS)
        })
    }

    /// Each of these archives' files of a derived table.
    pub fn derived(&self, table: &'static Table, indices: &[usize]) -> Result<Vec<Vec<PathBuf>>> {
        let folder = |index: usize| self.scratch.path().join(index.to_string());
        let mut derived = self.derived.lock().expect("no holder panics");
        let missing = indices.iter().filter(|&&index| !derived.contains(&(index, table.name)));
        let mut tasks: Vec<Task> = missing.map(|&index| (&self.archives[index], folder(index))).collect();
        tasks.iter().try_for_each(|(_, folder)| std::fs::create_dir_all(folder))?;
        if let Some(delegate) = &self.delegate {
            tasks = delegate(table, tasks)?;
        }
        tasks.par_iter().try_for_each(|(archive, folder)| (self.derive)(archive, &[table], folder))?;
        derived.extend(indices.iter().map(|&index| (index, table.name)));
        Ok(indices.iter().map(|&index| layout::list(&folder(index).join(table.name), "parquet")).collect())
    }

    /// Each of these archives' clocks; none for one host.
    pub fn clocks(&self, indices: &[usize]) -> Result<Vec<Vec<ClockPiece>>> {
        let many: Vec<_> =
            indices.iter().copied().filter(|&index| self.archives[index].has_many_hosts()).collect();
        let mut files = self.derived(ClockPiece::TABLE, &many)?.into_iter();
        let mut read = |index: usize| -> Result<Vec<ClockPiece>> {
            let mut pieces = Vec::new();
            for file in
                self.archives[index].has_many_hosts().then(|| files.next()).flatten().unwrap_or_default()
            {
                files::read_rows(&file)?.try_for_each(|batch| batch.map(|rows| pieces.extend(rows)))?;
            }
            Ok(pieces)
        };
        indices.iter().map(|&index| read(index)).collect()
    }
}
