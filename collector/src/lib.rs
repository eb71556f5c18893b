//! Everything that runs beside a job.
//!
//! [`launch`] makes the archive and starts the job with the probe preloaded. On each host one [`agent`]
//! drains the probe's rings, watches the scheduler and writes the archive. [`doctor`] says what of that
//! would work here, and [`inspect`] looks at a job that nobody traced.

pub mod agent;
mod arch;
pub mod doctor;
mod family;
pub mod inspect;
pub mod launch;
mod launcher;
mod link;
mod secrets;
mod slurm;
mod untraceable;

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

fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}

/// None where `work` takes longer, as on a file system that hangs. It is then left to itself.
fn patiently<T: Send + 'static>(
    limit: std::time::Duration,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Option<anyhow::Result<T>> {
    let (done, result) = std::sync::mpsc::channel();
    match std::thread::Builder::new().spawn(move || drop(done.send(work()))) {
        Ok(_) => result.recv_timeout(limit).ok(),
        Err(error) => Some(Err(error.into())),
    }
}

/// Whether something has come, or the other end has hung up, within `limit`. A signal does not end the wait.
fn is_readable_within(limit: std::time::Duration, source: impl std::os::fd::AsFd) -> bool {
    use rustix::event::{PollFd, PollFlags, poll};
    let start = std::time::Instant::now();
    let wait = || {
        let left = limit.saturating_sub(start.elapsed()).try_into().ok();
        poll(&mut [PollFd::new(&source, PollFlags::IN)], left.as_ref())
    };
    rustix::io::retry_on_intr(wait).is_ok_and(|ready| ready > 0)
}

/// Unlike `eprintln!`, this outlives a closed terminal.
pub fn complain(problem: &dyn std::fmt::Display) {
    use std::io::Write;
    let lines: Vec<_> = format!("{problem:#}").lines().map(tracecap_schemas::printable).collect();
    let _ = writeln!(std::io::stderr(), "tracecap: {}", lines.join("\n"));
}
