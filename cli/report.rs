//! `tracecap report`.

use crate::args::{self, ReportFormat};
use crate::{archives, html, progress, text};
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use tracecap_analyzer::timeline::Timeline;

const OVER_LIMIT: u8 = 3;

pub fn run(arguments: args::Report) -> Result<ExitCode> {
    let (scope, archive) = (arguments.scope.checked(), archives::open(arguments.archive)?);
    // Making the timeline makes the report as well.
    let timeline = matches!(arguments.format, ReportFormat::Html)
        .then(|| progress::showing(|| Timeline::of(&archive)))
        .transpose()?;
    let report = match &timeline {
        Some(timeline) if !scope.is_narrowed() => timeline.analysis.report.clone(),
        _ => progress::showing(|| tracecap_analyzer::report(&archive, &scope))?,
    };
    let shown = match (arguments.format, timeline) {
        (_, Some(timeline)) => {
            let (lanes, span) = timeline.within(&scope)?;
            let page = progress::showing(|| html::report(&report, &timeline, &lanes, &span));
            archives::check_cache(&timeline).map(|()| page)?
        }
        (ReportFormat::Json, _) => json(&report)?,
        _ => text::report(&report, &archive.path),
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    let status = archives::name_damage(&[archive]);
    let Some(percent) = arguments.fail_over else { return Ok(status) };
    anyhow::ensure!(
        report.nothing_traced.is_none(),
        "no process was traced, so --fail-over has nothing to judge"
    );
    let is_over = report.findings.iter().any(|finding| finding.lost_s > report.span_s() * percent / 100.0);
    Ok(if is_over { OVER_LIMIT.into() } else { status })
}

pub fn json(report: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(report)? + "\n")
}
