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

    /// The number and first arguments of the system call that it is blocked in; None while it runs. The number is -1
    /// outside any.
    pub fn system_call(&self) -> std::io::Result<Option<(i64, [u64; 2])>> {
        let line = std::fs::read_to_string(format!("{}/syscall", self.folder))?;
        let mut words = line.split_whitespace();
        let number = words.next().and_then(|word| word.parse().ok());
        let mut argument = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
        Ok(number.and_then(|number| Some((number, [argument()?, argument()?]))))
    }

    /// Where it is blocked; None while it runs.
    pub fn resting_place(&self) -> std::io::Result<Option<Registers>> {
        let line = std::fs::read_to_string(format!("{}/syscall", self.folder))?;
        let mut numbers = line
            .split_whitespace()
            .rev()
            .map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        Ok(numbers.next().zip(numbers.next()).map(|(ip, sp)| Registers { ip, sp, ..Registers::default() }))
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
