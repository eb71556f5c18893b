//! The same work ran slower on one host or CPU. The agent times a fixed piece of arithmetic on each rank's CPU.

use super::{Case, Cause, Description};
use crate::job::{Job, ProcessId};
use crate::setup;
use crate::words::{numbered, some_of};
use itertools::Itertools;
use tracecap_schemas::tables::Counter;

pub const CAUSE: Cause = Cause {
    name: "slow-host",
    describe,
    cleared: |case| case.cleared("slow CPUs").filter(|_| paces(case.job).iter().flatten().nth(1).is_some()),
    ..Cause::BASE
};

const LEAST_READINGS: usize = 4;
/// CPUs differ by less than this through boost clocks alone.
const LEAST_FACTOR: f64 = 1.15;

/// The quartiles of the time that the arithmetic took.
type Pace = [f64; 3];

fn readings(job: &Job) -> impl Iterator<Item = &Counter> {
    job.transport.counters.iter().filter(|row| *row.name == *Counter::PACE)
}

/// Each process's, or its host's where it has too few readings of its own.
fn paces(job: &Job) -> Vec<Option<Pace>> {
    let quartiles = |mut times: Vec<i64>| {
        times.sort_unstable();
        (times.len() >= LEAST_READINGS)
            .then(|| [1, 2, 3].map(|part| times[(times.len() * part - 1) / 4] as f64))
    };
    let mut own = readings(job).map(|row| (row.process, row.value)).into_group_map();
    let hosts = readings(job).map(|row| (&row.host, row.value)).into_group_map();
    let hosts: foldhash::HashMap<_, _> =
        hosts.into_iter().map(|(host, times)| (host, quartiles(times))).collect();
    let pace = |row: &tracecap_schemas::tables::Process| {
        own.remove(&Some(row.process)).and_then(quartiles).or_else(|| *hosts.get(&row.host)?)
    };
    job.processes.iter().map(pace).collect()
}

/// For each process, how many times as long work takes there as for its launch's median rank.
pub fn slowness(job: &Job) -> Vec<f64> {
    let paces = paces(job);
    let of_launch = |processes: std::ops::Range<ProcessId>| {
        let paces = &paces[processes.start as usize..processes.end as usize];
        let known = paces.iter().flatten().sorted_by(|a, b| a[1].total_cmp(&b[1])).collect_vec();
        let usual = known.get(known.len().saturating_sub(1) / 2).copied().copied();
        paces.iter().map(move |pace| match pace.zip(usual) {
            Some((own, usual)) if own[0] > usual[2] && own[1] >= LEAST_FACTOR * usual[1] => {
                own[1] / usual[1].max(1.0)
            }
            _ => 1.0,
        })
    };
    job.launches.iter().flat_map(|launch| of_launch(launch.processes.clone())).collect()
}

fn describe(case: &Case) -> Description {
    let (job, worst, hosts) = (case.job, case.origins[0].process, case.hosts());
    let slowness = slowness(job);
    let is_fast = |process: &ProcessId| slowness[*process as usize] == 1.0;
    let fast = job.launch(worst).processes.clone().filter(is_fast).collect_vec();
    let is_whole_host = fast.iter().all(|&process| !hosts.contains(&job[process].host));
    let (place, differences) = if is_whole_host {
        (some_of(&hosts), setup::differences(job, &[worst], &fast[..fast.len().min(1)]))
    } else {
        let slow = case.processes().map(|process| Some(job[process].process)).collect_vec();
        let cpus = readings(job).filter(|row| slow.contains(&row.process));
        let cpus = cpus.filter_map(|row| row.device.as_ref()?.parse().ok());
        (format!("{} of {}", numbered("CPU", cpus), some_of(&hosts)), Vec::new())
    };
    let differs = if differences.is_empty() { String::new() } else { format!(": {}", some_of(&differences)) };
    Description {
        summary: format!(
            "{} ran slower than the others. The same arithmetic took {:.2} times as long on {place}{differs}.",
            case.who(),
            slowness[worst as usize]
        ),
        advice: format!("Keep the job off {place}."),
        admin_advice: Some(
            "Check the clock rate, the temperature and the power limit there, and the interrupts in /proc/interrupts.".into(),
        ),
        evidence_sql: format!(
            "SELECT host, device AS cpu, count(*) AS readings, median(value) AS ns FROM counters \
             WHERE name = '{}' GROUP BY 1, 2 ORDER BY ns DESC",
            Counter::PACE
        ),
        culprit: Some(format!("{place}{differs}").into()),
    }
}
