//! `tracecap run`: makes the archive, starts the job under the probe, and waits for both.

mod batch;
mod destination;
pub(crate) mod probe;
mod remote;
mod signals;
mod untraceable;

pub use remote::relaunch;
pub(crate) use signals::JOB_SIGNALS;
pub use signals::exit_like;
pub use tracecap_wire::link::RELAUNCH_COMMAND;

use crate::launcher::{Launched, environment_of};
use crate::{agent, host_name, link, secrets, wall_clock_ns};
use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendFlags, Shutdown};
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use tracecap_schemas::archive::{layout, run_file};
use tracecap_schemas::files::write_rows;
use tracecap_schemas::tables::Run;
use tracecap_wire::link::{Message, Settings};

/// How long to wait for this host's agent to convert its journals.
const AGENT_PATIENCE: Duration = Duration::from_secs(60);
/// How long to wait for other hosts' agents while none of them finishes.
const REMOTE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Finished {
    pub archive: PathBuf,
    pub status: ExitStatus,
    /// What went wrong on our side after the job had started.
    pub trouble: Option<anyhow::Error>,
}

/// Runs `command` traced. Under a launcher, every rank but the first becomes the command and never returns.
pub fn run(command: &[OsString], output: Option<&Path>) -> Result<Finished> {
    let (program, arguments) = command.split_first().context("no command was given")?;
    check_runnable(program)?;
    let myself = procfs::process::Process::myself().context("tracecap needs /proc")?;
    let launched = Launched::detect(&myself, &environment_of(&myself));
    let probe = probe::unpack()?;
    let (archive, run_id) = destination::create(output, launched.as_ref())?;
    let (absolute, socket) = (
        std::path::absolute(&archive)?,
        format!("tracecap-{}-{run_id}", rustix::process::geteuid().as_raw()),
    );

    let mut job = Command::new(program);
    let settings = Settings {
        socket: socket.clone().into(),
        archive: absolute.clone().into(),
        program: std::env::current_exe()?.into(),
    };
    remote::Forwarded { probe: probe.display().to_string(), settings: settings.encode() }
        .apply(job.args(arguments));
    let cannot_run = || format!("cannot run {}", program.display());
    if launched.as_ref().is_some_and(|launched| launched.rank != 0) {
        return Err(job.exec()).with_context(cannot_run);
    }

    let mut run = Run {
        command: secrets::command_line(command).into(),
        host: host_name().into(),
        directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into(),
        start_ns: wall_clock_ns(),
        tracecap_version: env!("CARGO_PKG_VERSION").into(),
        ..Run::default()
    };
    let time_limit = batch::describe(&mut run);
    let mut start = || {
        write_rows(run_file(&archive), [run.clone()])?;
        let keeper = keep_agent(&socket, &absolute)?;
        run.start_ns = wall_clock_ns();
        match signals::run_forwarding(&mut job) {
            Ok(status) => Ok((keeper, status)),
            Err(error) => {
                release_agent(keeper);
                Err(error).with_context(cannot_run)
            }
        }
    };
    // The job never started, so the folder holds nothing of the user's.
    let (keeper, status) = start().inspect_err(|_| drop(std::fs::remove_dir_all(&archive)))?;

    run.end_ns = Some(wall_clock_ns());
    run.exit_status = status.code().or(status.signal().map(|signal| 128 + signal));
    release_agent(keeper);
    run.time_limit_s = run.time_limit_s.or(time_limit.try_recv().ok());
    wait_for_other_agents(&archive);
    if !archive.join(tracecap_schemas::calls::MPI_CALLS.name).exists() {
        run.untraceable = untraceable::explain(command).map(Into::into);
    }
    let trouble = write_rows(run_file(&archive), [run]).err();
    Ok(Finished { archive, status, trouble })
}

fn check_runnable(program: &OsStr) -> Result<()> {
    let (path, shown) = (Path::new(program), program.display());
    match which::which(program) {
        Ok(_) => Ok(()),
        Err(_) if path.components().count() > 1 && path.exists() => {
            bail!("cannot run {shown}: it is not an executable file")
        }
        Err(_) if path.is_file() => {
            bail!("cannot run {shown}: command not found in PATH; for the file here, write ./{shown}")
        }
        Err(_) => bail!("cannot run {shown}: command not found; check its name and your PATH"),
    }
}

/// Starts this host's agent, which then stays for as long as the connection does.
fn keep_agent(socket: &str, archive: &Path) -> Result<OwnedFd> {
    agent::start(socket, archive)?;
    let connection = link::connect(socket).context("cannot reach the agent")?;
    rustix::net::send(&connection, &[Message::Keep as u8], SendFlags::NOSIGNAL)
        .context("cannot reach the agent")?;
    Ok(connection)
}

/// The agent hangs up when its part of the archive is complete.
fn release_agent(connection: OwnedFd) {
    // An agent that is gone or stuck leaves its journals, which readers convert.
    let _ = rustix::net::shutdown(&connection, Shutdown::Write);
    let _ = poll(&mut [PollFd::new(&connection, PollFlags::IN)], AGENT_PATIENCE.try_into().ok().as_ref());
}

fn wait_for_other_agents(archive: &Path) {
    let (mut left, mut since) = (usize::MAX, Instant::now());
    while since.elapsed() < REMOTE_PATIENCE {
        match layout::unconverted(archive).len() {
            0 => return,
            count if count < left => (left, since) = (count, Instant::now()),
            _ => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}
