//! How a launcher's children ended. Only a parent is sure to learn that, so it passes failures on to the agent.

use super::{Call, export, field};
use std::ptr::null_mut;

export! { "libc";
    waitpid => |call| on_wait(call, 1),
    wait4 => |call| on_wait(call, 1),
    wait3 => |call| on_wait(call, 0),
}

fn on_wait(call: Call, status_argument: usize) -> usize {
    call.then(|pid, _| {
        let status = call.word(status_argument);
        if pid as i32 > 0 && status != 0 {
            // SAFETY: the call has just written the status there.
            let status = unsafe { field::<i32>(status, 0) };
            if libc::WIFSIGNALED(status) || libc::WIFEXITED(status) && status != 0 {
                crate::uncancelled(|| crate::agent::tell_of_failure(pid as i32, status));
            }
        }
    })
}

/// Looks the real functions up now. That takes the loader's lock, which a signal handler must not, and which the child
/// of a fork may find held for ever.
pub fn prepare() {
    unsafe extern "C" {
        fn wait3(status: *mut i32, options: i32, usage: *mut libc::rusage) -> i32;
    }
    const NO_SUCH_OPTION: i32 = 1 << 20;
    // SAFETY: the kernel refuses each of these before it does anything.
    unsafe {
        libc::close(-1);
        libc::waitpid(-1, null_mut(), NO_SUCH_OPTION);
        libc::wait4(-1, null_mut(), NO_SUCH_OPTION, null_mut());
        wait3(null_mut(), NO_SUCH_OPTION, null_mut());
    }
}
