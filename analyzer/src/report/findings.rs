//! Makes findings of the checks' problems, the causes' costs and what stopped the job.

use super::shares::{is_listed, named, shares, split_off_lesser};
use crate::blame::origins::{BUCKETS, spread};
use crate::causes::{CAUSES, Case, Description, OWN_WORK, UNEXPLAINED};
use crate::checks::{CHECKS, Problem, slow_transfers};
use crate::job::Job;
use crate::replay::Replayed;
use crate::scope::Focus;
use crate::status::Scene;
use crate::status::stops::{self, Stop};
use itertools::Itertools;
use std::ops::Range;
use tracecap_schemas::tables::Finding;

/// The failures that explain a transfer that never ends, or a death right after them.
const FATAL_BELOW_MPI: [&str; 3] = ["connection-failure", "registration-failure", "rdma-retry"];
const TIMELINE_PARTS: usize = 20;

#[derive(Default)]
pub struct Judgement {
    /// Worst first.
    pub findings: Vec<Finding>,
    pub ruled_out: Vec<String>,
    pub remarks: Vec<String>,
}

pub fn judge(job: &Job, focus: &Focus, replayed: &Replayed, scene: &Scene) -> Judgement {
    let mut judged = Judgement::default();
    let explained_ns = judged.add_checks(job, focus, replayed);
    (0..CAUSES.len()).for_each(|cause| judged.add_cause(cause, explained_ns, job, focus, replayed));
    stops::examine(scene)
        .into_iter()
        .filter_map(|stop| of_stop(stop, job, focus))
        .for_each(|stop| judged.add_stop(stop, job));
    judged.findings.sort_by(order);
    judged
}

impl Judgement {
    /// Returns how much of the replay's unexplained time they account for.
    fn add_checks(&mut self, job: &Job, focus: &Focus, replayed: &Replayed) -> f64 {
        let mut explained_ns = 0.0;
        for check in CHECKS {
            for problem in (check.examine)(job, replayed) {
                let explains = problem.explains_slow_calls;
                let finding = of_problem(check.name, problem, job, focus);
                explained_ns +=
                    finding.as_ref().filter(|_| explains).map_or(0.0, |finding| finding.lost_s * 1e9);
                self.findings.extend(finding);
            }
        }
        let rest = slow_transfers::examine(
            job,
            replayed,
            self.findings.iter().map(|finding| finding.lost_s * 1e9).sum(),
        );
        self.findings
            .extend(rest.and_then(|problem| of_problem(CAUSES[UNEXPLAINED].name, problem, job, focus)));
        explained_ns
    }

    fn add_cause(&mut self, index: usize, explained_ns: f64, job: &Job, focus: &Focus, replayed: &Replayed) {
        let (Replayed { verdict, sites, .. }, cause) = (replayed, CAUSES[index]);
        let origins = verdict.origins.iter().filter(|origin| origin.cause == index).collect_vec();
        let lost_ns = verdict.gains[index].max(0.0);
        let case =
            |subject, origins, lost_ns| Case { job, verdict, sites, cause: index, subject, origins, lost_ns };
        let before = self.findings.len();
        let subjects =
            shares(job, &origins, lost_ns).into_group_map_by(|(origin, _)| (cause.subject)(origin, verdict));
        let subjects = subjects.into_iter().flat_map(|(subject, mut shares)| {
            shares.sort_by(|a, b| b.1.total_cmp(&a.1));
            let lesser = (index == OWN_WORK && subject.is_none())
                .then(|| split_off_lesser(&mut shares, focus))
                .flatten();
            [shares].into_iter().chain(lesser).map(move |shares| (subject.clone(), shares))
        });
        for (subject, shares) in subjects {
            let lost_ns: f64 = shares.iter().map(|(_, ns)| ns).sum();
            let lost_ns =
                if index == UNEXPLAINED && subject.is_none() { lost_ns - explained_ns } else { lost_ns };
            if is_listed(lost_ns, focus) {
                let wait_ns = shares.iter().map(|(origin, _)| origin.wait_ns).sum();
                self.findings.push(of_case(&case(subject, named(job, &shares), lost_ns), wait_ns, focus));
            }
        }
        if self.findings.len() == before {
            self.ruled_out.extend((cause.cleared)(&case(None, origins, lost_ns)));
            self.remarks.extend((cause.remark)(job));
        }
    }

    /// A failure below MPI that led to it has stopped the job too.
    fn add_stop(&mut self, stop: Finding, job: &Job) {
        let is_below = |finding: &&mut Finding| {
            FATAL_BELOW_MPI.contains(&&*finding.cause)
                && finding.ranks.iter().any(|rank| stop.ranks.contains(rank))
        };
        let is_fatal = |finding: &&mut Finding| match &*stop.cause {
            "stuck-transfer" => true,
            "rank-died" => {
                stop.ranks.len() == 1
                    && (finding.to_s - stop.from_s).abs() < 1.0 + job.wall_ns as f64 / 1e9 / BUCKETS as f64
            }
            _ => false,
        };
        self.findings
            .iter_mut()
            .filter(is_below)
            .filter(is_fatal)
            .for_each(|finding| finding.stopped_job = true);
        self.findings.push(stop);
    }
}

