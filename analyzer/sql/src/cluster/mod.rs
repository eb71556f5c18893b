//! Queries on workers across machines, with `datafusion-distributed`.
//!
//! A cluster is a private [`folder`] that all its machines see. Each [`worker`] leaves its address there, and serves only
//! those who show the folder's secret. Archives are [`analysed`] on the workers through a query of its own.

mod analysed;
mod folder;
mod worker;

pub use worker::serve;

use crate::library::Delegate;
use anyhow::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::{DistributedExt, SessionStateBuilderExt, WorkerResolver};
use folder::Folder;
use std::path::Path;
use tonic::codegen::http::HeaderMap;
use url::Url;

/// The header that carries the secret, also from one worker to another.
const SECRET_HEADER: &str = "authorization";
/// A scan gets one more partition, up to those that the workers have, for so many bytes.
const PARTITION_BYTES: usize = 1 << 20;

fn credentials(secret: &str) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(SECRET_HEADER, secret.parse()?);
    Ok(headers)
}

#[derive(Clone)]
struct Workers {
    urls: Vec<Url>,
    secret: String,
}

impl WorkerResolver for Workers {
    fn get_urls(&self) -> datafusion::common::Result<Vec<Url>> {
        Ok(self.urls.clone())
    }
}

impl Workers {
    fn enlist(&self, engine: SessionStateBuilder, partition_bytes: usize) -> Result<SessionStateBuilder> {
        let engine = engine.with_distributed_worker_resolver(self.clone()).with_distributed_planner();
        Ok(engine
            .with_distributed_passthrough_headers(credentials(&self.secret)?)?
            .with_distributed_file_scan_config_bytes_per_partition(partition_bytes)?)
    }
}

pub(crate) fn join(
    folder: &Path,
    engine: SessionStateBuilder,
    derive: crate::Derive,
) -> Result<(SessionStateBuilder, Option<Delegate>)> {
    let folder = Folder::open(folder)?;
    let workers = Workers { urls: folder.workers()?, secret: folder.secret };
    Ok((
        workers.enlist(engine, PARTITION_BYTES)?,
        Some(Box::new(move |table, tasks| analysed::delegate(&workers, derive, table, tasks))),
    ))
}
