//! A transfer waited for a peer to enter MPI again.

use super::{Case, Cause, Description};
use crate::words::count;

pub const CAUSE: Cause = Cause { name: "no-progress", describe, ..Cause::BASE };

fn describe(case: &Case) -> Description {
    let setting = match case.process().mpi_library.as_deref().unwrap_or_default() {
        library if library.starts_with("Open MPI") => "",
        library if library.starts_with("Intel") => " Or spend a core on it with I_MPI_ASYNC_PROGRESS=1.",
        _ => " Or spend a core on it with MPIR_CVAR_ASYNC_PROGRESS=1.",
    };
    Description {
        culprit: case.subject.clone(),
        summary: format!(
            "{} began a transfer with {} and then computed. The data did not move until the next MPI call, {}.",
            case.who(),
            case.subject.clone().unwrap_or_default(),
            count(case.times(), "time")
        ),
        advice: format!(
            "Call MPI_Test on the request now and then while computing, or finish it first.{setting}"
        ),
        admin_advice: None,
        evidence_sql: case.stalls_sql(),
    }
}
