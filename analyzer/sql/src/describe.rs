//! What `SHOW TABLES` and `DESCRIBE` say.

use crate::{all_tables, is_derived};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;
use std::sync::Arc;
use tracecap_schemas::tables::{Connection, ConnectionPeer};
use tracecap_schemas::{Row, Table};

/// Every table's and column's name.
pub fn names() -> Vec<&'static str> {
    let columns = all_tables().flat_map(|table| table.columns).map(|column| column.name);
    all_tables().map(|table| table.name).chain(columns).chain(["run"]).sorted().dedup().collect()
}

fn batch<const N: usize>(names: [&str; N], rows: Vec<[String; N]>) -> Option<RecordBatch> {
    let column = |(index, name)| {
        (
            name,
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row: &[String; N]| &row[index])))
                as ArrayRef,
        )
    };
    RecordBatch::try_from_iter(names.into_iter().enumerate().map(column)).ok()
}

/// None for any other statement, and for a table that the user has made.
pub fn answer(statement: &Statement) -> Option<RecordBatch> {
    let Statement::Statement(statement) = statement else { return None };
    match &**statement {
        ast::Statement::ShowTables { .. } => {
            let row = |table: &Table| {
                [table.name, if is_derived(table) { "derived" } else { "captured" }, table.doc.trim()]
                    .map(String::from)
            };
            batch(["table_name", "kind", "meaning"], all_tables().map(row).collect())
        }
        ast::Statement::ExplainTable { table_name, .. } => {
            let table = all_tables()
                .find(|table| table_name.to_string().trim_matches('"').eq_ignore_ascii_case(table.name))?;
            let peers =
                ConnectionPeer::TABLE.columns.iter().skip(1).filter(|_| table.name == Connection::TABLE.name);
            let rows = table.columns.iter().chain(peers).map(|column| {
                [column.name.into(), column.type_name(), column.unit().into(), column.doc.trim().into()]
            });
            batch(
                ["column_name", "type", "unit", "meaning"],
                rows.chain([["run", "text", "", "The archive's name."].map(String::from)]).collect(),
            )
        }
        _ => None,
    }
}
