//! Moving between CPUs slowed a rank: the moves themselves, and the work on cold caches after them.

use super::launcher::Launcher;
use super::{Case, Cause, Description};
use crate::timeline::Activity;
use crate::words::{count, numbered, seconds};
use tracecap_schemas::ranges;
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "migration",
    claims: |_, spell| *spell.reason == *OffCpu::MIGRATING,
    describe,
    cleared: |case| match case.times() {
        0 => Some("migrations (none)".into()),
        times => Some(format!("migrations ({times}, costing {})", seconds(case.lost_ns))),
    },
    counts_at_start_up: false,
    drawn_as: Activity::Preempted,
    ..Cause::BASE
};

fn describe(case: &Case) -> Description {
    Description {
        culprit: Some(ranges::format(case.cpus()).into()),
        summary: format!(
            "{} moved between {} {}, and lost {} to the moves and to cold caches.",
            case.who(),
            numbered("CPU", case.cpus()),
            count(case.times(), "time"),
            seconds(case.own_ns())
        ),
        advice: format!(
            "Bind each rank to a core with {}, and see that the program does not set its own affinity.",
            Launcher::of(case.process()).bind(1)
        ),
        admin_advice: None,
        evidence_sql: format!(
            "SELECT rank, host, time_ns, from_cpu, to_cpu FROM migrations WHERE {} ORDER BY time_ns",
            case.rows_of_processes()
        ),
    }
}
