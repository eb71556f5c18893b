//! Runs queries.

use crate::library::Library;
use crate::table::ArchiveTable;
use crate::{Derive, Format, RUNTIME, all_tables, clock, describe, format, positions};
use anyhow::{Result, anyhow, bail};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{JoinType, SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tracecap_schemas::tables::{Connection, ConnectionPeer};
use tracecap_schemas::{Archive, Row, scratch};

pub struct Options {
    pub derive: Derive,
    /// What a query may take before it spills to disk; by default, half of what this process may have.
    pub memory_bytes: Option<u64>,
    /// The folder of the workers that are to do the work.
    pub cluster: Option<PathBuf>,
}

pub struct Session {
    context: SessionContext,
    has_workers: bool,
}

fn default_memory() -> u64 {
    let cgroup = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = Path::new("/sys/fs/cgroup")
        .join(cgroup.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let limits = own
        .ancestors()
        .filter_map(|folder| std::fs::read_to_string(folder.join("memory.max")).ok()?.trim().parse().ok());
    let system = rustix::system::sysinfo();
    limits.fold(system.totalram as u64 * u64::from(system.mem_unit), u64::min) / 2
}

/// What the coordinator and the workers have in common.
pub(crate) fn engine(memory_bytes: Option<u64>, spill: &Path) -> Result<SessionStateBuilder> {
    let bytes = memory_bytes.unwrap_or_else(default_memory) as usize;
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(bytes)))
        .with_temp_file_path(spill);
    // Each partition needs some tens of megabytes to sort in.
    let partitions = std::thread::available_parallelism().map_or(1, usize::from).min(bytes >> 26).max(1);
    let mut config = SessionConfig::new().with_information_schema(true).with_target_partitions(partitions);
    // A rank's rows lie together, so a filter spares the decoding of the rest.
    config.options_mut().execution.parquet.pushdown_filters = true;
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc()?)
        .with_default_features();
    builder.scalar_functions().get_or_insert_default().push(Arc::new(clock::job_time()));
    Ok(builder)
}

/// Plans a part of a query, and leaves it to the whole to be optimised and distributed.
pub(crate) async fn plan_locally(
    state: &dyn datafusion::catalog::Session,
    plan: LogicalPlan,
) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
    let local = SessionStateBuilder::new()
        .with_config(state.config().clone())
        .with_physical_optimizer_rules(Vec::new());
    local.build().create_physical_plan(&plan).await
}

impl Session {
    pub fn new(archives: Arc<[Archive]>, options: Options) -> Result<Self> {
        let scratch = scratch::folder()?;
        let engine = engine(options.memory_bytes, scratch.path())?;
        let (engine, delegate) = match &options.cluster {
            None => (engine, None),
            #[cfg(feature = "distributed")]
            Some(folder) => crate::cluster::join(folder, engine, options.derive)?,
            #[cfg(not(feature = "distributed"))]
            Some(_) => bail!("this tracecap has no workers; install it with `--features distributed`"),
        };
        let context = SessionContext::new_with_state(engine.build());
        let library = Arc::new(Library {
            archives,
            derive: options.derive,
            delegate,
            scratch,
            derived: Default::default(),
        });
        let provider = |table| Arc::new(ArchiveTable { table, library: library.clone() });
        for table in all_tables().filter(|table| table.name != Connection::TABLE.name) {
            context.register_table(table.name, provider(table))?;
        }
        let peers = context
            .read_table(provider(ConnectionPeer::TABLE))?
            .with_column_renamed("run", "peer_run")?
            .with_column_renamed("connection", "end")?;
        let ends = context.read_table(provider(Connection::TABLE))?;
        let both = ends.join(
            peers.alias("peers")?,
            JoinType::Left,
            &["run", "connection"],
            &["peer_run", "end"],
            None,
        )?;
        context.register_table(
            Connection::TABLE.name,
            both.drop_columns(&["peers.peer_run", "peers.end"])?.into_view(),
        )?;
        Ok(Self { context, has_workers: options.cluster.is_some() })
    }

