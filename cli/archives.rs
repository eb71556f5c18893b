//! Opening the archives that a command names.

use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tracecap_schemas::Archive;
use tracecap_schemas::archive::newest_in;

pub fn open(path: Option<PathBuf>) -> Result<Archive> {
    let path = path.map_or_else(|| newest_in(Path::new(".")), Ok)?;
    crate::progress::showing(|| Archive::open(&path))
}

/// Names each damaged file that reading came upon. An answer without some rows is a failure to a script.
pub fn name_damage(archives: &[Archive]) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for archive in archives {
        for damage in archive.damage() {
            let archive = archive.path.display();
            crate::complain(&format!(
                "in {archive}, {damage}; its rows are left out, so restore it from a copy"
            ));
            status = ExitCode::FAILURE;
        }
    }
    status
}

/// Fails where a view was drawn from a damaged cache.
pub fn check_cache(timeline: &tracecap_analyzer::timeline::Timeline) -> Result<()> {
    anyhow::ensure!(
        !timeline.is_damaged(),
        "the archive's cache was damaged, and has been removed; run this again"
    );
    Ok(())
}
