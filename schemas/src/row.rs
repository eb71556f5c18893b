//! How a table is declared.

use crate::cell::{Cell, Value};
use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

pub struct Table {
    pub name: &'static str,
    pub doc: &'static str,
    pub columns: &'static [Column],
}

pub struct Column {
    pub name: &'static str,
    pub doc: &'static str,
    pub data_type: fn() -> DataType,
    pub nullable: bool,
}

impl Column {
    /// Whether it holds moments, as opposed to lengths of time or anything else.
    pub fn is_time(&self) -> bool {
        let lengths =
            ["duration_ns", "period_ns", "_cpu_ns", "_agent_ns", "offset_ns", "error_ns", "kernel_ns"];
        self.name.ends_with("_ns") && !lengths.iter().any(|length| self.name.ends_with(length))
    }

    pub fn unit(&self) -> &'static str {
        match self.name.rsplit('_').next() {
            Some("ns") if self.is_time() => "ns since 1970",
            Some("ns") => "ns",
            Some("s") => "s",
            Some("bytes") => "bytes",
            _ => "",
        }
    }

    /// As `int64 or null`.
    pub fn type_name(&self) -> String {
        let name = (self.data_type)().to_string().to_lowercase().replace("utf8", "text");
        format!(
            "{}{}",
            name.split('(').next().unwrap_or_default(),
            if self.nullable { " or null" } else { "" }
        )
    }

    pub(crate) const fn of<C: Cell>(name: &'static str, doc: &'static str) -> Self {
        Self { name, doc, data_type: C::data_type, nullable: C::NULLABLE }
    }
}

impl Table {
    pub fn schema(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(column.name, (column.data_type)(), column.nullable);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }
}

pub trait Row: Serialize + DeserializeOwned + Send + 'static {
    const TABLE: &'static Table;

    /// Where this is set, a later row in the journal replaces an earlier one with the same key.
    fn key(&self) -> Option<i64> {
        None
    }

    /// Whether no later row will have its key.
    fn is_final(&self) -> bool {
        false
    }

    fn to_batch(rows: &[Self]) -> RecordBatch;
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>>;
}

/// A column's cells. A nullable column that the file lacks is all null.
pub(crate) fn cells<C: Cell>(batch: &RecordBatch, name: &str) -> Result<std::vec::IntoIter<C>> {
    let values = match batch.column_by_name(name) {
        Some(array) => C::Value::read(array).with_context(|| format!("column {name} has the wrong type"))?,
        None => std::iter::repeat_with(|| None).take(batch.num_rows()).collect(),
    };
    let cells: Option<Vec<C>> = values.into_iter().map(C::from_value).collect();
    Ok(cells.with_context(|| format!("column {name} lacks values"))?.into_iter())
}

/// Declares a row type and its table. The doc comments are the manual's text.
macro_rules! table {
    (
        $(#[doc = $doc:literal])+
        $name:literal: $row:ident $(keyed by $key:ident $(until $last:ident)?)? {
            $($(#[doc = $column_doc:literal])+ $column:ident: $type:ty,)+
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $row {
            $($(#[doc = $column_doc])+ pub $column: $type,)+
        }

        impl $crate::Row for $row {
            const TABLE: &'static $crate::Table = &$crate::Table {
                name: $name,
                doc: concat!($($doc),+),
                columns: &[$($crate::Column::of::<$type>(stringify!($column), concat!($($column_doc),+))),+],
            };

            $(fn key(&self) -> Option<i64> {
                Some($crate::identity(&self.$key))
            }

            $(fn is_final(&self) -> bool {
                self.$last()
            })?)?

            fn to_batch(rows: &[Self]) -> arrow::array::RecordBatch {
                use $crate::cell::{Cell, Value};
                let columns = vec![$(Value::build(rows.iter().map(|row| Cell::value(&row.$column)))),+];
                arrow::array::RecordBatch::try_new(Self::TABLE.schema(), columns).expect("one declaration gives both")
            }

            fn from_batch(batch: &arrow::array::RecordBatch) -> anyhow::Result<Vec<Self>> {
                $(let mut $column = $crate::row::cells::<$type>(batch, stringify!($column))?;)+
                Ok(std::iter::from_fn(|| Some(Self { $($column: $column.next()?),+ })).collect())
            }
        }
    };
}
