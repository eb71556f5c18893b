//! Reads `mpi_calls` a row group at a time.

use super::{Outcome, Part};
use anyhow::{Context, Result};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int32Type, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

/// One row. `function` and `call_site` index [`Window::functions`] and [`Window::call_sites`].
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub function: usize,
    pub call_site: usize,
    pub start_ns: i64,
    pub end_ns: i64,
    pub calls: i32,
    pub outcome: Outcome,
    pub peer: Option<i32>,
    pub tag: Option<i32>,
    pub bytes: Option<i64>,
    pub communicator: Option<i64>,
    pub request: Option<i64>,
}

type Texts = DictionaryArray<Int32Type>;

/// One host's calls that ended within a stretch of time, sorted by rank, thread and start.
pub struct Window {
    process: Int64Array,
    tid: Int32Array,
    function: Texts,
    call_site: Texts,
    outcome: Texts,
    outcomes: Vec<Outcome>,
    start_ns: Int64Array,
    duration_ns: Int64Array,
    calls: Int32Array,
    peer: Int32Array,
    tag: Int32Array,
    bytes: Int64Array,
    communicator: Int64Array,
    request: Int64Array,
    part_offsets: OffsetBuffer<i32>,
    part_request: Int64Array,
    part_source: Int32Array,
    part_tag: Int32Array,
    part_cancelled: BooleanArray,
}

fn column<A: Array + Clone + 'static>(columns: &StructArray, name: &str) -> Result<A> {
    let array = columns.column_by_name(name).and_then(|array| array.as_any().downcast_ref());
    array.cloned().with_context(|| format!("column {name} is missing or has the wrong type"))
}

fn texts(column: &Texts) -> impl Iterator<Item = &str> {
    column.values().as_string::<i32>().iter().map(Option::unwrap_or_default)
}

#[inline(always)]
fn cell<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, row: usize) -> Option<T::Native> {
    array.is_valid(row).then(|| array.values()[row])
}

impl Window {
    fn new(batch: RecordBatch) -> Result<Self> {
        let rows = StructArray::from(batch);
        let (parts, outcome): (ListArray, Texts) = (column(&rows, "parts")?, column(&rows, "outcome")?);
        let part_rows = parts.values().as_struct_opt().context("column parts has the wrong type")?;
        let named = |text| {
            Outcome::NAMED.iter().find(|named| named.1 == text).map_or(Outcome::Failed, |named| named.0)
        };
        Ok(Self {
            process: column(&rows, "process")?,
            tid: column(&rows, "tid")?,
            function: column(&rows, "function")?,
            call_site: column(&rows, "call_site")?,
            outcomes: texts(&outcome).map(named).collect(),
            outcome: outcome.clone(),
            start_ns: column(&rows, "start_ns")?,
            duration_ns: column(&rows, "duration_ns")?,
            calls: column(&rows, "calls")?,
            peer: column(&rows, "peer")?,
            tag: column(&rows, "tag")?,
            bytes: column(&rows, "bytes")?,
            communicator: column(&rows, "communicator")?,
            request: column(&rows, "request")?,
            part_offsets: parts.offsets().clone(),
            part_request: column(part_rows, "request")?,
            part_source: column(part_rows, "source")?,
            part_tag: column(part_rows, "tag")?,
            part_cancelled: column(part_rows, "cancelled")?,
        })
    }

    pub fn rows(&self) -> usize {
        self.process.len()
    }

    pub fn functions(&self) -> impl Iterator<Item = &str> {
        texts(&self.function)
    }

    pub fn call_sites(&self) -> impl Iterator<Item = &str> {
        texts(&self.call_site)
    }

    /// A row's process and thread id.
    #[inline]
    pub fn thread(&self, row: usize) -> (i64, i32) {
        (self.process.values()[row], self.tid.values()[row])
    }

    #[inline]
    pub fn end_ns(&self, row: usize) -> i64 {
        self.start_ns.values()[row].saturating_add(self.duration_ns.values()[row].max(0))
    }

    #[inline(always)]
    pub fn call(&self, row: usize) -> Call {
        Call {
            function: self.function.keys().values()[row] as usize,
            call_site: self.call_site.keys().values()[row] as usize,
            start_ns: self.start_ns.values()[row],
            end_ns: self.end_ns(row),
            calls: self.calls.values()[row],
            outcome: cell(self.outcome.keys(), row).map_or(Outcome::Done, |key| self.outcomes[key as usize]),
            peer: cell(&self.peer, row),
            tag: cell(&self.tag, row),
            bytes: cell(&self.bytes, row),
            communicator: cell(&self.communicator, row),
            request: cell(&self.request, row),
        }
    }

    /// Without their bytes, which are not read.
    #[inline]
    pub fn parts(&self, row: usize) -> impl Iterator<Item = Part> {
        (self.part_offsets[row] as usize..self.part_offsets[row + 1] as usize).map(
            #[inline(always)]
            |part| Part {
                request: cell(&self.part_request, part),
                source: cell(&self.part_source, part),
                tag: cell(&self.part_tag, part),
                bytes: None,
                cancelled: self.part_cancelled.value(part),
            },
        )
    }
}

/// A file's row groups, in time order.
pub fn read_windows(path: &Path) -> Result<impl Iterator<Item = Result<Window>> + Send + use<>> {
    let plain = ArrowReaderMetadata::load(
        &File::open(path)?,
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )?;
    let options = ArrowReaderOptions::new().with_schema(with_dictionaries(plain.schema()));
    let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
    let leaves = metadata.parquet_schema().columns().iter().map(|leaf| leaf.path().parts());
    let is_unused = |path: &[String]| {
        matches!(path, [only] if only == "host" || only == "rank")
            || matches!(path, [_, .., last] if last == "bytes")
    };
    let projection =
        ProjectionMask::leaves(metadata.parquet_schema(), leaves.positions(|path| !is_unused(path)));
    Ok(crate::files::row_groups(path, metadata, projection).map(|batch| Window::new(batch?)))
}

/// `schema`, with each text as an index into a short list.
fn with_dictionaries(schema: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, field.is_nullable())
        }
        _ => Field::clone(field),
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Fields>()))
}
