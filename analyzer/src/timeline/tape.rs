//! The file that holds all lanes' items: compressed chunks, then an index, then that index's length.

use super::item::{Item, Kind, LaneId};
use crate::cache;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A chunk ends at this size, or sooner where so many lanes would take more memory than that.
const CHUNK_BYTES: usize = 32 << 10;
const OPEN_BYTES: usize = 32 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Chunk {
    bytes: Range<u64>,
    pub span: Range<i64>,
    /// The length and start of its longest stall.
    pub worst: (i64, i64),
}

impl Chunk {
    /// None where it is damaged.
    pub fn read(&self, file: &File, items: &mut Vec<Item>) -> Option<()> {
        let mut packed = vec![0; (self.bytes.end - self.bytes.start) as usize];
        file.read_exact_at(&mut packed, self.bytes.start).ok()?;
        let bytes = cache::decompress(&packed)?;
        let (mut rest, mut start) = (&bytes[..], 0);
        while !rest.is_empty() {
            let (step, length, kind): (i64, u64, Kind);
            ((step, length, kind), rest) = postcard::take_from_bytes(rest).ok()?;
            start += step;
            items.push(Item { start, end: start + length as i64, kind });
        }
        Some(())
    }
}

#[derive(Default)]
struct Open {
    bytes: Vec<u8>,
    last_start: i64,
    chunk: Chunk,
    closed: Vec<Chunk>,
}

pub struct Writer {
    file: BufWriter<File>,
    written: std::io::Result<u64>,
    lanes: Vec<Open>,
    chunk_bytes: usize,
}

impl Writer {
    pub fn new(file: File, processes: usize) -> Self {
        Self {
            file: BufWriter::new(file),
            written: Ok(0),
            lanes: Vec::new(),
            chunk_bytes: CHUNK_BYTES.min(OPEN_BYTES / processes.max(1)),
        }
    }

    #[inline]
    pub fn push(&mut self, lane: LaneId, item: &Item) {
        if self.lanes.len() <= lane as usize {
            self.lanes.resize_with(lane as usize + 1, Open::default);
        }
        let Open { bytes, last_start, chunk, .. } = &mut self.lanes[lane as usize];
        chunk.span = if bytes.is_empty() {
            item.span()
        } else {
            chunk.span.start.min(item.start)..chunk.span.end.max(item.end)
        };
        chunk.worst = chunk.worst.max((item.stall_ns(), item.start));
        let stored = (
            item.start - std::mem::replace(last_start, item.start),
            (item.end - item.start) as u64,
            item.kind,
        );
        bytes.extend_from_slice(postcard::to_slice(&stored, &mut [0; 128]).expect("an item is shorter"));
        if bytes.len() + 128 > self.chunk_bytes {
            self.close(lane);
        }
    }

    /// Ends a lane's chunk, so that the next has only later items.
    pub fn close(&mut self, lane: LaneId) {
        let Some(open) = self.lanes.get_mut(lane as usize).filter(|open| !open.bytes.is_empty()) else {
            return;
        };
        let (packed, chunk) =
            (cache::compress(&std::mem::take(&mut open.bytes)), std::mem::take(&mut open.chunk));
        open.last_start = 0;
        if let Ok(from) = self.written {
            self.written = self.file.write_all(&packed).map(|()| from + packed.len() as u64);
            open.closed.push(Chunk { bytes: from..from + packed.len() as u64, ..chunk });
        }
    }

    pub fn chunks(&mut self, lane: LaneId) -> Vec<Chunk> {
        self.close(lane);
        self.lanes.get_mut(lane as usize).map(|open| std::mem::take(&mut open.closed)).unwrap_or_default()
    }

    pub fn finish(mut self, index: &impl Serialize) -> std::io::Result<()> {
        self.written?;
        let index = cache::encode(index);
        self.file.write_all(&index)?;
        self.file.write_all(&(index.len() as u64).to_le_bytes())?;
        self.file.flush()
    }
}

pub fn read_index<T: DeserializeOwned>(file: &File) -> Option<T> {
    let (end, mut length) = (file.metadata().ok()?.len().checked_sub(8)?, [0; 8]);
    file.read_exact_at(&mut length, end).ok()?;
    let start = end.checked_sub(u64::from_le_bytes(length))?;
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start).ok()?;
    cache::decode(&bytes)
}
