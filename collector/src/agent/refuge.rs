//! Where a host writes its part when it cannot reach the archive.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracecap_schemas::archive::{Marker, layout};

/// A network file system may take a while to show a new folder, and a dead one never answers.
const PATIENCE: Duration = Duration::from_secs(2);

/// The archive, or else a private local folder that stands in for it.
pub fn choose(archive: &Path, run_id: &str) -> Result<PathBuf> {
    let (found, answer) = std::sync::mpsc::channel();
    let shared = archive.to_owned();
    std::thread::spawn(move || {
        while Marker::read(&shared).is_err() || tempfile::tempfile_in(&shared).is_err() {
            // Without its parent, it is on a file system that this host lacks.
            if !shared.parent().is_some_and(Path::exists) {
                return;
            }
            std::thread::sleep(PATIENCE / 20);
        }
        let _ = found.send(());
    });
    if answer.recv_timeout(PATIENCE).is_ok() {
        return Ok(archive.into());
    }
    let name = format!("{}-", archive.file_name().unwrap_or_default().display());
    let local = tempfile::Builder::new()
        .prefix(&name)
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir();
    let local = local.context("cannot reach the archive, or make a local folder")?.keep();
    Marker::new(run_id.into()).write(&local)?;
    let host = crate::host_name();
    crate::complain(&format!(
        "{host} cannot write to {0}, and keeps its part in {1}. After the job, run: rsync -a --exclude {2} {host}:{1}/ {0}/",
        archive.display(),
        local.display(),
        layout::MARKER
    ));
    Ok(local)
}
