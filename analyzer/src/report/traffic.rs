//! What carried the job's data, and how much went on below MPI.

use crate::job::Job;
use crate::transport::Transport;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tracecap_schemas::Text;
use tracecap_schemas::tables::Connection;

/// Beside RDMA, TCP connections with fewer bytes than this only set things up.
const SIDE_CHANNEL_BYTES: i64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Carrier {
    /// `rdma`, `tcp` or `shared memory`.
    pub transport: String,
    /// Such as `UCX`; null where the program or its MPI drives the transport itself.
    pub library: Option<String>,
    pub device: Option<Text>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub carriers: Vec<Carrier>,
    /// Devices that had memory registered, and where no post or completion was seen.
    pub unobserved_devices: Vec<Text>,
    /// Those of MPI ranks to their launcher, and harmless refusals, are left out.
    pub connections: usize,
    pub failed_connections: usize,
    pub slowest_connect_s: Option<f64>,
    pub registrations: usize,
    pub failed_registrations: usize,
    pub multicast_joins: usize,
    pub failed_multicast_joins: usize,
}

impl std::fmt::Display for Carrier {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.transport.as_str(), &self.library) {
            ("rdma", library) => write!(out, "{}", library.as_deref().unwrap_or("verbs")),
            ("tcp", Some(library)) => write!(out, "{library} on TCP"),
            ("tcp", None) => write!(out, "TCP"),
            (transport, _) => write!(out, "{transport}"),
        }?;
        self.device.iter().try_for_each(|device| write!(out, " over {device}"))
    }
}

fn carrier(transport: &str, library: &Option<Text>, device: Option<Text>) -> Carrier {
    let layers = [("libuc", "UCX"), ("libfabric", "libfabric"), ("libnccl", "NCCL"), ("libpsm", "PSM")];
    let layer =
        layers.into_iter().find(|(prefix, _)| library.as_ref().is_some_and(|name| name.starts_with(prefix)));
    Carrier { transport: transport.into(), library: layer.map(|(_, name)| name.into()), device }
}

impl Traffic {
    pub(crate) fn new(job: &Job) -> Self {
        let Transport { network, devices, registrations, joins, .. } = &job.transport;
        let joins = joins.iter().filter(|row| row.join_ns.is_some() || row.attached_ns.is_some());
        let registered =
            registrations.iter().filter(|row| row.error.is_none()).map(|row| row.device.clone()).unique();
        let counted = devices.iter().filter(|row| row.sends.is_some());
        let (own, failed_connections) =
            (network.own(job).map(|(end, _)| end).collect_vec(), network.failures(job).count());
        let mut traffic = Self {
            unobserved_devices: registered
                .filter(|name| counted.clone().all(|row| row.device != *name))
                .collect(),
            connections: own.len() + failed_connections,
            failed_connections,
            registrations: registrations.len(),
            failed_registrations: registrations.iter().filter(|row| row.error.is_some()).count(),
            multicast_joins: joins.clone().count(),
            failed_multicast_joins: joins.filter(|row| row.error.is_some()).count(),
            ..Self::default()
        };
        let times = own
            .iter()
            .filter(|end| !end.seen_late)
            .filter_map(|end| end.established_ns?.checked_sub(end.requested_ns?));
        traffic.slowest_connect_s = times.max().map(|ns| ns as f64 / 1e9);

        let used = counted.filter(|row| row.sends > Some(0) || row.completions > Some(0));
        let mut carriers: BTreeSet<_> =
            used.map(|row| carrier("rdma", &row.library, Some(row.device.clone()))).collect();
        let least = if carriers.is_empty() { 0 } else { SIDE_CHANNEL_BYTES };
        let sockets = own.iter().filter(|end| *end.transport == *Connection::TCP);
        let sockets = sockets.into_grouping_map_by(|end| carrier("tcp", &end.library, end.device.clone()));
        let bytes = sockets.fold(0i64, |sum, _, end| sum.saturating_add(end.bytes.unwrap_or(0)));
        carriers.extend(bytes.into_iter().filter(|(_, bytes)| *bytes >= least).map(|(carrier, _)| carrier));
        let is_one_host = job.launches.iter().all(|launch| {
            launch.untraced_ranks().next().is_none() && job.host_names(launch.processes.clone()).len() == 1
        });
        let has_peers = job.launches.iter().any(|launch| launch.size > 1);
        if carriers.is_empty() && traffic.unobserved_devices.is_empty() && is_one_host && has_peers {
            carriers.insert(carrier("shared memory", &None, None));
        }
        Self { carriers: carriers.into_iter().collect(), ..traffic }
    }
}
