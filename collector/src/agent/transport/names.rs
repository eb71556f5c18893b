//! Numbers from the kernel and the libraries, by their usual names.

use std::net::IpAddr;
use tracecap_schemas::Text;

/// Events give an errno with a minus sign.
pub fn errno_name(errno: i32) -> Option<Text> {
    (errno != 0).then(|| {
        errno_names::name(errno.saturating_abs()).map_or_else(|| format!("errno {errno}").into(), Text::from)
    })
}

mod errno_names {
    macro_rules! named {
        ($($name:ident)*) => {
            pub fn name(errno: i32) -> Option<&'static str> {
                [$((libc::$name, stringify!($name))),*].into_iter().find(|named| named.0 == errno).map(|named| named.1)
            }
        };
    }
    named!(
        EPERM ENOENT EINTR EIO EBADF EAGAIN ENOMEM EACCES EFAULT EBUSY EEXIST ENODEV EINVAL ENFILE EMFILE ENOSPC EPIPE
        ENOSYS ENODATA EPROTO EOPNOTSUPP EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ENETRESET
        ECONNABORTED ECONNRESET ENOBUFS EISCONN ENOTCONN ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH ECANCELED
        EAI_NONAME EAI_AGAIN EAI_FAIL EAI_NODATA EAI_FAMILY EAI_SERVICE EAI_SYSTEM
    );
}

/// `getaddrinfo`'s errors are negative, and so apart from the others.
pub fn lookup_error(code: i32) -> Option<Text> {
    (code != 0).then(|| errno_names::name(code).map_or_else(|| format!("error {code}").into(), Text::from))
}

pub fn from_list(names: &[&str], index: u64) -> String {
    names.get(index as usize).map_or_else(|| index.to_string(), ToString::to_string)
}

/// The network interface that has an address.
pub fn interface_of(address: IpAddr) -> Option<Text> {
    let interfaces = if_addrs::get_if_addrs().ok()?;
    let found = interfaces
        .iter()
        .find(|interface| interface.ip() == address || address.is_loopback() && interface.is_loopback());
    found.map(|interface| interface.name.as_str().into())
}
