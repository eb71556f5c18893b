//! Reports and comparisons as one page that needs no network. Every part has a bounded size.

mod charts;
mod lanes;

use crate::text::{self, seconds};
use itertools::Itertools;
use std::ops::Range;
use tracecap_analyzer::Report;
use tracecap_analyzer::compare::Comparison;
use tracecap_analyzer::report::headline;
use tracecap_analyzer::timeline::{Cancel, LaneId, Timeline, Topic};
use tracecap_schemas::printable;
use tracecap_schemas::tables::Finding;

const MOST_FINDINGS: usize = 25;
const MOST_ROWS: usize = 100;
const LONGEST_TEXT: usize = 1500;
const LONGEST_LABEL: usize = 100;
/// Nothing on the page may load anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Text as text, cut at about so many bytes.
fn escaped(text: &str, longest: usize) -> String {
    let shown = printable(&text[..text.floor_char_boundary(longest)]);
    let cut = &shown[..shown.floor_char_boundary(longest)];
    html_escape::encode_quoted_attribute(cut).into_owned() + if text.len() > longest { "…" } else { "" }
}

fn words(text: &str) -> String {
    escaped(text, LONGEST_TEXT)
}

fn label(text: &str) -> String {
    escaped(text, LONGEST_LABEL)
}

fn page(title: &str, body: &str) -> String {
    let (style, script, title) = (include_str!("page.css"), include_str!("page.js"), label(title));
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\"><title>{title}</title>\n<style>{style}</style>\n\
         <main>{body}</main>\n<script>{script}</script></html>\n"
    )
}

fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |cells: Vec<String>| {
        format!(
            "<tr><th>{}{}",
            label(&cells[0]),
            cells[1..].iter().map(|cell| format!("<td>{}", escaped(cell, 600))).join("")
        )
    };
    format!("<table>{}</table>", rows.into_iter().take(MOST_ROWS).map(row).join("\n"))
}

fn findings(findings: &[Finding], span_s: f64) -> String {
    let item = |finding: &Finding| {
        let advice = [("You", Some(&finding.advice)), ("Admin", finding.admin_advice.as_ref())];
        format!(
            "<li><h3>{}</h3><p>{}</p>{}<button data-from={} data-to={}>Show when</button> <details><summary>Evidence</summary><code>{}</code></details>",
            label(&headline(finding, span_s)),
            words(&finding.summary),
            advice
                .into_iter()
                .filter_map(|(who, text)| Some(format!("<p><b>{who}</b> {}</p>", words(text?))))
                .join(""),
            finding.from_s,
            finding.to_s,
            words(&finding.evidence_sql)
        )
    };
    format!("<ol>{}</ol>", findings.iter().take(MOST_FINDINGS).map(item).join("\n"))
}

fn all_charts(timeline: &Timeline, span: &Range<i64>) -> String {
    let of = |topic| timeline.charts(topic, span, charts::COLUMNS, &Cancel::default()).unwrap_or_default();
    Topic::ALL.into_iter().flat_map(of).map(|chart| charts::draw(&chart)).join("\n")
}

pub fn report(report: &Report, timeline: &Timeline, lanes: &[LaneId], span: &Range<i64>) -> String {
    let heading = text::heading(report);
    let verdict = (report.findings.is_empty() || report.nothing_traced.is_some())
        .then(|| format!("<p>{}</p>", words(&report.verdict())));
    let body = format!(
        "<h1>{}</h1><p>{}</p><h2>Findings</h2>{}{}<h2>Timeline</h2>{}<h2>Overview</h2>{}<h2>Charts</h2>{}",
        escaped(&heading[0], 300),
        words(&heading[1..].join(". ")),
        verdict.unwrap_or_default(),
        findings(&report.findings, report.span_s()),
        lanes::draw(timeline, lanes, span),
        table(text::overview(report).into_iter().map(|(name, text)| vec![name.into(), text])),
        all_charts(timeline, span)
    );
    page(&report.run.name, &body)
}

/// `timelines` are those of the base and of the last run.
pub fn comparison(comparison: &Comparison, timelines: &[Timeline; 2]) -> String {
    let names = timelines.each_ref().map(|timeline| &timeline.analysis.report.run.name);
    let heads = |first: &str| [first, names[0].as_str(), names[1].as_str()].map(String::from).to_vec();
    let split = |(title, differences): (&str, &Vec<tracecap_analyzer::compare::Difference>)| {
        let real = differences.iter().filter(|difference| !difference.within_noise);
        let rows = real
            .map(|it| vec![it.name.clone(), seconds(it.base_s), seconds(it.other_s), text::signed(it)])
            .collect_vec();
        format!(
            "<h3>{title}</h3>{}",
            if rows.is_empty() {
                "<p>All within the noise.</p>".into()
            } else {
                table([heads("")].into_iter().chain(rows))
            }
        )
    };
    let value = |value: &Option<String>| value.clone().unwrap_or_else(|| "(none)".into());
    let changes = comparison
        .changes
        .iter()
        .map(|change| vec![change.name.clone(), value(&change.base), value(&change.other)]);
    let span = 0..timelines[0].wall_ns.max(timelines[1].wall_ns);
    let each = |draw: &dyn Fn(&Timeline) -> String| {
        timelines
            .iter()
            .zip(names)
            .map(|(timeline, name)| format!("<section><h3>{}</h3>{}</section>", label(name), draw(timeline)))
            .join("")
    };
    let body = format!(
        "<h1>{}</h1>{}<h2>What grew</h2>{}<h2>Timelines</h2>{}<h2>Set-up</h2>{}<h2>Where the difference is</h2>{}<h2>Charts</h2><div class=pair>{}</div>",
        words(&text::wall_times(comparison)),
        comparison
            .remarks
            .iter()
            .take(10)
            .map(|remark| format!("<p>In the base: {}</p>", words(remark)))
            .join(""),
        if comparison.findings.is_empty() {
            "<p>No finding.</p>".into()
        } else {
            findings(&comparison.findings, comparison.wall.other_s)
        },
        each(&|timeline| lanes::draw(timeline, &timeline.leads(), &span)),
        if comparison.changes.is_empty() {
            "<p>The same.</p>".into()
        } else {
            table([heads("")].into_iter().chain(changes))
        },
        text::differences(comparison).into_iter().map(split).join(""),
        each(&|timeline| all_charts(timeline, &(0..timeline.wall_ns)))
    );
    page(&format!("{} against {}", names[1], names[0]), &body)
}
