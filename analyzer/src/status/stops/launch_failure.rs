//! The ranks never started, or each is rank 0 of 1 under another MPI's launcher.

use super::{ENDS_SQL, Stop};
use crate::causes::{Description, who, whom};
use crate::job::ProcessId;
use crate::status::Scene;
use crate::status::death::Manner;
use crate::words::{count, ranks, seconds};
use itertools::Itertools;
use tracecap_wire::Action;
use tracecap_wire::link::is_launcher;

pub const NAME: &str = "launch-failure";
/// `MPI_Init` may take this long where every rank has come to it, or this where some have not.
const LARGE_START_NS: i64 = 60_000_000_000;
const STRAGGLER_NS: i64 = 2_000_000_000;

pub fn examine(scene: &Scene) -> Option<Stop> {
    singletons(scene).or_else(|| unstarted(scene))
}

/// The launcher as the user wrote it.
fn launcher(scene: &Scene) -> Option<String> {
    let mut names = scene.job.run.command.split([' ', '\'']).filter_map(|word| word.rsplit('/').next());
    names.find(|name| is_launcher(name)).map(Into::into)
}

fn singletons(scene: &Scene) -> Option<Stop> {
    let job = scene.job;
    let is_alone = |&process: &ProcessId| {
        job[process].world_size == Some(1)
            && job[process].launcher_size > Some(1)
            && job[process].mpi_library.is_some()
    };
    let alone = job.process_ids().filter(is_alone).collect_vec();
    // A rank may well start serial MPI programs of its own, and a launcher may hand out different serial tasks.
    if alone.len() < 2
        || job.processes.iter().any(|row| row.world_size > Some(1))
        || !alone.iter().map(|&process| &job[process].command).all_equal()
    {
        return None;
    }
    let (row, launcher) =
        (&job[alone[0]], launcher(scene).or(job[alone[0]].launcher.as_deref().map(Into::into))?);
    let library = row.mpi_library.as_deref().unwrap_or_default();
    let advice = match row.launcher.as_deref() {
        Some("slurm") => "Tell srun how to talk to that library: `srun --mpi=pmix` for Open MPI, `--mpi=pmi2` for the MPICH family. `srun --mpi=list` shows what there is.".into(),
        _ => format!("Start it with the mpirun that belongs to {library}: load the module that it was built with."),
    };
    let description = Description {
        summary: format!(
            "{launcher} started {}, and each became rank 0 of 1 and did the whole job alone. The program uses {library}, which does not understand that launcher.",
            count(alone.len(), "process")
        ),
        culprit: Some(launcher.into()),
        advice,
        admin_advice: None,
        evidence_sql:
            "SELECT host, pid, rank, world_size, launcher, launcher_size, mpi_library FROM processes".into(),
    };
    Some(Stop::new(NAME, alone, 0, description))
}

fn unstarted(scene: &Scene) -> Option<Stop> {
    let (job, has_failed) = (scene.job, scene.job.run.exit_status.is_some_and(|status| status != 0));
    if job.processes.iter().any(|row| row.mpi_library.is_some() || row.untraceable.is_some())
        || job.run.untraceable.is_some()
        || !job.run.trouble.is_empty()
    {
        return None;
    }
    let is_in_init = |&process: &ProcessId| {
        scene[process]
            .attempt()
            .is_some_and(|attempt| scene.sites[attempt.site].action() == Some(Action::Init))
    };
    let (in_init, status) =
        (job.process_ids().filter(is_in_init).collect_vec(), job.run.exit_status.unwrap_or(0));
    let launcher = launcher(scene)
        .or_else(|| job.processes.iter().find_map(|row| row.launcher.as_deref().map(Into::into)))?;
    let own_death = scene.death.as_ref().filter(|death| death.is_own());
    let (summary, advice, evidence_sql) = match (
        in_init.iter().filter_map(|&process| scene[process].since()).max(),
        own_death,
    ) {
        (_, Some(death)) if death.manner == Manner::OutOfMemory || !in_init.contains(&death.process) => {
            return None;
        }
        (_, Some(death)) => (
            format!("{} failed in MPI_Init, and no rank got past it.", who(job, &[death.process])),
            "Read the library's message in the job's output. Check that the launcher belongs to the program's MPI, and any transport that the settings ask for.",
            ENDS_SQL,
        ),
        (Some(since), _) => {
            let (size, present) = (
                job[in_init[0]].launcher_size.unwrap_or(0).min(1 << 24),
                in_init.iter().filter_map(|&process| job[process].rank).sorted().collect_vec(),
            );
            let missing = (0..size).filter(|rank| present.binary_search(rank).is_err()).collect_vec();
            if scene.moment - since < if missing.is_empty() { LARGE_START_NS } else { STRAGGLER_NS }
                && !(has_failed && job.run.stopped_by.is_none() && !missing.is_empty())
            {
                return None;
            }
            let others = if missing.is_empty() {
                "No rank got past it.".into()
            } else {
                format!("It was never reached by {}.", ranks(missing))
            };
            (
                format!(
                    "{} waited {} in MPI_Init. {others}",
                    crate::words::capitalised(&whom(job, &in_init)),
                    seconds((scene.moment - since).max(0) as f64)
                ),
                "Check that every host can be reached and has the program and its libraries, and what the missing ranks do before MPI_Init.",
                ENDS_SQL,
            )
        }
        (None, _)
            if has_failed
                && job.processes.is_empty()
                && job.run.stopped_by.is_none()
                && job.hosts.iter().all(|host| host.finished) =>
        {
            (
                format!("{launcher} failed with status {status} before any rank had reached MPI."),
                "Read its message in the job's output: most often the program or a library is missing, a host cannot be reached, or there are too few slots.",
                "SELECT command, host, directory, exit_status FROM runs",
            )
        }
        _ => return None,
    };
    let description = Description {
        culprit: Some(launcher.into()),
        summary,
        advice: advice.into(),
        admin_advice: None,
        evidence_sql: evidence_sql.into(),
    };
    Some(Stop::new(NAME, own_death.map(|death| death.process).into_iter().collect(), 0, description))
}
