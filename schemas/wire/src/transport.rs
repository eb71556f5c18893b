//! What the probe can see happen below MPI, as the `what` of a [`Transport`](crate::record::Transport) record.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::atomic::AtomicU64;

macro_rules! happenings {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Each names what the record's `object`, `other` and `value` hold, where they hold anything.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        pub enum What {
            $($(#[$doc])* $name,)*
        }

        impl What {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

happenings! {
    /// The descriptor. It is written before the call, so that one that never returns shows.
    TcpConnecting,
    /// The descriptor; `error` says how the connect ended.
    TcpConnected,
    /// The descriptor, and how many nanoseconds it lay in the listen queue.
    TcpAccepted,
    /// The descriptor, its retransmits or `u64::MAX` if it was never established, and the bytes both ways.
    TcpClosed,
    /// `value` is the backlog.
    TcpListening,
    /// The name as text; `error` is `getaddrinfo`'s.
    NameResolved,

    /// The id, here and in the calls below. Those that can block are written before the call.
    CmResolvingAddress,
    CmResolvingRoute,
    CmConnecting,
    CmAccepting,
    CmRejected,
    CmDisconnected,
    CmDestroyed,
    /// The connecting side has finished the handshake itself.
    CmEstablished,
    /// The call before this one failed.
    CmFailed,
    /// `value` is the backlog.
    CmListening,
    /// The id, a join's context, and the event's type. `error` is its status.
    CmEvent,
    /// The id and the join's context; the group is `remote`.
    CmJoining,
    CmLeft,

    /// The index of its counters. The name, a NUL and the limits follow as text.
    DeviceOpened,
    /// The region, its address and its size, here and with the device's name as text.
    Registered,
    Deregistered,
    /// The queue pair, its type and its number.
    QueuePairCreated,
    /// The queue pair, the peer's number, and the new state. An address's port is its LID.
    QueuePairModified,
    QueuePairDestroyed,
    /// The queue pair's number, the vendor's error, and the status.
    CompletionFailed,
    /// `value` is the event's type.
    AsyncEvent,
    /// The queue pair, here and in the three below; the group is `remote`.
    Attached,
    Detached,
    FirstSent,
    FirstReceived,

    /// The function's name as text.
    GpuWaited,
}

/// An IP address or GID with a port, as 16-bit words. All zero stands for none.
pub type Address = [u16; 9];

pub fn address(ip: Ipv6Addr, port: u16) -> Address {
    let mut words = [port; 9];
    words[..8].copy_from_slice(&ip.segments());
    words
}

pub fn socket_address(address: Address) -> Option<SocketAddr> {
    let [ip @ .., port] = address;
    (address != [0; 9]).then(|| SocketAddr::new(Ipv6Addr::from(ip).to_canonical(), port))
}

/// The part of a multicast group's IP address that its GID keeps on every kind of network.
pub fn group_key(address: Address) -> u32 {
    (u32::from(address[6]) << 16 | u32::from(address[7])) & 0x0fff_ffff
}

/// How many RDMA devices of a process have counters.
pub const DEVICES: usize = 16;

/// A device's data path is counted, as a record for each post would cost too much.
#[repr(C, align(64))]
pub struct DeviceCounters {
    pub sends: AtomicU64,
    pub receives: AtomicU64,
    pub completions: AtomicU64,
}
