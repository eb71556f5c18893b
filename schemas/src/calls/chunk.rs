//! One column of a row group, encoded from the few distinct items that its rows refer to.
//!
//! Parquet's own writer looks each row's value up again, which was most of the cost of tracing a call.

use anyhow::Result;
use foldhash::HashMap;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use std::hash::Hash;
use std::io::Write;

/// Equal values are looked for in stretches of this many.
const STRETCH: usize = 512;

pub trait Value: Copy + Ord + Hash {
    fn write(self, out: &mut Vec<u8>);
    fn statistics(least: Option<Self>, most: Option<Self>, nulls: u64) -> Statistics;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Value for $number {
            fn write(self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn statistics(least: Option<Self>, most: Option<Self>, nulls: u64) -> Statistics {
                Statistics::new(least, most, None, Some(nulls), false)
            }
        }
    )*};
}
numbers!(i32, i64);

impl Value for &str {
    fn write(self, out: &mut Vec<u8>) {
        out.extend((self.len() as u32).to_le_bytes());
        out.extend(self.as_bytes());
    }

    fn statistics(least: Option<Self>, most: Option<Self>, nulls: u64) -> Statistics {
        Statistics::byte_array(least.map(Into::into), most.map(Into::into), None, Some(nulls), false)
    }
}

/// Which item each of a column's places holds.
pub struct Places {
    pub items: Vec<u32>,
    /// For a list: the encoded repetition levels. Its item 0 stands for an empty list.
    pub repetitions: Option<Vec<u8>>,
    pub rows: usize,
}

/// `width` is 1 or 2 bits, or whole bytes.
fn pack(values: &[u32], width: usize, out: &mut Vec<u8>) {
    let end = out.len() + values.len().div_ceil(8) * width;
    let joined = |eight: &[u32]| eight.iter().rev().fold(0, |bits, value| bits << width | value);
    match width {
        1 => out.extend(values.chunks(8).map(|eight| joined(eight) as u8)),
        2 => out.extend(values.chunks(8).flat_map(|eight| (joined(eight) as u16).to_le_bytes())),
        8 => out.extend(values.iter().map(|&value| value as u8)),
        16 => out.extend(values.iter().flat_map(|&value| (value as u16).to_le_bytes())),
        _ => out.extend(values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width / 8))),
    }
    out.resize(end, 0);
}

/// Parquet's hybrid of runs and packed bits.
fn hybrid(values: &[u32], width: usize, out: &mut Vec<u8>) {
    let header = |number: usize, out: &mut Vec<u8>| super::block::put(out, number as u64);
    let only_value = |stretch: &[u32]| (stretch[1..] == stretch[..stretch.len() - 1]).then_some(stretch[0]);
    let (kinds, mut rest): (Vec<_>, _) = (values.chunks(STRETCH).map(only_value).collect(), values);
    for alike in kinds.chunk_by(|a, b| a == b) {
        let own;
        (own, rest) = rest.split_at(rest.len().min(alike.len() * STRETCH));
        if let Some(value) = alike[0] {
            header(own.len() << 1, out);
            out.extend(&value.to_le_bytes()[..width.div_ceil(8)]);
        } else {
            header(own.len().div_ceil(8) << 1 | 1, out);
            pack(own, width, out);
        }
    }
}

/// Levels up to `most`, behind their length.
pub fn levels(levels: &[u32], most: u32) -> Vec<u8> {
    let mut out = vec![0; 4];
    hybrid(levels, most.ilog2() as usize + 1, &mut out);
    let length = out.len() as u32 - 4;
    out[..4].copy_from_slice(&length.to_le_bytes());
    out
}

/// Writes a row group's columns, in their order.
pub struct Chunks<'a, W: Write + Send> {
    pub group: SerializedRowGroupWriter<'a, W>,
    pub columns: std::vec::IntoIter<ColumnDescPtr>,
    pub compressor: &'a mut zstd::bulk::Compressor<'static>,
}

