//! Lost time that the evidence does not explain: a call far slower than its size allows, or a thread that the
//! kernel held.

use super::{Case, Cause, Description};
use crate::words::seconds;
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "unexplained",
    claims: |_, spell| {
        *spell.reason == *OffCpu::BLOCKED && matches!(spell.state.as_deref(), Some("D" | "T" | "t"))
    },
    detail: |spell| spell.state.clone(),
    describe,
    counts_at_start_up: false,
    ..Cause::BASE
};

fn describe(case: &Case) -> Description {
    let (who, was, own) = (case.who(), case.one_or_many("was", "were"), seconds(case.own_ns()));
    let channel = case.origins[0].longest.as_ref().and_then(|spell| spell.wait_channel.as_ref());
    let (summary, advice) = match case.subject.as_deref() {
        Some("D") => (
            format!("{who} {was} blocked in {} for {own}.", channel.map_or("the kernel", |channel| channel)),
            "Its system call was none on storage, or could not be read. Run the rank under `strace -f -T -y` to see it.",
        ),
        Some(_) => (
            format!("{who} {was} stopped by a signal or a debugger for {own}."),
            "Find out what sends it SIGSTOP: a debugger, a profiler or the batch system's gang scheduling.",
        ),
        None => (
            format!("{who} {was} late after MPI calls that took far longer than their sizes explain."),
            "Look at that rank's longest calls in `mpi_calls`, and run it under `perf record -g` to see inside them.",
        ),
    };
    Description {
        culprit: None,
        summary,
        advice: advice.into(),
        admin_advice: None,
        evidence_sql: case.stalls_sql(),
    }
}
