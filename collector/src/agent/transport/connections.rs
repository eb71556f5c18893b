//! The phases of each connection's end, over TCP, rdma_cm and plain verbs.

use super::ledger::Ledger;
use super::names::{from_list, interface_of};
use super::{QueuePair, Seen, row};
use foldhash::HashMap;
use procfs::net::TcpState;
use std::net::{IpAddr, SocketAddr};
use tracecap_schemas::Text;
use tracecap_schemas::tables::Connection;
use tracecap_wire::rdma::QP_STATES;
use tracecap_wire::transport::{Address, What, socket_address};

/// A non-blocking connect that the program has not asked about for this long is looked up in `/proc`, and again
/// whenever its age has doubled.
const FIRST_LOOK_NS: i64 = 20_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Socket(u64),
    Id(u64),
    QueuePair(u64),
}

struct Pending {
    ends: (SocketAddr, SocketAddr),
    since_ns: i64,
    look_ns: i64,
}

#[derive(Default)]
pub struct Connections {
    pub rows: Ledger<Key, Connection>,
    /// Ids that are resolving. Multicast resolves addresses too, so they become rows only if they connect or fail.
    resolving: HashMap<u64, Connection>,
    pending: HashMap<u64, Pending>,
    interfaces: HashMap<IpAddr, Option<Text>>,
}

fn shown(address: Address) -> Option<Text> {
    socket_address(address)
        .filter(|address| !address.ip().is_unspecified())
        .map(|address| address.to_string().into())
}

fn note_addresses(row: &mut Connection, seen: &Seen) {
    row.local_address = shown(seen.record.local).or(row.local_address.take());
    row.remote_address = shown(seen.record.remote).or(row.remote_address.take());
    row.device = seen.device().or(row.device.take());
}

fn fail(row: &mut Connection, error: Option<Text>, at_ns: i64) {
    row.error = row.error.take().or(error);
    row.ended_ns.get_or_insert(at_ns);
}

impl Connections {
    fn new_row(&mut self, seen: &Seen, transport: &str, role: &str) -> Connection {
        let connection = self.rows.next_id(seen.process.process);
        row!(Connection from seen, connection: connection, transport: transport.into(), role: role.into())
    }

    pub fn add_tcp(&mut self, seen: &Seen) {
        let (record, key) = (&seen.record, Key::Socket(seen.record.object));
        self.pending.remove(&record.object);
        if matches!(seen.what, What::TcpConnecting | What::TcpAccepted) {
            let role = if seen.what == What::TcpAccepted { Connection::ACCEPT } else { Connection::CONNECT };
            let requested_ns = Some(seen.start_ns.saturating_sub_unsigned(record.other));
            let row = Connection { requested_ns, ..self.new_row(seen, Connection::TCP, role) };
            self.rows.open(key, row);
        }
        let Some(row) =
            (if seen.what == What::TcpClosed { self.rows.close(key) } else { self.rows.change(key) })
        else {
            return;
        };
        let ends = socket_address(record.local).zip(socket_address(record.remote));
        if seen.what == What::TcpClosed {
            // The descriptor may have been closed unseen, and be another socket by now.
            if shown(record.local) == row.local_address && record.other != u64::MAX {
                (row.retransmits, row.bytes) = (Some(record.other as i64), Some(record.value as i64));
                row.seen_late |= row.established_ns.is_none();
                row.established_ns.get_or_insert(seen.end_ns);
            }
            row.closed_ns = Some(seen.end_ns);
            return;
        }
        note_addresses(row, seen);
        if let Some(ip) = ends.map(|ends| ends.0.ip()) {
            row.device = self.interfaces.entry(ip).or_insert_with(|| interface_of(ip)).clone();
        }
        match (seen.what, record.error) {
            (What::TcpAccepted, _) => {
                (row.accepted_ns, row.established_ns) = (Some(seen.end_ns), Some(seen.end_ns))
            }
            (What::TcpConnected, 0) => {
                let earlier = row.established_ns.filter(|&ns| ns < seen.end_ns);
                (row.established_ns, row.seen_late) = (earlier.or(Some(seen.end_ns)), earlier.is_some());
            }
            (What::TcpConnected, libc::EINPROGRESS) => {
                let pending =
                    |ends| Pending { ends, since_ns: seen.start_ns, look_ns: seen.start_ns + FIRST_LOOK_NS };
                self.pending.extend(ends.map(|ends| (record.object, pending(ends))));
            }
            (What::TcpConnected, _) => fail(row, seen.error(), seen.end_ns),
            _ => {}
        }
    }

