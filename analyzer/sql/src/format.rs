//! Writes a query's rows. Text from a trace stays text: no terminal or spreadsheet obeys it.

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::json::{WriterBuilder, writer::JsonArray};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::ArrowWriter;
use futures::TryStreamExt;
use std::io::Write;
use std::sync::Arc;
use tracecap_schemas::printable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
    Parquet,
}

impl Format {
    pub(crate) async fn write(
        self,
        mut rows: SendableRecordBatchStream,
        out: &mut (dyn Write + Send),
    ) -> Result<()> {
        let schema = rows.schema();
        match self {
            Self::Table => {
                let mut shown = vec![for_terminal(&RecordBatch::new_empty(schema))?];
                while let Some(batch) = rows.try_next().await? {
                    shown.push(for_terminal(&batch)?);
                }
                writeln!(out, "{}", pretty_format_batches(&shown)?)?;
            }
            Self::Csv => {
                let mut csv = csv::Writer::from_writer(out);
                csv.write_record(schema.fields().iter().map(|field| for_spreadsheet(field.name().clone())))?;
                while let Some(batch) = rows.try_next().await? {
                    let options = FormatOptions::default();
                    let columns =
                        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
                    let columns = columns.collect::<Result<Vec<_>, _>>()?;
                    for row in 0..batch.num_rows() {
                        csv.write_record(
                            columns.iter().map(|column| for_spreadsheet(column.value(row).to_string())),
                        )?;
                    }
                }
                csv.flush()?;
            }
            Self::Json => {
                let mut json =
                    WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(&mut *out);
                while let Some(batch) = rows.try_next().await? {
                    json.write(&batch)?;
                }
                json.finish()?;
                writeln!(out)?;
            }
            Self::Parquet => {
                let mut parquet = ArrowWriter::try_new(out, schema, None)?;
                while let Some(batch) = rows.try_next().await? {
                    parquet.write(&batch)?;
                }
                parquet.close()?;
            }
        }
        Ok(())
    }
}

fn for_terminal(batch: &RecordBatch) -> Result<RecordBatch> {
    let options = FormatOptions::default().with_null("NULL");
    let mut columns = Vec::new();
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        let cells = ArrayFormatter::try_new(column, &options)?;
        let cells = (0..batch.num_rows()).map(|row| printable(&cells.value(row).to_string()));
        columns.push((printable(field.name()), Arc::new(StringArray::from_iter_values(cells)) as ArrayRef));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn for_spreadsheet(cell: String) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}
