//! Finding archives among a user's folders.

use super::layout::MARKER;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// The usual extension of a packed archive.
pub const PACKED: &str = "tracecap";

/// The archive in `folder` that was started last, or `folder` itself where that is one.
pub fn newest_in(folder: &Path) -> Result<PathBuf> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let candidates = entries.flatten().map(|entry| entry.path()).chain([folder.to_owned()]);
    let started = |path: PathBuf| Some((path.join(MARKER).metadata().ok()?.modified().ok()?, path));
    let (_, newest) = candidates.filter_map(started).max().context(
        "there is no archive in this folder; name one, or make one with `tracecap run -- COMMAND`",
    )?;
    Ok(newest
        .strip_prefix("./")
        .ok()
        .filter(|rest| !rest.as_os_str().is_empty())
        .unwrap_or(&newest)
        .to_owned())
}

/// The archives at or below `paths`, each once. A path that has none is kept, for opening it to say why.
pub fn all_under(paths: &[PathBuf]) -> Vec<PathBuf> {
    let found = paths
        .iter()
        .flat_map(|path| Some(below(path)).filter(|found| !found.is_empty()).unwrap_or(vec![path.clone()]));
    found.unique_by(|path| path.canonicalize().unwrap_or(path.clone())).collect()
}

fn below(folder: &Path) -> Vec<PathBuf> {
    if folder.join(MARKER).exists() || is_packed(folder) {
        return vec![folder.into()];
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    // A link counts only if it is an archive itself, so that no loop is followed.
    let folders = entries.filter(|entry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            || entry.path().join(MARKER).exists()
            || is_packed(&entry.path())
    });
    folders.map(|entry| entry.path()).sorted().flat_map(|folder| below(&folder)).collect()
}

/// A file that only has the usual name is kept, for opening it to say what is wrong.
fn is_packed(file: &Path) -> bool {
    file.is_file()
        && (file.extension().is_some_and(|found| found == PACKED) || super::pack::starts_with_marker(file))
}
