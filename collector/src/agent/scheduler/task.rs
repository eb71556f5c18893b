//! One thread's files in `/proc`, kept open so that reading them is one system call each.

use crate::arch::Registers;
use procfs::FromRead;
use procfs::process::{Schedstat, Stat};
use std::fs::File;
use std::os::unix::fs::FileExt;

pub struct Task {
    folder: String,
    stat: File,
    schedstat: Option<File>,
}

/// Where a thread is blocked.
#[derive(Clone, Copy)]
pub struct Rest {
    /// The number and first arguments of its system call. None outside any.
    pub call: Option<(i64, [u64; 2])>,
    pub registers: Registers,
}

impl Rest {
    fn parse(line: &str) -> Option<Self> {
        let (number, words) = line.split_once(' ')?;
        let words =
            words.split_whitespace().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let [ref arguments @ .., sp, ip] = words.collect::<Option<Vec<_>>>()?[..] else { return None };
        let call = number.parse().ok().zip(arguments.first_chunk().copied());
        Some(Self { call, registers: Registers { ip, sp, ..Registers::default() } })
    }
}

fn read<T: FromRead>(file: &File) -> Option<T> {
    let mut text = [0; 1024];
    let length = file.read_at(&mut text, 0).ok()?;
    T::from_read(&text[..length]).ok()
}

impl Task {
    pub fn open(pid: i32, tid: i32) -> Option<Self> {
        let folder = format!("/proc/{pid}/task/{tid}");
        let (stat, schedstat) =
            (File::open(format!("{folder}/stat")).ok()?, File::open(format!("{folder}/schedstat")).ok());
        Some(Self { folder, stat, schedstat })
    }

    /// None once the thread is gone.
    pub fn stat(&self) -> Option<Stat> {
        read(&self.stat)
    }

    /// Its nanoseconds on a CPU, and waiting for one. Without `schedstat` in the kernel, the latter stays zero.
    pub fn times(&self) -> Option<(i64, i64)> {
        match &self.schedstat {
            Some(file) => {
                read(file).map(|times: Schedstat| (times.sum_exec_runtime as i64, times.run_delay as i64))
            }
            None => self.stat().map(|stat| (cpu_ns(&stat), 0)),
        }
    }

    pub fn system_ns(&self) -> Option<i64> {
        self.stat().map(|stat| ticks_ns(stat.stime))
    }

    /// None while it runs.
    pub fn rest(&self) -> std::io::Result<Option<Rest>> {
        let line = std::fs::read_to_string(format!("{}/syscall", self.folder))?;
        Ok(Rest::parse(&line))
    }

    /// How often it has blocked.
    pub fn sleeps(&self) -> Option<u64> {
        procfs::process::Status::from_file(format!("{}/status", self.folder)).ok()?.voluntary_ctxt_switches
    }

    pub fn wait_channel(&self) -> Option<String> {
        crate::read_trimmed(format!("{}/wchan", self.folder))
            .filter(|name| !["", "0"].contains(&name.as_str()))
    }
}

/// Up to `most` bytes of a process's memory: fewer where its mapping ends.
pub fn memory_at(pid: i32, address: u64, most: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; most];
    let length = File::open(format!("/proc/{pid}/mem"))?.read_at(&mut bytes, address).unwrap_or(0);
    bytes.truncate(length);
    Ok(bytes)
}

pub fn cpu_ns(stat: &Stat) -> i64 {
    ticks_ns(stat.utime + stat.stime)
}

fn ticks_ns(ticks: u64) -> i64 {
    (ticks * (1_000_000_000 / procfs::ticks_per_second())) as i64
}

/// The numbered entries of a folder in `/proc`.
pub fn numbered(folder: &str) -> Vec<i32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn threads_of(pid: i32) -> Vec<i32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// Our id for the thread that a process in a namespace of its own knows as `own`.
pub fn outer_id(pid: i32, own: i32) -> i32 {
    let inner = |tid: i32| {
        procfs::process::Status::from_file(format!("/proc/{pid}/task/{tid}/status")).ok()?.nspid?.pop()
    };
    threads_of(pid).into_iter().find(|&tid| inner(tid) == Some(own)).unwrap_or(own)
}
