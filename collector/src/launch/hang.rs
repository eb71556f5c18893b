//! Notices that no rank on any host has finished a call for a while.

use super::helper::{self, Standstill};
use super::{Options, Record};
use crate::{complain, family};
use procfs::process::Process;
use rustix::process::{Pid, Signal, kill_process};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tracecap_schemas::archive::layout;
use tracecap_schemas::files::write_whole;
use tracecap_schemas::tables::Run;

/// How long a hung job has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
/// The file also keeps room for the run's last row on a disk that fills up.
const RESERVE_BYTES: usize = 32 << 10;

/// How often agents say that their ranks move.
pub fn beat(options: &Options) -> Duration {
    (options.hang_after / 8).clamp(Duration::from_millis(100), Duration::from_secs(60))
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Runs,
    Ended,
    Killed,
}

#[derive(Clone)]
pub struct Watchdog {
    record: Record,
    options: Options,
    /// Held while the job is being killed.
    job: Arc<Mutex<Job>>,
}

impl Watchdog {
    pub fn new(record: &Record, options: &Options) -> Self {
        Self { record: record.clone(), options: options.clone(), job: Arc::new(Job::Runs.into()) }
    }

    pub fn start(&self, pid: i32) {
        let watchdog = self.clone();
        if let Err(error) = std::thread::Builder::new().spawn(move || watchdog.watch(pid)) {
            complain(&format!("cannot watch for hangs: {error}"));
        }
    }

    /// Returns whether it killed the job.
    pub fn finish(self) -> bool {
        std::mem::replace(&mut *self.job.lock().expect("no holder panics"), Job::Ended) == Job::Killed
    }

    fn watch(&self, pid: i32) -> Option<()> {
        let file = layout::progress(&self.record.archive);
        write_whole(&file, &[0; RESERVE_BYTES]).ok()?;
        let (mut last, mut since, mut has_spoken) = (None, Instant::now(), false);
        loop {
            std::thread::sleep(beat(&self.options));
            // Opening it makes a network file system ask its server.
            let now = Some(std::fs::File::open(&file).ok()?.metadata().ok()?.modified().ok()?);
            if std::mem::replace(&mut last, now) != now {
                since = Instant::now();
            } else if since.elapsed() >= self.options.hang_after {
                let (standstill, status) = helper::standstill(&self.record.archive);
                let mut job = Some(self.job.lock().ok()?).filter(|job| **job == Job::Runs)?;
                if standstill == Standstill::Hung
                    || standstill == Standstill::Computing && !std::mem::replace(&mut has_spoken, true)
                {
                    let _ = std::io::stderr().write_all(&[b"\n", &status[..], b"\n"].concat());
                }
                if standstill == Standstill::Hung {
                    if self.options.kills_on_hang {
                        complain(&"ending the job, as --on-hang kill asks");
                        self.record.stop(Run::HANG, false);
                        kill_tree(pid);
                        *job = Job::Killed;
                    }
                    return None;
                }
                since = Instant::now();
            }
        }
    }
}

/// The command may be a script, which would leave its launcher behind.
fn kill_tree(root: i32) {
    // A handle goes stale when its process ends, so an id that is used again is not taken for it.
    let mut left: Vec<_> = family::tree(root).into_iter().filter_map(|pid| Process::new(pid).ok()).collect();
    for signal in [Signal::TERM, Signal::KILL] {
        let pids = left.iter().filter_map(|process| Pid::from_raw(process.pid));
        pids.for_each(|pid| _ = kill_process(pid, signal));
        let start = Instant::now();
        while !left.is_empty() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
            left.retain(Process::is_alive);
        }
    }
}
