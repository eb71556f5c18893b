//! Turns journal blocks into the row groups of one file.

use super::chunk::{Chunks, Places, levels};
use super::{Block, MPI_CALLS, Outcome, Part, Shape};
use crate::Text;
use crate::files::{ColumnWriter, Writer};
use anyhow::{Context, Result};
use foldhash::HashMap;
use std::path::PathBuf;

/// A file without calls is never made.
pub struct CallsWriter {
    path: PathBuf,
    file: Option<ColumnWriter>,
    compressor: zstd::bulk::Compressor<'static>,
}

impl CallsWriter {
    pub fn new(path: PathBuf) -> Result<Self> {
        Ok(Self { path, file: None, compressor: zstd::bulk::Compressor::new(1)? })
    }

    /// Writes the blocks' calls as one row group, sorted by rank, thread and start. `site_name` names a row of `code`.
    pub fn write(&mut self, host: &str, blocks: &mut [Block], site_name: impl Fn(i64) -> Text) -> Result<()> {
        blocks.sort_by_key(|block| (block.rank, block.process, block.tid));
        let rows = Rows::decode(blocks)?;
        if rows.starts.is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Writer::create(self.path.clone(), MPI_CALLS)?.by_columns()?),
        };
        let columns = file.parquet.schema_descr().columns().to_vec().into_iter();
        let chunks =
            Chunks { group: file.parquet.next_row_group()?, columns, compressor: &mut self.compressor };
        rows.write(chunks, host, site_name).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(self) -> Result<()> {
        self.file.map_or(Ok(()), ColumnWriter::finish)
    }
}

#[derive(Default)]
struct Rows<'a> {
    shapes: Vec<(&'a Block, &'a Shape)>,
    /// The first stands for an empty list.
    parts: Vec<Part>,
    shape_of: Vec<u32>,
    part_of: Vec<u32>,
    /// For each of `part_of`, whether its row has had one before.
    repeats: Vec<u32>,
    starts: Vec<i64>,
    durations: Vec<i64>,
    calls: Vec<i32>,
}

impl<'a> Rows<'a> {
    fn decode(blocks: &'a [Block]) -> Result<Self> {
        let mut rows = Self { parts: vec![Part::default()], ..Self::default() };
        for block in blocks {
            block.decode(|entry, parts| {
                rows.shape_of.push((rows.shapes.len() + entry.shape) as u32);
                rows.starts.push(entry.start_ns);
                rows.durations.push(entry.duration_ns);
                rows.calls.push(entry.calls);
                let mut parts = parts.iter().map(|part| (rows.parts.len() + part) as u32);
                rows.part_of.push(parts.next().unwrap_or(0));
                rows.part_of.extend(parts);
                rows.repeats.push(0);
                rows.repeats.resize(rows.part_of.len(), 1);
            })?;
            rows.shapes.extend(block.shapes.iter().map(|shape| (block, shape)));
            rows.parts.extend(&block.parts);
        }
        Ok(rows)
    }

    fn write(
        self,
        mut chunks: Chunks<impl std::io::Write + Send>,
        host: &str,
        site_name: impl Fn(i64) -> Text,
    ) -> Result<()> {
        let rows = self.starts.len();
        let by_shape = &Places { items: self.shape_of, repetitions: None, rows };
        let by_row = &Places { items: (0..rows as u32).collect(), repetitions: None, rows };
        let by_part = &Places { items: self.part_of, repetitions: Some(levels(&self.repeats, 1)), rows };
        let blocks = || self.shapes.iter().map(|(block, _)| block);
        let shapes = || self.shapes.iter().map(|(_, shape)| shape);
        let mut sites = HashMap::default();
        shapes().for_each(|shape| _ = sites.entry(shape.site).or_insert_with(|| site_name(shape.site)));
        let outcome = |shape: &&Shape| {
            Outcome::NAMED.iter().find(|named| named.0 == shape.outcome).map(|named| named.1)
        };

        chunks.dictionary(by_shape, shapes().map(|_| Some(host)))?;
        chunks.dictionary(by_shape, blocks().map(|block| Some(block.process)))?;
        chunks.dictionary(by_shape, blocks().map(|block| block.rank))?;
        chunks.dictionary(by_shape, blocks().map(|block| Some(block.tid)))?;
        chunks.dictionary(by_shape, shapes().map(|shape| Some(&*shape.function)))?;
        chunks.moments(&self.starts)?;
        chunks.dictionary(by_row, self.durations.into_iter().map(Some))?;
        chunks.dictionary(by_shape, shapes().map(|shape| shape.peer))?;
        chunks.dictionary(by_shape, shapes().map(|shape| shape.tag))?;
        chunks.dictionary(by_shape, shapes().map(|shape| shape.bytes))?;
        chunks.dictionary(by_shape, shapes().map(|shape| shape.communicator))?;
        chunks.dictionary(by_shape, shapes().map(|shape| Some(&*sites[&shape.site])))?;
        chunks.dictionary(by_row, self.calls.into_iter().map(Some))?;
        chunks.dictionary(by_shape, shapes().map(outcome))?;
        chunks.dictionary(by_shape, shapes().map(|shape| shape.request))?;
        chunks.dictionary(by_part, self.parts.iter().map(|part| part.request))?;
        chunks.dictionary(by_part, self.parts.iter().map(|part| part.source))?;
        chunks.dictionary(by_part, self.parts.iter().map(|part| part.tag))?;
        chunks.dictionary(by_part, self.parts.iter().map(|part| part.bytes))?;
        chunks.flags(by_part, self.parts.iter().map(|part| part.cancelled))?;
        Ok(chunks.group.close().map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tags take one, two and three bytes, and come in runs, mixed and absent.
    #[test]
    fn calls_read_back_at_every_width() {
        for distinct in [1, 200, 300, 70_000] {
            let tag = |row: i32| (row % 5000 < 4000).then_some(if row < 2000 { 0 } else { row % distinct });
            let parts = |row: i32| (0..row as u32 % 3).collect::<Vec<_>>();
            let (mut block, rows) = (Block::default(), 0..100_003);
            [false, true].into_iter().for_each(|cancelled| {
                block.add_part(Part { source: cancelled.then_some(7), cancelled, ..Part::default() })
            });
            for row in rows.clone() {
                block.add_shape(Shape { tag: tag(row), ..Shape::default() });
                let start = i64::from(row) << 20;
                block.push(row as u32, start, start + i64::from(row), row as u32 % 3, &parts(row));
            }
            let folder = tempfile::tempdir().unwrap();
            let mut writer = CallsWriter::new(folder.path().join("calls")).unwrap();
            writer.write("n0", &mut [block.take(1, None, 1)], |_| "main".into()).unwrap();
            writer.finish().unwrap();
            let window =
                crate::calls::read_windows(&folder.path().join("calls")).unwrap().next().unwrap().unwrap();
            assert_eq!(window.rows(), rows.len());
            for row in rows {
                let call = window.call(row as usize);
                assert_eq!(
                    (call.tag, call.start_ns >> 20, call.end_ns - call.start_ns),
                    (tag(row), row.into(), row.into())
                );
                let read: Vec<_> =
                    window.parts(row as usize).map(|part| (part.source, part.cancelled)).collect();
                assert_eq!(read, [(None, false), (Some(7), true)][..row as usize % 3]);
            }
        }
    }
}
