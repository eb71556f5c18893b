//! Writing and reading one Parquet file.

use crate::{Row, Table};
use anyhow::{Context, Result, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const CREATOR: &str = "tracecap";
/// The footer's key for the length and CRC-32 of all that comes before the footer.
const CHECKSUM_KEY: &str = "tracecap.checksum";
const ROW_GROUP_ROWS: usize = 1 << 16;

struct Checksummed<W>(W, crc32fast::Hasher);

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
    fs::create_dir(folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    // The archive's folder decides who may read.
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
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
    /// `schema` is the table's, though its text columns may be dictionaries.
    pub fn create(path: PathBuf, table: &Table, schema: SchemaRef) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_created_by(CREATOR.into())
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
            // These are what queries skip row groups by.
            if is_time || ["rank", "host", "process"].contains(&name) {
                properties = properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
            }
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let file = unnamed_beside(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self {
            parquet: ArrowWriter::try_new_with_options(
                Checksummed(file, Default::default()),
                schema,
                options,
            )?,
            path,
        })
    }

    pub fn write_row_group(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = self.parquet.write(batch).and_then(|()| self.parquet.flush());
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(mut self) -> Result<()> {
        let finish = || -> Result<()> {
            self.parquet.sync()?;
            let checksum =
                format!("{} {}", self.parquet.bytes_written(), self.parquet.inner().1.clone().finalize());
            self.parquet.append_key_value_metadata(KeyValue::new(CHECKSUM_KEY.into(), checksum));
            self.parquet.into_inner()?.0.persist(&self.path)?;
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
            none => none.insert(Writer::create(self.path.clone(), T::TABLE, T::TABLE.schema())?),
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

/// The length and checksum that a file's footer states. None where another tool has rewritten the file.
pub(crate) fn stated_checksum(path: &Path) -> Result<Option<(u64, u32)>> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?);
    let footer = footer.ok().context("it is cut short or is not Parquet")?;
    let footer = footer.file_metadata();
    if footer.created_by() != Some(CREATOR) {
        return Ok(None);
    }
    let stated = footer.key_value_metadata().into_iter().flatten().find(|pair| pair.key == CHECKSUM_KEY);
    let (length, checksum) =
        stated.and_then(|pair| pair.value.as_ref()?.split_once(' ')).context("it has no checksum")?;
    Ok(Some((length.parse()?, checksum.parse()?)))
}

/// Fails where a file is not whole. Parquet alone would decode many changed bytes as other values.
pub fn verify(path: &Path) -> Result<()> {
    let Some((length, checksum)) = stated_checksum(path)? else { return Ok(()) };
    let mut sink = Checksummed(io::sink(), Default::default());
    io::copy(&mut io::BufReader::with_capacity(1 << 18, File::open(path)?.take(length)), &mut sink)?;
    ensure!(sink.1.finalize() == checksum, "its checksum is wrong");
    Ok(())
}

/// A file's rows, some thousands at a time.
pub fn read_rows<T: Row>(path: &Path) -> Result<impl Iterator<Item = Result<Vec<T>>> + use<T>> {
    let batches =
        ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.with_batch_size(8192).build()?;
    Ok(batches.map(|batch| T::from_batch(&batch?)))
}
