//! The abstract socket that an agent listens on. Whoever binds it first is the host's agent.

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use std::os::fd::{AsFd, OwnedFd};

fn socket() -> Result<OwnedFd> {
    net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )
}

pub fn listen(name: &str) -> Result<OwnedFd> {
    let socket = socket()?;
    net::bind(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    net::listen(&socket, 4096)?;
    Ok(socket)
}

pub fn connect(name: &str) -> Result<OwnedFd> {
    let socket = socket()?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    own_peer(&socket).map(|_| socket)
}

/// The process at the other end, if it is this user's. An abstract socket has no permissions of its own.
pub fn own_peer(socket: impl AsFd) -> Result<i32> {
    let peer = net::sockopt::socket_peercred(socket)?;
    if peer.uid == rustix::process::geteuid() {
        Ok(peer.pid.as_raw_nonzero().get())
    } else {
        Err(Errno::ACCESS)
    }
}

pub fn send(socket: &OwnedFd, message: tracecap_wire::link::Message) -> anyhow::Result<()> {
    Ok(net::send(socket, &[message as u8], net::SendFlags::NOSIGNAL).map(drop)?)
}
