//! Writing and reading one Parquet file.

use crate::{Row, Table};
use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A footer's `created_by` is this, the file's checksum in hexadecimal, and a bracket. Another tool that rewrites the
/// file puts its own name there.
const CREATOR: &str = "tracecap version 1 (build ";
const LEAST_OF_CREATOR: usize = 15;
/// What stands in for the checksum while that is worked out.
const BLANK: &str = "00000000";
/// The creator is among a footer's last fields.
const TAIL_BYTES: u64 = 1024;
/// The extension of a file that is still being written.
pub const UNNAMED: &str = "unnamed";
/// Queries skip row groups by these columns, and by moments.
pub(crate) const FILTERED_BY: [&str; 3] = ["rank", "host", "process"];
const ROW_GROUP_ROWS: usize = 1 << 16;

pub(crate) struct Checksummed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A file that no reader sees until it is complete and gets its name.
pub fn unnamed_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // Not `create_dir_all`: an archive that the user has deleted stays deleted.
    match fs::create_dir(folder) {
        Ok(()) => drop(fs::set_permissions(folder, Permissions::from_mode(0o755))),
        Err(error) if !folder.is_dir() => return Err(error),
        Err(_) => {}
    }
    let prefix = format!(".{}.", path.file_prefix().unwrap_or_default().display());
    let file = tempfile::Builder::new().prefix(&prefix).suffix(&format!(".{UNNAMED}")).tempfile_in(folder)?;
    share(file.as_file());
    Ok(file)
}

/// Leaves it to the archive's own folder to decide who may read, whatever the umask.
pub fn share(file: &File) {
    // Some file systems have no modes.
    let _ = file.set_permissions(Permissions::from_mode(0o644));
}

/// Replaces a file in one step.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = unnamed_beside(path)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub struct Writer {
    parquet: ArrowWriter<Checksummed<NamedTempFile>>,
    path: PathBuf,
}

impl Writer {
    pub fn create(path: PathBuf, table: &Table) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_created_by(format!("{CREATOR}{BLANK})"))
            .set_compression(Compression::ZSTD(Default::default()))
            .set_max_row_group_row_count(None)
            .set_data_page_row_count_limit(usize::MAX)
            .set_write_batch_size(8192)
            .set_offset_index_disabled(true)
            .set_statistics_enabled(EnabledStatistics::None);
        for (name, is_time) in table.columns.iter().map(|column| (column.name, column.is_time())) {
            if is_time {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
            if is_time || FILTERED_BY.contains(&name) {
                properties = properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
            }
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let file = unnamed_beside(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self {
            parquet: ArrowWriter::try_new_with_options(
                Checksummed(file, Default::default()),
                table.schema(),
                options,
            )?,
            path,
        })
    }

    pub fn write_row_group(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = self.parquet.write(batch).and_then(|()| self.parquet.flush());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(crate) fn by_columns(self) -> Result<ColumnWriter> {
        Ok(ColumnWriter { parquet: self.parquet.into_serialized_writer()?.0, path: self.path })
    }

    pub fn finish(self) -> Result<()> {
        self.by_columns()?.finish()
    }
}

/// The same file, for columns that are already encoded.
pub(crate) struct ColumnWriter {
    pub parquet: SerializedFileWriter<Checksummed<NamedTempFile>>,
    path: PathBuf,
}

impl ColumnWriter {
    pub fn finish(self) -> Result<()> {
        let finish = || -> Result<()> {
            let Checksummed(file, checksum) = self.parquet.into_inner()?;
            let (at, _) = stated_checksum(file.as_file())?.context("its footer lacks a creator")?;
            file.as_file().write_all_at(format!("{:08x}", checksum.finalize()).as_bytes(), at)?;
            file.persist(&self.path)?;
            Ok(())
        };
        finish().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Writes rows as they come. A table without rows gets no file.
pub struct RowWriter<T> {
    path: PathBuf,
    writer: Option<Writer>,
    rows: Vec<T>,
}

impl<T: Row> RowWriter<T> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None, rows: Vec::new() }
    }

    pub fn push(&mut self, row: T) -> Result<()> {
        self.rows.push(row);
        if self.rows.len() >= ROW_GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(Writer::create(self.path.clone(), T::TABLE)?),
        };
        writer.write_row_group(&T::to_batch(&std::mem::take(&mut self.rows)))
    }