    pub fn look_at_pending(&mut self, process: &procfs::process::Process, now: i64) {
        if self.pending.values().all(|pending| pending.look_ns > now) {
            return;
        }
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        let sockets = [process.tcp(), process.tcp6()].into_iter().flatten().flatten();
        let states: HashMap<_, _> = sockets
            .map(|socket| ((canonical(socket.local_address), canonical(socket.remote_address)), socket.state))
            .collect();
        self.pending.retain(|&fd, pending| {
            let state = states.get(&pending.ends);
            if let Some(row) = state
                .filter(|state| **state != TcpState::SynSent)
                .and_then(|_| self.rows.change(Key::Socket(fd)))
            {
                (row.established_ns, row.seen_late) = (Some(now), true);
            }
            pending.look_ns = now + (now - pending.since_ns);
            state == Some(&TcpState::SynSent)
        });
    }

    pub fn add_cm(&mut self, seen: &Seen) {
        let (id, key) = (seen.record.object, Key::Id(seen.record.object));
        let event = if seen.what == What::CmEvent { seen.cm_event() } else { "" };
        let is_failure = seen.what == What::CmFailed
            || event.ends_with("_ERROR")
            || ["UNREACHABLE", "REJECTED"].contains(&event);
        if seen.what == What::CmDestroyed {
            self.resolving.remove(&id);
            return self.rows.close(key).into_iter().for_each(|row| row.closed_ns = Some(seen.end_ns));
        }
        if self.rows.peek(key).is_none() {
            // `rdma_create_ep` may resolve without a call that the probe sees.
            if (seen.what == What::CmResolvingAddress || event == "ADDR_RESOLVED")
                && !self.resolving.contains_key(&id)
            {
                let row = self.new_row(seen, Connection::RDMA_CM, Connection::CONNECT);
                self.resolving.insert(id, row);
            } else if event == "CONNECT_REQUEST" {
                let row = self.new_row(seen, Connection::RDMA_CM, Connection::ACCEPT);
                self.rows.open(key, row);
            } else if let Some(row) =
                (seen.what == What::CmConnecting || is_failure).then(|| self.resolving.remove(&id)).flatten()
            {
                self.rows.open(key, row);
            }
        }
        let Some(row) = self.rows.change(key).or(self.resolving.get_mut(&id)) else { return };
        note_addresses(row, seen);
        let (phase, at_ns) = match (seen.what, event) {
            _ if is_failure => {
                return fail(
                    row,
                    if event.is_empty() { seen.error() } else { Some(event.into()) },
                    seen.end_ns,
                );
            }
            (What::CmRejected, _) => return fail(row, Some("REJECTED".into()), seen.start_ns),
            (What::CmResolvingAddress, _) => (&mut row.resolving_ns, seen.start_ns),
            (_, "ADDR_RESOLVED") => (&mut row.address_resolved_ns, seen.end_ns),
            (_, "ROUTE_RESOLVED") => (&mut row.route_resolved_ns, seen.end_ns),
            (What::CmConnecting, _) => (&mut row.requested_ns, seen.start_ns),
            (_, "CONNECT_REQUEST") => (&mut row.requested_ns, seen.end_ns),
            (What::CmAccepting, _) => (&mut row.accepted_ns, seen.start_ns),
            (What::CmEstablished, _) | (_, "ESTABLISHED" | "CONNECT_RESPONSE") => {
                (&mut row.established_ns, seen.end_ns)
            }
            (What::CmDisconnected, _) | (_, "DISCONNECTED") => (&mut row.ended_ns, seen.end_ns),
            _ => return,
        };
        *phase = Some(phase.map_or(at_ns, |earlier| earlier.min(at_ns)));
    }

    /// For a queue pair of a connected type. Those that librdmacm moves along have their id's row.
    pub fn add_verbs(&mut self, seen: &Seen, pair: &QueuePair) {
        let (record, key) = (&seen.record, Key::QueuePair(seen.record.object));
        let state = from_list(&QP_STATES, record.value);
        if seen.what == What::QueuePairDestroyed || state == "RESET" {
            return self.rows.close(key).into_iter().for_each(|row| row.closed_ns = Some(seen.end_ns));
        }
        if state == "RTR" && !seen.library.as_ref().is_some_and(|library| library.starts_with("librdmacm")) {
            let end = |address, number| {
                socket_address(address).map(|address| match address.port() {
                    0 => format!("{} qp {number}", address.ip()).into(),
                    lid => format!("lid {lid} qp {number}").into(),
                })
            };
            let row = Connection {
                device: pair.device.clone(),
                local_address: end(record.local, pair.number),
                remote_address: end(record.remote, record.other),
                requested_ns: Some(seen.start_ns),
                ..self.new_row(seen, Connection::VERBS, Connection::CONNECT)
            };
            self.rows.open(key, row);
        }
        let Some(row) = self.rows.change(key) else { return };
        if record.error != 0 || state == "ERR" {
            fail(row, seen.error(), seen.end_ns);
        } else if state == "RTS" {
            row.established_ns.get_or_insert(seen.end_ns);
        }
    }
}
