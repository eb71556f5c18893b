//! The job's connections, with their ends paired.

use crate::job::Job;
use foldhash::HashSet;
use itertools::Itertools;
use std::net::SocketAddr;
use std::ops::Range;
use tracecap_schemas::tables::{Connection, ConnectionPeer};
use tracecap_schemas::{Archive, Text};

/// A failure that takes this long is a time-out, and matters even if another way worked.
const SLOW_FAILURE_NS: i64 = 900_000_000;

/// hwloc looks for X servers there.
const DISPLAY_PORTS: Range<u16> = 6000..6064;

fn is_loopback(address: &str) -> bool {
    address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

pub fn without_port(address: &str) -> &str {
    address.split_once(" qp ").or(address.rsplit_once(':')).map_or(address, |(host, _)| host)
}

fn port(address: &str) -> &str {
    &address[without_port(address).len()..]
}

pub struct Network {
    pub ends: Vec<Connection>,
    /// Indices of the connecting end and the other one.
    pairs: Vec<(usize, usize)>,
}

/// What a connection's two ends have in common: the transport, the host where the addresses are local to one, and
/// both addresses, the connecting end's first.
type Identity<'a> = (&'a Text, Option<&'a Text>, [&'a Text; 2]);

/// Also whether this is the connecting end.
fn identify(end: &Connection) -> Option<(Identity<'_>, bool)> {
    let (local, remote) = (end.local_address.as_ref()?, end.remote_address.as_ref()?);
    let is_first =
        if *end.transport == *Connection::VERBS { local < remote } else { *end.role == *Connection::CONNECT };
    let is_local = is_loopback(remote);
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

    /// Each connection once: its connecting end and the other, or its only traced one. The queue pairs that libraries
    /// connect to themselves, to try them out, are left out.
    pub fn connections(&self) -> impl Iterator<Item = (&Connection, Option<&Connection>)> {
        let mut is_paired = vec![false; self.ends.len()];
        self.pairs.iter().for_each(|&(first, second)| (is_paired[first], is_paired[second]) = (true, true));
        let single = self.ends.iter().zip(is_paired).filter(|(end, is_paired)| {
            !is_paired && (end.local_address.is_none() || end.local_address != end.remote_address)
        });
        self.pairs().map(|(first, second)| (first, Some(second))).chain(single.map(|(end, _)| (end, None)))
    }

    /// Those that were made, without an MPI rank's to its launcher.
    pub fn own<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a Connection, Option<&'a Connection>)> {
        let has_mpi =
            |end: &Connection| job.id(end.process).is_some_and(|process| job[process].mpi_library.is_some());
        self.connections().filter(move |(end, peer)| {
            end.established_ns.is_some()
                && (peer.is_some() || *end.transport != *Connection::TCP || !has_mpi(end))
        })
    }

    /// The connects that never worked, each with the time that it took. Quick refusals are how libraries probe for a
    /// display, try another address, or settle two connects that crossed; those are left out.
    pub fn failures<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (&'a Connection, Range<i64>)> {
        let turned_down = self.pairs().filter(|(_, passive)| passive.error.is_some());
        let turned_down: HashSet<_> = turned_down.map(|(active, _)| active.connection).collect();
        let made = self
            .ends
            .iter()
            .filter(|end| end.established_ns.is_some())
            .filter_map(|end| Some((end.process, end.remote_address.as_deref()?)));
        let reached: HashSet<_> = made
            .flat_map(|(process, address)| [(process, without_port(address)), (process, port(address))])
            .collect();
        self.ends
            .iter()
            .filter(|end| *end.role == *Connection::CONNECT && end.established_ns.is_none())
            .filter_map(move |end| {
                let (process, address) =
                    (job.id(end.process)?, end.remote_address.as_deref().unwrap_or_default());
                // Its end may only have been left out.
                let is_thinned = || job.host(&end.host).is_some_and(|host| host.thinned_ns.is_some());
                if end.error.is_none() && is_thinned() {
                    return None;
                }
                let ended =
                    end.ended_ns.or(end.closed_ns).map_or(job.span(process).end, |ns| job.time(process, ns));
                let span = job.time(process, end.resolving_ns.or(end.requested_ns)?)..ended;
                let is_in_init = end.mpi_function.as_ref().is_some_and(|name| name.starts_with("MPI_Init"));
                let is_display = address
                    .parse::<SocketAddr>()
                    .is_ok_and(|address| DISPLAY_PORTS.contains(&address.port()));
                let is_probe = is_loopback(address) && (is_in_init || is_display);
                let is_settled = !is_loopback(address)
                    && reached.contains(&(end.process, without_port(address)))
                    && job[process].mpi_library.is_some();
                let is_harmless = end.error.is_none()
                    || is_probe
                    || is_settled
                    || reached.contains(&(end.process, port(address)));
                let is_crossed = is_settled && turned_down.contains(&end.connection);
                (!is_harmless || span.end - span.start >= SLOW_FAILURE_NS && !is_crossed)
                    .then_some((end, span))
            })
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
