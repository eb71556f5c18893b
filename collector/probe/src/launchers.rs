//! The programs that only start a job. The probe records nothing in them.

use std::os::unix::process::CommandExt;
use tracecap_wire::link::{self, RELAUNCH_COMMAND, RELAUNCHED_VARIABLE, is_container_runtime, is_launcher};

const PLUMBING: &[&str] = &[
    "orted",
    "orterun",
    "prte",
    "prted",
    "prterun",
    "hydra_pmi_proxy",
    "hydra_bstrap_proxy",
    "slurmstepd",
    "salloc",
    "sbatch",
    "scontrol",
    "squeue",
    "sinfo",
    "sacct",
    "ssh",
    "rsh",
    "sh",
    "bash",
    "dash",
    "zsh",
    "tcsh",
    "hostname",
    "tracecap",
];

fn own_name() -> Option<String> {
    let first = std::env::args_os().next()?;
    Some(std::path::Path::new(&first).file_name()?.to_str()?.into())
}

pub fn is_plumbing() -> bool {
    own_name().is_some_and(|name| is_launcher(&name) || PLUMBING.contains(&name.as_str()))
}

/// Whether a launcher has started this program, and it is likely to use MPI. Python loads that only later.
pub fn is_rank() -> bool {
    let is_launched =
        ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"].iter().any(|name| std::env::var_os(name).is_some());
    is_launched
        && (crate::loader::next_definition(c"PMPI_Init").is_some()
            || own_name().is_some_and(|name| name.starts_with("python")))
}

/// Open MPI's daemons got the probe's path through a shell. Their ranks are to get the form for any platform.
pub fn serve_any_platform() {
    if own_name().is_some_and(|name| ["orted", "prted"].contains(&name.as_str()))
        && let Ok(preload) = std::env::var("LD_PRELOAD")
    {
        let preload = preload.replace(link::PROBE_FOR_THIS_PLATFORM, link::PROBE_FOR_ANY_PLATFORM);
        // SAFETY: constructors run before the program has threads.
        unsafe { std::env::set_var("LD_PRELOAD", preload) };
    }
}

/// A container runtime, or a launcher whose options replace the ranks' environment, starts over through tracecap, which adds itself to
/// them. That reaches launchers in scripts too. If it fails, the launcher goes on as it is.
pub fn relaunch_if_needed(program: &std::ffi::OsStr) {
    let sets_environment = |word: std::ffi::OsString| {
        let word = word.to_string_lossy();
        ["LD_PRELOAD", "-export", "envnone", "envlist", "launch-agent", "launch_agent"]
            .iter()
            .any(|mark| word.contains(mark))
    };
    let needs_it = |name: String| {
        is_container_runtime(&name) || is_launcher(&name) && std::env::args_os().skip(1).any(sets_environment)
    };
    if own_name().is_some_and(needs_it)
        && std::env::var(RELAUNCHED_VARIABLE).ok() != Some(std::process::id().to_string())
        && let Ok(launcher) = std::env::current_exe()
    {
        let _ = std::process::Command::new(program)
            .args([RELAUNCH_COMMAND, "--"])
            .arg(launcher)
            .args(std::env::args_os())
            .exec();
    }
}
