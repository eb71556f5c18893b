//! The agent: one detached process per host and run.
//!
//! The [`server`] takes rings from traced threads. Each [`process`] decodes its rings, a [`stream`] each, and
//! its [`transport`] records, and the [`scheduler`] watches its threads. One that stands still gets a [`snapshot`],
//! and its [`fate`] says how it ended. The [`recorder`] drives all that from one thread, which never waits
//! for a file system: [`output`] has threads of its own for that.

mod clock;
mod code;
mod communicators;
mod context;
mod counters;
mod departed;
mod fate;
mod mapping;
mod mounts;
mod numbering;
mod output;
mod pace;
mod process;
mod recorder;
mod refuge;
pub(crate) mod scheduler;
mod server;
mod setup;
mod shortages;
mod snapshot;
mod stream;
mod transport;
mod unreached;

use crate::link;
use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tracecap_wire::link::Message;

pub use tracecap_wire::link::{START_COMMAND, Settings};
/// The subcommand that is the agent. Its standard input is the socket to listen on. It closes its standard output once
/// it has read the counters that the job is about to change.
pub const SERVE_COMMAND: &str = "agent";

const BASELINE_PATIENCE: Duration = Duration::from_secs(1);

/// Why a process that is only visited shows no calls.
const UNTRACED: &str = "was not started under `tracecap run`";

/// Returns once an agent listens, with that agent if none did before.
pub fn start(settings: &Settings) -> Result<Option<Child>> {
    let socket = &*settings.socket.to_string_lossy();
    for _ in 0..1000 {
        match link::listen(socket) {
            Ok(listener) => {
                let mut agent = Command::new(std::env::current_exe()?);
                let archive = refuge::choose(settings.archive.as_ref(), socket)?.into();
                agent
                    .arg(SERVE_COMMAND)
                    .arg(Settings { archive, ..settings.clone() }.encode())
                    .env_remove("LD_PRELOAD")
                    .current_dir("/");
                agent.stdin(listener).stdout(Stdio::piped()).stderr(Stdio::null());
                // SAFETY: `setsid` is safe between fork and exec. It takes the agent out of the job's signals.
                unsafe { agent.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
                let mut agent = agent.spawn().context("cannot start the agent")?;
                if let Some(pipe) = agent.stdout.take() {
                    crate::is_readable_within(BASELINE_PATIENCE, pipe);
                }
                return Ok(Some(agent));
            }
            Err(Errno::ADDRINUSE) if link::connect(socket).is_ok() => return Ok(None),
            // Its owner is about to listen, or about to leave.
            Err(Errno::ADDRINUSE) => std::thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error).context("cannot open the agent's socket"),
        }
    }
    bail!("another program holds the agent's socket {socket}")
}

/// Has an agent watch this process, which is about to become a rank that the probe may not reach.
pub fn expect_me(settings: &Settings) -> Result<()> {
    // Through a go-between, lest the rank find a child that it never made.
    Command::new(&settings.program)
        .args([START_COMMAND, &settings.encode()])
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::null())
        .status()?;
    link::send(&link::connect(&settings.socket.to_string_lossy())?, Message::Watch)
}

/// Records some processes from outside for a while.
pub(crate) fn visit(archive: &Path, pids: &[i32], time: Duration) -> Result<()> {
    raise_limits();
    let (socket, program) = Default::default();
    let until_ns = crate::wall_clock_ns() + time.as_nanos() as i64;
    let settings = Settings {
        socket,
        archive: archive.into(),
        program,
        max_bytes: u64::MAX,
        until_ns,
        beat_ns: until_ns / 10,
    };
    recorder::Recorder::new(&settings, &mut server::Server::default(), None)?.visit(pids)
}

/// Records this host's part of the job, until its last traced process has ended.
pub fn serve(settings: &Settings) -> Result<()> {
    detach();
    let listener = std::io::stdin().as_fd().try_clone_to_owned()?;
    // Only `listener` is to hold the socket, so that closing it frees the name.
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    let starter = std::io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(null)?;
    // Those who wait learn from the closing of `server` that the archive is ready.
    let mut server = server::Server::new(listener);
    recorder::Recorder::new(settings, &mut server, Some(starter))
        .and_then(recorder::Recorder::run)
        .inspect_err(|error| server.apologise(&format!("{error:#}")))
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
    // This only helps, and the agent works without it.
    let _ = rustix::thread::sched_setaffinity(None, &everywhere);
    raise_limits();
}

fn raise_limits() {
    for resource in [Resource::Nofile, Resource::Memlock, Resource::Fsize, Resource::As] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}
