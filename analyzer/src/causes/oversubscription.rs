//! The job's own ranks or threads share a CPU.

use super::launcher::Launcher;
use super::{Case, Cause, Description};
use crate::timeline::Activity;
use crate::words::{count, numbered, seconds};
use itertools::Itertools;
use tracecap_schemas::ranges;
use tracecap_schemas::tables::OffCpu;

const OWN_THREADS: &str = "threads";

pub const CAUSE: Cause = Cause {
    name: "oversubscription",
    claims: |_, spell| *spell.reason == *OffCpu::PREEMPTED && spell.taken_by_process.is_some(),
    detail: |spell| (spell.taken_by_process == Some(spell.process)).then(|| OWN_THREADS.into()),
    describe,
    cleared: |case| case.cleared("shared CPUs"),
    counts_at_start_up: false,
    drawn_as: Activity::Preempted,
    ..Cause::BASE
};

fn describe(case: &Case) -> Description {
    let (process, cpus) = (case.process(), case.cpus());
    let launcher = Launcher::of(process);
    let on_host = case.job.launch(case.origins[0].process).processes.clone();
    let on_host = on_host.filter(|&other| case.job[other].host == process.host).count();
    let host_cpus = case.job.host(&process.host).and_then(|host| ranges::parse(&host.cpus));
    let host_cpus = host_cpus.into_iter().flatten().flatten().count().max(1);
    let (rivals, advice) = match (&case.subject, host_cpus / on_host.max(1)) {
        (_, 0) => (
            "other ranks",
            format!(
                "{} has {} for {}. Start no more ranks than that with {}, or use more hosts.",
                process.host,
                count(host_cpus, "CPU"),
                count(on_host, "rank"),
                launcher.ranks_per_host(host_cpus)
            ),
        ),
        (Some(_), 1) => (
            case.one_or_many("its own threads", "their own threads"),
            "There is one CPU for each rank, so run one thread in each: set OMP_NUM_THREADS=1.".into(),
        ),
        (Some(_), each) => (
            case.one_or_many("its own threads", "their own threads"),
            format!(
                "Give each rank {each} CPUs with {}, and set OMP_NUM_THREADS={each}.",
                launcher.bind(each as i32)
            ),
        ),
        (None, _) => (
            case.one_or_many("another of the job's ranks", "each other"),
            format!(
                "Give each rank a core of its own with {}, and drop any other binding.",
                launcher.bind(1)
            ),
        ),
    };
    let bindings = case.processes().map(|process| &case.job[process].cpu_binding).unique().collect_vec();
    let bound = if let [only] = bindings[..] { format!(", while bound to {only}") } else { String::new() };
    let summary = format!(
        "{} shared {} with {rivals}{bound}, and stood in line for {}.",
        case.who(),
        numbered("CPU", cpus.iter().copied()),
        seconds(case.own_ns())
    );
    let whose = if case.subject.is_some() { "=" } else { "<>" };
    let evidence_sql = case.spells_sql(
        "cpu, taken_by, taken_by_pid",
        &format!("reason = 'preempted' AND taken_by_process {whose} process"),
    );
    Description {
        culprit: Some(ranges::format(cpus).into()),
        summary,
        advice,
        admin_advice: None,
        evidence_sql,
    }
}
