//! MPI's shared memory is backed by a disk or network file system.

use super::{Case, Cause, Description};
use crate::job::Job;
use crate::words::{ranks, seconds};
use tracecap_schemas::tables::{OffCpu, Process};

pub const CAUSE: Cause = Cause {
    name: "shm-backing",
    claims: |process, spell| {
        spell.operation.as_deref() == Some(OffCpu::FAULT) && !process.stored_segments.is_empty()
    },
    describe,
    remark,
    ..Cause::BASE
};

fn remedy(process: &Process) -> &'static str {
    match process.mpi_library.as_deref().unwrap_or_default() {
        library if library.starts_with("Open MPI 4") => "Set OMPI_MCA_btl_vader_backing_directory=/dev/shm.",
        library if library.starts_with("Open MPI") => "Set OMPI_MCA_btl_sm_backing_directory=/dev/shm.",
        _ => "Point the library's shared-memory folder, or TMPDIR, at /dev/shm.",
    }
}

fn describe(case: &Case) -> Description {
    let (file, file_system) =
        case.process().stored_segments.first_key_value().map_or(("", ""), |(file, kind)| (file, kind));
    Description {
        culprit: Some(file.into()),
        summary: format!(
            "{} waited {} in page faults, with MPI's shared memory in {file}, on {file_system}.",
            case.who(),
            seconds(case.own_ns())
        ),
        advice: remedy(case.process()).into(),
        admin_advice: Some(
            "Mount a tmpfs on /dev/shm of every node, and make it the library's default.".into(),
        ),
        evidence_sql: case.spells_sql("state, wait_channel, operation", "operation = 'fault'"),
    }
}

fn remark(job: &Job) -> Option<String> {
    let stored = || job.processes.iter().filter(|process| !process.stored_segments.is_empty());
    let (file, file_system) = stored().next()?.stored_segments.first_key_value()?;
    let who = ranks(stored().filter_map(|process| process.rank));
    Some(format!(
        "MPI's shared memory for {who} is on {file_system}, in {file}. Write-back can stall it. {}",
        remedy(stored().next()?)
    ))
}
