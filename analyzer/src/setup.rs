//! A job's set-up as named facts, to compare between runs and between hosts.

use crate::job::{Job, ProcessId};
use crate::words::some_of;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

pub type Facts = BTreeMap<String, String>;

/// Variables that launchers fill with each run's own ids, addresses and folders.
const PER_RUN: &[&str] = &[
    "SLURM_",
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_shmem_RUNTIME",
    "OMPI_MCA_cpu_type",
    "OMPI_MCA_num_procs",
    "PRTE_MCA_prte_launch_agent",
    "PMIX_MCA_",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    "MPICH_INTERFACE_HOSTNAME",
    "I_MPI_PIN_INFO",
    "I_MPI_PIN_MAP",
    "I_MPI_INFO",
    "I_MPI_HYDRA_UUID",
];

/// Where the processes differ in a fact, it lists each value.
pub fn facts(job: &Job, processes: &[ProcessId]) -> Facts {
    let mut facts = BTreeMap::<String, BTreeSet<String>>::new();
    let mut add = |name: String, value: &str| _ = facts.entry(name).or_default().insert(value.into());
    for host in job.host_names(processes.iter().copied()).iter().filter_map(|name| job.host(name)) {
        add("kernel".into(), &host.kernel);
        add("CPU".into(), &host.cpu_model);
        add("memory".into(), &format!("{:.0} GB", host.memory_bytes as f64 / 1e9));
        host.settings.iter().for_each(|(name, value)| add(name.clone(), value));
    }
    for process in processes.iter().map(|&process| &job[process]) {
        process.mpi_library.iter().for_each(|library| add("MPI".into(), library));
        for (name, value) in
            process.settings.iter().filter(|(name, _)| !PER_RUN.iter().any(|prefix| name.starts_with(prefix)))
        {
            let value = value.split(':').filter(|part| !part.contains("libtracecap")).join(":");
            if !value.is_empty() {
                add(name.clone(), &value);
            }
        }
        process.limits.iter().for_each(|(name, value)| add(format!("limit {name}"), value));
        process.mounts.iter().for_each(|(folder, kind)| add(format!("mount of {folder}"), kind));
        if process.mpi_library.is_some() {
            add(
                "MPI's shared memory".into(),
                process.stored_segments.values().next().map_or("in memory", String::as_str),
            );
        }
        for (path, version) in process.libraries.iter().filter(|(_, version)| !version.is_empty()) {
            let name = path.rsplit('/').next().and_then(|name| name.split(".so").next()).unwrap_or(path);
            add(format!("library {name}"), version);
        }
    }
    facts.into_iter().map(|(name, values)| (name, values.iter().join(" or "))).collect()
}

/// The names of the facts that differ. A library that only one side has loaded is no difference in set-up.
pub fn differing<'a>(a: &'a Facts, b: &'a Facts) -> impl Iterator<Item = &'a String> {
    let differs = |name: &&String| {
        a.get(*name) != b.get(*name)
            && (!name.starts_with("library ") || a.contains_key(*name) == b.contains_key(*name))
    };
    a.keys().merge(b.keys()).dedup().filter(differs)
}

/// Without the two limits that follow from a host's exact memory.
fn comparable(job: &Job, processes: &[ProcessId]) -> Facts {
    let mut facts = facts(job, processes);
    facts.retain(|name, _| !["limit processes", "limit pending_signals"].contains(&name.as_str()));
    facts
}

/// What sets some processes apart from others, each as `kernel (5.14, not 4.18)`.
pub fn differences(job: &Job, odd: &[ProcessId], usual: &[ProcessId]) -> Vec<String> {
    let (odd, usual) = (comparable(job, odd), comparable(job, usual));
    let value = |facts: &Facts, name: &String| facts.get(name).map_or("unset".into(), String::clone);
    differing(&odd, &usual)
        .map(|name| format!("{name} ({}, not {})", value(&odd, name), value(&usual, name)))
        .collect()
}

/// Says which hosts are set up unlike most.
pub fn odd_hosts(job: &Job) -> Option<String> {
    let ranks = job.process_ids().filter(|&process| job[process].mpi_library.is_some());
    let hosts = ranks.into_group_map_by(|&process| job[process].host.clone()).into_iter().sorted();
    let hosts = hosts.map(|(host, processes)| (host, comparable(job, &processes), processes)).collect_vec();
    let kinds = hosts.iter().counts_by(|(_, facts, _)| facts);
    let (_, usual, usual_processes) = hosts.iter().rev().max_by_key(|(_, facts, _)| kinds[facts])?;
    let odd = hosts.iter().filter(|(_, facts, _)| differing(facts, usual).next().is_some()).collect_vec();
    let differences = differences(job, &odd.first()?.2, usual_processes);
    Some(format!(
        "Unlike the other hosts: {}, in {}.",
        some_of(&odd.iter().map(|(host, ..)| host).collect_vec()),
        some_of(&differences)
    ))
}
