//! An append-only file of checksummed blocks. A kill at any moment costs only the block being written.
//!
//! A block is the magic bytes, the payload's length and CRC-32 (little-endian), and the payload: a table's
//! name and then its rows, in postcard's encoding.

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

const MAGIC: [u8; 4] = *b"TCJ1";
const HEADER_BYTES: usize = 12;

/// Adds a block to `journal`.
pub fn append<T: Serialize>(journal: &mut Vec<u8>, table: &str, rows: &[T]) {
    let start = journal.len();
    journal.extend([0; HEADER_BYTES]);
    *journal = postcard::to_extend(&(table, rows), std::mem::take(journal))
        .expect("rows are plain data, and a vector takes any length");
    let payload = &journal[start + HEADER_BYTES..];
    let header = [MAGIC, (payload.len() as u32).to_le_bytes(), crc32fast::hash(payload).to_le_bytes()];
    journal[start..start + HEADER_BYTES].copy_from_slice(header.as_flattened());
}

pub struct Block {
    pub table: String,
    payload: Vec<u8>,
    rows_at: usize,
}

impl Block {
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        postcard::from_bytes(&self.payload[self.rows_at..])
            .with_context(|| format!("a block of {} does not decode", self.table))
    }
}

/// The whole blocks of a journal, as far as it was written when it was opened.
pub struct Reader {
    file: BufReader<File>,
    at: u64,
    length: u64,
    /// Whether something other than an unfinished last block was passed over.
    pub damaged: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file: BufReader::new(file), at: 0, damaged: false })
    }

    /// The block at the current position, if one is there.
    fn block(&mut self) -> std::io::Result<Option<Block>> {
        let mut header = [[0; 4]; 3];
        self.file.read_exact(header.as_flattened_mut())?;
        let [magic, length, checksum] = header;
        let length = u64::from(u32::from_le_bytes(length));
        let end = self.at + HEADER_BYTES as u64 + length;
        if magic != MAGIC || end > self.length {
            self.damaged |= magic != MAGIC && self.at == 0;
            self.file.seek_relative(1 - HEADER_BYTES as i64)?;
            return Ok(None);
        }
        let mut payload = vec![0; length as usize];
        self.file.read_exact(&mut payload)?;
        let named = postcard::take_from_bytes::<String>(&payload)
            .map(|(table, rest)| (table, payload.len() - rest.len()));
        match named {
            Ok((table, rows_at)) if crc32fast::hash(&payload).to_le_bytes() == checksum => {
                self.at = end;
                Ok(Some(Block { table, payload, rows_at }))
            }
            _ => {
                self.damaged = true;
                self.file.seek(SeekFrom::Start(self.at + 1)).map(|_| None)
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        let start = self.at;
        while self.at + HEADER_BYTES as u64 <= self.length {
            let here = self.at;
            match self.block() {
                Ok(Some(block)) => {
                    self.damaged |= here != start;
                    return Some(block);
                }
                Ok(None) => self.at += 1,
                Err(_) => (self.damaged, self.at) = (true, self.length),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> (Vec<u32>, bool) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        let mut reader = Reader::open(file.path()).unwrap();
        (reader.by_ref().flat_map(|block| block.rows::<u32>().unwrap()).collect(), reader.damaged)
    }

    fn three_blocks() -> (Vec<u8>, usize) {
        let mut journal = Vec::new();
        (1..=3u32).for_each(|row| append(&mut journal, "numbers", &[row]));
        let block = journal.len() / 3;
        (journal, block)
    }

    #[test]
    fn a_cut_costs_only_the_last_block() {
        let (journal, block) = three_blocks();
        for length in 0..=journal.len() {
            assert_eq!(read(&journal[..length]), ((1..=(length / block) as u32).collect(), false));
        }
    }

    #[test]
    fn a_changed_byte_costs_only_its_block() {
        let (journal, block) = three_blocks();
        for at in block..2 * block {
            let mut changed = journal.clone();
            changed[at] ^= 0x55;
            assert_eq!(read(&changed), (vec![1, 3], true), "byte {at}");
        }
    }
}
