//! One thread's calls as the journal holds them. Loops repeat the same few calls, so each distinct one is
//! described once, and a call is that description's number and two times.

use crate::Text;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Done,
    /// Polls that found nothing.
    Empty,
    Failed,
    Unfinished,
    /// The totals of calls that were left out for lack of room.
    Summed,
}

impl Outcome {
    pub(super) const NAMED: [(Self, &str); 4] = [
        (Self::Empty, "empty"),
        (Self::Failed, "failed"),
        (Self::Unfinished, "unfinished"),
        (Self::Summed, "summed"),
    ];

    /// Whether a row stands for several calls, and so has no parts.
    pub fn is_many(self) -> bool {
        matches!(self, Self::Empty | Self::Summed)
    }
}

/// All that two calls can have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub function: Text,
    /// A row of `code`.
    pub site: i64,
    pub outcome: Outcome,
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub bytes: Option<i64>,
    pub communicator: Option<i64>,
    pub request: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub request: Option<i64>,
    pub source: Option<i32>,
    pub tag: Option<i32>,
    pub bytes: Option<i64>,
    pub cancelled: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub(super) process: i64,
    pub(super) rank: Option<i32>,
    pub(super) tid: i32,
    pub(super) shapes: Vec<Shape>,
    pub(super) parts: Vec<Part>,
    /// For each call, as LEB128 numbers: its shape, the gap since the call before, its duration, and either
    /// how many polls it stands for, or how many parts it has and then each of them.
    #[serde(with = "serde_bytes")]
    stream: Vec<u8>,
    /// What the first gap counts from.
    base_ns: i64,
    #[serde(skip)]
    end_ns: i64,
    rows: usize,
}

/// A call in a block's stream.
pub(super) struct Entry {
    pub shape: usize,
    pub start_ns: i64,
    pub duration_ns: i64,
    pub calls: i32,
}

impl Block {
    /// Closes the block as that of a thread, and starts the next in its place.
    pub fn take(&mut self, process: i64, rank: Option<i32>, tid: i32) -> Self {
        let next = Self {
            base_ns: self.end_ns,
            end_ns: self.end_ns,
            stream: Vec::with_capacity(self.stream.len()),
            ..Default::default()
        };
        Self { process, rank, tid, ..std::mem::replace(self, next) }
    }

    /// When the last call ended.
    pub fn end_ns(&self) -> i64 {
        self.end_ns
    }

    /// How many rows were pushed.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Shapes are numbered from 0 as they are added, and so are parts.
    pub fn add_shape(&mut self, shape: Shape) {
        self.shapes.push(shape);
    }

    pub fn add_part(&mut self, part: Part) {
        self.parts.push(part);
    }

    /// Adds a call that began after the one before ended. `count` is that of the polls, or else of `parts`.
    #[inline(always)]
    pub fn push(&mut self, shape: u32, start_ns: i64, end_ns: i64, count: u32, parts: &[u32]) {
        let start_ns = start_ns.max(self.end_ns);
        let end_ns = end_ns.max(start_ns);
        let numbers =
            [shape.into(), (start_ns - self.end_ns) as u64, (end_ns - start_ns) as u64, count.into()];
        put_four(&mut self.stream, numbers);
        parts.iter().for_each(|&part| put(&mut self.stream, part.into()));
        self.end_ns = end_ns;
        self.rows += 1;
    }

    /// Visits each call with the numbers of its parts.
    pub(super) fn decode(&self, mut visit: impl FnMut(Entry, &[usize])) -> Result<()> {
        let (mut stream, mut end_ns, mut parts) = (&self.stream[..], self.base_ns, Vec::new());
        let mut next = |stream: &mut &[u8]| {
            let shape = take(stream)? as usize;
            let (start_ns, duration_ns) = (end_ns.checked_add_unsigned(take(stream)?)?, take(stream)?);
            end_ns = start_ns.checked_add_unsigned(duration_ns)?;
            let count = i32::try_from(take(stream)?).ok()?;
            let polls = self.shapes.get(shape)?.outcome.is_many();
            parts.clear();
            for _ in 0..if polls { 0 } else { count } {
                parts.push(Some(take(stream)? as usize).filter(|&part| part < self.parts.len())?);
            }
            visit(
                Entry {
                    shape,
                    start_ns,
                    duration_ns: duration_ns as i64,
                    calls: if polls { count } else { 1 },
                },
                &parts,
            );
            Some(())
        };
        while !stream.is_empty() {
            next(&mut stream).context("a block of calls does not decode")?;
        }
        Ok(())
    }
}

/// Where calls are quick enough for this to matter, each number takes one byte or two, and no branch could guess which.
#[inline(always)]
fn put_four(stream: &mut Vec<u8>, numbers: [u64; 4]) {
    if numbers.iter().fold(0, |bits, number| bits | number) >= 1 << 14 {
        return numbers.into_iter().for_each(|number| put(stream, number));
    }
    let (bytes, length) = numbers.into_iter().fold((0, 0), |(bytes, length), number| {
        let is_long = u64::from(number >= 0x80);
        (bytes | (number & 0x7f | is_long << 7 | number >> 7 << 8) << (8 * length), length + 1 + is_long)
    });
    let end = stream.len() + length as usize;
    stream.extend_from_slice(&u64::to_le_bytes(bytes));
    stream.truncate(end);
}

#[inline(always)]
pub(super) fn put(stream: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        stream.push(number as u8 | 0x80);
        number >>= 7;
    }
    stream.push(number as u8);
}

#[inline(always)]
fn take(stream: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *stream.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
