//! A rank crashed, aborted or was killed.

use super::{ENDS_SQL, Stop};
use crate::causes::{Description, who};
use crate::status::Scene;
use crate::status::death::{Death, Manner};
use crate::status::standing::Standing;
use crate::words::{bytes, seconds};

pub const NAME: &str = "rank-died";

/// Where a hang explains the end, it is beside the point who ended it, unless that was the time limit.
pub fn examine(scene: &Scene, is_explained: bool) -> Option<Stop> {
    let (job, death) = (scene.job, scene.death.as_ref()?);
    if is_explained && death.manner != Manner::TimeLimit || death.was_for_hang() {
        return None;
    }
    let (row, when) = (&job[death.process], seconds(death.at as f64));
    let is_whole_job = matches!(death.manner, Manner::TimeLimit | Manner::Stopped(_));
    let processes = if is_whole_job {
        scene.shown().filter(|&process| !job[process].clean_exit).collect()
    } else {
        vec![death.process]
    };
    let (who, place) = (who(job, &processes), place(scene, death));
    let status = row
        .exit_status
        .or(job.run.exit_status)
        .map(|status| format!(" with status {status}"))
        .unwrap_or_default();
    let (culprit, summary, advice) = match &death.manner {
        Manner::TimeLimit => (
            Some("SIGTERM".into()),
            format!(
                "The job reached its time limit{} after {when}, and Slurm ended it.",
                job.run
                    .time_limit_s
                    .map(|limit| format!(" of {}", seconds(limit as f64 * 1e9)))
                    .unwrap_or_default()
            ),
            "Unless another finding says why it was slow, ask for more with `--time`, or write checkpoints.",
        ),
        Manner::Stopped(signal) => (
            Some(signal.clone()),
            format!("The job was ended from outside by {signal} after {when}. No rank had failed."),
            "Find who sent it: you, `timeout`, `scancel` or the batch system.",
        ),
        Manner::Killed(signal) => (
            row.signal.clone(),
            format!(
                "{who} was the first to die, killed by {signal} after {when}{place}. The kernel's OOM killer had not struck."
            ),
            "Find who sent it: a user, the launcher after a time-out or a lost host, or the batch system.",
        ),
        Manner::OutOfMemory => (
            Some("oom".into()),
            format!(
                "{who} was killed by the OOM killer after {when}{place}, with at least {} in use.",
                bytes(row.peak_memory_bytes.unwrap_or(0) as f64)
            ),
            "Ask for more memory, as with `--mem`, or run fewer ranks on a host.",
        ),
        Manner::Crashed(signal) => (
            Some(signal.clone()),
            format!("{who} was the first to die: it crashed with {signal} after {when}{place}."),
            "Look at that rank's own error output, and at its core after `ulimit -c unlimited`. The others only followed.",
        ),
        Manner::Aborted => (
            Some("MPI_Abort".into()),
            format!("{who} ended the job{status} after {when}{place}."),
            "Look at that line, and at what the rank printed before it.",
        ),
        Manner::MpiError => (
            death
                .attempt
                .as_ref()
                .map(|attempt| format!("an error in {}", scene.sites[attempt.site].name).into()),
            format!(
                "{who} was the first to end{status}, after {when}{place}. That is how MPI ends a job on an error."
            ),
            "Check that call's arguments against the library's message in the job's output.",
        ),
        Manner::Exited => (
            row.exit_status.map(|status| format!("exit status {status}").into()),
            format!(
                "{who} was the first to end{status}, after {when}{place}{}.",
                if row.mpi_library.is_some() { ", without MPI_Finalize" } else { "" }
            ),
            "Look at that rank's own error output. The others only followed.",
        ),
    };
    let description = Description {
        culprit,
        summary,
        advice: advice.into(),
        admin_advice: None,
        evidence_sql: ENDS_SQL.into(),
    };
    let stop = Stop::new(NAME, processes, death.at, description);
    Some(if is_whole_job { stop } else { stop.with_waiters(scene) })
}

fn place(scene: &Scene, death: &Death) -> String {
    match (&death.attempt, &scene[death.process]) {
        (Some(attempt), _) => format!(", in {}", scene.sites[attempt.site].label()),
        (_, Standing::Outside { after: Some(site), since, .. }) => format!(
            ", {} after its last call, {}",
            seconds((death.at - since).max(0) as f64),
            scene.sites[*site].label()
        ),
        _ => String::new(),
    }
}
