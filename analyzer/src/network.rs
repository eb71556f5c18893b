//! The job's connections, with their ends paired.

use itertools::Itertools;
use std::net::SocketAddr;
use tracecap_schemas::tables::{Connection, ConnectionPeer};
use tracecap_schemas::{Archive, Text};

pub struct Network {
    pub ends: Vec<Connection>,
    /// Indices of the connecting end and the other one.
    pairs: Vec<(usize, usize)>,
}

/// What a connection's two ends have in common: the transport, the host where the addresses are local to one, and
/// both addresses, the connecting end's first. Also whether this is that end.
fn identify(end: &Connection) -> Option<((&Text, Option<&Text>, [&Text; 2]), bool)> {
    let (local, remote) = (end.local_address.as_ref()?, end.remote_address.as_ref()?);
    let is_first =
        if *end.transport == *Connection::VERBS { local < remote } else { *end.role == *Connection::CONNECT };
    let is_local = remote.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback());
    // Nobody accepts a TCP connection that has failed.
    let can_pair = *end.transport != *Connection::TCP || end.error.is_none();
    can_pair.then_some((
        (
            &end.transport,
            is_local.then_some(&end.host),
            if is_first { [local, remote] } else { [remote, local] },
        ),
        is_first,
    ))
}

impl Network {
    pub fn load(archive: &Archive) -> Self {
        let mut ends = archive.rows::<Connection>();
        ends.sort_by_key(|end| (end.requested_ns, end.connection));
        let identified = ends
            .iter()
            .enumerate()
            .filter_map(|(index, end)| identify(end).map(|(key, is_first)| (key, (index, is_first))));
        // Addresses may be used again, and then pair up in order.
        let pair = |ends: Vec<(usize, bool)>| {
            let (first, second): (Vec<_>, Vec<_>) = ends.into_iter().partition(|end| end.1);
            first.into_iter().zip(second).map(|(first, second)| (first.0, second.0))
        };
        let pairs = identified.into_group_map().into_values().flat_map(pair).sorted().collect();
        Self { ends, pairs }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&Connection, &Connection)> {
        self.pairs.iter().map(|&(first, second)| (&self.ends[first], &self.ends[second]))
    }

    /// Each connection once: by its connecting end, or by its only traced one. Also whether it is paired.
    pub fn connections(&self) -> impl Iterator<Item = (&Connection, bool)> {
        let mut is_first = vec![None; self.ends.len()];
        self.pairs
            .iter()
            .for_each(|&(first, second)| (is_first[first], is_first[second]) = (Some(true), Some(false)));
        self.ends
            .iter()
            .zip(is_first)
            .filter(|(_, is_first)| *is_first != Some(false))
            .map(|(end, is_first)| (end, is_first.is_some()))
    }

    pub fn peers(&self) -> impl Iterator<Item = ConnectionPeer> {
        self.pairs().flat_map(|(a, b)| [(a, b), (b, a)]).map(|(end, peer)| ConnectionPeer {
            connection: end.connection,
            peer_connection: peer.connection,
            peer_host: peer.host.clone(),
            peer_rank: peer.rank,
        })
    }
}
