//! What happened below MPI.

use crate::{Pairs, Text};

/// Declares a table whose rows each come from a call of a traced thread.
macro_rules! transport_table {
    ($(#[doc = $doc:literal])+ $name:literal: $row:ident $(keyed by $key:ident $(until $last:ident)?)? { $($columns:tt)+ }) => {
        table! {
            $(#[doc = $doc])+
            $name: $row $(keyed by $key $(until $last)?)? {
                /// The host's name.
                host: Text,
                /// The process.
                process: i64,
                /// Its world rank.
                rank: Option<i32>,
                /// The thread that began it.
                tid: i32,
                /// The library or executable that made the call.
                library: Option<Text>,
                /// The MPI call that the thread was in.
                mpi_function: Option<Text>,
                /// That call's bytes.
                mpi_bytes: Option<i64>,
                /// Where that call was made, or else this one, as a row of `code`.
                code: Option<i64>,
                $($columns)+
            }
        }
    };
}

transport_table! {
    /// One row for each end of a connection, or of an attempt at one. SQL adds the columns of `connection_peers`.
    "connections": Connection keyed by connection until is_closed {
        /// Identifies this end.
        connection: i64,
        /// `rdma_cm`, `verbs` (queue pairs connected by hand) or `tcp`.
        transport: Text,
        /// `connect` or `accept`. Both ends of a `verbs` connection connect.
        role: Text,
        /// The RDMA device, or the network interface that has the local address.
        device: Option<Text>,
        /// Address and port; for `verbs`, the GID or LID and the queue pair's number.
        local_address: Option<Text>,
        /// The same for the other end.
        remote_address: Option<Text>,
        /// When address resolution began.
        resolving_ns: Option<i64>,
        /// When the address was resolved.
        address_resolved_ns: Option<i64>,
        /// When the route was resolved.
        route_resolved_ns: Option<i64>,
        /// When the connect was called, or its request came. For a TCP accept, that is good to a kernel tick.
        requested_ns: Option<i64>,
        /// When the accepting side called accept, or for TCP returned from it.
        accepted_ns: Option<i64>,
        /// When the program learned that it was established; null if it never was.
        established_ns: Option<i64>,
        /// True where the program never asked, so that `established_ns` is only when the agent saw it.
        seen_late: bool,
        /// When it was first disconnected, rejected or found to have failed.
        ended_ns: Option<i64>,
        /// When the program let go of it.
        closed_ns: Option<i64>,
        /// An errno such as `ECONNREFUSED`, or an rdma_cm event such as `REJECTED`.
        error: Option<Text>,
        /// For TCP, once closed: segments that were sent again.
        retransmits: Option<i64>,
        /// For TCP, once closed: bytes sent and received.
        bytes: Option<i64>,
    }
}

impl Connection {
    pub const RDMA_CM: &str = "rdma_cm";
    pub const VERBS: &str = "verbs";
    pub const TCP: &str = "tcp";
    pub const CONNECT: &str = "connect";
    pub const ACCEPT: &str = "accept";

    fn is_closed(&self) -> bool {
        self.closed_ns.is_some()
    }
}

transport_table! {
    /// One row for each attempt to register memory with an RDMA device.
    "registrations": Registration keyed by registration until is_over {
        /// Identifies it.
        registration: i64,
        /// The device.
        device: Text,
        /// Where the memory starts.
        address: i64,
        /// Its size.
        bytes: i64,
        /// When the call began.
        start_ns: i64,
        /// How long it took.
        duration_ns: i64,
        /// When it was released; null if that was left to the process's end.
        released_ns: Option<i64>,
        /// How long the release took.
        release_duration_ns: Option<i64>,
        /// An errno such as `ENOMEM`; null for success.
        error: Option<Text>,
    }
}

impl Registration {
    fn is_over(&self) -> bool {
        self.released_ns.is_some() || self.error.is_some()
    }
}

transport_table! {
    /// One row for each join of a multicast group, or for an attach or a send without a join.
    "multicast_joins": MulticastJoin keyed by membership {
        /// Identifies it.
        membership: i64,
        /// The group's IP address, or else its GID.
        address: Text,
        /// The device.
        device: Option<Text>,
        /// When the join was called.
        join_ns: Option<i64>,
        /// When its event was read.
        joined_ns: Option<i64>,
        /// When a queue pair was attached.
        attached_ns: Option<i64>,
        /// When the process first posted a datagram to the group.
        first_sent_ns: Option<i64>,
        /// When it first polled one from the group.
        first_data_ns: Option<i64>,
        /// When it left or detached.
        left_ns: Option<i64>,
        /// The errno with which the join, its event or the attach failed.
        error: Option<Text>,
    }
}

transport_table! {
    /// Everything else that happened below MPI.
    "transport_events": TransportEvent {
        /// `listen`, `name-lookup`, `gpu-wait`, `cm-event` (one that is no phase of a connection), `qp-create`, `qp-state`, `qp-destroy`, `completion-error` or `async-event`.
        event: Text,
        /// When the call began.
        start_ns: i64,
        /// How long it took.
        duration_ns: i64,
        /// The RDMA device.
        device: Option<Text>,
        /// The address, the name, the GPU runtime's function, or the queue pair's number.
        subject: Option<Text>,
        /// The backlog, the queue pair's type or new state, the event's name, or the vendor's error.
        detail: Option<Text>,
        /// How it failed.
        error: Option<Text>,
    }
}

table! {
    /// One row for each RDMA device that a process has opened. Where nothing at all was counted, the counts are null: the device was idle, or its data path bypasses verbs.
    "devices": Device keyed by opening {
        /// The host's name.
        host: Text,
        /// The process.
        process: i64,
        /// Its world rank.
        rank: Option<i32>,
        /// Identifies the row.
        opening: i64,
        /// The device.
        device: Text,
        /// Its limits, such as `max_mr`.
        limits: Pairs,
        /// The library or executable that used it last.
        library: Option<Text>,
        /// Work requests posted to send queues.
        sends: Option<i64>,
        /// Work requests posted to receive queues.
        receives: Option<i64>,
        /// Completions polled.
        completions: Option<i64>,
    }
}

table! {
    /// The kernel's counters, read every few seconds. After its first row, a counter has one only when it has changed.
    "counters": Counter {
        /// The host's name.
        host: Text,
        /// When it was read.
        time_ns: i64,
        /// `rdma`, `interface`, `tcp`, `memory`, `verbs` or `cpu`.
        source: Text,
        /// The port as `mlx5_0/1`, the interface, or the CPU's number.
        device: Option<Text>,
        /// For `memory`, `verbs` and `cpu`: the process.
        process: Option<i64>,
        /// The kernel's name for it. A port's `state` is 4 when active. `memory` has `pinned_bytes` and `pinned_limit_bytes`, which is absent when unlimited. `verbs` has `sends`, for processes that use multicast. `cpu` has `pace_ns`, the time that a fixed piece of arithmetic took on the process's CPU.
        name: Text,
        /// Its value.
        value: i64,
    }
}

impl Counter {
    pub const PACE: &str = "pace_ns";
}
