//! What can be captured on this host as this user, found by trying.

use crate::agent::scheduler::perf;
use crate::launch::probe;
use crate::{link, read_trimmed};
use anyhow::{Context, Result, ensure};
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Works,
    /// Tracing works, and shows less.
    Limited,
    /// Nothing can be traced.
    Broken,
}

pub struct Check {
    pub subject: &'static str,
    pub verdict: Verdict,
    pub found: String,
    pub fix: Option<&'static str>,
}

fn check(subject: &'static str, result: Result<String>, otherwise: Verdict, fix: &'static str) -> Check {
    match result {
        Ok(found) => Check { subject, verdict: Verdict::Works, found, fix: None },
        Err(error) => Check { subject, verdict: otherwise, found: format!("{error:#}"), fix: Some(fix) },
    }
}

pub fn examine() -> Vec<Check> {
    use Verdict::{Broken, Limited};
    vec![
        check(
            "MPI calls",
            probe_loads(),
            Broken,
            "Set XDG_CACHE_HOME to a folder of your own that allows executables.",
        ),
        check(
            "Agent",
            agent_reachable(),
            Broken,
            "Run outside the sandbox that forbids Unix sockets or memfd_create.",
        ),
        check(
            "Launchers",
            launchers(),
            Limited,
            "Load your MPI module, or give the launcher's full path to `tracecap run`.",
        ),
        check(
            "Scheduler",
            perf_events(),
            Limited,
            "An administrator can run `sysctl kernel.perf_event_paranoid=2`; in a container, allow perf_event_open.",
        ),
        check(
            "Other tasks",
            other_tasks(),
            Limited,
            "An administrator can add you to the group in /proc's gid= mount option.",
        ),
        check(
            "Clock",
            clock(),
            Limited,
            "An administrator can look in the kernel log for why the TSC was marked unstable.",
        ),
        check(
            "Archive",
            folder_writable(),
            Limited,
            "Give `tracecap run` a folder that you may write to, with -o.",
        ),
    ]
}

fn probe_loads() -> Result<String> {
    let probe = probe::unpack()?;
    let loaded = Command::new("cat")
        .arg("/proc/self/maps")
        .env("LD_PRELOAD", &probe)
        .output()
        .context("cannot run cat")?;
    let probe = probe::for_this_platform(&probe).replace("//", "/");
    let is_mapped = String::from_utf8_lossy(&loaded.stdout).contains(&probe);
    ensure!(is_mapped, "the probe does not load: {}", String::from_utf8_lossy(&loaded.stderr).trim());
    Ok(format!("the probe loads from {probe}"))
}

fn agent_reachable() -> Result<String> {
    let name = format!("tracecap-doctor-{}", std::process::id());
    let _listener = link::listen(&name).context("cannot listen on a Unix socket")?;
    link::connect(&name).context("cannot connect to a Unix socket")?;
    rustix::fs::memfd_create("tracecap", rustix::fs::MemfdFlags::CLOEXEC)
        .context("cannot make shared memory")?;
    Ok("ranks can hand it their buffers".into())
}

fn launchers() -> Result<String> {
    let names = ["mpirun", "mpiexec", "srun"].into_iter();
    let found: Vec<_> =
        names.filter_map(|name| which::which(name).ok()).map(|path| path.display().to_string()).collect();
    ensure!(!found.is_empty(), "no mpirun, mpiexec or srun is in PATH");
    Ok(found.join(", "))
}

fn perf_events() -> Result<String> {
    if let Err(error) = perf::Events::try_out() {
        let stand_in = if read_trimmed("/proc/self/schedstat").is_some() {
            "/proc gives time off the CPU"
        } else {
            "the probe estimates time off the CPU"
        };
        anyhow::bail!("{}; {stand_in}, but functions are not sampled", perf::explain_refusal(&error));
    }
    Ok("perf events give every context switch, and function samples".into())
}

fn other_tasks() -> Result<String> {
    ensure!(
        read_trimmed("/proc/1/stat").is_some(),
        "/proc hides other users' tasks, so one that takes a rank's CPU stays nameless"
    );
    Ok("a task that takes a rank's CPU can be named".into())
}

fn clock() -> Result<String> {
    ensure!(
        tracecap_wire::clock::cycles_are_steady(),
        "the cycle counter is not steady, so each call costs two clock_gettime"
    );
    Ok("the cycle counter is steady".into())
}

fn folder_writable() -> Result<String> {
    tempfile::tempfile_in(".").context("this folder cannot be written to")?;
    Ok("this folder can be written to".into())
}
