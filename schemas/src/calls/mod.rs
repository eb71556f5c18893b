//! The `mpi_calls` table: [`Block`]s in the journal, which [`encode`] turns into row groups, which are read
//! back as [`Window`]s.

mod block;
mod chunk;
mod digest;
mod encode;
mod lone;
mod window;

pub use block::{Block, Outcome, Part, Shape};
pub use digest::Digest;
pub(crate) use encode::CallsWriter;
pub use lone::{Caller, Lone, Moment};
pub use window::{Call, Window, read_windows};

use crate::{Column, Table, Text};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use std::sync::Arc;

/// `MPI_ANY_SOURCE` and `MPI_ANY_TAG`.
pub const ANY: i32 = -1;

pub const MPI_CALLS: &Table = &Table {
    name: "mpi_calls",
    doc: "One row for each MPI call, or for a run of polls that found nothing.",
    columns: &[
        Column::of::<Text>("host", "The host's name."),
        Column::of::<i64>("process", "The process."),
        Column::of::<Option<i32>>("rank", "Its world rank."),
        Column::of::<i32>("tid", "The thread's id."),
        Column::of::<Text>("function", "The MPI function, by its C name."),
        Column::of::<i64>("start_ns", "When the call began."),
        Column::of::<i64>("duration_ns", "How long it took."),
        Column::of::<Option<i32>>(
            "peer",
            "The world rank of the destination, source, root or target; -1 for any source.",
        ),
        Column::of::<Option<i32>>("tag", "The tag; -1 for any."),
        Column::of::<Option<i64>>(
            "bytes",
            "Bytes sent or received. For a non-blocking receive, the buffer's size; for a collective, this rank's block, or all its blocks in an all-to-all.",
        ),
        Column::of::<Option<i64>>("communicator", "The communicator, window or file."),
        Column::of::<Text>(
            "call_site",
            "The calling function and its `file:line`, or its module and offset.",
        ),
        Column::of::<i32>(
            "calls",
            "How many calls the row stands for: 1, except for `empty` and `summed` rows.",
        ),
        Column::of::<Option<Text>>(
            "outcome",
            "Null for success; `empty` for polls that found nothing, `failed`, `unfinished` if it had not returned when last seen, or `summed` for the total time and bytes of calls that `--max-size` left out.",
        ),
        Column::of::<Option<i64>>(
            "request",
            "The library's handle for the request or matched message that the call made. Handles are reused.",
        ),
        Column {
            name: "parts",
            doc: "The requests that the call started, completed or freed, or the receiving half of a send-receive, each with its status. `source` is a rank of that request's communicator.",
            data_type: || DataType::List(part_field()),
            nullable: false,
        },
    ],
};

fn part_fields() -> Fields {
    let columns = [
        ("request", DataType::Int64),
        ("source", DataType::Int32),
        ("tag", DataType::Int32),
        ("bytes", DataType::Int64),
    ];
    let columns = columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
    columns.chain([Field::new("cancelled", DataType::Boolean, false)]).collect()
}

fn part_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(part_fields()), false))
}
