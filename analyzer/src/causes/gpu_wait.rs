//! A rank was late because it waited in a GPU runtime.

use super::{Case, Cause, Description, Stretch};
use crate::job::Job;
use crate::words::seconds;
use tracecap_schemas::tables::is_gpu_driver;

pub const CAUSE: Cause = Cause {
    name: "gpu-wait",
    stretches,
    // A runtime that is linked in statically cannot be wrapped, but it spins or sleeps in the driver.
    sampled: is_gpu_driver,
    claims: |_, spell| spell.taken_by.as_deref().is_some_and(is_gpu_driver),
    detail: |spell| spell.taken_by.clone(),
    describe,
    counts_at_start_up: false,
    ..Cause::BASE
};

fn stretches(job: &Job) -> Vec<Stretch> {
    let waits = job.transport.events.iter().filter(|row| &*row.event == "gpu-wait");
    waits
        .filter_map(|row| {
            let place = job.transport.place(&row.subject, row.code).into();
            Stretch::in_call(job, row.process, row.tid, row.start_ns, row.duration_ns, Some(place))
        })
        .collect()
}

fn describe(case: &Case) -> Description {
    Description {
        culprit: case.subject.clone(),
        summary: format!(
            "{} waited for a GPU for longer than {}: {} in {}.",
            case.who(),
            case.one_or_many("its peers", "their peers"),
            seconds(case.own_ns()),
            case.subject.as_deref().unwrap_or("its runtime")
        ),
        advice: "Check that each rank has a GPU of its own and an equal share of the work. If so, profile that rank's kernels with the vendor's tool.".into(),
        admin_advice: Some("Check that GPU's clocks and temperature, and who else uses it.".into()),
        evidence_sql: case.stalls_sql(),
    }
}
