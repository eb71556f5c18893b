//! Rows that change over time. The journal gets each as it is at a flush, and the last version counts.

use crate::agent::output::Batch;
use foldhash::{HashMap, HashSet};
use std::hash::Hash;
use tracecap_schemas::Row;

pub struct Ledger<K, T> {
    open: HashMap<K, T>,
    changed: HashSet<K>,
    closed: Vec<T>,
    made: u64,
}

impl<K, T> Default for Ledger<K, T> {
    fn default() -> Self {
        Self { open: HashMap::default(), changed: HashSet::default(), closed: Vec::new(), made: 0 }
    }
}

impl<K: Copy + Eq + Hash, T: Row + Clone> Ledger<K, T> {
    /// An identity for the next row of a process.
    pub fn next_id(&mut self, process: i64) -> i64 {
        self.made += 1;
        tracecap_schemas::identity((process, T::TABLE.name, self.made))
    }

    /// Starts a row. An earlier one under the same key is over.
    pub fn open(&mut self, key: K, row: T) {
        self.closed.extend(self.open.insert(key, row));
        self.changed.insert(key);
    }

    pub fn peek(&self, key: K) -> Option<&T> {
        self.open.get(&key)
    }

    pub fn change(&mut self, key: K) -> Option<&mut T> {
        let row = self.open.get_mut(&key)?;
        self.changed.insert(key);
        Some(row)
    }

    /// The row, for its last changes.
    pub fn close(&mut self, key: K) -> Option<&mut T> {
        self.changed.remove(&key);
        self.closed.push(self.open.remove(&key)?);
        self.closed.last_mut()
    }

    /// Gives a row, if there is one, another key.
    pub fn rekey(&mut self, from: K, to: K) {
        if let Some(row) = self.open.remove(&from) {
            self.open(to, row);
        }
    }

    pub fn changes(&self) -> usize {
        self.changed.len() + self.closed.len()
    }

    pub fn flush(&mut self, batch: &mut Batch) {
        let mut rows = std::mem::take(&mut self.closed);
        rows.extend(self.changed.drain().filter_map(|key| self.open.get(&key).cloned()));
        batch.add(&rows);
    }
}
