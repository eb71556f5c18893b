//! `tracecap report`.

use crate::args::{self, ReportFormat};
use crate::{archives, text};
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use tracecap_analyzer::Scope;

const OVER_LIMIT: u8 = 3;

pub fn run(arguments: args::Report) -> Result<ExitCode> {
    let args::Scope { from, to, ranks } = arguments.scope;
    if to.is_some_and(|to| to <= from.unwrap_or_default()) {
        crate::wrong_call("--to must be later than --from, and than the start of the run");
    }
    let archive = archives::open(arguments.archive)?;
    let report = tracecap_analyzer::report(&archive, &Scope { from, to, ranks: ranks.map(|ranks| ranks.0) })?;
    let shown = match arguments.format {
        ReportFormat::Text => text::report(&report, &archive.path),
        ReportFormat::Json => json(&report)?,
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
