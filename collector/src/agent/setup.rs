//! Records how the host and each process are set up.

use super::mounts::Mounts;
use crate::launcher::{Launched, environment_of};
use crate::{host_name, read_trimmed, secrets};
use itertools::Itertools;
use procfs::Current;
use procfs::process::Process as Proc;
use rustix::thread::{CpuSet, Pid, sched_getaffinity};
use tracecap_schemas::archive::pid_space;
use tracecap_schemas::tables::{Host, Process};
use tracecap_schemas::{Pairs, Text, identity, ranges};

/// Only variables with these prefixes are recorded, since the rest of an environment may hold anything.
const SETTING_PREFIXES: &[&str] = &[
    "OMPI_MCA_",
    "PRTE_MCA_",
    "PMIX_MCA_",
    "MPICH_",
    "MPIR_CVAR_",
    "HYDRA_",
    "I_MPI_",
    "MV2_",
    "MVP_",
    "UCX_",
    "UCC_",
    "FI_",
    "PSM2_",
    "PSM3_",
    "NCCL_",
    "HCOLL_",
    "RDMAV_",
    "OMP_",
    "GOMP_",
    "KMP_",
    "MKL_",
    "OPENBLAS_",
    "BLIS_",
    "MALLOC_",
    "CUDA_VISIBLE_",
    "ROCR_VISIBLE_",
    "SLURM_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LOADEDMODULES",
    "TMPDIR",
];

const KERNEL_SETTINGS: &[(&str, &str)] = &[
    ("kernel.perf_event_paranoid", "/proc/sys/kernel/perf_event_paranoid"),
    ("kernel.numa_balancing", "/proc/sys/kernel/numa_balancing"),
    ("kernel.yama.ptrace_scope", "/proc/sys/kernel/yama/ptrace_scope"),
    ("vm.zone_reclaim_mode", "/proc/sys/vm/zone_reclaim_mode"),
    ("vm.swappiness", "/proc/sys/vm/swappiness"),
    ("vm.overcommit_memory", "/proc/sys/vm/overcommit_memory"),
    ("transparent_hugepage", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ("clocksource", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
    ("cpufreq_governor", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("smt", "/sys/devices/system/cpu/smt/active"),
    ("online_cpus", "/sys/devices/system/cpu/online"),
    ("isolated_cpus", "/sys/devices/system/cpu/isolated"),
    ("numa_nodes", "/sys/devices/system/node/online"),
];

/// The CPUs that a thread may run on; this one for None.
pub fn allowed_cpus(tid: Option<i32>) -> Vec<i32> {
    let set = sched_getaffinity(tid.and_then(Pid::from_raw)).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as i32).collect()
}

pub fn host(start_ns: i64) -> Host {
    let (name, agent_pid) = (host_name(), std::process::id() as i32);
    let file_name: String =
        name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    // Reading all of it costs milliseconds for each CPU.
    let cpu_info =
        std::fs::File::open("/proc/cpuinfo").map(std::io::BufReader::new).map(std::io::BufRead::lines);
    let model =
        cpu_info.into_iter().flatten().map_while(Result::ok).find(|line| line.starts_with("model name"));
    Host {
        part: format!("{file_name}-{:06x}", identity((&name, agent_pid, start_ns)) & 0xff_ffff).into(),
        host: name.into(),
        kernel: rustix::system::uname().release().to_string_lossy().into(),
        cpu_model: model
            .as_ref()
            .and_then(|line| line.split_once(':'))
            .map_or("", |(_, model)| model.trim())
            .into(),
        cpus: ranges::format(allowed_cpus(None)).into(),
        memory_bytes: procfs::Meminfo::current().map_or(0, |memory| memory.mem_total as i64),
        settings: KERNEL_SETTINGS
            .iter()
            .filter_map(|(name, path)| Some((name.to_string(), read_trimmed(path)?)))
            .collect(),
        start_ns,
        end_ns: start_ns,
        agent_pid,
        pid_space: pid_space().into(),
        ..Host::default()
    }
}

pub fn process(proc: &Proc, host: &Host, start_ns: i64) -> Process {
    let process = identity((&host.part, proc.pid, start_ns));
    let mut row = Process { host: host.host.clone(), process, pid: proc.pid, start_ns, ..Process::default() };
    row.launch = own_launch(&row);
    read_program(&mut row, proc);
    row
}

/// What a wrapper may change before it becomes the rank. During an `exec` the environment reads empty or cut short,
/// so this is read again for each program that the process runs.
pub fn read_program(row: &mut Process, proc: &Proc) {
    let environment = environment_of(proc);
    if let Some(launched) = Launched::detect(proc, &environment) {
        (row.rank, row.launcher, row.launcher_size) =
            (Some(launched.rank), Some(launched.launcher().into()), launched.size);
        row.launch = launched.launch.into();
    }
    let words = proc.cmdline().unwrap_or_default();
    // What is known of a process that has since died stays.
    if words.is_empty() && !row.limits.is_empty() {
        return;
    }
    let settings =
        environment.iter().filter(|(name, _)| SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    row.settings = settings.map(|(name, value)| (name.clone(), secrets::value(name, value))).collect();
    row.slurm_step = environment
        .get("SLURM_JOB_ID")
        .zip(environment.get("SLURM_STEP_ID"))
        .map(|(job, step)| format!("{job}.{step}").into());
    row.command = secrets::command_line(&words).into();
    row.cpu_binding = ranges::format(allowed_cpus(Some(proc.pid))).into();
    row.limits = limits(proc.pid);
    row.mounts = Mounts::of(proc).usual_folders(proc);
}

/// The launch of a process that is alone in it.
pub fn own_launch(row: &Process) -> Text {
    format!("single-{:08x}", row.process as u32).into()
}

/// The soft limits, as `locked_memory` and the like.
pub fn limits(pid: i32) -> Pairs {
    let table = read_trimmed(format!("/proc/{pid}/limits")).unwrap_or_default();
    let limit = |line: &str| {
        let (name, values) = line.strip_prefix("Max ")?.split_once("  ")?;
        Some((name.replace(' ', "_"), values.split_whitespace().next()?.to_owned()))
    };
    table.lines().filter_map(limit).collect()
}

/// Libraries may bind the rank while they initialise.
pub fn after_init<'a>(
    row: &mut Process,
    proc: &Proc,
    library: &str,
    libraries: impl Iterator<Item = &'a str>,
) {
    let first_line = library.lines().find(|line| !line.trim().is_empty()).unwrap_or("an unknown MPI");
    let name = first_line
        .split(',')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .filter(|word| !["Version:", "Version", ":"].contains(word))
        .join(" ");
    row.mpi_library = Some(name.replace("Open MPI v", "Open MPI ").into());
    row.stored_segments = Mounts::of(proc).stored_segments(proc);
    let cpus = allowed_cpus(Some(proc.pid));
    if !cpus.is_empty() {
        row.cpu_binding = ranges::format(cpus).into();
    }
    add_libraries(row, libraries);
}

pub fn add_libraries<'a>(row: &mut Process, paths: impl Iterator<Item = &'a str>) {
    let version = |path: &str| path.rsplit_once(".so.").map_or("", |(_, version)| version).to_owned();
    row.libraries.extend(paths.map(|path| (path.to_owned(), version(path))));
}
