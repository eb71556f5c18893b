//! Reads the archive in a process of its own, which can be given up on, and whose failure is not `run`'s.

use crate::complain;
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The subcommand that saves the report in an archive, and prints it on stderr.
pub const REPORT_COMMAND: &str = "save-report";
/// The subcommand that saves the status, prints it on stdout, and exits with a [`Standstill`].
pub const STATUS_COMMAND: &str = "save-status";

/// The longest that a signal is held back for each step before it is passed on.
pub(super) const AT_ONCE: Duration = Duration::from_secs(1);
/// The most of the user's allocation that the report may take.
const REPORT_TIME: Duration = Duration::from_secs(10);

/// What a job is doing in which no call has finished for a while.
#[derive(Clone, Copy, PartialEq)]
pub enum Standstill {
    Hung = 10,
    /// No rank waits for another.
    Computing,
    /// No MPI rank is traced at the moment.
    Unknown,
}

fn command(name: &str, archive: &Path) -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([name, "--"]).arg(archive).stdin(Stdio::null());
    // SAFETY: one system call between fork and exec.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
    Ok(command)
}

/// None where it had to be ended.
fn run_within(limit: Duration, command: &mut Command) -> std::io::Result<Option<ExitStatus>> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    // SIGTERM lets it remove its temporary files.
    for (until, signal) in [(limit, Signal::TERM), (limit + AT_ONCE, Signal::KILL)] {
        while start.elapsed() < until {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status).filter(|_| signal == Signal::TERM));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        kill_process(Pid::from_child(&child), signal)?;
    }
    Ok(None)
}

/// `later` is the command that the user can make it with.
pub fn report(archive: &Path, later: &str) {
    match command(REPORT_COMMAND, archive).and_then(|mut command| run_within(REPORT_TIME, &mut command)) {
        Ok(Some(status)) if status.success() => {}
        Ok(None) => complain(&format!("the trace is saved; its report takes a while, so run: {later}")),
        _ => complain(&format!("the report failed; to try again, run: {later}")),
    }
}

pub(super) fn save_status(archive: &Path) {
    let _ = command(STATUS_COMMAND, archive)
        .and_then(|mut command| run_within(AT_ONCE, command.stdout(Stdio::null()).stderr(Stdio::null())));
}

/// Also returns the status as text.
pub(super) fn standstill(archive: &Path) -> (Standstill, Vec<u8>) {
    let Ok(output) = command(STATUS_COMMAND, archive).and_then(|mut command| command.output()) else {
        return (Standstill::Unknown, Vec::new());
    };
    let said = [Standstill::Hung, Standstill::Computing]
        .into_iter()
        .find(|&said| output.status.code() == Some(said as i32));
    (said.unwrap_or(Standstill::Unknown), output.stdout)
}
