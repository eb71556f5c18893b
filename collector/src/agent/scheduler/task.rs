//! One thread's files in `/proc`, kept open so that reading them is one system call each.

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
