//! What a launcher tells its ranks through their environment.

use procfs::process::Process;
use std::collections::BTreeMap;
use tracecap_schemas::identity;

pub type Environment = BTreeMap<String, String>;

/// Slurm numbers its batch, external and interactive steps from here up.
const FIRST_SPECIAL_STEP: u64 = 0xffff_fff0;

pub fn environment_of(process: &Process) -> Environment {
    let variables = process.environ().unwrap_or_default().into_iter();
    variables.map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
}

/// A process that a launcher started.
pub struct Launched {
    pub rank: i32,
    /// The same for all ranks of one launch, on every host.
    pub launch: String,
    pub size: Option<i32>,
}

impl Launched {
    pub fn of(pid: i32) -> Option<Self> {
        let process = Process::new(pid).ok()?;
        Self::detect(&process, &environment_of(&process))
    }

    pub fn launcher(&self) -> &str {
        self.launch.split('-').next().unwrap_or_default()
    }

    pub fn detect(process: &Process, environment: &Environment) -> Option<Self> {
        let get = |name: &str| environment.get(name);
        let rank = |name| get(name)?.parse().ok();
        let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(rank);
        let named = |launcher, rank, name| {
            Some(Self { rank, launch: format!("{launcher}-{:08x}", identity(name) as u32), size })
        };
        if let Some(rank) = rank("OMPI_COMM_WORLD_RANK") {
            // Version 4's namespace has only 16 random bits.
            return named(
                "openmpi",
                rank,
                [get("PMIX_NAMESPACE"), get("OMPI_MCA_orte_precondition_transports")],
            );
        }
        if let Some((rank, control)) =
            rank("PMI_RANK").or(rank("PMI_ID")).and_then(|rank| Some((rank, hydra_control(process)?)))
        {
            return named("hydra", rank, [Some(&control), None]);
        }
        if let Some(step) =
            get("SLURM_STEP_ID").filter(|step| step.parse().is_ok_and(|step: u64| step < FIRST_SPECIAL_STEP))
        {
            return Some(Self {
                rank: rank("SLURM_PROCID")?,
                launch: format!("slurm-{}.{step}", get("SLURM_JOB_ID")?),
                size,
            });
        }
        let job = ["PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", "PMI_JOBID"].into_iter().find_map(get);
        named(
            "pmi",
            ["PMIX_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "PMI_RANK"].into_iter().find_map(rank)?,
            [job, None],
        )
    }
}

/// Hydra names a launch only on its proxies' command lines: by the launcher's port and a group number.
fn hydra_control(process: &Process) -> Option<String> {
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    std::iter::successors(parent(process), parent).find_map(|ancestor| {
        let words = ancestor.cmdline().ok()?;
        let after = |option| words.iter().skip_while(|word| *word != option).nth(1).cloned();
        let control = after("--control-port").or_else(|| after("--upstream-port"))?;
        Some(format!("{control} {}", after("--pgid").unwrap_or_default()))
    })
}
