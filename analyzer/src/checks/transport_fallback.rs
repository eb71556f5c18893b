//! TCP carried the data although an RDMA port was up.

use super::{Check, Problem, who};
use crate::blame::Verdict;
use crate::causes::Description;
use crate::job::Job;
use crate::words::bytes;
use itertools::Itertools;
use tracecap_schemas::tables::{Connection, Counter};

pub const CHECK: Check = Check {
    name: "transport-fallback",
    examine: |job, replayed| examine(job, &replayed.verdict).into_iter().collect(),
};

const PORT_ACTIVE: i64 = 4;
/// Less than this only sets things up.
const DATA_BYTES: i64 = 1 << 20;

fn examine(job: &Job, verdict: &Verdict) -> Option<Problem> {
    let transport = &job.transport;
    let is_active =
        |row: &&Counter| &*row.source == "rdma" && &*row.name == "state" && row.value == PORT_ACTIVE;
    let ports = transport
        .counters
        .iter()
        .filter(is_active)
        .map(|row| (&row.host, row.device.clone()))
        .sorted()
        .into_group_map();
    let is_rank = |end: &Connection| {
        job.id(end.process).is_some_and(|id| job[id].mpi_library.is_some()) && ports.contains_key(&end.host)
    };
    let is_fallback = |(a, b): &(&Connection, &Connection)| {
        *a.transport == *Connection::TCP && a.host != b.host && is_rank(a) && is_rank(b)
    };
    let pairs = transport.network.pairs().filter(is_fallback).collect_vec();
    let carried = pairs.iter().filter_map(|(end, _)| end.bytes).fold(0, i64::saturating_add);
    if carried < DATA_BYTES || transport.devices.iter().any(|device| device.sends > Some(0)) {
        return None;
    }
    let processes = pairs
        .iter()
        .flat_map(|(a, b)| [a.process, b.process])
        .filter_map(|process| job.id(process))
        .unique()
        .collect_vec();
    let outcomes = processes.iter().map(|&process| &verdict.processes[process as usize]);
    let spans =
        processes.iter().copied().zip(outcomes.clone().map(|outcome| outcome.running.clone())).collect_vec();
    let (end, interface) = (pairs[0].0, pairs[0].0.device.clone());
    let port = ports[&end.host][0].clone().unwrap_or_default();
    let device = port.replace('/', ":");
    let advice = match end.library.as_deref().unwrap_or_default() {
        library if library.starts_with("libuc") => format!(
            "Set UCX_TLS=rc,sm,self and UCX_NET_DEVICES={device}, so that UCX fails rather than falls back."
        ),
        library if library.starts_with("libfabric") => {
            "Set FI_PROVIDER=verbs, so that libfabric fails rather than falls back.".into()
        }
        _ => format!(
            "Run with `--mca pml ucx -x UCX_NET_DEVICES={device}`, so that Open MPI fails rather than falls back."
        ),
    };
    let description = Description {
        summary: format!(
            "{} sent {} over TCP on {}, although {port} was up. The cost is all their time in transfers, so it is an upper bound.",
            who(job, &spans),
            bytes(carried as f64),
            interface.as_deref().unwrap_or("an unknown interface")
        ),
        culprit: interface,
        advice,
        admin_advice: Some("Check that this MPI was built with RDMA support, and that users may open /dev/infiniband.".into()),
        evidence_sql: "SELECT rank, peer_rank, device, library, bytes FROM connections WHERE transport = 'tcp' AND peer_host <> host ORDER BY bytes DESC".into(),
    };
    let lost_ns = outcomes.map(|outcome| outcome.times.moving).sum::<f64>() / processes.len() as f64;
    Some(Problem { lost_ns: Some(lost_ns), explains_slow_calls: true, ..Problem::new(spans, description) })
}
