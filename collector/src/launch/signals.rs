//! Makes signals and the exit status the job's own.

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, c_int};
use rustix::process::{Resource, Rlimit, setrlimit};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithOrigin};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

/// What users and batch systems send to jobs.
pub const JOB_SIGNALS: [c_int; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: only reads the disposition, into a structure of plain data.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn restore_default(signal: c_int) {
    // SAFETY: the default disposition runs none of our code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Makes a write past `ulimit -f` fail instead of ending us. Unlike an ignored signal, a handler is not inherited.
pub fn survive_file_limit() -> std::io::Result<()> {
    (!is_ignored(libc::SIGXFSZ))
        .then(|| signal_hook::flag::register(libc::SIGXFSZ, Default::default()))
        .transpose()
        .map(drop)
}

/// Runs the job, and passes on to it the signals that are sent to this process. `stopping` first learns of those that
/// are meant to end it.
pub fn run_forwarding(
    job: &mut Command,
    started: impl FnOnce(i32),
    stopping: impl Fn(c_int),
) -> std::io::Result<ExitStatus> {
    // Under `nohup` the job is to inherit the ignored signal.
    let caught: Vec<_> = JOB_SIGNALS.into_iter().filter(|&signal| !is_ignored(signal)).collect();
    let mut signals = SignalsInfo::<WithOrigin>::new(caught.iter().chain(&[SIGCHLD]))?;
    let mut child = job.spawn()?;
    started(child.id() as i32);
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        // A terminal sends its keys to the job as well, and a launcher takes a second Ctrl-C as an order to abort.
        let from_terminal = |origin: &signal_hook::low_level::siginfo::Origin| {
            origin.process.is_none() && [SIGINT, SIGQUIT].contains(&origin.signal)
        };
        for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
            if [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&origin.signal) {
                stopping(origin.signal);
            }
            if !from_terminal(&origin) {
                // SAFETY: the child is not yet reaped, so the id is still its own.
                unsafe { libc::kill(child.id() as i32, origin.signal) };
            }
        }
    };
    caught.into_iter().for_each(restore_default);
    Ok(status)
}

/// Ends this process the way that the job ended.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core of ours would overwrite the job's.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        restore_default(signal);
        let _ = signal_hook::low_level::raise(signal);
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
