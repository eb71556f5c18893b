//! What changed between runs, and what that cost. It serializes as the JSON comparison.

use crate::checks::size_cliff::{self, Offer};
use crate::derived::Sinks;
use crate::job::Job;
use crate::report::{Report, Summary, findings::of_problem};
use crate::setup::{self, Facts};
use crate::sites::Site;
use crate::{Scope, replay};
use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;
use tracecap_schemas::Archive;
use tracecap_schemas::tables::Finding;

/// Without repeats to measure it, runs are taken to vary by this share.
const ASSUMED_NOISE: f64 = 0.03;

#[derive(Debug, Serialize)]
pub struct Change {
    pub name: String,
    pub base: Option<String>,
    pub other: Option<String>,
}

/// Seconds for each rank, in the base and in the last run.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub base_s: f64,
    pub other_s: f64,
    pub within_noise: bool,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The base first. All else describes the last against it.
    pub runs: Vec<Summary>,
    pub wall: Difference,
    pub noise_s: f64,
    /// How many earlier runs had the base's set-up, and so measured the noise.
    pub repeats: usize,
    /// The last run's findings that cost more than in the base, each with that increase as `lost_s`.
    pub findings: Vec<Finding>,
    pub changes: Vec<Change>,
    /// What is amiss in the base too, though it cost little there.
    pub remarks: Vec<String>,
    /// Each list has the largest difference first.
    pub by_cause: Vec<Difference>,
    pub by_activity: Vec<Difference>,
    pub by_function: Vec<Difference>,
    pub by_call: Vec<Difference>,
    pub by_size: Vec<Difference>,
}

type Times = BTreeMap<String, f64>;

struct Run {
    report: Report,
    facts: Facts,
    /// Causes, activities, functions, call sites and sizes.
    times: [Times; 5],
    prices: Vec<Offer>,
}

fn total(times: impl IntoIterator<Item = (String, f64)>) -> Times {
    times.into_iter().into_grouping_map().sum().into_iter().collect()
}

impl Run {
    /// `base` may show what its calls cost on fewer ranks.
    fn new(archive: &Archive, base: Option<&Self>) -> Result<Self> {
        let job = Job::load(archive);
        let focus = Scope::everything(&job);
        let replayed = replay::run(archive, &job, &focus, &mut Sinks::default());
        let mut report = crate::Analysis::new(archive, &job, &focus, &replayed).report;
        let (prices, cliff) = (size_cliff::price_list(&replayed), size_cliff::CHECK.name);
        if let Some(base) = base.filter(|base| base.report.run.ranks < report.run.ranks) {
            report.findings.retain(|finding| *finding.cause != *cliff);
            let cliffs = size_cliff::cliffs(&job, &prices, &base.prices).into_iter();
            report.findings.extend(cliffs.filter_map(|problem| of_problem(cliff, problem, &job, &focus)));
        }
        let Some(profile) = &report.profile else {
            bail!("{} has no traced process, so there is nothing to compare", archive.path.display())
        };
        let widest = job.launches.iter().map(|launch| launch.processes.len()).max().unwrap_or(1);
        let each = |ns: f64| ns / 1e9 / widest as f64;
        let sizes = |site: &Site| {
            site.sizes().map(|(sizes, ns)| (format!("{}, {sizes}", site.name), each(ns))).collect_vec()
        };
        let times = [
            total(report.findings.iter().map(|finding| (finding.cause.to_string(), finding.lost_s))),
            total(profile.time.parts().map(|(name, share)| (name.into(), share * report.run.wall_s))),
            total(replayed.verdict.functions.iter().map(|(name, ns)| (name.to_string(), each(*ns)))),
            total(replayed.sites.all.iter().map(|site| (site.label(), each(site.time_ns)))),
            total(replayed.sites.all.iter().flat_map(sizes)),
        ];
        let mut facts = setup::facts(&job, &job.process_ids().collect_vec());
        let own = [
            ("command", report.run.command.to_string()),
            ("ranks", report.run.ranks.to_string()),
            ("hosts", job.host_names(job.process_ids()).iter().join(",")),
            (
                "binding",
                report.placement.as_ref().map(|placement| placement.summary.clone()).unwrap_or_default(),
            ),
            ("transport", report.network.carriers.iter().join(", ")),
            ("modules", job.run.modules.join(" ")),
        ];
        facts.extend(
            own.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value)),
        );
        Ok(Self { report, facts, times, prices })
    }
}

pub fn compare(archives: &[Archive]) -> Result<Comparison> {
    let mut runs = Vec::new();
    for archive in archives {
        runs.push(Run::new(archive, runs.first())?);
    }
    let [base, between @ .., last] = &runs[..] else { bail!("comparing takes two runs or more") };
    let repeats = between
        .iter()
        .filter(|run| setup::differing(&run.facts, &base.facts).all(|name| name == "hosts"))
        .collect_vec();
    let walls = repeats
        .iter()
        .chain([&base])
        .map(|run| run.report.run.wall_s)
        .minmax()
        .into_option()
        .unwrap_or_default();
    let noise_s = if repeats.is_empty() {
        ASSUMED_NOISE * base.report.run.wall_s
    } else {
        (walls.1 - walls.0).max(0.01 * walls.0)
    };
    let difference = |name: &str, base_s: f64, other_s: f64| Difference {
        name: name.into(),
        base_s,
        other_s,
        within_noise: (other_s - base_s).abs() <= noise_s,
    };
    let [by_cause, by_activity, by_function, by_call, by_size] = std::array::from_fn(|kind| {
        let (before, after) = (&base.times[kind], &last.times[kind]);
        let time = |times: &Times, name: &String| times.get(name).copied().unwrap_or(0.0);
        let all = before
            .keys()
            .merge(after.keys())
            .dedup()
            .map(|name| difference(name, time(before, name), time(after, name)));
        all.sorted_by(|a, b| (b.other_s - b.base_s).abs().total_cmp(&(a.other_s - a.base_s).abs()))
            .take(20)
            .collect()
    });
    let grown = |finding: &Finding| {
        let of_cause = |run: &Run| run.times[0].get(&*finding.cause).copied();
        let share = 1.0 - of_cause(base).unwrap_or(0.0) / of_cause(last)?.max(f64::MIN_POSITIVE);
        (of_cause(base).is_none() || finding.lost_s * share > noise_s)
            .then(|| Finding { lost_s: finding.lost_s * share, ..finding.clone() })
    };
    let change = |name: &String| Change {
        name: name.clone(),
        base: base.facts.get(name).cloned(),
        other: last.facts.get(name).cloned(),
    };
    Ok(Comparison {
        runs: runs.iter().map(|run| run.report.run.clone()).collect(),
        wall: difference("wall time", base.report.run.wall_s, last.report.run.wall_s),
        noise_s,
        repeats: repeats.len(),
        findings: last
            .report
            .findings
            .iter()
            .filter_map(grown)
            .sorted_by(crate::report::findings::order)
            .collect(),
        changes: setup::differing(&base.facts, &last.facts).map(change).collect(),
        remarks: base.report.remarks.clone(),
        by_cause,
        by_activity,
        by_function,
        by_call,
        by_size,
    })
}
