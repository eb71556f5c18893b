//! One worker.

use super::folder::Folder;
use super::{SECRET_HEADER, analysed, credentials};
use crate::{Derive, RUNTIME, clock, session};
use anyhow::{Context, Result};
use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use subtle::ConstantTimeEq;
use tonic::service::InterceptorLayer;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Status};
use tracecap_schemas::scratch;

/// Serves until it is ended. `say` gets a line for its address, and for each archive that it analyses.
pub fn serve(
    folder: &Path,
    listen: SocketAddr,
    memory_bytes: Option<u64>,
    derive: Derive,
    say: fn(&str),
) -> Result<()> {
    let (folder, spill) = (Folder::create(folder)?, scratch::folder()?);
    let runtime = session::engine(memory_bytes, spill.path())?.build().runtime_env().clone();
    let headers = credentials(&folder.secret)?;
    let with_functions = move |query: WorkerQueryContext| {
        let builder = query.builder.with_distributed_passthrough_headers(headers.clone());
        async move {
            let mut builder = builder?;
            builder
                .scalar_functions()
                .get_or_insert_default()
                .extend([clock::job_time(), analysed::function(derive, say)].map(Arc::new));
            Ok(builder.build())
        }
    };
    let secret = folder.secret.clone();
    let authenticate = move |request: Request<()>| match request.metadata().get(SECRET_HEADER) {
        Some(shown) if shown.as_bytes().ct_eq(secret.as_bytes()).into() => Ok(request),
        _ => Err(Status::unauthenticated("this worker belongs to another cluster")),
    };
    RUNTIME.block_on(async {
        let incoming = TcpIncoming::bind(listen)
            .with_context(|| format!("cannot listen on {listen}"))?
            .with_nodelay(Some(true));
        let address = match incoming.local_addr()? {
            any if any.ip().is_unspecified() => {
                format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), any.port())
            }
            own => own.to_string(),
        };
        folder.announce(&address)?;
        say(&format!("a worker listens on {address}"));
        let service =
            Worker::from_session_builder(with_functions).with_runtime_env(runtime).into_worker_server();
        Ok(Server::builder()
            .layer(InterceptorLayer::new(authenticate))
            .add_service(service)
            .serve_with_incoming(incoming)
            .await?)
    })
}
