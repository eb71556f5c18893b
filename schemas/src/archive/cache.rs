//! What readers keep in an archive, to spare the next one the work. It holds only for the files that it was made from.

use super::{Archive, layout};
use crate::files::write_whole;
use std::path::{Path, PathBuf};

/// The kind of cached file that is small enough to fetch with a remote archive.
pub const SUMMARY: &str = "summary";
/// Its presence says that every file was found whole.
const VERIFIED: &str = "verified";

/// Whether a file, named relative to a remote archive, is a cached one that is worth fetching.
pub(super) fn is_small(file: &Path) -> bool {
    file.starts_with(layout::cache(Path::new(""))) && kind(file) == Some(SUMMARY)
}

impl Archive {
    /// Changes whenever a file is added, removed or replaced by one of another size.
    pub fn fingerprint(&self) -> i64 {
        crate::identity(
            self.files.iter().map(|(name, entry)| (name.to_string_lossy(), entry.bytes)).collect::<Vec<_>>(),
        )
    }

    fn cache_file(&self, name: &str) -> PathBuf {
        layout::cache(&self.folder).join(format!("{:016x}.{name}", self.fingerprint()))
    }

    /// Whether a file was written after all of the tables' own.
    pub fn is_fresh(&self, file: &Path) -> bool {
        let written = file.metadata().and_then(|metadata| metadata.modified()).ok();
        written.is_some() && !self.live && self.files.values().all(|entry| entry.modified < written)
    }

    /// The cached file of this name, if it still holds.
    pub fn cached(&self, name: &str) -> Option<PathBuf> {
        Some(self.cache_file(name)).filter(|file| self.is_fresh(file) && self.damage().is_empty())
    }

    /// Where to cache a file. None for an archive that still changes or is damaged. What it replaces is deleted.
    pub fn cache_slot(&self, name: &str) -> Option<PathBuf> {
        let slot = (!self.live && self.damage().is_empty()).then(|| self.cache_file(name))?;
        let entries = std::fs::read_dir(layout::cache(&self.folder)).into_iter().flatten().flatten();
        let is_replaced = |file: &PathBuf| {
            let is_being_written =
                file.extension().is_some_and(|extension| extension == crate::files::UNNAMED)
                    && is_recent(file);
            !is_being_written && (file.file_prefix() != slot.file_prefix() || kind(file) == kind(&slot))
        };
        entries
            .map(|entry| entry.path())
            .filter(is_replaced)
            .for_each(|file| drop(std::fs::remove_file(file)));
        Some(slot)
    }

    /// Caches some bytes, where the archive may be written to.
    pub fn keep(&self, name: &str, bytes: &[u8]) {
        self.cache_slot(name).iter().for_each(|slot| drop(write_whole(slot, bytes)));
    }

    /// Verifies every file, and notes for later readers that all are whole.
    pub fn vouch(&self) {
        if self.fetch.is_none() && !self.was_verified() {
            crate::tables::captured().for_each(|table| drop(self.files(table)));
            self.keep(VERIFIED, &[]);
        }
    }

    pub(super) fn was_verified(&self) -> bool {
        self.is_fresh(&self.cache_file(VERIFIED))
    }
}

fn is_recent(file: &Path) -> bool {
    file.metadata()
        .and_then(|metadata| metadata.modified())
        .is_ok_and(|at| at.elapsed().unwrap_or_default() < super::SILENCE)
}

/// A cached file is named `FINGERPRINT.KIND`, and then whatever tells its maker's versions apart.
fn kind(file: &Path) -> Option<&str> {
    file.file_name()?.to_str()?.split('.').nth(1)
}
