//! Memory registration failed. The process's limit and the adapter's give the same errno, so the bytes that were
//! registered at the time tell them apart.

use super::{Check, Problem, span, who};
use crate::causes::Description;
use crate::job::Job;
use crate::words::{bytes, count};
use itertools::Itertools;
use tracecap_schemas::Text;
use tracecap_schemas::tables::Registration;

pub const CHECK: Check = Check { name: "registration-failure", examine: |job, _| examine(job) };

const PAGE: i64 = 4096;
/// Queues are pinned too, and have no row here.
const OTHER_PINNED_BYTES: i64 = 1 << 20;

struct Failure<'a> {
    row: &'a Registration,
    live_bytes: i64,
    limit: Option<i64>,
}

/// The kernel counts whole pages.
fn pinned(row: &Registration) -> i64 {
    (row.address.rem_euclid(PAGE).saturating_add(row.bytes).saturating_add(PAGE - 1)) / PAGE * PAGE
}

/// The failures among one process's registrations.
fn failures<'a>(job: &Job, rows: &'a [Registration]) -> Vec<Failure<'a>> {
    let limit = job.id(rows[0].process).and_then(|id| job[id].limits.get("locked_memory")?.parse().ok());
    let mut releases =
        rows.iter().filter_map(|row| Some((row.released_ns?, pinned(row)))).sorted().peekable();
    let (mut live_bytes, mut failures) = (0i64, Vec::new());
    for row in rows {
        releases
            .peeking_take_while(|(at, _)| *at <= row.start_ns)
            .for_each(|(_, bytes)| live_bytes = live_bytes.saturating_sub(bytes));
        match row.error.as_deref() {
            None => live_bytes = live_bytes.saturating_add(pinned(row)),
            // Libraries try out kinds of memory and of access, and go on with what works.
            Some("EOPNOTSUPP" | "EINVAL" | "EFAULT" | "ENOSYS")
                if row.mpi_function.as_ref().is_some_and(|name| name.starts_with("MPI_Init")) => {}
            Some(_) => failures.push(Failure { row, live_bytes, limit }),
        }
    }
    failures
}

fn culprit(failure: &Failure) -> Option<&'static str> {
    // A process that is past its limit already is exempt from it.
    let is_at_limit = |limit: i64| {
        failure.live_bytes <= limit
            && failure.live_bytes.saturating_add(pinned(failure.row)) > limit - OTHER_PINNED_BYTES
    };
    match failure.row.error.as_deref() {
        Some("ENOMEM" | "EPERM") if failure.limit.is_some_and(is_at_limit) => Some("memlock"),
        Some("ENOMEM" | "EAGAIN" | "ENOSPC" | "EBUSY") => Some("device"),
        _ => None,
    }
}

fn examine(job: &Job) -> Vec<Problem> {
    let all = job
        .transport
        .registrations
        .chunk_by(|a, b| a.process == b.process)
        .flat_map(|rows| failures(job, rows));
    let groups = all.into_group_map_by(culprit).into_iter().sorted_by_key(|(culprit, _)| *culprit);
    groups.map(|(culprit, failures)| problem(job, culprit, &failures)).collect()
}

fn problem(job: &Job, culprit: Option<&str>, failures: &[Failure]) -> Problem {
    let spans = failures
        .iter()
        .filter_map(|Failure { row, .. }| {
            span(job, row.process, row.start_ns, row.start_ns.saturating_add(row.duration_ns))
        })
        .collect_vec();
    let Failure { row, live_bytes, limit } = failures[0];
    let is_live = |other: &&Registration| {
        other.host == row.host
            && other.error.is_none()
            && other.start_ns < row.start_ns
            && other.released_ns.is_none_or(|ns| ns > row.start_ns)
    };
    let on_host =
        job.transport.registrations.iter().filter(is_live).map(|other| pinned(other) as f64).collect_vec();
    let max_regions = job
        .transport
        .devices
        .iter()
        .find(|device| device.device == row.device)
        .and_then(|device| device.limits.get("max_mr"));
    let (smallest, largest) =
        failures.iter().map(|failure| failure.row.bytes).minmax().into_option().unwrap_or_default();
    let sizes = [smallest, largest].into_iter().dedup().map(|size| bytes(size as f64)).join(" to ");
    let (verdict, advice, admin_advice) = match culprit {
        Some("memlock") => (
            "That is the locked-memory limit.",
            "Run `ulimit -l unlimited` before the launcher; under Slurm, add `--propagate=MEMLOCK`.",
            Some("Set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for slurmd.".into()),
        ),
        Some(_) => (
            "So the adapter ran out, not `ulimit -l`.",
            "Register less at once: run fewer ranks on a host, or cap the library's registration cache.",
            Some(format!("Enlarge the translation table of {}; for mlx4, raise log_mtts_per_seg of mlx4_core.", row.device)),
        ),
        None => ("No limit was hit.", "Check that the buffer is mapped, and that the device supports the access flags.", None),
    };
    let description = Description {
        culprit: culprit.map(Text::from),
        summary: format!(
            "{} had {} of {sizes} on {} fail with {}. At the first, the process held {} against a limit of {}, and its host {} in {}{}. \
             {verdict} The cost is that of the failed calls; `tracecap compare` with a good run shows that of any fallback.",
            who(job, &spans),
            count(failures.len(), "registration"),
            row.device,
            row.error.clone().unwrap_or_default(),
            bytes(live_bytes as f64),
            limit.map_or("none".into(), |limit| bytes(limit as f64)),
            bytes(on_host.iter().fold(0.0, |sum, bytes| sum + bytes)),
            count(on_host.len(), "region"),
            max_regions.map(|most| format!(" of {most}")).unwrap_or_default()
        ),
        advice: advice.into(),
        admin_advice,
        evidence_sql: "SELECT rank, host, device, start_ns, bytes, error, mpi_function FROM registrations WHERE error IS NOT NULL ORDER BY start_ns".into(),
    };
    Problem::new(spans, description)
}
