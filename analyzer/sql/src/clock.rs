//! The function that puts a host's times on the job-wide clock.
//!
//! Each file of a scan carries its host's clock as a value, so the function has no state, and runs on any worker.

use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use std::sync::Arc;
use tracecap_schemas::clocks::HostClock;
use tracecap_schemas::tables::ClockPiece;

pub const COLUMN: &str = "host_clock";

pub fn encode(pieces: &[&ClockPiece]) -> Vec<u8> {
    postcard::to_stdvec(pieces).expect("it is plain data")
}

/// How far a clock moves any time within a stretch.
pub fn largest_shift(pieces: &[ClockPiece], span: &std::ops::RangeInclusive<i64>) -> i64 {
    let shift = |piece: &ClockPiece| {
        let furthest = [*span.start(), *span.end()]
            .map(|ns| ns.abs_diff(piece.anchor_ns))
            .into_iter()
            .max()
            .unwrap_or(0);
        piece
            .offset_ns
            .saturating_abs()
            .saturating_add((piece.drift.abs() * furthest as f64) as i64)
            .saturating_add(1)
    };
    pieces.iter().map(shift).max().unwrap_or(0)
}

/// `job_time(clock, ns)`.
pub fn job_time() -> ScalarUDF {
    JobTime(Signature::exact(vec![DataType::BinaryView, DataType::Int64], Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct JobTime(Signature);

impl ScalarUDFImpl for JobTime {
    fn name(&self) -> &str {
        "job_time"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    /// A corrected column may be null only if the table says that it may.
    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(arguments.arg_fields[1].clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = ColumnarValue::values_to_arrays(&arguments.args)?;
        let (clocks, times) = (columns[0].as_binary_view(), columns[1].as_primitive::<Int64Type>());
        let (mut view, mut clock) = (None, HostClock::default());
        let corrected = times.values().iter().enumerate().map(|(row, &ns)| {
            if view.replace(clocks.views()[row]) != view {
                let pieces: Vec<ClockPiece> = postcard::from_bytes(clocks.value(row)).unwrap_or_default();
                clock = HostClock::by_host(pieces).into_values().next().unwrap_or_default();
            }
            clock.correct(ns)
        });
        Ok(ColumnarValue::Array(Arc::new(Int64Array::new(corrected.collect(), times.nulls().cloned()))))
    }
}
