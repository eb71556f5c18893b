//! Opens all the archives that some paths and URLs stand for.

use crate::s3;
use anyhow::{Error, Result};
use itertools::Itertools;
use rayon::prelude::*;
use std::path::PathBuf;
use tracecap_schemas::Archive;
use tracecap_schemas::archive::all_under;

/// Also returns why the others could not be opened. Archives of one name get their whole paths as names.
pub fn open_all(paths: &[PathBuf]) -> (Vec<Archive>, Vec<Error>) {
    let (urls, local): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| s3::is_url(path));
    let mut opened: Vec<Result<Archive>> =
        all_under(&local).par_iter().map(|path| Archive::open(path)).collect();
    opened.extend(
        urls.iter()
            .flat_map(|url| s3::open_all(&url.to_string_lossy()).unwrap_or_else(|error| vec![Err(error)])),
    );
    let (archives, problems): (Vec<_>, _) = opened.into_iter().partition_result();
    let mut archives = archives.into_iter().unique_by(|archive| archive.path.clone()).collect_vec();
    let names = archives.iter().counts_by(|archive| archive.name.clone());
    for archive in archives.iter_mut().filter(|archive| names[&archive.name] > 1) {
        archive.name = archive.path.to_string_lossy().trim_end_matches('/').into();
    }
    (archives, problems)
}
