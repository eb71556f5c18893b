//! Transfers were slow on every rank alike, and nothing that was captured says why.

use super::Problem;
use crate::causes::Description;
use crate::job::Job;
use crate::replay::Replayed;
use crate::words::{quoted, seconds};
use itertools::Itertools;

/// No peer is a yardstick here, so it takes more than other findings do: this share of the run, within these bounds.
const LEAST_SHARE: f64 = 0.2;
const LEAST_NS: std::ops::RangeInclusive<f64> = 1e9..=5e9;

/// `explained_ns` is the cost of what the checks have found.
pub fn examine(job: &Job, Replayed { verdict, sites, .. }: &Replayed, explained_ns: f64) -> Option<Problem> {
    let least_ns = (LEAST_SHARE * job.wall_ns as f64).clamp(*LEAST_NS.start(), *LEAST_NS.end());
    let lost_ns = Some(verdict.too_slow_for_all(job) - explained_ns).filter(|&ns| ns >= least_ns)?;
    let slow = || {
        job.process_ids().flat_map(|process| {
            verdict.processes[process as usize].too_slow.iter().map(move |slow| (process, slow))
        })
    };
    let by_site =
        slow().map(|(_, slow)| (slow.site, slow.span.end - slow.span.start)).into_grouping_map().sum();
    let site = &sites[by_site.into_iter().max_by_key(|&(site, ns)| (ns, site))?.0];
    let spans = slow().map(|(process, slow)| (process, slow.span.clone())).collect_vec();
    let description = Description {
        culprit: None,
        summary: format!(
            "Every rank's transfers took at least {} longer than their sizes explain, with nobody late, most of all in {}.",
            seconds(lost_ns),
            site.label()
        ),
        advice:
            "Look at `counters` for that time, and run a rank under `perf record -g` to see inside that call."
                .into(),
        admin_advice: Some("Check the switches' error and congestion counters for that time.".into()),
        evidence_sql: format!(
            "SELECT rank, start_ns, duration_ns, bytes FROM mpi_calls WHERE function = {} AND call_site = {} \
             ORDER BY duration_ns DESC LIMIT 1000",
            quoted(&site.name),
            quoted(&site.place)
        ),
    };
    Some(Problem { lost_ns: Some(lost_ns), is_failure: false, ..Problem::new(spans, description) })
}
