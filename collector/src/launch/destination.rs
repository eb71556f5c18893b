//! Makes the archive's folder. It never writes into one that it did not make, or another rank of its launch.

use crate::launcher::Launched;
use crate::{host_name, wall_clock_ns};
use anyhow::{Context, Result, bail};
use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tracecap_schemas::archive::{Marker, layout};
use tracecap_schemas::identity;

/// How long a rank waits for the marker of a folder that another rank has just made.
const MARKER_PATIENCE: Duration = Duration::from_secs(10);

/// The folder, and the run's id.
pub fn create(output: Option<&Path>, launched: Option<&Launched>) -> Result<(PathBuf, String)> {
    let own_id = || format!("{:016x}", identity((host_name(), std::process::id(), wall_clock_ns())));
    let run_id = launched.map_or_else(own_id, |launched| launched.launch.clone());
    if let Some(folder) = output {
        if !claim(folder, &run_id, launched.is_some())? {
            bail!(
                "{} already exists, and tracecap overwrites nothing; remove it, or name a new folder with -o",
                folder.display()
            );
        }
        return Ok((folder.into(), run_id));
    }
    let job =
        ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"].into_iter().find_map(|name| std::env::var(name).ok());
    // Ranks start at different times, so they name the folder after their launch.
    let start = || {
        launched.map_or_else(|| chrono::Local::now().format("%Y%m%d-%H%M%S").to_string(), |_| run_id.clone())
    };
    let name = format!("tracecap-{}", job.unwrap_or_else(start).replace('/', "-"));
    for attempt in 1.. {
        let folder = PathBuf::from(if attempt == 1 { name.clone() } else { format!("{name}-{attempt}") });
        if claim(&folder, &run_id, launched.is_some())? {
            return Ok((folder, run_id));
        }
    }
    unreachable!("the attempts have no end")
}

/// False where the folder is somebody else's.
fn claim(folder: &Path, run_id: &str, shared: bool) -> Result<bool> {
    let cannot =
        || format!("cannot create {}; name a folder that you may write to with -o", folder.display());
    let parent = folder.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.map_or(Ok(()), std::fs::create_dir_all).with_context(cannot)?;
    match DirBuilder::new().mode(0o700).create(folder) {
        Ok(()) => {
            Marker::new(run_id.into()).write(folder).inspect_err(|_| drop(std::fs::remove_dir(folder)))?;
            Ok(true)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let since = Instant::now();
            let is_new = || {
                folder
                    .metadata()
                    .and_then(|folder| folder.modified())
                    .is_ok_and(|at| at.elapsed().unwrap_or_default() < 6 * MARKER_PATIENCE)
            };
            while shared
                && !folder.join(layout::MARKER).exists()
                && is_new()
                && since.elapsed() < MARKER_PATIENCE
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(shared && Marker::read(folder).is_ok_and(|marker| marker.run_id == run_id))
        }
        Err(error) => Err(error).with_context(cannot),
    }
}
