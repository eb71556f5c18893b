//! All of the agent that depends on the CPU: which registers unwinding needs, and the numbers of system calls.

use libc::user_regs_struct;

/// Zero stands for one that is not known.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub frame: u64,
    #[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "it has none"))]
    pub link: u64,
}

#[cfg(target_arch = "x86_64")]
mod native {
    use super::*;

    /// Perf's bits for the registers that samples are to have.
    pub const SAMPLED_REGISTERS: u64 = 0b111 << 6;
    /// What the loader may fill in for `$PLATFORM`, in 64-bit and in 32-bit programs.
    pub const PLATFORMS: [&[&str]; 2] =
        [&["x86_64", "haswell", "xeon_phi"], &["i386", "i486", "i586", "i686"]];
    /// ELF's machine and flags for the 32-bit ones.
    pub const NARROW_MACHINE: (u16, u32) = (3, 0);
    /// The calls on a path that newer CPUs lack.
    pub const PATH_CALLS: &[(i64, &str)] = &[
        (libc::SYS_open, "open"),
        (libc::SYS_creat, "creat"),
        (libc::SYS_stat, "stat"),
        (libc::SYS_lstat, "lstat"),
        (libc::SYS_access, "access"),
        (libc::SYS_mkdir, "mkdir"),
        (libc::SYS_rmdir, "rmdir"),
        (libc::SYS_unlink, "unlink"),
        (libc::SYS_rename, "rename"),
        (libc::SYS_readlink, "readlink"),
    ];
    /// A 32-bit program's calls on files, by the 64-bit ones that are like them.
    pub const NARROW_CALLS: &[(i64, i64)] = &[
        (3, libc::SYS_read),
        (4, libc::SYS_write),
        (5, libc::SYS_open),
        (6, libc::SYS_close),
        (10, libc::SYS_unlink),
        (38, libc::SYS_rename),
        (39, libc::SYS_mkdir),
        (55, libc::SYS_fcntl),
        (118, libc::SYS_fsync),
        (143, libc::SYS_flock),
        (145, libc::SYS_readv),
        (146, libc::SYS_writev),
        (148, libc::SYS_fdatasync),
        (180, libc::SYS_pread64),
        (181, libc::SYS_pwrite64),
        (195, libc::SYS_stat),
        (197, libc::SYS_fstat),
        (221, libc::SYS_fcntl),
        (295, libc::SYS_openat),
        (300, libc::SYS_newfstatat),
        (383, libc::SYS_statx),
    ];

    pub fn from_sample(registers: &[u64]) -> Option<Registers> {
        let &[frame, sp, ip] = registers else { return None };
        Some(Registers { ip, sp, frame, link: 0 })
    }

    pub fn from_ptrace(registers: &user_regs_struct) -> Registers {
        Registers { ip: registers.rip, sp: registers.rsp, frame: registers.rbp, link: 0 }
    }

    /// Has the kernel make a call again that a stop has made fail, and returns whether there was one.
    pub fn restart_interrupted_call(registers: &mut user_regs_struct) -> bool {
        const RESTART_UNLESS_HANDLED: i64 = -514;
        let is_interrupted =
            registers.orig_rax as i64 >= 0 && registers.rax as i64 == -i64::from(libc::EINTR);
        if is_interrupted {
            registers.rax = RESTART_UNLESS_HANDLED as u64;
        }
        is_interrupted
    }

    pub fn unwind_registers(registers: Registers) -> framehop::UnwindRegsNative {
        framehop::UnwindRegsNative::new(registers.ip, registers.sp, registers.frame)
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    use super::*;

    pub const SAMPLED_REGISTERS: u64 = 0b1111 << 29;
    pub const PLATFORMS: [&[&str]; 2] = [&["aarch64"], &["v7l", "v8l"]];
    pub const NARROW_MACHINE: (u16, u32) = (40, 0x0500_0400);
    pub const PATH_CALLS: &[(i64, &str)] = &[];
    pub const NARROW_CALLS: &[(i64, i64)] = &[];

    pub fn from_sample(registers: &[u64]) -> Option<Registers> {
        let &[frame, link, sp, ip] = registers else { return None };
        Some(Registers { ip, sp, frame, link })
    }

    pub fn from_ptrace(registers: &user_regs_struct) -> Registers {
        Registers { ip: registers.pc, sp: registers.sp, frame: registers.regs[29], link: registers.regs[30] }
    }

    /// The call's first argument is overwritten by then, so it cannot be made again.
    pub fn restart_interrupted_call(_: &mut user_regs_struct) -> bool {
        false
    }

    pub fn unwind_registers(registers: Registers) -> framehop::UnwindRegsNative {
        framehop::UnwindRegsNative::new(registers.link, registers.sp, registers.frame)
    }
}

pub use native::*;
