//! SQL over archives.
//!
//! [`open_all`] finds archives in folders, packed files and [`s3`]. A [`Session`] shows each [`table`] of them as one,
//! with a `run` column. A scan takes from the [`library`] only the files that its [`filters`] leave, and derived tables
//! are worked out then. [`Format`] writes the results. With a `cluster`, workers share the scans and the analysis.

mod clock;
#[cfg(feature = "distributed")]
pub mod cluster;
mod describe;
mod filters;
mod format;
mod library;
mod open;
mod positions;
mod s3;
mod session;
mod table;

pub use describe::names;
pub use format::Format;
pub use open::open_all;
pub use session::{Options, Session};

use anyhow::Result;
use std::path::Path;
use std::sync::LazyLock;
use tracecap_schemas::tables::{DERIVED, captured};
use tracecap_schemas::{Archive, Table};

/// Writes an archive's derived tables under a folder.
pub type Derive = fn(&Archive, &[&Table], &Path) -> Result<()>;

/// It is never shut down, so that work which was given up on holds up no exit.
static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("threads can be started"));

fn all_tables() -> impl Iterator<Item = &'static Table> {
    captured().chain(DERIVED.iter().copied())
}

fn is_derived(table: &Table) -> bool {
    DERIVED.iter().any(|derived| derived.name == table.name)
}

fn external(error: anyhow::Error) -> datafusion::error::DataFusionError {
    datafusion::error::DataFusionError::Execution(format!("{error:#}"))
}