impl<W: Write + Send> Chunks<'_, W> {
    /// `values` has each item's value.
    pub fn dictionary<T: Value>(
        &mut self,
        places: &Places,
        values: impl Iterator<Item = Option<T>>,
    ) -> Result<()> {
        let column = self.columns.next().expect("the table has this column");
        let (mut numbers, mut entries, mut last) = (HashMap::default(), Vec::new(), None);
        let mut number = |value: T| match last {
            Some((known, number)) if known == value => number,
            _ => {
                let next = numbers.len() as u32;
                let number = *numbers.entry(value).or_insert_with(|| (value.write(&mut entries), next).1);
                last.insert((value, number)).1
            }
        };
        let of_items: Vec<_> = values.map(|value| value.map(&mut number)).collect();
        let (mut data, indices) = spread(&column, places, &of_items);
        // Whole bytes cost nothing to pack, and let zstd find a loop's period.
        let width = (numbers.len().max(2) - 1).ilog2() as usize / 8 * 8 + 8;
        data.push(width as u8);
        hybrid(&indices, width, &mut data);
        let nulls = (places.items.len() - indices.len()) as u64;
        let statistics = crate::files::FILTERED_BY
            .contains(&&*column.path().string())
            .then(|| T::statistics(numbers.keys().min().copied(), numbers.keys().max().copied(), nulls));
        self.append(column, places, Some((entries, numbers.len())), data, statistics)
    }

    pub fn flags(&mut self, places: &Places, values: impl Iterator<Item = bool>) -> Result<()> {
        let column = self.columns.next().expect("the table has this column");
        let (mut data, flags) =
            spread(&column, places, &values.map(|flag| Some(flag.into())).collect::<Vec<_>>());
        pack(&flags, 1, &mut data);
        self.append(column, places, None, data, None)
    }

    /// Moments have no items in common, so the library writes them.
    pub fn moments(&mut self, values: &[i64]) -> Result<()> {
        self.columns.next();
        let mut column = self.group.next_column()?.expect("the table has this column");
        column.typed::<parquet::data_type::Int64Type>().write_batch(values, None, None)?;
        Ok(column.close()?)
    }

    fn append(
        &mut self,
        column: ColumnDescPtr,
        places: &Places,
        dictionary: Option<(Vec<u8>, usize)>,
        data: Vec<u8>,
        statistics: Option<Statistics>,
    ) -> Result<()> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let (mut pages, mut plain_bytes) = (SerializedPageWriter::new(&mut bytes), 0);
        let mut write = |plain: &[u8], page: &dyn Fn(Vec<u8>) -> Page| -> Result<i64> {
            let written =
                pages.write_page(CompressedPage::new(page(self.compressor.compress(plain)?), plain.len()))?;
            plain_bytes += written.uncompressed_size as i64;
            Ok(written.offset as i64)
        };
        let encoding = if dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let dictionary_at = dictionary.map(|(entries, count)| {
            write(&entries, &|packed| Page::DictionaryPage {
                buf: packed.into(),
                num_values: count as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })
        });
        let data_at = write(&data, &|packed| Page::DataPage {
            buf: packed.into(),
            num_values: places.items.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        let bytes = bytes::Bytes::from(bytes.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(Default::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(places.items.len() as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_bytes)
            .set_dictionary_page_offset(dictionary_at.transpose()?)
            .set_data_page_offset(data_at);
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: places.rows as u64,
            metadata: statistics
                .into_iter()
                .fold(metadata, |metadata, known| metadata.set_statistics(known))
                .build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(self.group.append_column(&bytes, close)?)
    }
}

/// The encoded levels of a column, and the number in each place that has one.
fn spread(column: &ColumnDescPtr, places: &Places, of_items: &[Option<u32>]) -> (Vec<u8>, Vec<u32>) {
    let (most, mut data) = (column.max_def_level() as u32, places.repetitions.clone().unwrap_or_default());
    let mut table: Vec<_> =
        of_items.iter().map(|number| (most - u32::from(number.is_none()), number.unwrap_or(0))).collect();
    if places.repetitions.is_some() {
        table[0].0 = 0;
    }
    let of_places = || places.items.iter().map(|&item| table[item as usize]);
    if most == 0 {
        return (data, of_places().map(|(_, number)| number).collect());
    }
    let (mut defined, mut numbers, mut count) = (vec![0; places.items.len()], vec![0; places.items.len()], 0);
    for (slot, (level, number)) in defined.iter_mut().zip(of_places()) {
        (*slot, numbers[count]) = (level, number);
        count += usize::from(level == most);
    }
    data.extend(levels(&defined, most));
    numbers.truncate(count);
    (data, numbers)
}