    /// The file's path, if there is one.
    pub fn finish(mut self) -> Result<Option<PathBuf>> {
        self.flush()?;
        self.writer.map(|writer| writer.finish().map(|()| self.path)).transpose()
    }
}

pub fn write_rows<T: Row>(path: PathBuf, rows: impl IntoIterator<Item = T>) -> Result<Option<PathBuf>> {
    let mut writer = RowWriter::new(path);
    rows.into_iter().try_for_each(|row| writer.push(row))?;
    writer.finish()
}

/// Where a file states its checksum, and what it states. None where another tool has rewritten the file.
fn stated_checksum(file: &File) -> Result<Option<(u64, Vec<u8>)>> {
    let length = file.metadata()?.len();
    let (from, mut tail) = (length.saturating_sub(TAIL_BYTES), vec![0; length.min(TAIL_BYTES) as usize]);
    file.read_exact_at(&mut tail, from)?;
    ensure!(tail.ends_with(b"PAR1"), "it is cut short or is not Parquet");
    // A mark that is mostly there is a damaged one, which then fails the check. Other tools' share under half of it.
    let is_mark =
        |text: &[u8]| text.iter().zip(CREATOR.bytes()).filter(|(a, b)| **a == *b).count() >= LEAST_OF_CREATOR;
    let creator = tail.windows(CREATOR.len() + BLANK.len()).enumerate().rfind(|(_, text)| is_mark(text));
    Ok(creator.map(|(at, text)| (from + (at + CREATOR.len()) as u64, text[CREATOR.len()..].into())))
}

/// Fails where a file is not whole. Parquet alone would decode many changed bytes as other values.
pub fn verify(path: &Path) -> Result<()> {
    let mut file = File::open(path)?;
    let Some((at, stated)) = stated_checksum(&file)? else {
        return ParquetMetaDataReader::new()
            .parse_and_finish(&file)
            .map(drop)
            .context("its footer does not decode");
    };
    let mut sink =
        io::BufWriter::with_capacity(at.min(1 << 18) as usize, Checksummed(io::sink(), Default::default()));
    io::copy(&mut (&file).take(at), &mut sink)?;
    file.seek_relative(BLANK.len() as i64)?;
    io::copy(&mut BLANK.as_bytes().chain(file), &mut sink)?;
    sink.flush()?;
    ensure!(
        format!("{:08x}", sink.get_ref().1.clone().finalize()).as_bytes() == stated,
        "its checksum is wrong"
    );
    Ok(())
}

/// A batch for each row group. The file is open only while one is read, as there may be thousands.
pub(crate) fn row_groups(
    path: &Path,
    metadata: ArrowReaderMetadata,
    columns: ProjectionMask,
) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let path = path.to_owned();
    (0..metadata.metadata().num_row_groups()).map(move |group| {
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&path)?, metadata.clone())
                .with_projection(columns.clone())
                .with_row_groups(vec![group])
                .with_batch_size(metadata.metadata().row_group(group).num_rows().max(1) as usize)
                .build()?;
        Ok(batches.next().context("a row group is empty")??)
    })
}

pub(crate) fn read_row_groups(path: &Path) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    Ok(row_groups(
        path,
        ArrowReaderMetadata::load(&File::open(path)?, Default::default())?,
        ProjectionMask::all(),
    ))
}

/// A file's rows, some thousands at a time.
pub fn read_rows<T: Row>(path: &Path) -> Result<impl Iterator<Item = Result<Vec<T>>> + use<T>> {
    let batches =
        ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.with_batch_size(8192).build()?;
    Ok(batches.map(|batch| T::from_batch(&batch?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_mark_does_not_pass_for_another_tools() {
        let folder = tempfile::tempdir().unwrap();
        let path =
            write_rows(folder.path().join("t.parquet"), [crate::tables::Code::default()]).unwrap().unwrap();
        let whole = fs::read(&path).unwrap();
        let at = whole.windows(CREATOR.len()).rposition(|text| text == CREATOR.as_bytes()).unwrap();
        for (creator, passes) in
            [(CREATOR, true), ("tracecaq version 1 (build ", false), ("parquet-mr version 1.13.1 ", true)]
        {
            let mut bytes = whole.clone();
            bytes[at..at + CREATOR.len()].copy_from_slice(creator.as_bytes());
            fs::write(&path, bytes).unwrap();
            assert_eq!(verify(&path).is_ok(), passes, "{creator}");
        }
    }
}
