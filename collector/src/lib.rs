//! Everything that runs beside a job.
//!
//! [`launch`] makes the archive and starts the job with the probe preloaded. On each host one [`agent`]
//! drains the probe's rings, watches the scheduler and writes the archive. [`doctor`] says what of that
//! would work here.

pub mod agent;
pub mod doctor;
pub mod launch;
mod launcher;
mod link;
mod secrets;

use std::time::SystemTime;

fn wall_clock_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A small file of `/proc` or `/sys`, without its line end.
fn read_trimmed(path: impl AsRef<std::path::Path>) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}
