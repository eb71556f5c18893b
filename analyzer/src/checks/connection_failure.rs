//! A connect was refused, rejected, timed out or never ended.

use super::{Check, Problem, who};
use crate::causes::Description;
use crate::job::Job;
use crate::words::{count, quoted, seconds};
use itertools::Itertools;
use tracecap_schemas::tables::Connection;

pub const CHECK: Check = Check { name: "connection-failure", examine: |job, _| examine(job) };

fn examine(job: &Job) -> Vec<Problem> {
    let failures =
        job.transport.network.failures(job).into_group_map_by(|(end, _)| (end.error.clone(), host_of(end)));
    failures.into_iter().sorted_by_key(|(key, _)| key.clone()).map(|((error, host), failures)| {
        let spans = failures.iter().filter_map(|(end, span)| Some((job.id(end.process)?, span.clone()))).collect_vec();
        let (first, longest) = (failures[0].0, spans.iter().map(|(_, span)| span.end - span.start).max().unwrap_or(0));
        let address = first.remote_address.clone().unwrap_or_else(|| "an unknown address".into());
        let outcome = error.as_ref().map_or("never ended".into(), |error| format!("failed with {error}"));
        let through = first.device.as_ref().map(|device| format!(" through {device}")).unwrap_or_default();
        let ever_worked = job.transport.network.ends.iter().any(|end| end.established_ns.is_some() && host_of(end) == host);
        let history = if ever_worked { "Other connections to that host worked." } else { "No connection to that host ever worked." };
        let advice = match (error.as_deref(), job.id(first.process).and_then(|id| job[id].mpi_library.as_deref())) {
            (_, Some(_)) if first.library.as_ref().is_some_and(|name| name.starts_with("libuc")) => "Name the device that reaches the other hosts in UCX_NET_DEVICES.",
            (_, Some(_)) if first.library.as_ref().is_some_and(|name| name.contains("btl_tcp") || name.starts_with("libopen-pal")) => "Name the interface that reaches the other hosts in OMPI_MCA_btl_tcp_if_include.",
            (Some("ECONNREFUSED" | "REJECTED"), _) => "Nothing accepted it there. Check the address and port, and start the listener first.",
            _ => "Check that this address is one that the host can reach.",
        };
        let description = Description {
            summary: format!(
                "{} made {} over {} to {address}{through} that {outcome}, after up to {}. {history}",
                who(job, &spans),
                count(failures.len(), "connect"),
                first.transport,
                seconds(longest as f64)
            ),
            advice: advice.into(),
            admin_advice: (!ever_worked).then(|| format!("Check the routes and the firewall between {} and {host}.", first.host)),
            evidence_sql: format!(
                "SELECT rank, host, transport, device, remote_address, requested_ns, ended_ns, error FROM connections \
                 WHERE established_ns IS NULL AND coalesce(starts_with(remote_address, {}), true) ORDER BY requested_ns",
                quoted(&host)
            ),
            culprit: Some(address),
        };
        Problem::new(spans, description)
    }).collect()
}

fn host_of(end: &Connection) -> String {
    crate::transport::without_port(end.remote_address.as_deref().unwrap_or_default()).into()
}
