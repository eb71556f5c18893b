//! A cgroup throttled the job.

use super::{Case, Cause, Description};
use crate::timeline::Activity;
use crate::words::seconds;
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "cpu-quota",
    claims: |_, spell| *spell.reason == *OffCpu::THROTTLED,
    detail: |spell| spell.taken_by.clone(),
    describe,
    drawn_as: Activity::Preempted,
    ..Cause::BASE
};

fn describe(case: &Case) -> Description {
    let cgroup = case.subject.clone().unwrap_or_default();
    Description {
        summary: format!("{} used up the CPU quota of cgroup {cgroup}, and stood still for {}.", case.who(), seconds(case.own_ns())),
        advice: "Ask for a CPU for each rank and thread, or start fewer. A rank that waits in MPI uses up quota too.".into(),
        admin_advice: Some(format!("Raise cpu.max of {cgroup}, or confine jobs with a cpuset instead.")),
        evidence_sql: case.spells_sql("taken_by", "reason = 'throttled'"),
        culprit: Some(cgroup),
    }
}
