//! How a cause's cost is divided among its origins, and which of those are worth a finding.

use crate::blame::origins::Origin;
use crate::job::Job;
use crate::scope::Focus;
use foldhash::HashSet;

/// A finding is listed from this share of the run, or from this many nanoseconds however long the run.
const LISTED_SHARE: f64 = 0.02;
const LISTED_NS: f64 = 5e9;
/// A process is named in a finding if it has at least this share of the worst one's part in it.
const NAMED_SHARE: f64 = 0.2;

pub fn is_listed(lost_ns: f64, focus: &Focus) -> bool {
    lost_ns >= LISTED_NS.min(LISTED_SHARE * focus.length())
}

/// Each origin's part of `lost_ns`: first by the waiting that it caused, and the rest by its own lost time.
pub fn shares<'a>(
    job: &Job,
    origins: &[&'a Origin],
    lost_ns: f64,
) -> impl Iterator<Item = (&'a Origin, f64)> {
    let delay =
        |origin: &Origin| origin.wait_ns / (job.launch(origin.process).processes.len().max(2) - 1) as f64;
    let delays: f64 = origins.iter().map(|origin| delay(origin)).sum();
    let own: f64 = origins.iter().map(|origin| origin.own_ns).sum();
    let by_delay = if own > 0.0 { lost_ns.min(delays) } else { lost_ns };
    origins.iter().map(move |&origin| {
        (
            origin,
            by_delay * delay(origin) / delays.max(1.0) + (lost_ns - by_delay) * origin.own_ns / own.max(1.0),
        )
    })
}

/// Where no function is known, nothing says that a rank with half the share of the one before has the same trouble.
pub fn split_off_lesser<'a>(
    shares: &mut Vec<(&'a Origin, f64)>,
    focus: &Focus,
) -> Option<Vec<(&'a Origin, f64)>> {
    let first = 1 + shares.windows(2).position(|pair| 2.0 * pair[1].1 <= pair[0].1)?;
    is_listed(shares[first].1, focus).then(|| shares.split_off(first))
}

/// The origins that a finding names, of `shares` in falling order. A rank that took another's CPU is named with it,
/// though it may have lost its own only while it waited anyway.
pub fn named<'a>(job: &Job, shares: &[(&'a Origin, f64)]) -> Vec<&'a Origin> {
    let (large, small) = shares.split_at(shares.partition_point(|(_, ns)| *ns >= NAMED_SHARE * shares[0].1));
    let takers: HashSet<_> =
        large.iter().filter_map(|(origin, _)| origin.longest.as_ref()?.taken_by_process).collect();
    let rivals = small.iter().filter(|(origin, _)| takers.contains(&job[origin.process].process));
    large.iter().chain(rivals).map(|(origin, _)| *origin).collect()
}
