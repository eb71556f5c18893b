//! Unpacks the embedded probe to a file that the loader can preload.

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::StatVfsMountFlags;
use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tracecap_schemas::files::write_whole;
use tracecap_schemas::identity;

const PROBE: &[u8] = include_bytes!(env!("PROBE_PATH"));
const FILE_PREFIX: &str = "libtracecap-";

/// The user's cache is first choice, since other hosts usually see it too.
pub fn unpack() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let own = format!("tracecap-{}", rustix::process::geteuid().as_raw());
    let folders = [
        cache.map(|cache| cache.join("tracecap")),
        Some(std::env::temp_dir().join(&own)),
        Some(Path::new("/tmp").join(&own)),
    ];
    let mut problems = Vec::new();
    for folder in folders.into_iter().flatten() {
        match unpack_in(&folder) {
            Ok(probe) => return Ok(probe),
            Err(error) => problems.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!("cannot unpack the probe ({}); set XDG_CACHE_HOME to a folder of your own", problems.join("; "))
}

fn unpack_in(folder: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    ensure!(
        folder
            .as_os_str()
            .as_bytes()
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte)),
        "LD_PRELOAD and remote shells cannot carry such a path"
    );
    ensure!(
        !rustix::fs::statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
        "it is mounted noexec"
    );
    for above in folder.ancestors() {
        ensure!(
            is_safe(above, above == folder)?,
            "another user could replace files below {}",
            above.display()
        );
    }
    let probe = folder.join(format!("{FILE_PREFIX}{:016x}.so", identity(PROBE)));
    if !std::fs::read(&probe).is_ok_and(|found| found == PROBE) {
        write_whole(&probe, PROBE)?;
        std::fs::set_permissions(&probe, PermissionsExt::from_mode(0o600)).context("cannot protect it")?;
    }
    Ok(probe)
}

/// Whether only this user and root can change what the folder holds.
fn is_safe(folder: &Path, holds_probe: bool) -> Result<bool> {
    let (metadata, uid) = (folder.metadata()?, rustix::process::geteuid().as_raw());
    if holds_probe {
        return Ok(metadata.uid() == uid && metadata.mode() & 0o022 == 0);
    }
    // In a user namespace, root's folders show as nobody's.
    let trusted_owner = [uid, 0, 65534].contains(&metadata.uid());
    let own_group = metadata.uid() == uid && metadata.gid() == uid;
    let open_to_others = metadata.mode() & if own_group { 0o002 } else { 0o022 } != 0;
    Ok(trusted_owner && (!open_to_others || metadata.mode() & libc::S_ISVTX != 0))
}

pub fn is_probe(path: &[u8]) -> bool {
    path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(FILE_PREFIX.as_bytes()))
}

/// `LD_PRELOAD` with the probe first, and the user's own libraries behind it.
pub fn with_probe(probe: &Path, theirs: &OsStr) -> OsString {
    let theirs = theirs
        .as_bytes()
        .split(|byte| b" :".contains(byte))
        .filter(|path| !path.is_empty() && !is_probe(path));
    OsString::from_vec(
        [probe.as_os_str().as_bytes()].into_iter().chain(theirs).collect::<Vec<_>>().join(&b':'),
    )
}
