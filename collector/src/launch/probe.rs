//! Unpacks the embedded probe to a file that the loader can preload.

use crate::arch;
use anyhow::{Result, bail, ensure};
use elf::abi;
use rustix::fs::StatVfsMountFlags;
use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use tracecap_schemas::files::write_whole;
use tracecap_schemas::identity;
use tracecap_wire::link::{PROBE_FOR_ANY_PLATFORM, PROBE_FOR_THIS_PLATFORM};

const PROBE: &[u8] = include_bytes!(env!("PROBE_PATH"));
const FILE_PREFIX: &str = "libtracecap-";

/// Returns its path as `LD_PRELOAD` is to have it. The user's cache is first choice, since other hosts usually see it too.
pub fn unpack() -> Result<String> {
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

fn unpack_in(folder: &Path) -> Result<String> {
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
    let version = format!("{:016x}.so", identity(PROBE));
    let (name, [wide, narrow]) = (format!("{FILE_PREFIX}{version}"), arch::PLATFORMS);
    // The probe comes last, so where it is whole the rest is there too.
    if !std::fs::read(folder.join(&name)).is_ok_and(|found| found == PROBE) {
        // A link may be there from another release.
        wide.iter().for_each(|platform| drop(std::os::unix::fs::symlink(".", folder.join(platform))));
        narrow.iter().try_for_each(|platform| {
            write_whole(&folder.join(platform).join(&name), &empty_32_bit_library())
        })?;
        write_whole(&folder.join(super::container::SCRIPT_NAME), super::container::SCRIPT.as_bytes())?;
        write_whole(&folder.join(&name), PROBE)?;
    }
    ensure!(folder.join(wide[0]).exists(), "it cannot hold symbolic links");
    Ok(format!("{}{PROBE_FOR_ANY_PLATFORM}{version}", folder.display()))
}

/// The path of the file itself.
pub fn for_this_platform(probe: &str) -> String {
    probe.replace(PROBE_FOR_ANY_PLATFORM, PROBE_FOR_THIS_PLATFORM)
}

/// Without a library of its own kind to preload, a 32-bit program's loader would complain.
fn empty_32_bit_library() -> Vec<u8> {
    let (machine, flags) = arch::NARROW_MACHINE;
    let (dynamic, hash, symbols, strings, end) = (148, 196, 212, 228, 232);
    let words: [&[u32]; 7] = [
        // The header: a shared object with three segments.
        &[
            0x464c_457f,
            0x01_0101,
            0,
            0,
            3 | u32::from(machine) << 16,
            1,
            0,
            52,
            0,
            flags,
            52 | 32 << 16,
            3,
            0,
        ],
        &[abi::PT_LOAD, 0, 0, 0, end, end, abi::PF_R | abi::PF_W, 4096],
        &[abi::PT_DYNAMIC, dynamic, dynamic, dynamic, 48, 48, abi::PF_R | abi::PF_W, 4],
        &[abi::PT_GNU_STACK, 0, 0, 0, 0, 0, abi::PF_R | abi::PF_W, 16],
        // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
        &[4, hash, 5, strings, 6, symbols, 10, 1, 11, 16, 0, 0],
        // One empty bucket, and then the null symbol and the empty name.
        &[1, 1, 0, 0],
        &[0; 5],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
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
