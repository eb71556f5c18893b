//! The function that puts a host's times on the job-wide clock.

use crate::Derive;
use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tracecap_schemas::archive::layout;
use tracecap_schemas::clocks::HostClock;
use tracecap_schemas::tables::ClockPiece;
use tracecap_schemas::{Archive, Row, Text, files};

type Clocks = HashMap<Text, HostClock>;

fn load(archive: &Archive, derive: Derive) -> anyhow::Result<Clocks> {
    let (folder, mut pieces) = (tempfile::tempdir()?, Vec::new());
    derive(archive, &[ClockPiece::TABLE], folder.path())?;
    for file in layout::list(&folder.path().join(ClockPiece::TABLE.name), "parquet") {
        files::read_rows(&file)?.try_for_each(|batch| batch.map(|rows| pieces.extend(rows)))?;
    }
    Ok(HostClock::by_host(pieces).into_iter().collect())
}

/// `job_time(run, host, ns)`. An archive's clocks are fitted when a query first needs them.
pub fn job_time(archives: Arc<[Archive]>, derive: Derive) -> ScalarUDF {
    let runs =
        archives.iter().enumerate().map(|(index, archive)| (archive.name.clone(), (index, OnceLock::new())));
    let runs: HashMap<String, (usize, OnceLock<Result<Clocks, String>>)> = runs.collect();
    let correct = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let (run, host, times) = (
            columns[0].as_string_view(),
            columns[1].as_string::<i32>(),
            columns[2].as_primitive::<Int64Type>(),
        );
        let (mut corrected, mut last) = (Vec::with_capacity(times.len()), None);
        for row in 0..times.len() {
            let key = (run.value(row), host.value(row));
            if last.is_none_or(|(known, _)| known != key) {
                let clocks = runs.get(key.0).map(|(index, clocks)| {
                    let clocks = clocks.get_or_init(|| {
                        load(&archives[*index], derive).map_err(|error| format!("{error:#}"))
                    });
                    clocks.as_ref().map_err(|problem| DataFusionError::Execution(problem.clone()))
                });
                last = Some((key, clocks.transpose()?.and_then(|clocks| clocks.get(key.1))));
            }
            corrected.push(
                last.and_then(|(_, clock)| clock)
                    .map_or(times.value(row), |clock| clock.correct(times.value(row))),
            );
        }
        Ok(ColumnarValue::Array(Arc::new(Int64Array::new(corrected.into(), times.nulls().cloned()))))
    };
    let types = vec![DataType::Utf8View, DataType::Utf8, DataType::Int64];
    create_udf("job_time", types, DataType::Int64, Volatility::Immutable, Arc::new(correct))
}
