//! The job ran out of `/dev/shm`, descriptors or communicators.

use super::{ENDS_SQL, Stop, last_calls_sql};
use crate::causes::{Description, who};
use crate::status::Scene;
use crate::status::death::Manner;
use crate::words::count;
use tracecap_schemas::tables::Process;
use tracecap_wire::Action;

pub const NAME: &str = "resource-limit";
/// No library gives out fewer.
const MANY_COMMUNICATORS: i64 = 1000;

pub fn examine(scene: &Scene) -> Option<Stop> {
    let (job, death) = (
        scene.job,
        scene.death.as_ref().filter(|death| death.is_own() && death.manner != Manner::OutOfMemory)?,
    );
    let (row, who, held) = (
        &job[death.process],
        who(job, &[death.process]),
        scene.remains.communicators[death.process as usize],
    );
    let site = death.attempt.as_ref().map(|attempt| &scene.sites[attempt.site]);
    let place = site.map(|site| format!(" in {}", site.label())).unwrap_or_default();
    // A full /dev/shm shows as a bus error, or as a failure to set up shared memory.
    let needs_shared_memory = row.signal.as_deref() == Some("SIGBUS")
        || site.is_some_and(|site| matches!(site.action(), Some(Action::Init | Action::Create(..))));
    let (limit, summary, advice, admin_advice) = match row.exhausted.as_deref() {
        _ if held >= MANY_COMMUNICATORS
            && site.is_some_and(|site| matches!(site.action(), Some(Action::Create(..)))) =>
        {
            (
                "communicators",
                format!(
                    "{who} failed{place} while it held {}, windows or files that it had never freed.",
                    count(held, "communicator")
                ),
                "Free each with MPI_Comm_free, MPI_Win_free or MPI_File_close, or make it once and keep it.",
                None,
            )
        }
        Some(Process::DESCRIPTORS) => (
            Process::DESCRIPTORS,
            format!(
                "{who} failed{place} with all its descriptors in use{}.",
                row.limits
                    .get("open_files")
                    .map(|limit| format!(" (it started with a limit of {limit})"))
                    .unwrap_or_default()
            ),
            "Close the files that are no longer needed, or raise the limit with `ulimit -n $(ulimit -Hn)` before the launcher.",
            Some("Raise LimitNOFILE for the batch system's daemon."),
        ),
        Some(Process::SHARED_MEMORY) if needs_shared_memory => (
            Process::SHARED_MEMORY,
            format!(
                "{who} died{}{place} when /dev/shm was full.",
                row.signal.as_ref().map(|signal| format!(" of {signal}")).unwrap_or_default()
            ),
            "Delete what earlier jobs left in /dev/shm, or run fewer ranks on a host. In a container, raise `--shm-size`.",
            Some("Enlarge /dev/shm, and clear it between jobs."),
        ),
        _ => return None,
    };
    let evidence_sql =
        if limit == "communicators" { last_calls_sql(scene, &[death.process]) } else { ENDS_SQL.into() };
    let description = Description {
        culprit: Some(limit.into()),
        summary,
        advice: advice.into(),
        admin_advice: admin_advice.map(Into::into),
        evidence_sql,
    };
    Some(Stop::new(NAME, vec![death.process], death.at, description))
}
