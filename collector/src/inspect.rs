//! Looks in on a running job that nobody traced, and makes an archive of what it sees.

use crate::launcher::{Launched, environment_of};
use crate::{agent, family, secrets, slurm, wall_clock_ns};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use procfs::process::{MMapPath, Process};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use tracecap_schemas::archive::{Marker, run_file};
use tracecap_schemas::files::write_rows;
use tracecap_schemas::tables::Run;
use tracecap_schemas::{Archive, scratch};

/// The subcommand that looks at one host of a Slurm job, and prints what it saw.
pub const VISIT_COMMAND: &str = "visit";
const VISIT: Duration = Duration::from_millis(1500);
/// Slurm keeps lines of up to a kilobyte whole.
const LINE_BYTES: usize = 400;

fn start(folder: &Path, command: String) -> Result<Run> {
    std::fs::create_dir(folder)?;
    Marker::new(String::new()).write(folder)?;
    Ok(Run { command: command.into(), start_ns: wall_clock_ns(), ..Run::default() })
}

/// Of the processes that a launcher has given a rank, those that are the rank itself and not its script or helper.
fn ranks(pids: impl IntoIterator<Item = i32>) -> Vec<i32> {
    let has_mpi = |pid| {
        let mut maps = Process::new(pid).and_then(|process| process.maps()).into_iter().flatten();
        maps.any(
            |map| matches!(map.pathname, MMapPath::Path(path) if path.to_string_lossy().contains("/libmpi")),
        )
    };
    let launched = pids
        .into_iter()
        .filter_map(|pid| Launched::of(pid).map(|launched| ((launched.launch, launched.rank), pid)));
    // A launcher's own daemons may be tasks of Slurm.
    let is_daemon = |pid| {
        family::tree(pid)
            .into_iter()
            .skip(1)
            .any(|child| Launched::of(child).map(|it| it.launch) != Launched::of(pid).map(|it| it.launch))
    };
    let best = |pids: Vec<i32>| {
        pids.into_iter()
            .rev()
            .max_by_key(|&pid| (has_mpi(pid), family::children(pid).is_empty() && !has_mpi(pid)))
    };
    launched
        .into_group_map()
        .into_values()
        .filter_map(best)
        .filter(|&pid| has_mpi(pid) || !is_daemon(pid))
        .sorted()
        .collect()
}

/// The ranks below a launcher on this host, or else that process itself.
pub fn process(pid: i32, folder: &Path) -> Result<()> {
    let launcher = Process::new(pid)
        .ok()
        .filter(Process::is_alive)
        .with_context(|| format!("there is no process {pid} on this host"))?;
    ensure!(family::program(pid).is_some(), "process {pid} is another user's; run this as that user");
    let run = start(folder, secrets::command_line(&launcher.cmdline().unwrap_or_default()))?;
    agent::visit(
        folder,
        &Some(ranks(family::tree(pid))).filter(|ranks| !ranks.is_empty()).unwrap_or(vec![pid]),
        VISIT,
    )?;
    write_rows(run_file(folder), [run]).map(drop)
}

/// All ranks of a Slurm job, through a step of our own beside them.
pub fn job(job: &str, folder: &Path) -> Result<()> {
    let answer = slurm::ask(job, "%T %D %A")?;
    let (state, hosts, id) =
        answer.split(' ').collect_tuple().context("squeue's answer is not understood")?;
    ensure!(state == "RUNNING", "job {job} is {}, and has no ranks to look at", state.to_lowercase());
    let run = start(folder, format!("Slurm job {job}"))?;
    let mut srun = Command::new("srun");
    srun.args([
        "--overlap",
        "--label",
        "--ntasks-per-node=1",
        "--cpus-per-task=1",
        "--mpi=none",
        "--jobid",
        id,
        "--nodes",
        hosts,
        "--ntasks",
        hosts,
    ]);
    let output = srun
        .arg(std::env::current_exe()?)
        .args([VISIT_COMMAND, id])
        .stdin(Stdio::null())
        .output()
        .context("cannot run srun")?;
    let said = String::from_utf8_lossy(&output.stdout);
    let parts = said.lines().filter_map(|line| line.split_once(": ")).into_group_map();
    ensure!(
        !parts.is_empty(),
        "found no rank of job {job}. {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    for lines in parts.into_values() {
        Archive::unpack_into(&hex::decode(lines.concat())?, folder)?;
    }
    write_rows(run_file(folder), [run]).map(drop)
}

/// This host's share of [`job`].
pub fn print_host(job: &str) -> Result<()> {
    let (own, scratch) =
        (Launched::of(std::process::id() as i32).map(|launched| launched.launch), scratch::folder()?);
    let is_member = |process: &Process| {
        let environment = environment_of(process);
        environment.get("SLURM_JOB_ID").is_some_and(|id| id == job)
            // One machine may be several of Slurm's nodes.
            && environment.get("SLURMD_NODENAME") == std::env::var("SLURMD_NODENAME").ok().as_ref()
            && Launched::detect(process, &environment).map(|launched| launched.launch) != own
    };
    let pids =
        ranks(procfs::process::all_processes()?.flatten().filter(is_member).map(|process| process.pid));
    if pids.is_empty() {
        return Ok(());
    }
    let (folder, mut packed) = (scratch.path().join("host"), Vec::new());
    start(&folder, String::new())?;
    agent::visit(&folder, &pids, VISIT)?;
    Archive::open(&folder)?.pack(&mut packed, false)?;
    Ok(packed.chunks(LINE_BYTES).try_for_each(|line| writeln!(std::io::stdout(), "{}", hex::encode(line)))?)
}