/// Whatever stopped the job first, then by cost.
pub fn order(a: &Finding, b: &Finding) -> std::cmp::Ordering {
    let first = |finding: &Finding| {
        (!finding.stopped_job, stops::precedence(&finding.cause).filter(|_| finding.stopped_job))
    };
    first(a).cmp(&first(b)).then(b.lost_s.total_cmp(&a.lost_s)).then_with(|| a.summary.cmp(&b.summary))
}

/// Its cost is all the time from then on. None where it came after the focus.
fn of_stop(stop: Stop, job: &Job, focus: &Focus) -> Option<Finding> {
    let (mut buckets, until) = ([0.0; BUCKETS], if stop.stopped_job { job.wall_ns } else { stop.since });
    spread(&mut buckets, focus, stop.since, until, 1e3);
    (stop.since <= focus.span.end).then(|| Finding {
        stopped_job: stop.stopped_job,
        from_s: stop.since as f64 / 1e9,
        to_s: until as f64 / 1e9,
        lost_s: focus.overlap(stop.since, until) / 1e9,
        wait_s: stop.wait_ns / 1e9,
        ranks: stop.processes.iter().filter_map(|&process| job[process].rank).sorted().dedup().collect(),
        hosts: job.host_names(stop.processes),
        ..finding(stop.cause, stop.description, buckets, focus)
    })
}

fn of_case(case: &Case, wait_ns: f64, focus: &Focus) -> Finding {
    let cause = CAUSES[case.cause];
    let mut description = (cause.describe)(case);
    let made_others_wait = wait_ns >= case.lost_ns / 10.0;
    description.summary =
        [description.summary].into_iter().chain(case.waiting().filter(|_| made_others_wait)).join(" ");
    let mut buckets = [0.0; BUCKETS];
    for origin in &case.origins {
        let timeline = if made_others_wait { &origin.wait_timeline } else { &origin.own_timeline };
        buckets.iter_mut().zip(timeline).for_each(|(sum, ns)| *sum += ns);
    }
    let (lost_s, wait_s) = (case.lost_ns / 1e9, wait_ns / 1e9);
    Finding {
        lost_s,
        wait_s,
        ranks: case.ranks(),
        hosts: case.hosts(),
        ..finding(cause.name, description, buckets, focus)
    }
}

/// None where it lies outside the focus, or cost too little.
pub fn of_problem(cause: &str, problem: Problem, job: &Job, focus: &Focus) -> Option<Finding> {
    let Problem { mut spans, lost_ns, description, is_failure, .. } = problem;
    let length = |span: &Range<i64>| (span.end - span.start) as f64;
    let whole: f64 = spans.iter().map(|(_, span)| length(span)).sum();
    spans.retain(|(process, span)| {
        focus.has(*process) && span.start <= focus.span.end && span.end >= focus.span.start
    });
    let share_in_focus =
        spans.iter().map(|(_, span)| focus.overlap(span.start, span.end)).sum::<f64>() / whole.max(1.0);
    spans.sort_by_key(|(process, span)| (*process, span.start));
    let (mut buckets, mut held) = ([0.0; BUCKETS], Vec::new());
    for own in spans.chunk_by(|a, b| a.0 == b.0) {
        let merged = own
            .iter()
            .map(|(_, span)| span.clone())
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
        let merged =
            merged.inspect(|span| spread(&mut buckets, focus, span.start, span.end, length(span).max(1.0)));
        held.push(merged.map(|span| focus.overlap(span.start, span.end)).sum::<f64>());
    }
    let longest = held.iter().copied().reduce(f64::max)?;
    let processes = || spans.iter().map(|(process, _)| *process);
    let lost_ns = lost_ns.map_or(longest, |ns| ns * share_in_focus);
    (is_failure || is_listed(lost_ns, focus)).then(|| Finding {
        lost_s: lost_ns / 1e9,
        ranks: processes().filter_map(|process| job[process].rank).sorted().dedup().collect(),
        hosts: job.host_names(processes()),
        ..finding(cause, description, buckets, focus)
    })
}

/// A finding's words, and when it happened.
fn finding(cause: &str, description: Description, buckets: [f32; BUCKETS], focus: &Focus) -> Finding {
    let buckets = buckets.map(f64::from);
    let total: f64 = buckets.iter().sum();
    let passed = |share: f64| {
        let sums = buckets.iter().scan(0.0, |sum, ns| Some(std::mem::replace(sum, *sum + ns) + ns));
        sums.take_while(|sum| *sum < share * total).count() as f64
    };
    let at_s = |buckets: f64| (focus.span.start as f64 + focus.length() * buckets / BUCKETS as f64) / 1e9;
    let parts = buckets.chunks(BUCKETS / TIMELINE_PARTS).map(|part| part.iter().sum::<f64>()).collect_vec();
    let largest = parts.iter().copied().fold(1.0, f64::max);
    Finding {
        cause: cause.into(),
        culprit: description.culprit,
        summary: description.summary.into(),
        advice: description.advice.into(),
        admin_advice: description.admin_advice.map(Into::into),
        from_s: at_s(passed(0.05)),
        to_s: at_s((passed(0.95) + 1.0).min(BUCKETS as f64)),
        timeline: parts.iter().map(|ns| (ns / largest * 100.0).round() / 100.0).collect(),
        evidence_sql: description.evidence_sql.into(),
        ..Finding::default()
    }
}
