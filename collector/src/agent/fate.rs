//! When and how a process ends. It is not our child, so its status comes from whichever source is quick enough.

use procfs::process::Process as Proc;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use tracecap_schemas::tables::Process;

/// Since Linux 6.15: the request, its mask for the exit status, and that status's place in 32-bit words.
const PIDFD_GET_INFO: libc::c_ulong = 0xc040_ff0b;
const INFO_EXIT: u32 = 1 << 3;
const EXIT_STATUS_AT: usize = 15;

pub struct Fate {
    pid: i32,
    /// Becomes readable at its death, so that the order of deaths is known. Old kernels have none.
    handle: Option<OwnedFd>,
    pub died_ns: Option<i64>,
    /// As from `wait`.
    pub status: Option<i32>,
}

impl Fate {
    pub fn of(pid: i32) -> Self {
        let handle = Pid::from_raw(pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        Self { pid, handle, died_ns: None, status: None }
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.handle.as_ref().filter(|_| self.died_ns.is_none()).map(AsFd::as_fd)
    }

    pub fn note_death(&mut self, now: i64) {
        self.died_ns.get_or_insert(now);
        self.look();
    }

    pub fn look(&mut self) {
        let zombie = || Proc::new(self.pid).ok()?.stat().ok().filter(|stat| stat.state == 'Z')?.exit_code;
        self.status = self.status.or_else(zombie).or_else(|| self.reaped());
    }

    fn reaped(&self) -> Option<i32> {
        #[repr(align(8))]
        struct Info([u32; 16]);
        let mut info = Info([0; _]);
        info.0[0] = INFO_EXIT;
        // SAFETY: the request fills in at most the 64 bytes that it names.
        let result = unsafe { libc::ioctl(self.handle.as_ref()?.as_raw_fd(), PIDFD_GET_INFO, &raw mut info) };
        (result == 0 && info.0[0] & INFO_EXIT != 0).then_some(info.0[EXIT_STATUS_AT] as i32)
    }

    /// Fills in the row of a process that has ended.
    pub fn describe(&self, row: &mut Process) {
        match self.status {
            Some(status) if libc::WIFSIGNALED(status) => {
                (row.signal, row.clean_exit) =
                    (Some(crate::signal_name(libc::WTERMSIG(status)).into()), false);
            }
            Some(0) if row.mpi_library.is_none() => row.clean_exit = true,
            status => {
                row.exit_status = status.filter(|_| !row.clean_exit).map(|status| libc::WEXITSTATUS(status))
            }
        }
    }
}
