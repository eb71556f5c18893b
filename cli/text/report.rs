//! The text report: one screen, the answer first.

use super::{Page, shell_word};
use itertools::Itertools;
use std::path::Path;
use tracecap_analyzer::Report;
use tracecap_analyzer::report::{Profile, Traffic, headline};
use tracecap_analyzer::words::{self, bytes, count, percent};
use tracecap_schemas::tables::Finding;

const SHOWN_FINDINGS: usize = 5;

pub fn seconds(s: f64) -> String {
    words::seconds(s * 1e9)
}

pub fn report(report: &Report, path: &Path) -> String {
    let mut page = Page::default();
    heading(report).iter().for_each(|line| page.item("", line));
    page.line("");
    if report.findings.is_empty() || report.nothing_traced.is_some() {
        page.item("", &report.verdict());
        page.line("");
    }
    for (finding, number) in report.findings.iter().take(SHOWN_FINDINGS).zip(1..) {
        add_finding(&mut page, number, finding, report.span_s());
    }
    if let more @ 1.. = report.findings.len().saturating_sub(SHOWN_FINDINGS) {
        page.line(&format!("--format json lists {}.", count(more, "smaller finding")));
        page.line("");
    }
    if report.nothing_traced.is_some() {
        page.line("Next: tracecap doctor");
        return page.finish();
    }
    overview(report).iter().for_each(|(label, text)| page.item(&format!("{label:12}"), text));
    page.line("");
    let is_stopped = report.findings.first().is_some_and(|finding| finding.stopped_job);
    page.line(&format!(
        "Next: tracecap {} {}",
        if is_stopped { "status --stacks" } else { "tui" },
        shell_word(path)
    ));
    page.finish()
}

pub fn heading(report: &Report) -> Vec<String> {
    let run = &report.run;
    let mut lines = vec![format!("{}: {}", run.name, run.command)];
    let who = if run.ranks > 0 { count(run.ranks, "rank") } else { count(run.processes, "process") };
    let place = (run.processes > 0).then(|| format!("{who} on {}", count(run.hosts, "host")));
    let libraries = run.mpi_libraries.iter().map(ToString::to_string);
    lines.push(place.into_iter().chain(libraries).chain([run.ending()]).join(", "));
    if let Some(narrowed) = &report.narrowed {
        let ranks = words::ranks(narrowed.ranks.iter().copied());
        lines.push(format!("Only {ranks}, from {} to {}", seconds(narrowed.from_s), seconds(narrowed.to_s)));
    }
    lines
}

pub fn add_finding(page: &mut Page, number: usize, finding: &Finding, span_s: f64) {
    page.item(&format!("{number}. "), &headline(finding, span_s));
    page.item("   ", &finding.summary);
    let bars = ['_', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let timeline: String =
        finding.timeline.iter().map(|share| bars[((share * 7.0).round() as usize).min(7)]).collect();
    let decimals = usize::from(span_s < 100.0) + usize::from(span_s < 1.0);
    page.item(
        "   When     ",
        &format!("{timeline}  {:.decimals$}-{:.decimals$} s", finding.from_s, finding.to_s),
    );
    page.item("   You      ", &finding.advice);
    finding.admin_advice.iter().for_each(|advice| page.item("   Admin    ", advice));
    page.line("");
}

/// Each line's label and text.
pub fn overview(report: &Report) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    let mut row = |label, text: String| rows.extend((!text.is_empty()).then_some((label, text)));
    if let Some(Profile { time, efficiency, hottest_functions, hottest_calls }) = &report.profile {
        let shown = time.parts().into_iter().filter(|(_, share)| *share >= 0.0005);
        row("Time", shown.map(|(name, share)| format!("{name} {}", percent(share))).join(", "));
        if let Some(efficiency) = efficiency.as_ref().filter(|_| report.run.ranks > 0) {
            let [all, balance, talk] =
                [efficiency.parallel, efficiency.load_balance, efficiency.communication].map(percent);
            row("Efficiency", format!("{all} = load balance {balance} x communication {talk}"));
        }
        let functions = hottest_functions.iter().take(3).map(|hot| (&*hot.function, hot.share));
        let calls = hottest_calls
            .iter()
            .filter(|hot| !["MPI_Init", "MPI_Init_thread", "MPI_Finalize"].contains(&&*hot.function));
        let hottest = functions
            .chain(calls.take(2).map(|hot| (&*hot.label, hot.share)))
            .filter(|(_, share)| *share >= 0.001);
        row("Hottest", hottest.map(|(name, share)| format!("{name} {}", percent(share))).join(", "));
    }
    if let Some(placement) = &report.placement {
        let memory = placement.peak_memory_bytes.zip(placement.host_memory_bytes);
        let memory = memory.map(|(peak, all)| {
            format!("; peak memory {} of {} a host", bytes(peak as f64), bytes(all as f64))
        });
        row("Placement", format!("{}{}", placement.summary, memory.unwrap_or_default()));
    }
    row("Network", network(&report.network));
    if let Some(clocks) = &report.clocks {
        let error = clocks.error_s.map_or("as far as traffic one way allows".into(), |error| {
            format!("to within {}", seconds(error))
        });
        let early = (clocks.early_messages > 0)
            .then(|| format!("; {} still seem early", count(clocks.early_messages, "message")));
        row(
            "Clocks",
            format!(
                "hosts differed by up to {}, corrected {error}{}",
                seconds(clocks.offset_s),
                early.unwrap_or_default()
            ),
        );
    }
    report.remarks.iter().for_each(|remark| row("Watch out", remark.clone()));
    row("Ruled out", report.ruled_out.join(", "));
    row("Not seen", report.not_seen.join("; "));
    row("Damaged", report.damage.iter().join("; "));
    let lost = match report.run.lost_events {
        0 if report.capture.is_cut => "a part left out".into(),
        0 if report.damage.is_empty() => "nothing lost".into(),
        0 => "some files lost".into(),
        events => format!("{} LOST as the agent fell behind", count(events, "event")),
    };
    let (calls, size) = (count(report.run.mpi_calls, "call"), bytes(report.capture.bytes as f64));
    row(
        "Capture",
        format!(
            "{calls} in {size}, {lost}; the agent used {} of the job's time",
            percent(report.capture.cost)
        ),
    );
    rows
}

fn network(traffic: &Traffic) -> String {
    let counted = |all, failed, noun| match (all, failed) {
        (0, _) => String::new(),
        (_, 0) => count(all, noun),
        _ => format!("{} ({failed} FAILED)", count(all, noun)),
    };
    let slowest = traffic.slowest_connect_s.map(|s| format!(", slowest {}", seconds(s))).unwrap_or_default();
    let parts = [
        traffic.carriers.iter().join(", "),
        counted(traffic.connections, traffic.failed_connections, "connection") + &slowest,
        counted(traffic.registrations, traffic.failed_registrations, "registration"),
        counted(traffic.multicast_joins, traffic.failed_multicast_joins, "multicast join"),
    ];
    parts.iter().filter(|part| !part.is_empty()).join("; ")
}
