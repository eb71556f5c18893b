//! Which file system a path is on. The mount table says so without touching a server that may hang.

use procfs::process::{MMPermissions, MMapPath, Process};
use std::path::{Path, PathBuf};
use tracecap_schemas::Pairs;

/// How MPI libraries name the files behind their shared memory.
const SEGMENT_NAMES: &[&str] = &[
    "vader_segment",
    "sm_segment",
    "shared_mem_",
    "osc_sm",
    "osc_rdma",
    "coll-sm",
    "mpich_shar",
    "ucx_shm",
    "psm_shm",
    "psm2_shm",
    "psm3_shm",
    "Intel_MPI_",
    "ib_shmem",
    "ib_pool",
    "mv2_",
];

pub struct Mounts(Vec<(PathBuf, String)>);

impl Mounts {
    pub fn of(process: &Process) -> Self {
        Self(
            process
                .mountinfo()
                .into_iter()
                .flatten()
                .map(|mount| (mount.mount_point, mount.fs_type))
                .collect(),
        )
    }

    /// Of two mounts at one place, the later is on top.
    pub fn file_system(&self, path: &Path) -> Option<&str> {
        let above = self.0.iter().filter(|(point, _)| path.starts_with(point));
        above.max_by_key(|(point, _)| point.as_os_str().len()).map(|(_, kind)| kind.as_str())
    }

    /// The file systems of the folders that any job depends on.
    pub fn usual_folders(&self, process: &Process) -> Pairs {
        let folders = [
            ("working directory", process.cwd().unwrap_or_default()),
            ("/tmp", "/tmp".into()),
            ("/dev/shm", "/dev/shm".into()),
        ];
        folders
            .into_iter()
            .filter_map(|(name, path)| Some((name.into(), self.file_system(&path)?.into())))
            .collect()
    }

    /// The files behind MPI's shared memory that are not in memory themselves.
    pub fn stored_segments(&self, process: &Process) -> Pairs {
        let shared = process
            .maps()
            .into_iter()
            .flatten()
            .filter(|map| map.perms.contains(MMPermissions::SHARED | MMPermissions::WRITE));
        let segment = |path: MMapPath| {
            let MMapPath::Path(path) = path else { return None };
            let name = path.file_name()?.to_string_lossy();
            let is_segment =
                SEGMENT_NAMES.iter().any(|known| name.contains(known)) && !name.starts_with("memfd:");
            let kind = self.file_system(&path).filter(|kind| {
                is_segment && !["tmpfs", "ramfs", "hugetlbfs", "devtmpfs", "rootfs"].contains(kind)
            })?;
            Some((path.to_string_lossy().trim_end_matches(" (deleted)").to_owned(), kind.to_owned()))
        };
        shared.filter_map(|map| segment(map.pathname)).collect()
    }
}
