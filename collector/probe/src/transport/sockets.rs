//! TCP: connects until they complete, accepts, listens and name lookups.

use super::log::Entry;
use super::{Call, export, field, ip_address, peek};
use crate::keeping_errno;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use tracecap_wire::transport::{Address, What};

export! { "libc";
    connect => on_connect,
    accept => on_accept,
    accept4 => on_accept,
    listen => on_listen,
    getsockopt => on_getsockopt,
    close => on_close,
    getaddrinfo => |call| on_lookup(call, |result| result as i32),
    gethostbyname => |call| on_lookup(call, |result| if result == 0 { libc::EAI_NONAME } else { 0 }),
}

const UNKNOWN: u8 = 0;
const CONNECTING: u8 = 1;
const OPEN: u8 = 2;

/// What each descriptor is. Untouched pages take no memory.
static SOCKETS: [AtomicU8; 1 << 20] = [const { AtomicU8::new(UNKNOWN) }; _];
static IN_USE: AtomicUsize = AtomicUsize::new(0);
/// The process that `SOCKETS` is about. A child of `vfork` shares the memory, and not the descriptors.
static OWNER: AtomicUsize = AtomicUsize::new(0);

fn state(fd: i32) -> u8 {
    SOCKETS.get(fd as usize).map_or(UNKNOWN, |state| state.load(Relaxed))
}

fn set_state(fd: i32, new: u8) {
    if let Some(state) = SOCKETS.get(fd as usize) {
        state.store(new, Relaxed);
        IN_USE.fetch_max(fd as usize + 1, Relaxed);
        OWNER.store(std::process::id() as usize, Relaxed);
    }
}

/// The start of the kernel's `struct tcp_info`, which only ever grows.
struct TcpInfo([u8; 136]);

impl TcpInfo {
    const SYN_SENT: u8 = 2;

    /// None where the descriptor is no TCP socket.
    fn of(fd: i32) -> Option<Self> {
        let (mut info, mut length) = (Self([0; _]), size_of::<Self>() as libc::socklen_t);
        let (bytes, length) = (info.0.as_mut_ptr(), &raw mut length);
        // SAFETY: the buffer is as long as stated. The plain system call keeps out of our own wrapper.
        (unsafe { libc::syscall(libc::SYS_getsockopt, fd, libc::IPPROTO_TCP, libc::TCP_INFO, bytes, length) }
            == 0)
            .then_some(info)
    }

    fn number<T: Into<u64>>(&self, offset: usize) -> u64 {
        // SAFETY: the offsets below are inside the array.
        unsafe { field::<T>(self.0.as_ptr() as usize, offset) }.into()
    }

    fn idle_ns(&self) -> u64 {
        self.number::<u32>(44) * 1_000_000
    }

    fn retransmits(&self) -> u64 {
        self.number::<u32>(100)
    }

    /// The SYN counts as one acknowledged byte.
    fn bytes(&self) -> u64 {
        self.number::<u64>(120) + self.number::<u64>(128)
    }
}

fn name(
    fd: i32,
    ask: unsafe extern "C" fn(i32, *mut libc::sockaddr, *mut libc::socklen_t) -> i32,
) -> Option<Address> {
    let (mut storage, mut length) = ([0u64; 16], 128);
    // SAFETY: the storage holds any address.
    unsafe {
        (ask(fd, storage.as_mut_ptr().cast(), &mut length) == 0)
            .then(|| ip_address(storage.as_ptr() as usize))?
    }
}

/// Begins a record about a TCP socket.
fn entry(call: Call, fd: i32) -> Option<Entry> {
    TcpInfo::of(fd).and_then(|_| Entry::begin(call)).map(|entry| entry.about(fd as usize, 0, 0))
}

fn with_names(mut entry: Entry, fd: i32) -> Entry {
    entry.record.local = name(fd, libc::getsockname).unwrap_or_default();
    entry.record.remote = name(fd, libc::getpeername).unwrap_or(entry.record.remote);
    entry
}

