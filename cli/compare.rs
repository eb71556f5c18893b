//! `tracecap compare`.

use crate::args::{self, ReportFormat};
use crate::{archives, html, progress, report, text};
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use tracecap_analyzer::timeline::Timeline;
use tracecap_schemas::Archive;

pub fn run(arguments: args::Compare) -> Result<ExitCode> {
    let paths = [arguments.base].into_iter().chain(arguments.others);
    let archives: Vec<_> = paths.map(|path| Archive::open(&path)).collect::<Result<_>>()?;
    let comparison = progress::showing(|| tracecap_analyzer::compare::compare(&archives))?;
    let shown = match arguments.format {
        ReportFormat::Text => text::comparison(&comparison),
        ReportFormat::Json => report::json(&comparison)?,
        ReportFormat::Html => progress::showing(|| {
            let timelines = [Timeline::of(&archives[0])?, Timeline::of(&archives[archives.len() - 1])?];
            let page = html::comparison(&comparison, &timelines);
            timelines.iter().try_for_each(archives::check_cache).map(|()| page)
        })?,
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    Ok(archives::name_damage(&archives))
}
