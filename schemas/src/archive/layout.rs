//! Where each file lies in an archive. A part is one agent's share, and its name holds no dot.

use crate::Table;
use crate::calls::MPI_CALLS;
use std::path::{Path, PathBuf};

pub const MARKER: &str = "archive.json";

pub fn journals(archive: &Path) -> PathBuf {
    archive.join("journal")
}

pub fn main_journal(archive: &Path, part: &str) -> PathBuf {
    journals(archive).join(format!("{part}.main"))
}

pub fn calls_journal(archive: &Path, part: &str, segment: u32) -> PathBuf {
    journals(archive).join(format!("{part}.{segment:05}.calls"))
}

pub fn file(archive: &Path, table: &Table, part: &str) -> PathBuf {
    archive.join(table.name).join(format!("{part}.parquet"))
}

pub fn calls_file(archive: &Path, part: &str, segment: u32) -> PathBuf {
    file(archive, MPI_CALLS, &format!("{part}.{segment:05}"))
}

/// The part that a journal or Parquet file belongs to.
pub fn part_of(path: &Path) -> &str {
    path.file_prefix().and_then(|prefix| prefix.to_str()).unwrap_or_default()
}

/// The segment that a journal or Parquet file of calls holds.
pub fn segment_of(path: &Path) -> Option<u32> {
    Path::new(path.file_stem()?).extension()?.to_str()?.parse().ok()
}

/// A folder's files with this extension, by name; none where there is no folder.
pub fn list(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    files.sort();
    files
}

/// The parts whose journals are not yet converted.
pub fn unconverted(archive: &Path) -> Vec<String> {
    list(&journals(archive), "main").iter().map(|path| part_of(path).to_owned()).collect()
}

/// Whether any process was traced, as far as the files' names tell.
pub fn has_processes(archive: &Path) -> bool {
    archive.join(<crate::tables::Process as crate::Row>::TABLE.name).exists()
        || !unconverted(archive).is_empty()
}
