//! `tracecap export`.

use crate::args::{self, ExportFormat};
use crate::{archives, output, perfetto, progress};
use anyhow::Result;
use std::io::BufWriter;
use std::process::ExitCode;
use tracecap_analyzer::timeline::Timeline;

pub fn run(arguments: args::Export) -> Result<ExitCode> {
    let (scope, archive) = (arguments.scope.checked(), archives::open(arguments.archive)?);
    output::write_new(&arguments.output, |file| {
        progress::showing(|| {
            let (timeline, ExportFormat::Perfetto) = (Timeline::of(&archive)?, arguments.format);
            let (lanes, span) = timeline.within(&scope)?;
            perfetto::write(&timeline, &lanes, span, BufWriter::with_capacity(1 << 18, file))?;
            archives::check_cache(&timeline)
        })
    })?;
    Ok(archives::name_damage(&[archive]))
}
