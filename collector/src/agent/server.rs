//! The agent's end of the socket.

use super::mapping::Mapping;
use crate::link;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, Shutdown, SocketFlags,
};
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};
use tracecap_wire::link::Message;

/// How long a `run` whose command has ended waits for traced processes that are still there.
const STRAGGLERS: Duration = Duration::from_secs(3);

struct Client {
    socket: OwnedFd,
    pid: i32,
    keeps: bool,
}

/// What has been heard of a process.
pub enum News {
    Ring(Mapping),
    /// It is about to become a rank.
    Expect,
    /// It has failed, with this wait status.
    Reaped(i32),
}

#[derive(Default)]
pub struct Server {
    listener: Option<OwnedFd>,
    clients: Vec<Client>,
    /// Each `run` that has finished keeping the agent, and waits for it to hang up.
    leaving: Vec<(OwnedFd, Instant)>,
    /// When a `run` said that the whole job is over.
    done: Option<Instant>,
    /// Whether anyone has come yet.
    pub visited: bool,
}

impl Server {
    pub fn new(listener: OwnedFd) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    /// Sleeps until a client or one of `others` needs attention, and returns those that do.
    pub fn wait<'a>(&'a self, others: impl Iterator<Item = BorrowedFd<'a>>, timeout: Duration) -> Vec<RawFd> {
        let own =
            self.listener.iter().chain(self.clients.iter().map(|client| &client.socket)).map(AsFd::as_fd);
        let mut watched: Vec<_> =
            own.chain(others).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // An interrupted wait is only a short one.
        let _ = poll(&mut watched, timeout.try_into().ok().as_ref());
        watched.iter().filter(|fd| !fd.revents().is_empty()).map(|fd| fd.as_fd().as_raw_fd()).collect()
    }

    /// What has arrived, each with the process that it is about.
    pub fn receive(&mut self) -> Vec<(i32, News)> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        while let Some(socket) =
            self.listener.as_ref().and_then(|listener| net::accept_with(listener, flags).ok())
        {
            self.clients.extend(link::own_peer(&socket).ok().map(|pid| Client { socket, pid, keeps: false }));
        }
        let mut news = Vec::new();
        for client in std::mem::take(&mut self.clients) {
            let mut bytes = [0; 9];
            let (file, [message, numbers @ ..]) = (read(&client.socket, &mut bytes), bytes);
            self.visited |=
                [Message::Ring, Message::Keep, Message::Watch].iter().any(|&first| first as u8 == message);
            match file {
                Err(Errno::AGAIN) => self.clients.push(client),
                Ok(Some(file)) => {
                    news.extend(Mapping::new(&file).map(|mapping| (client.pid, News::Ring(mapping))))
                }
                _ if message == Message::Keep as u8 => self.clients.push(Client { keeps: true, ..client }),
                _ if message == Message::Watch as u8 => news.push((client.pid, News::Expect)),
                _ if message == Message::Reaped as u8 => {
                    let [pid, status] = [0, 1].map(|index| i32::from_ne_bytes(numbers.as_chunks().0[index]));
                    news.push((pid, News::Reaped(status)));
                }
                _ if client.keeps => {
                    self.done = (message == Message::Done as u8).then(Instant::now);
                    self.leaving.push((client.socket, Instant::now()));
                }
                _ => {}
            }
        }
        self.leaving.retain(|(_, since)| self.done.is_some() || since.elapsed() < STRAGGLERS);
        news
    }

    /// The `run` processes that keep the agent.
    pub fn keepers(&self) -> Vec<i32> {
        self.clients.iter().filter(|client| client.keeps).map(|client| client.pid).collect()
    }

    pub fn is_awaited(&self) -> bool {
        !self.leaving.is_empty()
    }

    /// Whether the job is over, and what is left of it has had its time.
    pub fn is_dismissed(&self) -> bool {
        self.done.is_some_and(|since| since.elapsed() >= STRAGGLERS)
    }

    /// Refuses new clients, who will start another agent, and returns what came just before.
    pub fn close(&mut self) -> Vec<(i32, News)> {
        let _ = self.listener.as_ref().map(|listener| net::shutdown(listener, Shutdown::Read));
        let news = self.receive();
        self.listener = None;
        news
    }

    /// Tells each `run` why the agent gives up.
    pub fn apologise(mut self, problem: &str) {
        self.close();
        let keepers = self.clients.iter().filter(|client| client.keeps).map(|client| &client.socket);
        for socket in keepers.chain(self.leaving.iter().map(|(socket, _)| socket)) {
            let _ = net::send(socket, problem.as_bytes(), SendFlags::NOSIGNAL);
        }
    }
}

/// Reads a message into `bytes`, and returns the descriptor that came with it.
fn read(socket: &OwnedFd, bytes: &mut [u8]) -> rustix::io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }))
}
