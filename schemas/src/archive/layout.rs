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

/// Its time of change is when any rank last finished a call.
pub fn progress(archive: &Path) -> PathBuf {
    journals(archive).join("progress")
}

/// What readers have worked out, and can work out again.
pub fn cache(archive: &Path) -> PathBuf {
    archive.join("cache")
}

pub fn file(archive: &Path, table: &Table, part: &str) -> PathBuf {
    archive.join(table.name).join(format!("{part}.parquet"))
}

pub fn calls_file(archive: &Path, part: &str, segment: u32) -> PathBuf {
    file(archive, MPI_CALLS, &format!("{part}.{segment:05}"))
}

/// The table of a file that is named relative to its archive. None for any other name.
pub fn table_of(file: &Path) -> Option<&'static Table> {
    let is_parquet = file.extension().is_some_and(|extension| extension == "parquet");
    crate::tables::captured().find(|table| is_parquet && file.parent() == Some(Path::new(table.name)))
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

/// The segments that a part has in a folder, in order.
pub fn segments(folder: &Path, part: &str, extension: &str) -> Vec<u32> {
    let own = list(folder, extension).into_iter().filter(|file| part_of(file) == part);
    let mut segments: Vec<_> = own.filter_map(|file| segment_of(&file)).collect();
    segments.sort_unstable();
    segments
}

/// Deletes what a part's writer had not yet named when it was killed.
pub fn remove_half_written(archive: &Path, part: &str) {
    let files =
        crate::tables::captured().flat_map(|table| list(&archive.join(table.name), crate::files::UNNAMED));
    files
        .filter(|file| part_of(file).strip_prefix('.') == Some(part))
        .for_each(|file| drop(std::fs::remove_file(file)));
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
