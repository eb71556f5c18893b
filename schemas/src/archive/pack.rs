//! An archive as one file: a tar of its folder, with the marker first.

use super::layout::{self, MARKER};
use super::{Archive, Marker, redact};
use crate::{scratch, tables};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

pub(super) fn starts_with_marker(file: &Path) -> bool {
    let first = || {
        let mut packed = tar::Archive::new(File::open(file).ok()?);
        let entry = packed.entries().ok()?.next()?.ok()?;
        Some(entry.path().ok()?.ends_with(MARKER))
    };
    first().unwrap_or(false)
}

impl Archive {
    /// Writes its whole files. With `redact`, the names of users, hosts and paths are replaced.
    pub fn pack(&self, out: impl Write, redact: bool) -> Result<()> {
        let scratch = scratch::folder()?;
        let (name, files) = match redact {
            true => ("redacted", redact::copy(self, scratch.path())?),
            false => (&*self.name, tables::captured().flat_map(|table| self.files(table)).collect()),
        };
        Marker::new(String::new()).write(scratch.path())?;
        let mut packed = tar::Builder::new(BufWriter::new(out));
        // Otherwise the headers would name the owner.
        packed.mode(tar::HeaderMode::Deterministic);
        packed.sparse(false);
        packed.append_path_with_name(scratch.path().join(MARKER), Path::new(name).join(MARKER))?;
        for file in files {
            let relative = file.iter().skip(file.iter().count().saturating_sub(2));
            packed.append_path_with_name(&file, Path::new(name).join(relative.collect::<PathBuf>()))?;
        }
        Ok(packed.into_inner()?.flush()?)
    }

    pub(super) fn unpack(path: &Path) -> Result<Self> {
        let mut archive = Self::empty(path, String::new(), Some(scratch::folder()?));
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let unpacked = unpack(BufReader::new(file), &archive.folder, &mut archive.name);
        ensure!(
            archive.folder.join(MARKER).exists(),
            "{} is not a tracecap archive; name a folder that `tracecap run` wrote, or a file from `tracecap pack`",
            path.display()
        );
        Marker::read(&archive.folder)?;
        if let Err(error) = unpacked {
            archive.note_damage(Path::new(path.file_name().unwrap_or_default()), &error);
        }
        archive.list(&archive.folder.clone());
        Ok(archive.with_hosts())
    }

    /// Adds the tables of a packed archive to a folder.
    pub fn unpack_into(packed: &[u8], folder: &Path) -> Result<()> {
        unpack(packed, folder, &mut String::new())
    }
}

/// Only plain files with an archive's names come out, so nothing lands elsewhere or grows beyond the packed size.
fn unpack(packed: impl std::io::Read, folder: &Path, name: &mut String) -> Result<()> {
    for entry in tar::Archive::new(packed).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let mut parts = path.iter().skip_while(|part| *part == ".");
        let (top, relative) = (parts.next().unwrap_or_default(), parts.collect::<PathBuf>());
        if entry.header().entry_type().is_file()
            && (relative == Path::new(MARKER) || layout::table_of(&relative).is_some())
        {
            *name = top.to_string_lossy().into();
            let mut file = crate::files::unnamed_beside(&folder.join(&relative))?;
            ensure!(std::io::copy(&mut entry, &mut file)? == entry.size(), "it is cut short");
            file.persist(folder.join(relative))?;
        }
    }
    Ok(())
}
