//! What the archive does not show, so that no reader takes silence for health.

use crate::job::Job;
use crate::replay::Replayed;
use crate::words::{count, ranks, seconds, some_of};
use itertools::Itertools;

/// Why an archive holds no process.
pub fn why_empty(job: &Job) -> String {
    match (job.run.trouble.first().or(job.run.untraceable.as_ref()), job.run.exit_status) {
        (Some(reason), _) => reason.to_string(),
        (_, None) => "the command has made no MPI, RDMA or TCP call so far".into(),
        (_, Some(0)) => {
            "the command made no MPI call and no connection, or something on the way to the ranks cleared LD_PRELOAD".into()
        }
        (_, Some(status)) => format!("the command failed with status {status} before any MPI call"),
    }
}

pub fn not_seen(job: &Job, replayed: &Replayed, traffic: &super::Traffic, is_live: bool) -> Vec<String> {
    let mut gaps =
        job.run.trouble.iter().map(|trouble| format!("the rest of the run, as {trouble}")).collect_vec();
    let silent = job
        .hosts
        .iter()
        .filter(|host| !host.finished && !is_live && job.run.trouble.is_empty())
        .collect_vec();
    if let Some(first) = silent.iter().map(|host| host.end_ns).min() {
        let hosts = some_of(&silent.iter().map(|host| &host.host).unique().collect_vec());
        gaps.push(format!(
            "{hosts} after {}, when the agent there was last heard",
            seconds(job.run_time(first).max(0) as f64)
        ));
    }
    let watched = job
        .process_ids()
        .filter_map(|process| Some((job[process].untraceable.clone()?, process)))
        .into_group_map();
    for (why, processes) in watched.into_iter().sorted() {
        gaps.push(format!("the calls of {}: the program {why}", crate::causes::whom(job, &processes)));
    }
    if let Some(from) = replayed.summed_from {
        gaps.push(format!("single calls from {} until the newest: past --max-size, only their totals and the longest were kept", seconds(from as f64)));
    }
    if let Some(host) =
        job.hosts.iter().filter(|host| host.thinned_ns.is_some()).min_by_key(|host| host.thinned_ns)
    {
        let from = seconds(job.run_time(host.thinned_ns.unwrap_or(0)) as f64);
        gaps.push(format!("samples, short spells off the CPU and perhaps transport events from {from} on, to stay within --max-size"));
    }
    let ranks_of =
        |processes: &mut dyn Iterator<Item = u32>| ranks(processes.filter_map(|process| job[process].rank));
    for launch in job.launches.iter().filter(|launch| launch.untraced_ranks().next().is_some()) {
        let is_static = job[launch.processes.start].untraceable.is_some();
        let hint = if is_static {
            " (on other hosts, such a program takes `mpirun tracecap run -- ./app`)"
        } else {
            ""
        };
        gaps.push(format!(
            "{}: not traced, so nothing is blamed there{hint}",
            ranks(launch.untraced_ranks())
        ));
    }
    for library in
        job.processes.iter().filter(|row| !row.mpi_known).filter_map(|row| row.mpi_library.as_ref()).unique()
    {
        gaps.push(format!(
            "peers, sizes and waits: the ABI of {library} is unknown, so calls were only timed"
        ));
    }
    let refusals =
        job.hosts.iter().filter_map(|host| Some((host.perf_refused.clone()?, &host.host))).into_group_map();
    for (reason, hosts) in refusals.into_iter().sorted() {
        gaps.push(format!("functions on {}: {reason}", some_of(&hosts.into_iter().unique().collect_vec())));
    }
    if !replayed.distrusted.is_empty() {
        let who = ranks_of(&mut replayed.distrusted.iter().copied());
        gaps.push(format!("waits that involve {who}, from the first missing call on"));
    }
    if job.processes.iter().any(|row| row.lost_scheduler_events > 0) {
        let who = ranks_of(&mut job.process_ids().filter(|&process| job[process].lost_scheduler_events > 0));
        gaps.push(format!("some context switches and samples of {who}"));
    }
    if !traffic.unobserved_devices.is_empty() {
        gaps.push(format!(
            "posts and completions on {}: it was idle, or its data path bypasses verbs",
            some_of(&traffic.unobserved_devices)
        ));
    } else if traffic.carriers.is_empty() && job.clock_hosts.len() > 1 {
        gaps.push("what carried the data between hosts: it was neither verbs nor TCP".into());
    }
    if replayed.stray_calls > 0 {
        gaps.push(format!("{} of processes whose own rows are missing", count(replayed.stray_calls, "call")));
    }
    for (number, what, partner) in [
        (replayed.totals.unmatched_sends, "send", "receive"),
        (replayed.totals.unmatched_receives, "receive", "send"),
    ] {
        gaps.extend((number > 0).then(|| format!("the matching {partner} of {}", count(number, what))));
    }
    gaps
}
