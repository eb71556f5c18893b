//! The archive's format: all that the collector and the analyzer share.
//!
//! Each [`Table`] is declared once in [`tables`], as a [`Row`] type that gives its journal encoding, its Arrow
//! schema and its column docs. `mpi_calls` is too large for row structs, and has [`calls`] instead.
//! An agent appends rows to a [`journal`]; [`convert`] turns journals into Parquet, with [`files`];
//! an [`Archive`] is the folder that holds them all.

#[macro_use]
mod row;
pub mod archive;
pub mod calls;
mod cell;
pub mod clocks;
pub mod convert;
pub mod files;
pub mod journal;
pub mod ranges;
pub mod scratch;
pub mod tables;

pub use archive::{Archive, Damage};
pub use row::{Column, Row, Table};

/// Text in a row. Rows repeat the same few strings, so it is shared.
pub type Text = std::sync::Arc<str>;
/// Names and their values, as a map column.
pub type Pairs = std::collections::BTreeMap<String, String>;

/// A stable, positive identity for a value, equal on every host.
pub fn identity(value: impl std::hash::Hash) -> i64 {
    use std::hash::BuildHasher;
    (foldhash::quality::FixedState::default().hash_one(value) >> 1).max(1) as i64
}

/// Text from a trace with its control characters spelled out, so that no terminal obeys them.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell =
        |c: char| if c.is_control() || reorders(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}
