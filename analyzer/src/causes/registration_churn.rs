//! Time spent registering the same memory again.

use super::{Case, Cause, Description, Stretch};
use crate::job::Job;
use crate::timeline::Activity;
use crate::words::{count, seconds};
use foldhash::HashSet;
use tracecap_schemas::Text;

pub const CAUSE: Cause = Cause {
    name: "registration-churn",
    stretches,
    describe,
    cleared: |case| case.cleared("registration").filter(|_| !case.job.transport.registrations.is_empty()),
    drawn_as: Activity::Registering,
    ..Cause::BASE
};

fn stretches(job: &Job) -> Vec<Stretch> {
    let (mut seen, mut stretches) = (HashSet::default(), Vec::new());
    for row in job.transport.registrations.iter().filter(|row| row.error.is_none()) {
        if !seen.insert((row.process, &row.device, row.address)) {
            let place = Text::from(job.transport.place(&row.mpi_function, row.code));
            let calls = [(row.start_ns, row.duration_ns)]
                .into_iter()
                .chain(row.released_ns.zip(row.release_duration_ns));
            stretches.extend(calls.filter_map(|(start, ns)| {
                Stretch::in_call(job, row.process, row.tid, start, ns, Some(place.clone()))
            }));
        }
    }
    stretches
}

fn describe(case: &Case) -> Description {
    let library = case
        .job
        .transport
        .registrations
        .iter()
        .rev()
        .find_map(|row| row.library.as_deref())
        .unwrap_or_default();
    let advice = if library.starts_with("libuc") {
        "Keep and reuse your buffers, and leave UCX's cache on: UCX_IB_REG_METHODS=rcache before UCX 1.15, UCX_RCACHE_ENABLE=y since."
    } else if library.starts_with("libfabric") {
        "Keep and reuse your buffers, and turn libfabric's cache on: FI_MR_CACHE_MAX_COUNT above 0, with FI_MR_CACHE_MONITOR=memhooks."
    } else {
        "Register each buffer once, and keep the region."
    };
    Description {
        culprit: case.subject.clone(),
        summary: format!(
            "{} spent {} in {} to register and release memory that had been registered before, in {}.",
            case.who(),
            seconds(case.own_ns()),
            count(case.times(), "call"),
            case.subject.clone().unwrap_or_default()
        ),
        advice: advice.into(),
        admin_advice: None,
        evidence_sql: format!(
            "SELECT rank, address, max(bytes) AS bytes, count(*) AS times, sum(duration_ns) AS duration_ns FROM registrations \
             WHERE {} GROUP BY process, rank, address HAVING count(*) > 1 ORDER BY times DESC",
            case.rows_of_processes()
        ),
    }
}
