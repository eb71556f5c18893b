//! Writes a query's rows. Text from a trace stays text: no terminal or spreadsheet obeys it.

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::json::{WriterBuilder, writer::JsonArray};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use std::io::Write;
use std::sync::Arc;
use tracecap_schemas::printable;

/// A longer table is printed in pieces, so that it need not fit in memory.
const PAGE_ROWS: usize = 50_000;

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
                let (mut page, mut is_first) = (vec![for_terminal(&RecordBatch::new_empty(schema))?], true);
                loop {
                    let batch = rows.try_next().await?;
                    page.extend(batch.as_ref().map(for_terminal).transpose()?);
                    let length: usize = page.iter().map(RecordBatch::num_rows).sum();
                    if length >= PAGE_ROWS || batch.is_none() && (is_first || length > 0) {
                        writeln!(out, "{}", pretty_format_batches(&page)?)?;
                        (is_first, _) = (false, page.split_off(1));
                    }
                    if batch.is_none() {
                        break;
                    }
                }
            }
            Self::Csv => {
                let mut csv = csv::Writer::from_writer(out);
                csv.write_record(schema.fields().iter().map(|field| for_spreadsheet(field.name().clone())))?;
                while let Some(batch) = rows.try_next().await? {
                    texts(&batch, "")?
                        .into_iter()
                        .try_for_each(|row| csv.write_record(row.into_iter().map(for_spreadsheet)))?;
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
                let properties =
                    WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
                // Arrow's own schema would call text a view, which not every reader knows.
                let options = ArrowWriterOptions::new()
                    .with_properties(properties.build())
                    .with_skip_arrow_metadata(true);
                let mut parquet = ArrowWriter::try_new_with_options(out, schema, options)?;
                while let Some(batch) = rows.try_next().await? {
                    parquet.write(&batch)?;
                }
                parquet.close()?;
            }
        }
        Ok(())
    }
}

pub(crate) fn texts(batch: &RecordBatch, null: &str) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::default().with_null(null);
    let columns = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options))
        .collect::<Result<Vec<_>, _>>()?;
    Ok((0..batch.num_rows())
        .map(|row| columns.iter().map(|column| column.value(row).to_string()).collect())
        .collect())
}

fn for_terminal(batch: &RecordBatch) -> Result<RecordBatch> {
    let rows = texts(batch, "NULL")?;
    let column = |index: usize| {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| printable(&row[index])))) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter(
        batch
            .schema()
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| (printable(field.name()), column(index))),
    )?)
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn for_spreadsheet(cell: String) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}