    /// Runs each statement of `text`, and writes the rows of those that have any columns. `starting` is called once
    /// the first rows are there.
    pub fn run(
        &self,
        text: &str,
        format: Format,
        out: &mut (dyn Write + Send),
        starting: impl Fn(),
        is_cancelled: impl Fn() -> bool,
    ) -> Result<()> {
        let run = async {
            for statement in parse(text)? {
                let rows = self.rows(statement).await?;
                if !rows.schema().fields().is_empty() {
                    starting();
                    format.write(rows, out).await?;
                }
            }
            Ok(())
        };
        until(is_cancelled, run).map_err(|error| explain(error, self.has_workers))
    }

    /// The column names and first rows of the last statement, as text.
    pub fn cells(
        &self,
        text: &str,
        most: usize,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<(Vec<String>, Vec<Vec<String>>)> {
        let run = async {
            let (mut names, mut cells) = (Vec::new(), Vec::new());
            for statement in parse(text)? {
                let mut rows = self.rows(statement).await?;
                (names, cells) =
                    (rows.schema().fields().iter().map(|field| field.name().clone()).collect(), Vec::new());
                while cells.len() < most
                    && let Some(batch) = rows.try_next().await?
                {
                    cells.extend(format::texts(
                        &batch.slice(0, batch.num_rows().min(most - cells.len())),
                        "NULL",
                    )?);
                }
            }
            Ok((names, cells))
        };
        until(is_cancelled, run).map_err(|error| explain(error, self.has_workers))
    }

    /// Returns once the first rows are there, so that a query that fails writes nothing.
    async fn rows(&self, statement: Statement) -> Result<SendableRecordBatchStream> {
        if let Some(batch) = describe::answer(&statement) {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), stream::iter([Ok(batch)]))));
        }
        let frame = self
            .context
            .execute_logical_plan(self.context.state().statement_to_plan(statement).await?)
            .await?;
        let start = async |frame: datafusion::dataframe::DataFrame| {
            let mut rows = frame.execute_stream().await?;
            let first = rows.try_next().await?;
            let all = RecordBatchStreamAdapter::new(rows.schema(), stream::iter(first.map(Ok)).chain(rows));
            Ok::<SendableRecordBatchStream, DataFusionError>(Box::pin(all))
        };
        match start(frame.clone()).await {
            // A hash join cannot spill, and a merging one can.
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                let (mut state, plan) = frame.into_parts();
                let options = state.config_mut().options_mut();
                (options.optimizer.prefer_hash_join, options.execution.target_partitions) =
                    (false, options.execution.target_partitions.max(2));
                Ok(start(datafusion::dataframe::DataFrame::new(state, plan)).await?)
            }
            rows => Ok(rows?),
        }
    }
}

fn parse(text: &str) -> Result<Vec<Statement>> {
    let mut statements = DFParser::parse_sql(text.trim_start_matches('\u{feff}'))?;
    anyhow::ensure!(!statements.is_empty(), "the query is empty; try `SHOW TABLES`");
    for statement in &mut statements {
        if let Statement::Statement(statement) = statement {
            positions::name_sorted_columns(statement);
        }
    }
    Ok(statements.into())
}

fn until<T>(is_cancelled: impl Fn() -> bool, work: impl Future<Output = Result<T>>) -> Result<T> {
    let cancelled = async {
        while !is_cancelled() {
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        bail!("the query was cancelled")
    };
    RUNTIME.block_on(
        futures::future::select(Box::pin(cancelled), Box::pin(work)).map(|either| either.factor_first().0),
    )
}

fn explain(error: anyhow::Error, has_workers: bool) -> anyhow::Error {
    let Some(cause) = error.downcast_ref::<DataFusionError>().map(DataFusionError::find_root) else {
        return error;
    };
    let message = match cause {
        DataFusionError::SQL(problem, _) => problem.to_string(),
        DataFusionError::ResourcesExhausted(_) => {
            "it needs more memory than it may have, even with spilling; raise --memory".into()
        }
        DataFusionError::External(_) | DataFusionError::Internal(_) | DataFusionError::Execution(_)
            if has_workers =>
        {
            format!(
                "a worker failed or was lost; run it again to use those that are left ({})",
                cause.message()
            )
        }
        other => other.message().replace("datafusion.public.", ""),
    };
    match message.starts_with("table ") && message.ends_with("not found") {
        true => anyhow!("{message}; there are {}", all_tables().map(|table| table.name).join(", ")),
        false => anyhow!(message),
    }
    .context("the query failed")
}
