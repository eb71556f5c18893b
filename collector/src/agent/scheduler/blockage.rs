//! What a blocked thread is waiting for: its system call, and the file that this is about.
//!
//! Looking from outside costs the rank nothing, and also sees what the C and Fortran libraries do for it.

use super::task::{Rest, Task, memory_at};
use crate::agent::code::Stack;
use crate::agent::mounts::Mounts;
use crate::arch;
use procfs::process::Process;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

/// Enough for a path, or for the C library's frames on a stack.
const GLIMPSE_BYTES: usize = 1024;

/// Where a system call has its file.
#[derive(Clone, Copy)]
enum File {
    Descriptor,
    Path,
    /// In the second argument, from the folder in the first.
    PathAt,
}

macro_rules! calls {
    ($($operation:ident $file:ident: $($call:ident)+;)+) => {
        &[$($((libc::$call, stringify!($call), OffCpu::$operation, File::$file),)+)+]
    };
}

const CALLS: &[(i64, &str, &str, File)] = calls! {
    DATA Descriptor: SYS_read SYS_write SYS_pread64 SYS_pwrite64 SYS_readv SYS_writev SYS_preadv SYS_pwritev SYS_preadv2
        SYS_pwritev2 SYS_fsync SYS_fdatasync SYS_sync_file_range SYS_sendfile SYS_fallocate SYS_copy_file_range;
    METADATA Descriptor: SYS_close SYS_fstat SYS_getdents64 SYS_ftruncate SYS_lseek SYS_fstatfs;
    METADATA Path: SYS_statfs SYS_truncate;
    METADATA PathAt: SYS_openat SYS_newfstatat SYS_statx SYS_faccessat SYS_faccessat2 SYS_mkdirat SYS_unlinkat
        SYS_renameat SYS_renameat2 SYS_readlinkat;
    LOCK Descriptor: SYS_flock SYS_fcntl;
};

#[derive(Clone, Default)]
pub struct Blockage {
    pub state: Option<Text>,
    pub wait_channel: Option<Text>,
    pub system_call: Option<Text>,
    pub operation: Option<Text>,
    pub file: Option<Text>,
    pub file_system: Option<Text>,
    pub taken_by: Option<Text>,
}

/// What it takes to look at one thread.
pub struct Sight<'a> {
    pub pid: i32,
    pub task: &'a Task,
    pub gpu_driver: &'a mut dyn FnMut(i32, &Stack) -> Option<Text>,
}

impl Sight<'_> {
    fn in_gpu_driver(&mut self, Rest { registers, .. }: Rest) -> Option<Blockage> {
        let top = &memory_at(self.pid, registers.sp, GLIMPSE_BYTES).ok()?;
        Some(Blockage {
            taken_by: (self.gpu_driver)(self.pid, &Stack { registers, top }),
            ..Blockage::default()
        })
    }
}

/// Keeps what does not change in a thread.
#[derive(Default)]
pub struct Inspector {
    mounts: Option<Mounts>,
    is_narrow: Option<bool>,
}

impl Inspector {
    /// None where the thread is not blocked.
    pub fn inspect(&mut self, sight: &mut Sight) -> Option<Blockage> {
        let (pid, task) = (sight.pid, sight.task);
        // The call comes first: it is the most telling, and a short wait may be over before the next read.
        let rest = match task.rest() {
            Ok(rest) => Some(rest?),
            Err(_) => None,
        };
        let seen = task.stat()?.state;
        let storage =
            rest.and_then(|rest| self.storage(pid, rest.call, if seen == 'R' { 'D' } else { seen }));
        let state = match seen {
            'R' if storage.is_some() => 'D',
            'R' => rest.map(|_| 'S')?,
            seen => seen,
        };
        let wait = storage.or_else(|| sight.in_gpu_driver(rest?)).unwrap_or_default();
        let wait_channel = task.wait_channel().map(Text::from);
        Some(Blockage { state: Some(state.to_string().into()), wait_channel, ..wait })
    }

    /// None where the call waits for something other than storage.
    fn storage(&mut self, pid: i32, call: Option<(i64, [u64; 2])>, state: char) -> Option<Blockage> {
        // Outside a system call, only a fault keeps a thread that nobody has stopped.
        let Some((number, arguments)) = call else {
            return matches!(state, 'D' | 'S')
                .then(|| Blockage { operation: Some(OffCpu::FAULT.into()), ..Blockage::default() });
        };
        let is_narrow = *self.is_narrow.get_or_insert_with(|| crate::untraceable::is_32_bit(pid));
        let number =
            if is_narrow { arch::NARROW_CALLS.iter().find(|call| call.0 == number)?.1 } else { number };
        let on_paths =
            arch::PATH_CALLS.iter().map(|&(number, name)| (number, name, OffCpu::METADATA, File::Path));
        let (_, name, operation, file) =
            CALLS.iter().copied().chain(on_paths).find(|call| call.0 == number)?;
        let link = |name: &str| std::fs::read_link(format!("/proc/{pid}/{name}")).ok();
        let descriptor = |number: u64| {
            if number as i32 == libc::AT_FDCWD { link("cwd") } else { link(&format!("fd/{}", number as i32)) }
        };
        let path = match file {
            File::Descriptor => descriptor(arguments[0]),
            File::Path => {
                link("cwd").zip(string_at(pid, arguments[0])).map(|(folder, path)| folder.join(path))
            }
            File::PathAt => descriptor(arguments[0])
                .zip(string_at(pid, arguments[1]))
                .map(|(folder, path)| folder.join(path)),
        };
        // Pipes, sockets and terminals are no storage, and a read that can be interrupted is usually from one.
        let path = path
            .filter(|path| path.is_absolute() && (!path.starts_with("/dev") || path.starts_with("/dev/shm")));
        if self.mounts.is_none() {
            self.mounts = Some(Mounts::of(&Process::new(pid).ok()?));
        }
        let file_system = path.as_ref().and_then(|path| self.mounts.as_ref()?.file_system(path));
        let sleeps_on_storage = file_system.is_some_and(|kind| {
            ["fuse", "nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "9p"]
                .iter()
                .any(|remote| kind.starts_with(remote))
        });
        let is_storage = path.is_some() && (state == 'D' || operation == OffCpu::LOCK || sleeps_on_storage);
        is_storage.then(|| Blockage {
            system_call: Some(name.trim_start_matches("SYS_").into()),
            operation: Some(operation.into()),
            file: path.as_ref().map(|path| path.components().collect::<PathBuf>().to_string_lossy().into()),
            file_system: file_system.map(Text::from),
            ..Blockage::default()
        })
    }
}

fn string_at(pid: i32, address: u64) -> Option<PathBuf> {
    let bytes = memory_at(pid, address, GLIMPSE_BYTES).ok().filter(|bytes| !bytes.is_empty())?;
    Some(Path::new(std::ffi::OsStr::from_bytes(bytes.split(|&byte| byte == 0).next()?)).into())
}
