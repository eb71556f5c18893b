//! The file that makes a folder an archive, and says which format it has.

use super::layout::MARKER;
use crate::files::write_whole;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;
use std::path::Path;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Marker {
    pub format_version: u32,
    /// The release that wrote it.
    #[serde(default)]
    pub written_by: String,
    /// Tells this run from all others. Its agents' sockets are named after it.
    #[serde(default)]
    pub run_id: String,
}

impl Marker {
    pub fn new(run_id: String) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            written_by: format!("tracecap {}", env!("CARGO_PKG_VERSION")),
            run_id,
        }
    }

    pub fn write(&self, archive: &Path) -> Result<()> {
        write_whole(&archive.join(MARKER), (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }

    pub fn read(archive: &Path) -> Result<Self> {
        let (path, shown) = (archive.join(MARKER), archive.display());
        let text = match std::fs::read(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound && !archive.exists() => {
                bail!("{shown} does not exist; name a folder that `tracecap run` wrote")
            }
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
                bail!(
                    "{shown} is not a tracecap archive, as it has no {MARKER}; name a folder that `tracecap run` wrote"
                )
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        };
        let marker: Self = serde_json::from_slice(&text).with_context(|| {
            format!("{} is damaged; copy one from another archive of the same release", path.display())
        })?;
        ensure!(
            marker.format_version <= FORMAT_VERSION,
            "{shown} has format version {}, written by {}, and this tracecap reads up to version {FORMAT_VERSION}; upgrade tracecap",
            marker.format_version,
            marker.written_by
        );
        Ok(marker)
    }
}
