//! The wrappers below MPI: [`sockets`], [`cm`] for librdmacm, and [`verbs`] with its [`data_path`] and [`multicast`].
//! Waits for a [`gpu`] are recorded in the same way, and those for [`children`] are passed on.
//!
//! These calls come from inside MPI calls and from threads that make none, and each costs a system call anyway.
//! So a process writes them all to one ring of its own, the [`log`].

mod children;
mod cm;
mod data_path;
mod gpu;
mod log;
mod multicast;
mod sockets;
mod verbs;

pub use children::prepare;
pub use log::{announce, close_process, forked};
pub use sockets::close_all;

use crate::arch::Frame;
use crate::keeping_errno;
use std::net::{Ipv4Addr, Ipv6Addr};
use tracecap_wire::transport::{Address, address};

/// A wrapped call.
#[derive(Clone, Copy)]
pub struct Call {
    frame: Frame,
    real: usize,
    /// How many words to pass on. Reading more than the caller has pushed could run off its stack.
    arguments: usize,
}

impl Call {
    fn word(self, index: usize) -> usize {
        self.frame.word(index)
    }

    /// Calls the real function. A thread may be cancelled in it.
    fn forward(self) -> usize {
        type Real =
            unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f, g, h] =
            std::array::from_fn(|index| if index < self.arguments { self.word(index) } else { 0 });
        // SAFETY: all wrapped functions take at most eight integers or pointers, and ignore surplus ones.
        unsafe { std::mem::transmute::<usize, Real>(self.real)(a, b, c, d, e, f, g, h) }
    }

    /// Calls the real function, and then `observe` with its result and errno, which stay as they are.
    fn then(self, observe: impl FnOnce(usize, i32)) -> usize {
        let result = self.forward();
        let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
        keeping_errno(|| observe(result, errno));
        result
    }
}

#[inline(always)]
fn invoke(function: usize, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: all these functions take at most six integers or pointers, and ignore surplus ones.
    unsafe { std::mem::transmute::<usize, Real>(function)(a, b, c, d, e, f) }
}

/// A field of one of the libraries' structures.
///
/// # Safety
/// `base` points to a live structure with a `T` at `offset`.
#[inline(always)]
unsafe fn field<T>(base: usize, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { ((base + offset) as *const T).read_unaligned() }
}

/// An IPv4 or IPv6 socket address; none for null and for other families.
///
/// # Safety
/// `at` is null, or points to a whole socket address.
unsafe fn ip_address(at: usize) -> Option<Address> {
    // SAFETY: the family says how much there is to read.
    unsafe {
        let ip = match (at != 0).then(|| field::<u16>(at, 0))?.into() {
            libc::AF_INET => Ipv4Addr::from(field::<[u8; 4]>(at, 4)).to_ipv6_mapped(),
            libc::AF_INET6 => Ipv6Addr::from(field::<[u8; 16]>(at, 8)),
            _ => return None,
        };
        Some(address(ip, u16::from_be(field(at, 2))))
    }
}

/// Copies memory that may not be there, such as a bad argument or a buffer on a GPU.
fn peek<const BYTES: usize>(at: usize, length: usize) -> Option<[u8; BYTES]> {
    let (mut bytes, length) = ([0; BYTES], length.min(BYTES));
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let from = libc::iovec { iov_base: at as _, iov_len: length };
    // SAFETY: the kernel checks `from`, and `to` is ours.
    (unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) } == length as isize)
        .then_some(bytes)
}

/// Exports each name, with its handler. A handler runs only in a traced process, and for the `$library` we know.
/// A function with more than six arguments has their number after its name.
macro_rules! export {
    ($library:expr; $($name:ident $(($arguments:literal))? => $handler:expr,)*) => {$(
        #[allow(non_snake_case, reason = "the names are the libraries'")]
        mod $name {
            use super::*;

            extern "C-unwind" fn enter(frame: crate::arch::Frame, next: &crate::loader::Next, entry: usize) -> usize {
                let (real, is_known) = next.for_caller(entry, frame.return_address(), $library);
                let call = Call { frame, real, arguments: [$($arguments,)? 6][0] };
                let handler: fn(Call) -> usize = $handler;
                if is_known && crate::agent::is_wanted() { handler(call) } else { call.forward() }
            }

            wrap!($name, enter);
        }
    )*};
}
use export;
