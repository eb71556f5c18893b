//! A task outside the job took a rank's CPU.

use super::launcher::Launcher;
use super::{Case, Cause, Description};
use crate::timeline::Activity;
use crate::words::{count, numbered, quoted, seconds, some_of};
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "cpu-contention",
    claims: |_, spell| match &*spell.reason {
        OffCpu::PREEMPTED => spell.taken_by_process.is_none(),
        reason => reason == OffCpu::BLOCKED && spell.taken_by.as_deref() == Some(OffCpu::COLLECTOR),
    },
    detail: |spell| spell.taken_by.clone(),
    describe,
    cleared: |case| case.cleared("other tasks"),
    counts_at_start_up: false,
    drawn_as: Activity::Preempted,
    ..Cause::BASE
};

fn describe(case: &Case) -> Description {
    let (process, hosts) = (case.process(), some_of(&case.hosts()));
    let longest = case.longest_spell();
    let taker = match (&case.subject, longest.taken_by_pid, &longest.taken_by_user) {
        (Some(name), Some(pid), Some(user)) => format!("{name} (pid {pid}, {user})"),
        (Some(name), ..) => name.to_string(),
        _ => "a task that could not be seen".into(),
    };
    let summary = format!(
        "{} lost {} to {taker} {}, for {}.",
        case.who(),
        numbered("CPU", case.cpus()),
        count(case.times(), "time"),
        seconds(case.own_ns())
    );
    let beside = case.job.launch(case.origins[0].process).processes.clone();
    let on_host = beside.filter(|&other| case.job[other].host == process.host).count();
    let leave_room = match on_host {
        1 => "bind the job to other CPUs".into(),
        _ => format!("leave it a CPU with {}", Launcher::of(process).ranks_per_host(on_host - 1)),
    };
    let (advice, admin_advice) = match case.subject.as_deref() {
        Some(OffCpu::COLLECTOR) if longest.taken_by_user.is_none() => (
            format!(
                "This is tracecap's own agent, and an untraced run does not pay it. To be rid of it, {leave_room}."
            ),
            None,
        ),
        Some(name) => (
            format!("If {name} is yours, stop it. Otherwise {leave_room}, or exclude {hosts}."),
            Some(format!("Stop {name} on compute nodes, or pin it away from jobs.")),
        ),
        None => (
            format!(
                "It was too short-lived to name, or is hidden from you. Exclude {hosts}, or {leave_room}."
            ),
            Some(format!("Run `perf sched record` on {hosts} during the job to see the task.")),
        ),
    };
    let condition = match &case.subject {
        Some(name) => {
            format!("reason <> 'throttled' AND taken_by_process IS NULL AND taken_by = {}", quoted(name))
        }
        None => "reason = 'preempted' AND taken_by_process IS NULL AND taken_by IS NULL".into(),
    };
    let evidence_sql = case.spells_sql("cpu, taken_by, taken_by_pid", &condition);
    Description { culprit: case.subject.clone(), summary, advice, admin_advice, evidence_sql }
}
