//! The agent: one detached process per host and run.
//!
//! The [`server`] takes rings from traced threads. Each [`process`] decodes its rings, a [`stream`] each, and
//! its [`transport`] records, and
//! the [`scheduler`] watches its threads. The [`recorder`] drives all that from one thread, which never waits
//! for a file system: [`output`] has threads of its own for that.

mod clock;
mod code;
mod communicators;
mod counters;
mod mapping;
mod mounts;
mod output;
mod pace;
mod process;
mod recorder;
mod refuge;
pub(crate) mod scheduler;
mod server;
mod setup;
mod stream;
mod transport;

use crate::link;
use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

pub use tracecap_wire::link::START_COMMAND;
/// The subcommand that is the agent. Its standard input is the socket to listen on.
pub const SERVE_COMMAND: &str = "agent";

/// Returns once an agent listens on `socket`, having started one if none did.
pub fn start(socket: &str, archive: &Path) -> Result<()> {
    for _ in 0..1000 {
        match link::listen(socket) {
            Ok(listener) => {
                let mut agent = Command::new(std::env::current_exe()?);
                agent
                    .arg(SERVE_COMMAND)
                    .arg(refuge::choose(archive, socket)?)
                    .env_remove("LD_PRELOAD")
                    .current_dir("/");
                agent.stdin(listener).stdout(Stdio::null()).stderr(Stdio::null());
                // SAFETY: `setsid` is safe between fork and exec. It takes the agent out of the job's signals.
                unsafe { agent.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
                return agent.spawn().map(drop).context("cannot start the agent");
            }
            Err(Errno::ADDRINUSE) if link::connect(socket).is_ok() => return Ok(()),
            // Its owner is about to listen, or about to leave.
            Err(Errno::ADDRINUSE) => std::thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error).context("cannot open the agent's socket"),
        }
    }
    bail!("another program holds the agent's socket {socket}")
}

/// Records this host's part of the job, until its last traced process has ended.
pub fn serve(archive: &Path) -> Result<()> {
    detach();
    let listener = std::io::stdin().as_fd().try_clone_to_owned()?;
    // Only `listener` is to hold the socket, so that closing it frees the name.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    recorder::Recorder::new(archive, listener)?.run()
}

/// Sheds what the agent inherited from a rank.
fn detach() {
    // Launchers wait until every copy of a rank's pipes is closed.
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: nothing in this process owns a descriptor above the standard three yet, and no handler is set.
    unsafe {
        for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
            libc::close(descriptor);
        }
        for signal in crate::launch::JOB_SIGNALS.into_iter().chain([libc::SIGXFSZ]) {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
    let mut everywhere = rustix::thread::CpuSet::new();
    (0..rustix::thread::CpuSet::MAX_CPU).for_each(|cpu| everywhere.set(cpu));
    // Each of these only helps, and the agent works without it.
    let _ = rustix::thread::sched_setaffinity(None, &everywhere);
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}
