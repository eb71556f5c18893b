//! The library that is preloaded into a job.
//!
//! Each export is a stub from [`arch`] that hands its arguments, as a `Frame`, to a wrapper in [`mpi`].
//! The wrapper finds the real function through the [`loader`], times it, and writes records with its
//! [`thread`]'s [`writer`]. Sockets and RDMA have their wrappers in [`transport`].
//! The [`agent`] module starts the agent and passes it the rings.
//!
//! Rules for all of it: no MPI traffic, signal, handler, thread or kept descriptor; errno is left as the
//! real function set it; nothing panics. The usual call takes no lock, allocation or system call.

#[macro_use]
mod arch;
mod agent;
mod clock;
mod lapse;
mod launchers;
mod loader;
mod mpi;
mod polls;
mod python;
mod sanitizer;
mod thread;
mod transport;
mod writer;

#[allow(non_snake_case, reason = "the names are MPI's")]
mod exports {
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = thread::process_exits;

extern "C" fn on_load() {
    keeping_errno(|| {
        loader::hide_absent_exports();
        transport::prepare();
        agent::read_environment();
        if let Some(program) = agent::program() {
            launchers::serve_any_platform();
            launchers::relaunch_if_needed(program);
            if launchers::is_rank() {
                transport::announce();
            }
        }
    });
}

fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: glibc returns this thread's errno, which lives as long as the thread.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = work();
        *errno = saved;
        result
    }
}

/// Runs `work` with this thread's cancellation put off, so that it cannot end halfway.
fn uncancelled<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, old: *mut i32) -> i32;
    }
    const DISABLE: i32 = 1;
    let mut old = 0;
    // SAFETY: `old` is writable.
    unsafe { pthread_setcancelstate(DISABLE, &mut old) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(old, &mut old) };
    result
}
