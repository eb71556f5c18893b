//! SQL over archives.
//!
//! A [`Session`] shows each table of some archives as one, with a `run` column. Captured tables are read from
//! their files, and derived ones are worked out when a query first needs them. [`Format`] writes the results.

mod clock;
mod format;
mod table;

pub use format::Format;

use anyhow::{Result, anyhow};
use datafusion::error::DataFusionError;
use datafusion::prelude::{JoinType, SessionConfig, SessionContext, col};
use datafusion::sql::parser::DFParser;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use table::ArchiveTable;
use tracecap_schemas::tables::{self, Connection, ConnectionPeer, DERIVED};
use tracecap_schemas::{Archive, Row, Table};

/// Writes an archive's derived tables under a folder.
pub type Derive = fn(&Archive, &[&Table], &Path) -> Result<()>;

pub struct Session {
    context: SessionContext,
    runtime: tokio::runtime::Runtime,
}

fn all_tables() -> impl Iterator<Item = &'static Table> {
    tables::captured().chain(DERIVED.iter().copied())
}

impl Session {
    pub fn new(archives: Arc<[Archive]>, derive: Derive) -> Result<Self> {
        let context = SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
        let provider = |table, derive| Arc::new(ArchiveTable::new(table, archives.clone(), derive));
        let job_time = clock::job_time(archives.clone(), derive);
        let has_many_clocks = archives.iter().any(Archive::has_many_hosts);
        for table in tables::captured() {
            let mut rows = context.read_table(provider(table, None))?;
            let has_host = table.columns.iter().any(|column| column.name == "host");
            for column in
                table.columns.iter().filter(|column| has_many_clocks && has_host && column.is_time())
            {
                rows = rows
                    .with_column(column.name, job_time.call(["run", "host", column.name].map(col).into()))?;
            }
            if table.name == Connection::TABLE.name {
                let peers = context.read_table(provider(ConnectionPeer::TABLE, Some(derive)))?;
                let peers = peers
                    .with_column_renamed("run", "peer_run")?
                    .with_column_renamed("connection", "end")?
                    .alias("peers")?;
                rows = rows
                    .join(peers, JoinType::Left, &["run", "connection"], &["peer_run", "end"], None)?
                    .drop_columns(&["peers.peer_run", "peers.end"])?;
            }
            context.register_table(table.name, rows.into_view())?;
        }
        for table in DERIVED {
            context.register_table(table.name, provider(table, Some(derive)))?;
        }
        Ok(Self { context, runtime: tokio::runtime::Builder::new_multi_thread().build()? })
    }

    /// Runs each statement of `text`, and writes the rows of those that have any columns.
    pub fn run(&self, text: &str, format: Format, out: &mut (dyn Write + Send)) -> Result<()> {
        let run = async {
            let statements = DFParser::parse_sql(text)?;
            anyhow::ensure!(!statements.is_empty(), "the query is empty; try `SHOW TABLES`");
            for statement in statements {
                let plan = self.context.state().statement_to_plan(statement).await?;
                let rows = self.context.execute_logical_plan(plan).await?.execute_stream().await?;
                if !rows.schema().fields().is_empty() {
                    format.write(rows, out).await?;
                }
            }
            Ok(())
        };
        self.runtime.block_on(run).map_err(explain)
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let Some(cause) = error.downcast_ref::<DataFusionError>().map(DataFusionError::find_root) else {
        return error;
    };
    let message = match cause {
        DataFusionError::SQL(problem, _) => problem.to_string(),
        other => other.message().replace("datafusion.public.", ""),
    };
    match message.starts_with("table ") && message.ends_with("not found") {
        true => anyhow!(
            "{message}; there are {}",
            all_tables().map(|table| table.name).collect::<Vec<_>>().join(", ")
        ),
        false => anyhow!(message),
    }
    .context("the query failed")
}
