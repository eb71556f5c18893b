//! Turns journal blocks into one row group.

use super::{Block, MPI_CALLS, Outcome, Part, Shape, part_field, part_fields, with_dictionaries};
use crate::Text;
use crate::cell::Value;
use anyhow::Result;
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{Int32Type, SchemaRef};
use std::sync::Arc;

pub fn schema() -> SchemaRef {
    with_dictionaries(&MPI_CALLS.schema())
}

/// The blocks' calls, sorted by rank, thread and start. `site_name` names a row of `code`.
pub fn row_group(host: &str, blocks: &mut [Block], site_name: impl Fn(i64) -> Text) -> Result<RecordBatch> {
    blocks.sort_by_key(|block| (block.rank, block.process, block.tid));
    let (mut shapes, mut parts) = (Vec::<(&Block, &Shape)>::new(), Vec::<&Part>::new());
    let (mut shape_of, mut part_of, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
    let (mut starts, mut durations, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for block in &*blocks {
        block.decode(|entry, own_parts| {
            shape_of.push((shapes.len() + entry.shape) as i32);
            part_of.extend(own_parts.iter().map(|part| (parts.len() + part) as i32));
            offsets.push(part_of.len() as i32);
            starts.push(entry.start_ns);
            durations.push(entry.duration_ns);
            calls.push(entry.calls);
        })?;
        shapes.extend(block.shapes.iter().map(|shape| (block, shape)));
        parts.extend(&block.parts);
    }
    let (shape_of, part_of) = (Int32Array::from(shape_of), Int32Array::from(part_of));

    // Each column is built once for the distinct shapes, and then spread over the rows.
    macro_rules! spread {
        ($distinct:ident by $index:ident, |$item:pat_param| $value:expr) => {
            take(&Value::build($distinct.iter().map(|$item| $value)), &$index, None)?
        };
    }
    let texts = |text: &dyn Fn(&Shape) -> Option<Text>| -> Result<ArrayRef> {
        let texts: Vec<_> = shapes.iter().map(|(_, shape)| text(shape)).collect();
        let distinct: DictionaryArray<Int32Type> = texts.iter().map(Option::as_deref).collect();
        Ok(take(&distinct, &shape_of, None)?)
    };
    let host = Text::from(host);
    let outcome = |shape: &Shape| {
        Outcome::NAMED.iter().find(|named| named.0 == shape.outcome).map(|named| named.1.into())
    };
    let part_columns = vec![
        spread!(parts by part_of, |part| part.request.as_ref()),
        spread!(parts by part_of, |part| part.source.as_ref()),
        spread!(parts by part_of, |part| part.tag.as_ref()),
        spread!(parts by part_of, |part| part.bytes.as_ref()),
        spread!(parts by part_of, |part| Some(&part.cancelled)),
    ];
    let part_rows = Arc::new(StructArray::try_new(part_fields(), part_columns, None)?);
    let columns = vec![
        texts(&|_| Some(host.clone()))?,
        spread!(shapes by shape_of, |(block, _)| Some(&block.process)),
        spread!(shapes by shape_of, |(block, _)| block.rank.as_ref()),
        spread!(shapes by shape_of, |(block, _)| Some(&block.tid)),
        texts(&|shape| Some(shape.function.clone()))?,
        Arc::new(Int64Array::from(starts)),
        Arc::new(Int64Array::from(durations)),
        spread!(shapes by shape_of, |(_, shape)| shape.peer.as_ref()),
        spread!(shapes by shape_of, |(_, shape)| shape.tag.as_ref()),
        spread!(shapes by shape_of, |(_, shape)| shape.bytes.as_ref()),
        spread!(shapes by shape_of, |(_, shape)| shape.communicator.as_ref()),
        texts(&|shape| Some(site_name(shape.site)))?,
        Arc::new(Int32Array::from(calls)),
        texts(&outcome)?,
        spread!(shapes by shape_of, |(_, shape)| shape.request.as_ref()),
        Arc::new(ListArray::try_new(part_field(), OffsetBuffer::new(offsets.into()), part_rows, None)?),
    ];
    Ok(RecordBatch::try_new(schema(), columns)?)
}
