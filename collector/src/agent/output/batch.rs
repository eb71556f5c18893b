//! What the recorder has gathered since it last flushed.

use crate::agent::code::Place;
use crate::agent::mapping::Mapping;
use std::sync::Arc;
use tracecap_schemas::calls::{self, Moment};
use tracecap_schemas::{Row, convert, journal};

#[derive(Default)]
pub struct Batch {
    pub(super) rows: Vec<u8>,
    pub(super) calls: Vec<u8>,
    pub(super) call_rows: usize,
    pub moment: Moment,
    /// Places that have a row of `code` but no name yet.
    pub places: Vec<Place>,
    /// The rings of exiting processes, which may go once this batch is written.
    pub release: Vec<Arc<Mapping>>,
    /// Whether to tell `run` that the ranks move.
    pub has_progress: bool,
    /// This host's part of all the job's ranks, and so of its room.
    pub share: f64,
}

impl Batch {
    pub fn add<T: Row>(&mut self, rows: &[T]) {
        if !rows.is_empty() {
            journal::append(&mut self.rows, T::TABLE.name, rows);
        }
    }

    pub fn add_calls(&mut self, blocks: &[calls::Block]) {
        if !blocks.is_empty() {
            self.call_rows += blocks.iter().map(calls::Block::rows).sum::<usize>();
            convert::append_calls(&mut self.calls, blocks);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.rows.len() + self.calls.len()
    }
}