fn on_connect(call: Call) -> usize {
    let fd = call.word(0) as i32;
    let begun = keeping_errno(|| {
        let mut entry = entry(call, fd)?;
        // A second call asks how the first has ended.
        if name(fd, libc::getpeername).is_none() && TcpInfo::of(fd)?.0[0] != TcpInfo::SYN_SENT {
            let target = peek::<28>(call.word(1), call.word(2) as u32 as usize)?;
            // SAFETY: the copy is as long as any IP socket address.
            entry.record.remote = unsafe { ip_address(target.as_ptr() as usize) }?;
            entry.write(What::TcpConnecting);
            set_state(fd, CONNECTING);
        }
        Some(entry)
    });
    let Some(entry) = begun else { return call.forward() };
    call.then(|result, errno| match errno {
        _ if result as i32 == 0 => connected(entry, fd, 0),
        libc::EISCONN => connected(entry, fd, 0),
        libc::EINPROGRESS | libc::EALREADY | libc::EINTR => {
            if name(fd, libc::getpeername).is_some() {
                connected(entry, fd, 0);
            } else {
                // Only now has it a local address.
                with_names(entry, fd).error(libc::EINPROGRESS).write(What::TcpConnected);
            }
        }
        _ => connected(entry, fd, errno),
    })
}

fn connected(entry: Entry, fd: i32, error: i32) {
    if state(fd) == CONNECTING {
        set_state(fd, if error == 0 { OPEN } else { UNKNOWN });
        with_names(entry, fd).error(error).write(What::TcpConnected);
    }
}

/// Programs learn how a non-blocking connect has ended from `SO_ERROR`.
fn on_getsockopt(call: Call) -> usize {
    let fd = call.word(0) as i32;
    if state(fd) != CONNECTING
        || (call.word(1) as i32, call.word(2) as i32) != (libc::SOL_SOCKET, libc::SO_ERROR)
    {
        return call.forward();
    }
    call.then(|result, _| {
        let error = peek(call.word(3), 4).filter(|_| result as i32 == 0).map(i32::from_ne_bytes);
        let error = error.filter(|&error| error != 0 || name(fd, libc::getpeername).is_some());
        if let Some((entry, error)) = entry(call, fd).zip(error) {
            connected(entry, fd, error);
        }
    })
}

fn on_accept(call: Call) -> usize {
    call.then(|result, _| {
        let fd = result as i32;
        if let Some((info, entry)) = TcpInfo::of(fd).and_then(|info| Some((info, Entry::begin(call)?))) {
            set_state(fd, OPEN);
            with_names(entry.about(fd as usize, info.idle_ns(), 0), fd).write(What::TcpAccepted);
        }
    })
}

fn on_listen(call: Call) -> usize {
    call.then(|result, errno| {
        let (fd, backlog) = (call.word(0) as i32, call.word(1) as u32);
        if let Some(entry) = entry(call, fd) {
            let error = if result as i32 == 0 { 0 } else { errno };
            with_names(entry.about(0, 0, backlog.into()), fd).error(error).write(What::TcpListening);
        }
    })
}

fn on_close(call: Call) -> usize {
    if state(call.word(0) as i32) != UNKNOWN {
        keeping_errno(|| closing(call.word(0) as i32));
    }
    call.forward()
}

fn closing(fd: i32) {
    if OWNER.load(Relaxed) != std::process::id() as usize {
        return;
    }
    set_state(fd, UNKNOWN);
    if let Some((info, entry)) = TcpInfo::of(fd).zip(Entry::at(0)) {
        let was_established = info.bytes() > 0 || name(fd, libc::getpeername).is_some();
        let retransmits = if was_established { info.retransmits() } else { u64::MAX };
        with_names(entry.about(fd as usize, retransmits, info.bytes()), fd).write(What::TcpClosed);
    }
}

/// The process exits, and the kernel will close what is left.
pub fn close_all() {
    (0..IN_USE.load(Relaxed) as i32).filter(|&fd| state(fd) != UNKNOWN).for_each(closing);
}

/// The sockets are the parent's to report.
pub fn forget_all() {
    SOCKETS[..IN_USE.swap(0, Relaxed)].iter().for_each(|state| state.store(UNKNOWN, Relaxed));
}

fn on_lookup(call: Call, error: fn(usize) -> i32) -> usize {
    // SAFETY: the real function is about to read the same string.
    let name = (call.word(0) != 0).then(|| unsafe { CStr::from_ptr(call.word(0) as _) }.to_bytes());
    // A number needs no resolver.
    let name =
        name.filter(|name| str::from_utf8(name).is_ok_and(|name| name.parse::<std::net::IpAddr>().is_err()));
    match name.and_then(|name| Some((name, Entry::begin(call)?))) {
        Some((name, entry)) => {
            call.then(|result, _| entry.error(error(result)).write_with(What::NameResolved, name))
        }
        None => call.forward(),
    }
}
