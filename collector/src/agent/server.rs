//! The agent's end of the socket.

use super::mapping::Mapping;
use crate::link;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown, SocketFlags};
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use tracecap_wire::link::Message;

/// How long a `run` whose command has ended waits for traced processes that are still there.
const STRAGGLERS: Duration = Duration::from_secs(3);

struct Client {
    socket: OwnedFd,
    pid: i32,
    keeps: bool,
}

pub struct Server {
    listener: Option<OwnedFd>,
    clients: Vec<Client>,
    /// Each `run` that has finished keeping the agent, and waits for it to hang up.
    leaving: Vec<(OwnedFd, Instant)>,
    /// Whether anyone has come yet.
    pub visited: bool,
}

impl Server {
    pub fn new(listener: OwnedFd) -> Self {
        Self { listener: Some(listener), clients: Vec::new(), leaving: Vec::new(), visited: false }
    }

    /// Sleeps until a client or one of `others` needs attention.
    pub fn wait<'a>(&'a self, others: impl Iterator<Item = BorrowedFd<'a>>, timeout: Duration) {
        let own =
            self.listener.iter().chain(self.clients.iter().map(|client| &client.socket)).map(AsFd::as_fd);
        let mut watched: Vec<_> =
            own.chain(others).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // An interrupted wait is only a short one.
        let _ = poll(&mut watched, timeout.try_into().ok().as_ref());
    }

    /// The rings that have arrived, each with its process.
    pub fn receive(&mut self) -> Vec<(i32, Mapping)> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        while let Some(socket) =
            self.listener.as_ref().and_then(|listener| net::accept_with(listener, flags).ok())
        {
            self.clients.extend(link::own_peer(&socket).ok().map(|pid| Client { socket, pid, keeps: false }));
        }
        let mut rings = Vec::new();
        for client in std::mem::take(&mut self.clients) {
            match read(&client.socket) {
                Err(Errno::AGAIN) => self.clients.push(client),
                Ok((Some(byte), _)) if byte == Message::Keep as u8 => {
                    self.visited = true;
                    self.clients.push(Client { keeps: true, ..client });
                }
                Ok((_, Some(file))) => {
                    self.visited = true;
                    rings.extend(Mapping::new(&file).map(|mapping| (client.pid, mapping)));
                }
                _ if client.keeps => self.leaving.push((client.socket, Instant::now())),
                _ => {}
            }
        }
        self.leaving.retain(|(_, since)| since.elapsed() < STRAGGLERS);
        rings
    }

    pub fn is_kept(&self) -> bool {
        self.clients.iter().any(|client| client.keeps)
    }

    pub fn is_awaited(&self) -> bool {
        !self.leaving.is_empty()
    }

    /// Refuses new clients, who will start another agent, and returns what came just before.
    pub fn close(&mut self) -> Vec<(i32, Mapping)> {
        let _ = self.listener.as_ref().map(|listener| net::shutdown(listener, Shutdown::Read));
        let rings = self.receive();
        self.listener = None;
        rings
    }
}

fn read(socket: &OwnedFd) -> rustix::io::Result<(Option<u8>, Option<OwnedFd>)> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        net::recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok(((received.bytes > 0).then_some(byte[0]), file))
}
