//! Shares the analysis of many archives among the workers, as a scan of tasks with a function that does each.

use super::Workers;
use crate::library::Task;
use crate::table::{Files, local_file};
use crate::{Derive, RUNTIME, all_tables, external, session};
use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::{SessionContext, ident, lit};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use tracecap_schemas::{Archive, Table, scratch};

/// `analyse(archive, table, folder)` is true where it found the archive whole.
pub fn function(derive: Derive, say: fn(&str)) -> ScalarUDF {
    let one = move |path: &str, table: &str, folder: &str| -> Result<bool> {
        let (archive, table) = (
            Archive::open(Path::new(path))?,
            all_tables().find(|known| known.name == table).context("the worker is of another release")?,
        );
        derive(&archive, &[table], Path::new(folder))?;
        say(&format!("worked out {} of {path}", table.name));
        Ok(archive.damage().is_empty())
    };
    let all = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let each = |row| {
            one(
                columns[0].as_string::<i32>().value(row),
                columns[1].as_string::<i32>().value(row),
                columns[2].as_string::<i32>().value(row),
            )
        };
        let done =
            tokio::task::block_in_place(|| (0..columns[0].len()).map(each).collect::<Result<Vec<_>>>())
                .map_err(external)?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(done))))
    };
    create_udf("analyse", vec![DataType::Utf8; 3], DataType::Boolean, Volatility::Volatile, Arc::new(all))
}

/// Leaves undone the archives that only this process has, and the damaged ones, so that it names the damage itself.
pub fn delegate<'a>(
    workers: &Workers,
    derive: Derive,
    table: &'static Table,
    tasks: Vec<Task<'a>>,
) -> Result<Vec<Task<'a>>> {
    let (scratch, mut list, mut schema) = (scratch::folder()?, Vec::new(), None);
    let shared = tasks.iter().filter(|(archive, _)| archive.path.exists() && !archive.live);
    for (index, (archive, folder)) in shared.enumerate() {
        let text = |path: &Path| {
            anyhow::Ok(Arc::new(StringArray::from(vec![
                std::path::absolute(path)?.to_string_lossy().into_owned(),
            ])) as ArrayRef)
        };
        let (batch, file) = (
            RecordBatch::try_from_iter([("archive", text(&archive.path)?), ("folder", text(folder)?)])?,
            scratch.path().join(index.to_string()),
        );
        let mut writer =
            ArrowWriter::try_new(std::fs::File::create(&file)?, schema.insert(batch.schema()).clone(), None)?;
        writer.write(&batch).and_then(|()| writer.close())?;
        list.push(local_file(&file)?);
    }
    let Some(schema) = schema.filter(|_| list.len() > 1) else { return Ok(tasks) };
    let (expected, context) = (
        list.len(),
        SessionContext::new_with_state(workers.enlist(session::engine(None, scratch.path())?, 1)?.build()),
    );
    // With one worker, the engine may choose to do it here.
    let analyse = function(derive, |_| {});
    let frame = context.read_table(Arc::new(Files { schema: TableSchema::builder(schema).build(), list }))?;
    let frame = frame
        .select([ident("folder"), analyse.call(vec![ident("archive"), lit(table.name), ident("folder")])])?;
    let batches = RUNTIME.block_on(frame.collect()).context("a worker failed")?;
    let results: Vec<_> = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_boolean()))
        .collect();
    ensure!(results.len() == expected, "the workers answered for {} of {expected} archives", results.len());
    let whole: HashSet<_> = results
        .into_iter()
        .filter(|(_, is_whole)| *is_whole == Some(true))
        .filter_map(|(folder, _)| folder.map(Path::new))
        .collect();
    Ok(tasks.into_iter().filter(|(_, folder)| !whole.contains(folder.as_path())).collect())
}
