//! `tracecap status`.

use crate::args::{self, StatusFormat};
use crate::{archives, progress, report, text};
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use tracecap_analyzer::Analysis;
use tracecap_collector::inspect;
use tracecap_schemas::scratch;

pub fn run(arguments: args::Status) -> Result<ExitCode> {
    let name = arguments
        .pid
        .map(|pid| format!("pid {pid}"))
        .or(arguments.job.as_ref().map(|job| format!("job {}", job.replace('/', "-"))));
    let visit =
        name.map(|name| scratch::folder().map(|scratch| (scratch.path().join(name), scratch))).transpose()?;
    if let Some((folder, _)) = &visit {
        arguments.pid.iter().try_for_each(|&pid| inspect::process(pid, folder))?;
        arguments.job.iter().try_for_each(|job| inspect::job(job, folder))?;
    }
    let archive = archives::open(visit.as_ref().map(|(folder, _)| folder.clone()).or(arguments.archive))?;
    let mut status = progress::showing(|| Analysis::of(&archive)).status;
    let has_stacks = arguments.stacks || visit.is_some();
    status.stacks.retain(|_| has_stacks);
    let shown = match arguments.format {
        StatusFormat::Text => text::status(&status, has_stacks),
        StatusFormat::Json => report::json(&status)?,
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    Ok(archives::name_damage(&[archive]))
}
