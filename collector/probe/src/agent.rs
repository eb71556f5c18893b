//! Reaching this host's agent, and starting it where there is none.

use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;
use std::{env, mem, ptr};
use tracecap_wire::link::{self, Message, Settings};

/// Read at load time, before the program can change its environment.
static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub fn read_environment() {
    if let Some(settings) = env::var(link::SETTINGS_VARIABLE).ok().and_then(|text| Settings::decode(&text)) {
        SETTINGS.get_or_init(|| settings);
    }
}

pub fn program() -> Option<&'static std::ffi::OsStr> {
    SETTINGS.get().map(|settings| &*settings.program)
}

pub fn is_wanted() -> bool {
    SETTINGS.get().is_some()
}

/// Hands a ring to the agent. False where no agent can be had.
pub fn offer_ring(ring: BorrowedFd) -> bool {
    let offer = || send(&[Message::Ring as u8], Some(ring));
    SETTINGS.get().is_some_and(|settings| !settings.is_over())
        && offer().or_else(|| start().and_then(|()| offer())).is_some()
}

/// Asks the agent to drain the rings now. False where it is gone, or far behind on such requests.
pub fn wake() -> bool {
    send(&[Message::Wake as u8], None).is_some()
}

/// Safe in a signal handler.
pub fn tell_of_failure(pid: i32, status: i32) {
    let mut message = [Message::Reaped as u8; 9];
    message[1..].copy_from_slice([pid.to_ne_bytes(), status.to_ne_bytes()].as_flattened());
    send(&message, None);
}

/// A connection to an agent of this user's. It never blocks.
fn connect() -> Option<OwnedFd> {
    let name = SETTINGS.get()?.socket.as_bytes();
    // SAFETY: system calls on a new descriptor and on zeroed structures of the sizes given. The plain
    // one keeps out of our own wrapper.
    unsafe {
        let socket =
            libc::socket(libc::AF_UNIX, libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK, 0);
        let socket = (socket >= 0).then(|| OwnedFd::from_raw_fd(socket))?;
        let mut address: libc::sockaddr_un = mem::zeroed();
        address.sun_family = libc::AF_UNIX as _;
        for (to, from) in address.sun_path.get_mut(1..=name.len())?.iter_mut().zip(name) {
            *to = *from as _;
        }
        let length = mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
        let mut peer: libc::ucred = mem::zeroed();
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let fd = socket.as_raw_fd();
        (libc::syscall(libc::SYS_connect, fd, &raw const address, length) == 0
            && libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
                == 0
            && peer.uid == libc::geteuid())
        .then_some(socket)
    }
}

fn send(message: &[u8], attached: Option<BorrowedFd>) -> Option<()> {
    let socket = connect()?;
    let mut data = libc::iovec { iov_base: message.as_ptr().cast_mut().cast(), iov_len: message.len() };
    let mut control = [0u64; 3];
    // SAFETY: the header points at locals, and `control` has room for one descriptor.
    unsafe {
        let mut header: libc::msghdr = mem::zeroed();
        (header.msg_iov, header.msg_iovlen) = (&raw mut data, 1);
        if let Some(attached) = attached {
            (header.msg_control, header.msg_controllen) =
                (control.as_mut_ptr().cast(), size_of_val(&control));
            let rights = libc::CMSG_FIRSTHDR(&header);
            *rights = libc::cmsghdr {
                cmsg_len: libc::CMSG_LEN(4) as _,
                cmsg_level: libc::SOL_SOCKET,
                cmsg_type: libc::SCM_RIGHTS,
            };
            libc::CMSG_DATA(rights).cast::<i32>().write(attached.as_raw_fd());
        }
        (libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL) > 0).then_some(())
    }
}

/// Runs the starter, which returns as soon as an agent listens. `fork` would break some RDMA stacks.
fn start() -> Option<()> {
    let settings = SETTINGS.get()?;
    let text = |text: OsString| CString::new(text.into_vec()).ok();
    let words = [&settings.program, &link::START_COMMAND.into(), &settings.encode().into()];
    let words: Vec<_> = words.into_iter().cloned().map(text).collect::<Option<_>>()?;
    let variables = env::vars_os().filter(|(name, _)| name != "LD_PRELOAD");
    let variables: Vec<_> =
        variables.filter_map(|(name, value)| text([name, value].join("=".as_ref()))).collect();
    let pointers = |list: &[CString]| -> Vec<_> {
        list.iter().map(|text| text.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
    };
    let (argv, envp) = (pointers(&words), pointers(&variables));
    let mut pid = 0;
    // SAFETY: both lists are null-terminated and outlive the call.
    unsafe {
        if libc::posix_spawn(&mut pid, argv[0], ptr::null(), ptr::null(), argv.as_ptr(), envp.as_ptr()) != 0 {
            return None;
        }
        while libc::waitpid(pid, ptr::null_mut(), 0) < 0 && *libc::__errno_location() == libc::EINTR {}
    }
    Some(())
}
