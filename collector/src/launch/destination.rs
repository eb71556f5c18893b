//! Makes the archive's folder. It never writes into one that it did not make, or another rank of its launch.

use crate::launcher::Launched;
use crate::{host_name, wall_clock_ns};
use anyhow::{Context, Result};
use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tracecap_schemas::archive::{Marker, layout};
use tracecap_schemas::identity;

/// How long a rank waits for the marker of a folder that another rank has just made.
const MARKER_PATIENCE: Duration = Duration::from_secs(10);

/// Marks a mistake of the user's, for which the job is not started. For any other failure it runs untraced.
#[derive(Debug)]
pub struct Refused(String);

impl std::fmt::Display for Refused {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

/// One of this user's groups, by its name or number; the primary one for None.
pub fn group_id(name: Option<&str>) -> Result<u32> {
    let Some(name) = name else { return Ok(rustix::process::getegid().as_raw()) };
    let text = std::ffi::CString::new(name)?;
    // SAFETY: the name is terminated, and no other thread exists yet to overwrite the entry.
    let named = unsafe { libc::getgrnam(text.as_ptr()).as_ref().map(|group| group.gr_gid) };
    let id =
        named.or(name.parse().ok()).with_context(|| format!("there is no group {name}; `id` lists yours"))?;
    let mut own = rustix::process::getgroups()?.into_iter().chain([rustix::process::getegid()]);
    anyhow::ensure!(
        own.any(|group| group.as_raw() == id) || rustix::process::geteuid().is_root(),
        "you are not in group {name}; `id` lists yours"
    );
    Ok(id)
}

/// The folder, and the run's id.
pub fn create(options: &super::Options, launched: Option<&Launched>) -> Result<(PathBuf, String)> {
    let own_id = || format!("{:016x}", identity((host_name(), std::process::id(), wall_clock_ns())));
    let run_id = launched.map_or_else(own_id, |launched| launched.launch.clone());
    if let Some(folder) = &options.output {
        if !claim(folder, &run_id, launched.is_some(), options.group)? {
            return Err(anyhow::Error::msg(Refused(format!(
                "{} already exists, and tracecap overwrites nothing; remove it, or name a new folder with -o",
                folder.display()
            ))));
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
        if claim(&folder, &run_id, launched.is_some(), options.group)? {
            return Ok((folder, run_id));
        }
    }
    unreachable!("the attempts have no end")
}

/// False where the folder is somebody else's.
fn claim(folder: &Path, run_id: &str, shared: bool, group: Option<u32>) -> Result<bool> {
    let cannot = |error: std::io::Error| match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            anyhow::Error::new(error).context(format!("cannot create {}", folder.display()))
        }
        _ => anyhow::Error::new(error).context(Refused(format!(
            "cannot create {}; name a folder that you may write to with -o",
            folder.display()
        ))),
    };
    let parent = folder.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.map_or(Ok(()), std::fs::create_dir_all).map_err(cannot)?;
    match DirBuilder::new().mode(0o700).create(folder) {
        Ok(()) => {
            if group.is_some() {
                std::os::unix::fs::chown(folder, None, group).map_err(cannot)?;
                std::fs::set_permissions(folder, PermissionsExt::from_mode(0o750)).map_err(cannot)?;
            }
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
        Err(error) => Err(cannot(error)),
    }
}
